import pytest

from depot_cli.catalog import Commit
from depot_cli.status import freshness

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
