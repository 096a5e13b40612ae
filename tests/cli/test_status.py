import pytest

from depot_adapters.catalogs.rest import Commit
from depot_cli.commands.status import column_freshness, freshness

COMMITS = [Commit("1", 100_000), Commit("2", 200_000), Commit("3", 300_000)]


@pytest.mark.parametrize(
    ("commits", "snapshot", "expected"),
    [
        (COMMITS, "3", ("fresh", 0)),
        ([], None, ("fresh", 0)),
        (COMMITS, "2", ("stale", 700)),
        (COMMITS, "1", ("stale", 800)),
        (COMMITS, None, ("stale", 900)),
        (COMMITS, "expired", ("stale", 900)),
        ([*COMMITS, Commit("1", 400_000)], "1", ("fresh", 0)),
        ([*COMMITS, Commit("1", 400_000)], "3", ("stale", 600)),
        ([Commit("1", 1_005_000)], None, ("stale", 0)),
    ],
)
def test_the_lag_is_the_age_of_the_oldest_commit_that_snowflake_has_not_read(commits, snapshot, expected):
    assert freshness(commits, {"auto_refresh": "RUNNING", "snapshot_id": snapshot}, now=1000) == expected


def test_a_table_of_which_snowflake_says_nothing_is_never_called_fresh():
    assert freshness([], None, now=0) == ("undiscovered", None)
    assert freshness([], {"auto_refresh": "OFF", "snapshot_id": None}, now=0) == ("unknown", None)
    unread = {"auto_refresh": "ICEBERG_TABLE_NOT_INITIALIZED", "snapshot_id": None}
    assert freshness([], unread, now=0) == ("unreadable", None)


@pytest.mark.parametrize(
    ("shown", "written_with", "expected"),
    [("2", 1, ("fresh", 0)), ("1", 1, ("stale", 400)), (None, 2, ("fresh", 0)), (None, 1, ("unknown", None))],
)
def test_a_change_of_columns_is_fresh_only_once_snowflake_is_known_to_have_it(shown, written_with, expected):
    snapshots = [{"snapshot-id": 7, "schema-id": written_with}]
    metadata = {"current-schema-id": 2, "current-snapshot-id": 7, "snapshots": snapshots, "last-updated-ms": 600_000}

    assert column_freshness(metadata, shown, now=1000) == expected
