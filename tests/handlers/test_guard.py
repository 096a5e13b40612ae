"""The rename guard, in the situations that a deploy on the rig cannot stage."""

from dataclasses import replace

import pytest

from tests.faults import cloud as harness
from tests.faults.cloud import REFUSED
from tests.faults.lake import Dataset, follow_fix, parameters
from tests.faults.stack import INVENTED_ID

clock, cloud = harness.clock, harness.cloud
SALES, PIN = Dataset().identity, Dataset().pin_name
RENAMED = replace(SALES, namespace="renamed")


def holders(cloud):
    return [(each["StackId"], each["LogicalId"]) for each in parameters(cloud.rig)[PIN]["Holders"]]


def test_a_duplicate_event_gives_the_same_id_and_writes_nothing(cloud):
    stack = cloud.stack()
    ids = {stack.send("Create", "Guard", SALES) for _ in range(2)}

    assert ids == {"depot-guard:1:prod/lake/sales/" + PIN.rpartition("/")[2]}
    assert cloud.calls.count("ssm:PutParameter") == 1
    assert holders(cloud) == [(stack.id, "Guard")]


def test_a_cancelled_create_is_released_under_an_invented_id_and_again(cloud):
    stack = cloud.stack()
    stack.send("Create", "Guard", SALES)

    for _ in range(2):
        stack.send("Delete", "Guard", SALES, id=INVENTED_ID)
        assert parameters(cloud.rig) == {}


def test_a_delete_spares_the_other_holders(cloud):
    first, second = cloud.stack(), cloud.stack("Other")
    first.deploy({"Guard": SALES})
    second.deploy({"Guard": SALES})

    first.send("Delete", "Stranger", SALES, id=INVENTED_ID)
    assert len(holders(cloud)) == 2
    first.destroy()
    assert holders(cloud) == [(second.id, "Guard")]


def test_of_two_stacks_that_race_for_a_pin_the_second_is_refused(cloud):
    slow, quick = cloud.stack(), cloud.stack("Quick")
    cloud.strike("ssm:PutParameter", lambda: quick.deploy({"Guard": SALES}))

    assert "stack Quick holds this alias" in slow.deploy({"Guard": RENAMED})
    assert holders(cloud) == [(quick.id, "Guard")]


@pytest.mark.parametrize("status", ["DELETE_COMPLETE", "ROLLBACK_COMPLETE", None])
def test_a_holder_whose_stack_is_gone_holds_nothing(cloud, status):
    old, new = cloud.stack(), cloud.stack()
    old.deploy({"Guard": SALES})
    old.status = status
    if status is None:
        del cloud.stacks[old.id]

    assert new.deploy({"Guard": RENAMED}) is None
    assert holders(cloud) == [(new.id, "Guard")]


def test_a_holder_is_not_taken_for_gone_when_cloudformation_does_not_say_so(cloud):
    old = cloud.stack()
    old.deploy({"Guard": SALES})
    cloud.strike("cloudformation:DescribeStacks", REFUSED)

    assert cloud.stack("Other").deploy({"Guard": RENAMED})
    assert holders(cloud) == [(old.id, "Guard")]


def test_a_bucket_in_another_region_is_refused_before_a_pin_is_made(cloud):
    elsewhere = replace(SALES, bucket_arn=SALES.bucket_arn.replace("us-east-1", "eu-west-1"))

    assert "deploy the stack where the bucket is" in cloud.stack().deploy({"Guard": elsewhere})
    assert parameters(cloud.rig) == {}


def test_a_pin_of_a_later_release_is_left_as_it_is(cloud):
    cloud.rig.client("ssm").put_parameter(Name=PIN, Value='{"FormatVersion": 2}', Type="String")

    assert cloud.stack().deploy({"Guard": SALES}).startswith("Fix: upgrade depot-constructs")
    assert parameters(cloud.rig) == {PIN: {"FormatVersion": 2}}


@pytest.mark.parametrize("text", ["oops", "{}", '{"FormatVersion": 1, "Alias": []}'])
def test_a_damaged_pin_stops_a_stack_only_until_the_fix_is_followed(cloud, text):
    stack = cloud.stack()
    stack.deploy({"Guard": SALES})
    for attempt in (lambda: stack.deploy({"Moved": SALES}), stack.destroy):
        cloud.rig.client("ssm").put_parameter(Name=PIN, Value=text, Type="String", Overwrite=True)
        follow_fix(cloud.rig, attempt())
        assert attempt() is None


def test_a_pin_that_a_failed_cleanup_left_comes_with_a_fix_that_works(cloud):
    stack = cloud.stack()
    stack.deploy({"Guard": SALES})
    cloud.strike("ssm:DeleteParameter", REFUSED, times=3)
    stack.deploy({})

    follow_fix(cloud.rig, stack.deploy({"Later": RENAMED}))
    assert stack.deploy({"Later": RENAMED}) is None
    assert "delete-parameter" not in stack.deploy({"Later": SALES})
