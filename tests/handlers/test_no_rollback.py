"""With rollback disabled, the stack's status does not say which events undo a failed deploy."""

from dataclasses import replace

import pytest

from depot_adapters.aws import cloudformation
from depot_core.stored import undo
from depot_core.stored.undo import Note
from depot_local.snowflake import SnowflakeDouble
from depot_runtime.handlers.resource import ResourceFailed
from tests.faults import cloud as harness
from tests.faults.cloud import FAILED_LATE
from tests.faults.lake import Bucket, Dataset, parameters, table
from tests.faults.stack import INVENTED_ID
from tests.handlers import snowflake_stack

clock, cloud = harness.clock, harness.cloud
NO_ROLLBACK, EXPRESS = {"DisableRollback": True}, {"DeploymentConfig": {"Mode": "EXPRESS"}}


class Resource:
    """One resource of a stack whose rollback is disabled."""

    def __init__(self, cloud, options=NO_ROLLBACK):
        self.stack, self.id, self.held = cloud.stack(), None, None
        self.stack.options = options

    def event(self, status, id=None, logical_id="It"):
        self.stack.events.append({"LogicalResourceId": logical_id, "PhysicalResourceId": id, "ResourceStatus": status})

    def succeeds(self):
        self.event("UPDATE_COMPLETE", self.stack.id, "Data")
        self.stable = self.held

    def deploy(self, properties):
        """A failed update is rolled back alone."""
        kind, self.stack.status = "Update" if self.id else "Create", "UPDATE_IN_PROGRESS"
        self.event(f"{kind.upper()}_IN_PROGRESS", self.id)
        try:
            self.id, self.held = self.stack.send(kind, "It", properties, id=self.id, old=self.held), properties
        except ResourceFailed:
            self.roll_back_alone(properties)
            return False
        self.event(f"{kind.upper()}_COMPLETE", self.id)
        return True

    def roll_back_alone(self, failed):
        self.event("UPDATE_ROLLBACK_IN_PROGRESS", self.id)
        assert self.stack.send("Update", "It", self.held, id=self.id, old=failed) == self.id

    def roll_back(self):
        self.stack.status = "UPDATE_ROLLBACK_IN_PROGRESS"
        self.stack.send("Update", "It", self.stable, id=self.id, old=self.held)
        self.held = self.stable

    def delete(self, status, id=None):
        self.stack.status = status
        self.stack.send("Delete", "It", self.held, id=id or self.id)


def orders(**settings):
    return Dataset(tables=(table("orders", **settings),)).properties()


@pytest.fixture
def bucket(cloud):
    bucket = Bucket(cloud.rig)
    bucket.make_namespace("sales")
    bucket.make_table("sales", "orders")
    bucket.keep_snapshots("sales", "orders", 999)
    return bucket


def settings(bucket):
    return {key: value for key, value in bucket.contents().items() if key.endswith(("layout", "upkeep"))}


def test_a_rollback_restores_what_each_failed_attempt_overwrote(cloud, bucket):
    tables = Resource(cloud)
    tables.deploy(orders())
    tables.succeeds()
    before = settings(bucket)

    assert tables.deploy(orders(max_snapshot_age_hours=1, properties={"team": "a"}))
    assert not tables.deploy(orders(columns={"id": "string"}))
    more = {"min_snapshots_to_keep": 5, "sort_by": ["id"], "properties": {"team": "b", "owner": "b"}}
    assert tables.deploy(orders(max_snapshot_age_hours=2, **more))
    tables.roll_back()

    assert "team" not in bucket.engine.load_table("sales.orders").properties
    assert (settings(bucket), parameters(cloud.rig, notes=True), cloud.warnings) == (before, {}, [])


@pytest.mark.parametrize("options", [NO_ROLLBACK, EXPRESS])
def test_a_resource_that_is_rolled_back_alone_undoes_only_its_last_attempt(cloud, bucket, options):
    tables = Resource(cloud, options)
    tables.deploy(orders())
    tables.succeeds()
    first = settings(bucket)
    tables.deploy(orders(sort_by=["id"]))
    second = settings(bucket)

    cloud.strike("s3tables:PutTableMaintenanceConfiguration", FAILED_LATE)
    assert not tables.deploy(orders(max_snapshot_age_hours=1))
    assert settings(bucket) == second

    tables.roll_back()
    assert settings(bucket) == first


@pytest.mark.parametrize("options", [NO_ROLLBACK, EXPRESS])
def test_deploying_the_earlier_code_undoes_the_deploys_that_failed_and_no_other(cloud, bucket, options):
    tables = Resource(cloud, options)
    tables.deploy(orders())
    tables.succeeds()
    before = bucket.contents()

    assert tables.deploy(orders(max_snapshot_age_hours=999))
    assert tables.deploy(orders(columns={"key": "long"}, renamed_columns={"id": "key"}, max_snapshot_age_hours=5))
    assert tables.deploy(orders())
    assert bucket.contents() == before

    tables.succeeds()
    assert tables.deploy(orders(columns={"key": "long"}, renamed_columns={"id": "key"}))
    tables.succeeds()
    assert not tables.deploy(orders())


def test_a_column_that_a_failed_deploy_dropped_is_not_added_again_empty(cloud, bucket):
    tables, both = Resource(cloud), {"id": "long", "note": "string"}
    tables.deploy(orders(columns=both))
    tables.succeeds()
    assert tables.deploy(orders(dropped_columns=["note"]))

    assert not tables.deploy(orders(columns=both | {"more": "int"}))

    assert tables.deploy(orders(columns=both))
    assert bucket.engine.load_table("sales.orders").schema().find_field("note").field_id == 2


@pytest.mark.parametrize("options", [NO_ROLLBACK, {}])
def test_no_rollback_undoes_a_deploy_that_succeeded(cloud, bucket, options):
    tables = Resource(cloud)
    for properties in (orders(), orders(max_snapshot_age_hours=1), orders()):
        tables.deploy(properties)
        tables.succeeds()
    bucket.keep_snapshots("sales", "orders", 555)
    before, refused = settings(bucket), orders(columns={"id": "string"})

    tables.stack.options = options
    with pytest.raises(ResourceFailed):
        tables.stack.send("Update", "It", refused, id=tables.id, old=tables.held)
    tables.held = refused
    tables.roll_back()

    assert settings(bucket) == before
    tables.delete("DELETE_IN_PROGRESS")
    assert parameters(cloud.rig, notes=True) == {}


def test_a_table_that_was_there_before_gets_its_settings_back_when_a_retry_leaves_the_dataset_out(cloud, bucket):
    bucket.write("sales", "orders")
    tables, before = Resource(cloud), settings(bucket)
    tables.deploy(orders(max_snapshot_age_hours=1))
    tables.deploy(orders(max_snapshot_age_hours=2, sort_by=["id"]))

    tables.delete("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")

    assert (settings(bucket), parameters(cloud.rig, notes=True)) == (before, {})


def test_a_note_goes_back_a_bounded_number_of_deploys():
    note = None
    for number in range(100):
        note = undo.following(note, Note(deploy="", start=str(number), end=str(number + 1)))
    assert [each.start for each in note.earlier] == [str(number) for number in range(79, 99)]


@pytest.mark.parametrize("status", ["UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "DELETE_IN_PROGRESS"])
@pytest.mark.parametrize("succeeded", [False, True])
def test_an_empty_namespace_is_retained_only_once_its_deploy_has_succeeded(cloud, status, succeeded):
    bucket, guard = Bucket(cloud.rig), Resource(cloud)
    guard.deploy(Dataset().identity)
    bucket.make_namespace("sales")
    if succeeded:
        guard.succeeds()

    guard.delete(status)

    assert (bool(bucket.namespaces()), parameters(cloud.rig)) == (succeeded, {})


def test_the_late_delete_of_a_create_that_never_answered_leaves_the_retrys_pin(cloud):
    guard = Resource(cloud)
    guard.event("CREATE_FAILED", INVENTED_ID)
    guard.deploy(Dataset().identity)

    guard.delete("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", INVENTED_ID)

    assert list(parameters(cloud.rig)) == [Dataset().pin_name]


def test_a_new_alias_that_is_refused_as_a_replacement_leaves_only_the_old_pin(cloud):
    guard, renamed = Resource(cloud), replace(Dataset().identity, alias="revenue")
    guard.deploy(Dataset().identity)
    guard.stack.send("Update", "It", renamed, id=guard.id, old=guard.held)

    guard.roll_back_alone(renamed)

    assert list(parameters(cloud.rig)) == [Dataset().pin_name]


def test_snowflake_gets_back_its_database_and_a_cache_setting_that_was_made_by_hand(cloud, monkeypatch):
    with SnowflakeDouble(preview=True) as snowflake, monkeypatch.context() as patch:
        snowflake.catalog.commit("sales", "orders")
        operation = cloudformation.operation
        account = snowflake_stack.Account(cloud.rig, snowflake, patch)
        patch.setattr(cloudformation, "operation", operation)
        link = Resource(cloud)
        link.deploy(snowflake_stack.dataset())
        link.succeeds()
        (name,) = snowflake.databases
        snowflake.sql(f"ALTER DATABASE {name} SET ICEBERG_METADATA_CACHE_SECONDS = 77", role=snowflake.role)
        before = account.contents()

        assert link.deploy(snowflake_stack.dataset(metadata_cache_seconds=1))
        unlinked = snowflake_stack.dataset(database_name=None)
        link.stack.send("Update", "It", unlinked, id=link.id, old=link.held)
        link.roll_back_alone(unlinked)
        assert link.deploy(snowflake_stack.dataset(metadata_cache_seconds=2, reader_roles=("ANALYST",)))
        link.roll_back()

        assert (account.contents(), cloud.warnings) == (before, [])
        (cache,) = snowflake.sql(f"SHOW PARAMETERS LIKE 'ICEBERG_METADATA%' IN DATABASE {name}", role=snowflake.role)
        assert cache["value"] == "77"
