"""What all custom resource handlers share, seen through the guard."""

from dataclasses import replace

import pytest

from depot_adapters import waiting
from depot_core.stored import codec
from depot_runtime.handlers.resource import ResourceFailed, explain, undo_on_failure
from tests.faults import cloud as harness
from tests.faults.cloud import REFUSED, client_error
from tests.faults.lake import Dataset, parameters

clock, cloud = harness.clock, harness.cloud
SALES = Dataset().identity
FUTURE = {**codec.dump(SALES), "FormatVersion": "2"}


@pytest.mark.parametrize("status", ["UPDATE_IN_PROGRESS", "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "DELETE_IN_PROGRESS"])
def test_a_failure_is_reported_and_logged(cloud, status):
    stack = cloud.stack()
    stack.status = status
    cloud.strike("ssm:GetParameter", REFUSED)

    with pytest.raises(ResourceFailed, match=r"^Fix: try again.* Cause: Guard: .*Staged") as caught:
        stack.send("Delete", "Guard", SALES, id="any")

    assert [line["reason"] for line in cloud.logs if line["level"] == "ERROR"] == [str(caught.value)]


@pytest.mark.parametrize("kind", ["Update", "Delete"])
@pytest.mark.parametrize("status", ["ROLLBACK_IN_PROGRESS", "UPDATE_ROLLBACK_IN_PROGRESS"])
def test_a_rollback_succeeds_under_the_same_id_and_logs_what_it_could_not_do(cloud, status, kind):
    stack = cloud.stack()
    stack.status = status
    cloud.strike("ssm:GetParameter", REFUSED)

    assert stack.send(kind, "Guard", SALES, id="given") == "given"
    assert ["Staged" in line["reason"] for line in cloud.warnings] == [True]


def test_a_nested_stack_that_its_parents_rollback_deletes_is_rolling_back_too(cloud):
    nested = cloud.stack("Nested")
    nested.status, nested.parent = "DELETE_IN_PROGRESS", cloud.stack()
    cloud.strike("ssm:GetParameter", REFUSED, times=2)
    with pytest.raises(ResourceFailed):
        nested.send("Delete", "Guard", SALES, id="given")

    nested.parent.status = "ROLLBACK_IN_PROGRESS"
    assert nested.send("Delete", "Guard", SALES, id="given") == "given"


def test_endless_throttling_ends_in_a_reason_before_the_function_does(cloud):
    cloud.rig.fail("ssm:PutParameter", "ThrottlingException", times=10_000)
    start = cloud.clock.now

    assert "ThrottlingException" in cloud.stack().deploy({"Guard": SALES})
    assert 300 < cloud.clock.now - start < 840


def test_a_denied_call_points_at_what_could_deny_it():
    assert "permissions boundary" in explain(client_error("AccessDeniedException", 403), "here").fix


def test_a_long_failure_keeps_its_fix(cloud):
    long = replace(SALES, alias="\N{PILE OF POO}" * 256, namespace="n" * 255)
    stack = cloud.stack()
    stack.deploy({"Guard": long})

    reason = stack.deploy({"Guard": replace(long, namespace="m" * 255)})

    assert reason.startswith(f'Fix: keep the namespace_name "{long.namespace}", or switch to EXTERNAL')
    assert len(reason) < 1000


def test_properties_of_a_later_release_are_refused_and_touch_nothing(cloud):
    with pytest.raises(ResourceFailed, match="Fix: upgrade depot-constructs"):
        cloud.stack().send("Create", "Guard", SALES, ResourceProperties=FUTURE)
    assert parameters(cloud.rig) == {}


def test_undo_steps_run_last_first_past_one_that_fails_and_with_time_of_their_own(clock):
    seen = []
    waiting.set_deadline(-1)

    def fail():
        with undo_on_failure() as undo:
            undo(lambda: seen.append("first"))
            undo(lambda: 1 / 0)
            undo(lambda: seen.append(waiting.seconds_left() > 60))
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    with undo_on_failure() as undo:
        undo(lambda: seen.append("not without a failure"))

    assert seen == [True, "first"]


def test_a_rollback_is_not_wedged_by_properties_of_a_later_release(cloud):
    stack = cloud.stack()
    issued = stack.send("Create", "Guard", SALES)
    stack.send("Delete", "Guard", SALES, id=issued)
    stack.status = "UPDATE_IN_PROGRESS"
    with pytest.raises(ResourceFailed, match="Fix: upgrade depot-constructs"):
        stack.send("Update", "Guard", SALES, id=issued, OldResourceProperties=FUTURE)

    stack.status = "UPDATE_ROLLBACK_IN_PROGRESS"
    assert stack.send("Update", "Guard", SALES, id=issued, OldResourceProperties=FUTURE) == issued
    assert stack.send("Delete", "Added", SALES, id="later", ResourceProperties=FUTURE) == "later"
    assert (len(parameters(cloud.rig)), len(cloud.warnings)) == (1, 2)
