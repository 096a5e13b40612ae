import pytest

from depot_runtime.adapters import aws
from depot_runtime.core.snowflake.freshness import AutoRefresh
from depot_runtime.handlers.upkeep import handler
from tests.handlers.jobs import BUCKET_ARN, OTHER_STACK, context, metrics, open_world


@pytest.fixture
def world(rig, monkeypatch):
    with open_world(rig, monkeypatch) as opened:
        yield opened


def test_every_table_is_tagged_once_across_pages_and_keeps_its_own_tags(world, capsys):
    tables = [f"t{number:02}" for number in range(11)]
    declared = world.dataset("sales", *tables, in_snowflake=False)
    world.dataset("theirs", "t", stack=OTHER_STACK, in_snowflake=False)
    world.rig.client("s3tables").tag_resource(resourceArn=world.arn("sales", "t00"), tags={"team": "x"})

    handler({}, context())
    handler({}, context())

    assert [world.tags("sales", table) for table in tables] == [{**declared.tags, "team": "x"}] + [declared.tags] * 10
    assert len(world.rig.calls("s3tables:TagResource")) == 1 + len(tables)
    assert world.tags("theirs", "t") == {}
    assert world.snowflake.logins == []
    assert metrics(capsys, "UpkeepFailures") == {"sales": 0}


def test_datasets_past_the_first_page_of_records_are_served(world, capsys):
    for number in range(11):
        world.dataset(f"d{number}", in_snowflake=False)

    handler({}, context())

    assert len(metrics(capsys, "UpkeepFailures")) == 11


def test_an_external_dataset_leaves_another_datasets_table_alone(world):
    world.dataset("shared", "t", management="EXTERNAL", in_snowflake=False)
    world.rig.client("s3tables").tag_resource(resourceArn=world.arn("shared", "t"), tags={"depot:dataset:id": "other"})

    handler({}, context())

    assert world.tags("shared", "t") == {"depot:dataset:id": "other"}


def test_a_table_gets_its_grants_and_its_cache_setting_once_it_is_discovered(world, capsys):
    world.dataset("sales", reader_roles=("ANALYST",), table_cache_seconds={"late": 5})
    world.commit("sales", "late")
    handler({}, context())
    assert metrics(capsys, "UpkeepFailures") == {"sales": 0}
    world.snowflake.discover()
    assert world.snowflake.readable("ANALYST") == set()

    handler({}, context())

    assert world.snowflake.readable("ANALYST") == {"SALES.sales.late"}
    assert world.snowflake.state.tables[0].parameters == {"ICEBERG_METADATA_CACHE_SECONDS": 5}


def test_stalled_tables_are_counted_even_when_a_grant_fails(world, capsys):
    world.dataset("sales", "a", "b", "c", reader_roles=("DROPPED",))
    world.dataset("well", "a")
    a, b, _ = world.snowflake.databases["SALES"].tables
    a.execution_state, b.execution_state = "STALLED", "STOPPED"

    handler({}, context())

    assert metrics(capsys, "StalledTables") == {"sales": 2, "well": 0}
    assert len(world.snowflake.logins) == 1


def test_it_carries_on_past_a_failing_table_and_a_failing_dataset(world, capsys):
    world.dataset("gone", in_snowflake=False)
    world.rig.client("s3tables").delete_namespace(tableBucketARN=BUCKET_ARN, namespace="gone")
    world.dataset("sales", "a", "b", "c", reader_roles=("ANALYST",))
    world.dataset("well")
    world.rig.fail("s3tables:TagResource", "BadRequestException")

    handler({}, context())

    assert metrics(capsys, "UpkeepFailures") == {"gone": 1, "sales": 1, "well": 0}
    assert sorted(bool(world.tags("sales", table)) for table in "abc") == [False, True, True]
    assert len(world.snowflake.readable("ANALYST")) == 3


def test_a_refused_login_is_tried_once_and_keeps_no_table_from_its_tags(world, capsys):
    declared = [world.dataset(name, "t") for name in ("one", "two")]
    world.snowflake.sql("ALTER USER DEPOT SET DISABLED = TRUE")

    handler({}, context())

    assert [world.tags(name, "t") for name in ("one", "two")] == [each.tags for each in declared]
    assert metrics(capsys, "UpkeepFailures") == {"one": 1, "two": 1}
    assert len(world.snowflake.logins) == 1


def test_running_out_of_time_is_a_failure(world, capsys, monkeypatch):
    world.dataset("sales", "a", "b", in_snowflake=False)
    monkeypatch.setattr(aws, "seconds_left", lambda: 1 if world.rig.calls("s3tables:TagResource") else 60)

    handler({}, context())

    assert metrics(capsys, "UpkeepFailures") == {"sales": 1}
    assert len(world.rig.calls("s3tables:TagResource")) == 1


@pytest.mark.parametrize(
    ("text", "state", "snapshot"),
    [
        ("", "OFF", None),
        ("not JSON", "UNKNOWN", None),
        ("7", "UNKNOWN", None),
        ('{"executionState": "RUNNING", "currentSnapshotId": 9007199254740993}', "RUNNING", "9007199254740993"),
        ('{"executionState": "STOPPED", "currentSnapshotId": "12"}', "STOPPED", "12"),
        ('{"executionState": "RUNNING", "currentSnapshotId": -1}', "RUNNING", None),
    ],
)
def test_every_known_form_of_the_refresh_status_is_read(text, state, snapshot):
    found = AutoRefresh.parse(text)

    assert (found.state, found.snapshot_id) == (state, snapshot)
