import pytest

from depot_core.steps import Risk
from depot_core.tables.maintenance import Maintenance, in_force, plan


def changes(want, previous=None, **by_hand):
    have = in_force(Maintenance(**(previous or {}) | by_hand))
    return list(plan("t", Maintenance(**want), previous and Maintenance(**previous), have))


def test_a_setting_that_was_never_declared_keeps_the_value_that_somebody_gave_it():
    (step,) = changes({"min_snapshots_to_keep": 3}, max_snapshot_age_hours=8760, compact=False)

    assert (step.setting, step.before, step.after) == ("min_snapshots_to_keep", 1, 3)


def test_a_setting_that_is_no_longer_declared_goes_back_to_the_default():
    steps = changes(
        {"min_snapshots_to_keep": 9}, {"max_snapshot_age_hours": 1, "min_snapshots_to_keep": 9, "compact": False}
    )

    assert {step.setting: step.after for step in steps} == {"max_snapshot_age_hours": 120, "compact": True}


@pytest.mark.parametrize(
    ("previous", "want", "risky"),
    [
        ({"max_snapshot_age_hours": 8760}, {"max_snapshot_age_hours": 1}, True),
        ({"max_snapshot_age_hours": 8760}, {}, True),
        ({}, {"max_snapshot_age_hours": 24}, True),
        ({"min_snapshots_to_keep": 5}, {"min_snapshots_to_keep": 4}, True),
        ({"expire_snapshots": False}, {}, True),
        ({"expire_snapshots": False}, {"max_snapshot_age_hours": 8760}, True),
        ({"max_snapshot_age_hours": 8760}, {"expire_snapshots": False}, False),
        ({}, {"max_snapshot_age_hours": 8760, "min_snapshots_to_keep": 5}, False),
        ({}, {"target_file_size_mb": 64}, False),
    ],
)
def test_whatever_expires_more_snapshots_is_risky(previous, want, risky):
    risks = {step.describe().risk for step in changes(want, previous)}

    assert risks
    assert (Risk.RISKY in risks) is risky


def test_a_new_table_has_no_history_to_lose():
    (step,) = plan("t", Maintenance(max_snapshot_age_hours=1), None, None)

    assert step.describe().risk is Risk.SAFE
