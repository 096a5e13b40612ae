"""Markers and physical ids that this release wrote must be read by every later one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depot_core.stored.ids import IntegrationId, PreflightId
from depot_core.stored.marker import LATER_RELEASE, Marker, Owner
from depot_core.stored.properties import Access

OWNER = Owner(account="123456789012", region="us-east-1", stack="Data", dataset_id="0123456789ab")
COMMENT = (
    'depot:{"Alias":"sales","Cached":true,"CachedTables":["orders"],"FormatVersion":1,"Generation":2,'
    '"LakeAccess":"READ","Owner":{"Account":"123456789012","DatasetId":"0123456789ab","Region":"us-east-1",'
    '"Stack":"Data"},"Readers":["ANALYST"],"Writers":["LOADER"]}'
)


def test_a_marker_of_the_first_release_is_read():
    assert Marker.parse(COMMENT) == Marker(
        owner=OWNER,
        alias="sales",
        generation=2,
        lake_access=Access.READ,
        readers=("ANALYST",),
        writers=("LOADER",),
        cached=True,
        cached_tables=("orders",),
    )


def test_physical_ids_of_the_first_release_are_read_and_written():
    ids = {
        "depot-integration/1/AWS_US_WEST_2.XY1/0123456789ab/3": IntegrationId("AWS_US_WEST_2.XY1", "0123456789ab", 3),
        "depot-preflight/1/R.XY1/arn:aws:iam::1:user/a/b": PreflightId("R.XY1", "arn:aws:iam::1:user/a/b"),
    }
    for text, id in ids.items():
        assert (type(id).parse(text), str(id)) == (id, text)


@given(st.text())
def test_any_alias_stays_text_in_a_plain_ascii_comment(alias):
    marker = Marker(owner=OWNER, alias=alias)

    assert marker.comment.isascii()
    assert Marker.parse(marker.comment) == marker


@pytest.mark.parametrize(
    "comment",
    [None, "", "ours", "depot:", "depot:[]", "depot:" + "[" * 100_000],
    ids=range(6),
)
def test_any_other_comment_marks_nothing(comment):
    assert Marker.parse(comment) is None


def test_a_later_releases_marker_is_not_taken_for_a_strangers_comment():
    assert Marker.parse(COMMENT.replace('Version":1', 'Version":2')).owner == LATER_RELEASE
