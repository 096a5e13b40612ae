"""Whichever outside call fails, an adoption, a hand-over or a claim ends as it was declared or as it was before.

Removing an adopted dataset makes the same calls as the rollback of its adoption, so that sweep covers both.
"""

import re
from collections import Counter
from dataclasses import replace

import pytest

from tests.faults import estate as estates
from tests.faults import permissions
from tests.faults.cloud import FAILED_LATE
from tests.faults.estate import BY_HAND, HEIR, linked
from tests.faults.lake import Bucket, Dataset, parameters, template
from tests.faults.sweep import Change, Sweep

estate = estates.estate
KEPT, FREE, CLAIMS = Dataset(), Dataset(hand_over=True), Dataset(adopted=True)


def each(changes):
    return pytest.mark.parametrize("story", changes.values(), ids=changes)


@each(
    {
        "hand over": ([], [KEPT], [FREE], []),
        "claim": ([FREE], [], [CLAIMS], []),
        "leave before the claim": ([], [FREE], [], []),
        "leave after the claim": ([], [FREE], [], [CLAIMS]),
    }
)
def test_the_pin_and_the_record_survive_any_failure(cloud, story):
    """Another stack deploys the first datasets before this one does anything, or the last just before the change."""
    earlier, before, after, later = (template(*datasets) for datasets in story)

    def other(wanted):
        assert not wanted or cloud.stack("Other").deploy(wanted) is None

    change = Change(before, after, lambda rig: (Bucket(rig), other(earlier)), lambda _: other(later))

    assert Sweep(cloud, change, lambda _: parameters(cloud.rig) | parameters(cloud.rig, notes=True)).run()["ssm"]


class NewCalls(Sweep):
    """Strikes only the kinds of call that `test_every_call` does not reach, and each wording once."""

    KINDS = "SET COMMENT|ALTER CATALOG|SHOW (FUTURE )?GRANTS|LIST_NAMESPACES|REVOKE|(List|Revoke)Permissions|ssm"

    def _strike(self, number, call, fault, *, replays=False):
        # A call that fails late meets the same undoing as the next one does when it is refused.
        if fault is not FAILED_LATE and self._is_new(call, fault, replays):
            super()._strike(number, call, fault, replays=replays)

    def _strike_rollback(self, number, call):
        if self._is_new(call):
            super()._strike_rollback(number, call)

    def _is_new(self, call, *how):
        seen = vars(self).setdefault("seen", Counter())
        seen[call, how] += 1
        return re.search(self.KINDS, call) and seen[call, how] == 1


def link(dataset, **settings):
    return linked(dataset, alone=True, **settings)


@each(
    {
        "adopt": (None, Change({}, link(BY_HAND, reader_roles=("INTERN",)))),
        "claim": (link(FREE, glue=False), Change({}, link(HEIR, glue=False))),
    }
)
def test_the_snowflake_objects_survive_any_failure(cloud, estate, story):
    other, change = story

    def prepare(rig):
        if other is None:
            return estate.start().make_by_hand()
        estate.start(lake=False).bucket.make_namespace("sales")
        assert cloud.stack("Other").deploy(other) is None
        return estate

    def look(_):
        assert other or (estate.reads("ANALYST"), "orders" in estate.reads("INTERN")) == ({"orders", "salaries"}, True)
        return estate.account.contents() | permissions.grants(cloud.rig)

    assert NewCalls(cloud, replace(change, prepare=prepare), look).run()["snowflake"]
