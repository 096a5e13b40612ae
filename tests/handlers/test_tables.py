"""The tables resource, in the situations that a deploy on the rig cannot stage."""

from dataclasses import replace

import pytest

from depot_runtime.core.payloads import Removal
from tests.faults import cloud as harness
from tests.faults.cloud import REFUSED, changes_something
from tests.faults.lake import CONSENT, DESTROY, Bucket, Dataset, follow_fix, parameters, table, template
from tests.faults.stack import INVENTED_ID

clock, cloud = harness.clock, harness.cloud
TABLES = (table("lines"), table("orders"))
EXTERNAL = Dataset(external=True, tables=TABLES)


@pytest.fixture
def bucket(cloud):
    return Bucket(cloud.rig)


def deployed(cloud, *datasets):
    stack = cloud.stack()
    assert stack.deploy(template(*datasets)) is None
    return stack


def test_a_duplicate_event_gives_the_same_id_and_changes_nothing(cloud, bucket):
    bucket.make_namespace("sales")
    stack = cloud.stack()
    first = stack.send("Create", "Tables", EXTERNAL.properties())
    cloud.calls.clear()

    assert (
        stack.send("Create", "Tables", EXTERNAL.properties()) == first == "depot-tables:1:" + EXTERNAL.record_name[-12:]
    )
    assert list(filter(changes_something, cloud.calls)) == []


def test_a_duplicate_create_that_fails_undoes_nothing_of_the_first(cloud, bucket):
    bucket.make_namespace("sales")
    deployed(cloud, EXTERNAL)
    before = bucket.contents(), parameters(cloud.rig)
    (stack,) = cloud.stacks.values()
    cloud.strike("s3tables:ListTagsForResource", REFUSED)

    assert stack.deploy({**template(EXTERNAL), "Duplicate": EXTERNAL.properties()})
    assert (bucket.contents(), parameters(cloud.rig)) == before


def test_a_failed_create_keeps_a_new_table_that_has_been_written_to(cloud, bucket):
    bucket.make_namespace("sales")
    cloud.strike("s3tables:ListTables", lambda: bucket.write("sales", "orders"))
    cloud.strike("s3tables:TagResource", REFUSED)

    assert cloud.stack().deploy(template(EXTERNAL))
    assert (list(bucket.tables()), parameters(cloud.rig)) == (["sales.orders"], {})


def test_a_failed_first_deploy_under_retain_says_how_to_retry(cloud, bucket):
    cloud.strike("s3tables:TagResource", REFUSED)

    assert '"Retrying a first deploy"' in cloud.stack().deploy(template(Dataset(tables=TABLES)))
    assert (bucket.namespaces(), bucket.tables()) == ({"sales"}, {})


def test_a_delete_ignores_an_id_that_it_did_not_issue(cloud, bucket):
    dataset = Dataset(tables=TABLES, **CONSENT)
    deployed(cloud, dataset).send("Delete", "Tables", dataset.properties(), id=INVENTED_ID)

    assert len(bucket.tables()) == 2
    assert dataset.record_name in parameters(cloud.rig)


def test_a_delete_succeeds_on_what_is_gone(cloud):
    dataset = Dataset(**CONSENT)
    issued = f"depot-tables:1:{dataset.identity.dataset_id}"

    assert cloud.stack().send("Delete", "Tables", dataset.properties(), id=issued) == issued


def test_a_delete_spares_what_another_stack_owns(cloud, bucket):
    dataset = Dataset(tables=TABLES, **CONSENT)
    deployed(cloud, dataset)

    cloud.stack("Other").send("Delete", "T", dataset.properties(), id=f"depot-tables:1:{dataset.identity.dataset_id}")

    assert len(bucket.tables()) == 2
    assert dataset.record_name in parameters(cloud.rig)


@pytest.mark.parametrize(("in_record", "in_event"), [(DESTROY, CONSENT), (CONSENT, DESTROY), (None, CONSENT)])
def test_data_goes_only_when_the_template_and_the_record_both_say_so(cloud, bucket, in_record, in_event):
    dataset = Dataset(tables=TABLES, **(in_record or CONSENT))
    stack = deployed(cloud, dataset)
    bucket.write("sales", "orders")
    if in_record is None:
        cloud.rig.client("ssm").delete_parameter(Name=dataset.record_name)
    name = f"DepotTables{dataset.identity.dataset_id}"
    stack.resources[name] = replace(stack.resources[name], properties=Dataset(**in_event).properties())

    assert "1 table(s) that may have data: orders" in stack.destroy()
    assert list(bucket.tables()) == ["sales.orders"]


def test_an_empty_table_that_someone_else_made_is_not_dropped(cloud, bucket):
    stack = deployed(cloud, Dataset(**DESTROY))
    bucket.make_table("sales", "theirs")

    assert "may have data: theirs" in stack.destroy()


@pytest.mark.parametrize("removal", [Removal.RETAIN, Removal.RETAIN_ON_UPDATE_OR_DELETE])
def test_a_retained_dataset_keeps_even_its_unused_tables(cloud, bucket, removal):
    assert deployed(cloud, Dataset(tables=TABLES, removal=removal)).destroy() is None
    assert (len(bucket.tables()), parameters(cloud.rig)) == (2, {})


def test_a_record_is_taken_over_only_once_its_stack_is_gone(cloud, bucket):
    old, new = deployed(cloud, Dataset()), cloud.stack("New")
    assert "stack Data already declares" in new.deploy(template(EXTERNAL))

    old.status = "DELETE_COMPLETE"
    assert new.deploy(template(EXTERNAL)) is None
    assert parameters(cloud.rig)[EXTERNAL.record_name]["StackId"] == new.id


def test_a_policy_that_is_still_on_its_way_is_waited_for(cloud, bucket):
    cloud.rig.fail("s3tables:GetNamespace", "AccessDeniedException", times=3, status=403)

    deployed(cloud, Dataset())
    assert cloud.calls.count("s3tables:GetNamespace") == 4


def test_the_rollback_of_a_cancelled_create_removes_its_record_and_unused_tables_but_no_data(cloud, bucket):
    dataset = Dataset(tables=TABLES, **CONSENT)
    stack = deployed(cloud, dataset)
    bucket.write("sales", "orders")
    stack.status = "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS"

    stack.send("Delete", "Tables", dataset.properties(), id=INVENTED_ID)

    assert list(bucket.tables()) == ["sales.orders"]
    assert dataset.record_name not in parameters(cloud.rig)


@pytest.mark.parametrize("moment", ["iceberg:POST tables", "ssm:PutParameter"])
def test_of_two_stacks_that_race_for_a_record_one_is_refused_and_the_other_keeps_its_tables(cloud, bucket, moment):
    bucket.make_namespace("sales")
    slow, quick, reasons = cloud.stack("Slow"), cloud.stack("Quick"), {}
    cloud.strike(moment, lambda: reasons.update({quick.id: quick.deploy(template(EXTERNAL))}))

    reasons[slow.id] = slow.deploy(template(EXTERNAL))

    assert reasons.pop(parameters(cloud.rig)[EXTERNAL.record_name]["StackId"]) is None
    assert "already declares" in reasons.popitem()[1]
    assert [len(bucket.tags(name)) for name in bucket.tables()] == [5, 5]


def test_a_write_that_lands_between_the_check_and_the_drop_saves_the_table(cloud, bucket):
    stack = deployed(cloud, Dataset(tables=TABLES, **DESTROY))
    cloud.strike("s3tables:DeleteTable", lambda: bucket.write("sales", "lines"))

    assert "1 table(s) that may have data: lines" in stack.destroy()
    assert list(bucket.tables()) == ["sales.lines"]


def test_a_damaged_record_drops_nothing_and_stops_a_stack_only_until_the_fix_is_followed(cloud, bucket):
    dataset = Dataset(tables=TABLES, **CONSENT)
    stack = deployed(cloud, dataset)
    for attempt in (lambda: stack.deploy(template(replace(dataset, alias="new"))), stack.destroy):
        cloud.rig.client("ssm").put_parameter(Name=dataset.record_name, Value="{", Type="String", Overwrite=True)
        follow_fix(cloud.rig, attempt())
        assert len(bucket.tables()) == 2
        assert attempt() is None


def test_a_record_that_a_failed_cleanup_left_comes_with_a_fix_that_works(cloud, bucket):
    old, new = deployed(cloud, Dataset()), cloud.stack("New")
    cloud.strike("ssm:DeleteParameter", REFUSED, times=3)
    old.deploy({})

    follow_fix(cloud.rig, new.deploy(template(EXTERNAL)))
    assert new.deploy(template(EXTERNAL)) is None


def test_a_switch_to_a_namespace_that_the_stack_already_has_is_refused_under_auto_delete(cloud, bucket):
    stack = deployed(cloud, Dataset(tables=TABLES, **CONSENT), Dataset("Stock", "stock", "stock"))
    bucket.write("sales", "orders")

    assert "without auto_delete_tables" in stack.deploy(template(Dataset(namespace="stock", external=True)))
    assert "sales.orders" in bucket.tables()


def test_the_catalog_may_fail_once_after_long_throttling(cloud, bucket):
    cloud.rig.fail("iceberg:CreateTable", "TooManyRequestsException", times=15, status=429)
    cloud.rig.fail("iceberg:CreateTable", "InternalServerErrorException", status=500)

    deployed(cloud, Dataset(tables=TABLES))
    assert len(bucket.tables()) == 2
