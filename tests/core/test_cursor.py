from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from depot_core import names
from depot_core.stored import codec, cursor
from depot_core.stored.cursor import Cursor

NOW, MINUTE = 1_800_000_000_000, 60_000


def test_the_first_format_reads_as_it_was_written():
    text = '{"Attempts":1,"Done":["%s"],"Failed":["%s"],"FormatVersion":1,"RetryAt":90,"Through":10}'
    stored = codec.loads(Cursor, text % (names.digest("done@20"), names.digest("failed")), "cursor")

    assert stored.due({"old": 10, "done": 20, "new": 15, "failed": 5}, 89) == ["new"]
    assert stored.due({"old": 10, "done": 21, "new": 15, "failed": 5}, 90) == ["new", "done", "failed"]


def test_a_commit_on_a_page_that_was_already_read_is_not_hidden_by_a_later_one():
    listed = {"a": NOW - 9 * MINUTE, "z": NOW + 2000}
    after = Cursor().advance(listed, NOW, settled=listed, failed=())

    assert after.due({**listed, "a": NOW + 1000}, NOW + MINUTE) == ["a"]


def test_thousands_of_tables_fit_the_free_tier_and_come_to_rest():
    modified = {f"table_{number}": NOW - number for number in range(5000)}
    state = Cursor().advance(modified, NOW, settled=set(list(modified)[1000:]), failed=set(list(modified)[:1000]))
    assert len(codec.dumps(state)) < 4096

    refreshed = set()
    for minute in range(1, 4):
        due = state.due(modified, NOW + minute * MINUTE)
        refreshed.update(due)
        state = state.advance(modified, NOW + minute * MINUTE, settled=set(due), failed=())
        assert len(codec.dumps(state)) < 4096

    assert refreshed >= set(list(modified)[:1000])
    assert state.due(modified, NOW + 4 * MINUTE) == []


def test_a_table_that_keeps_failing_is_tried_less_and_less_often_until_it_changes():
    state, modified, tries = Cursor(), {"broken": NOW}, []
    for minute in range(60):
        if state.due(modified, NOW + minute * MINUTE):
            tries.append(minute)
            state = state.advance(modified, NOW + minute * MINUTE, settled=(), failed={"broken"})

    assert tries == [0, 1, 2, 5, 12, 27, 42, 57]
    assert state.due({"broken": NOW + 58 * MINUTE}, NOW + 58 * MINUTE) == ["broken"]


@pytest.mark.parametrize("apart", [0, 1, 7, 1000])
@pytest.mark.parametrize("count", [200, 201, 500, 5000])
def test_a_second_poll_finds_nothing_due_however_many_tables_have_just_changed(count, apart):
    modified = {f"table_{number}": NOW - number * apart for number in range(count)}
    failed = set(list(modified)[: cursor.MAX_FAILED])
    text = codec.dumps(Cursor().advance(modified, NOW, settled=modified.keys() - failed, failed=failed))

    assert len(text) < 4096
    assert codec.loads(Cursor, text, "cursor").due(modified, NOW - 1) == []
    assert ("Groups" in text) == (count > 200 and apart < 1000)


def test_a_change_that_the_listing_missed_is_found_among_thousands_and_costs_one_group():
    modified = {f"table_{number}": NOW - 2 * number for number in range(5000)}
    state = Cursor().advance({**modified, "late": 0}, NOW, settled={*modified, "late"}, failed=())

    for table, time in {"late": NOW - 4001, "table_7": NOW + 1}.items():
        due = state.due({**modified, table: time}, NOW + MINUTE)
        assert table in due
        assert len(due) <= 51


def test_release_1_which_ignores_the_groups_refreshes_their_tables_again_and_loses_none():
    modified = {f"table_{number}": NOW - number for number in range(500)}
    document = codec.dump(Cursor().advance(modified, NOW, settled=modified, failed=()))
    del document["Groups"]

    assert document.keys() == {"Attempts", "Done", "Failed", "FormatVersion", "RetryAt", "Through"}
    assert document["FormatVersion"] == 1
    assert set(codec.load(Cursor, document, "cursor").due(modified, NOW)) == set(modified)


TABLES = st.sets(st.sampled_from("abcde"))
RUN = st.tuples(TABLES, TABLES, st.integers(0, 5), st.integers(0, 3), st.booleans())


@given(runs=st.lists(RUN, max_size=12))
@example(runs=[({"a", "b"}, {"a", "b"}, 5, 0, True)] + [(set(), {"a", "b"}, 5, 0, True)] * 4)
@patch.multiple(cursor, MAX_DONE=2, MAX_GROUPS=2, MAX_FAILED=1)
def test_no_history_of_failures_timeouts_and_overlaps_loses_a_refresh(runs):
    modified, waiting, cursors, now = {}, set(), [Cursor()], NOW
    for commits, broken, time_for, age, saved in runs:
        now += MINUTE
        # Some commits show in a listing only after a newer one has, and some share a time.
        modified |= {table: now - 1 - "abcde".index(table) // 2 * 45_000 for table in commits}
        waiting |= commits
        # An overlapping run starts from an older cursor, and may be the last to write.
        start = cursors[max(len(cursors) - 1 - age, 0)]
        tried = set(start.due(modified, now)[:time_for])
        waiting -= tried - broken
        if saved:
            cursors.append(start.advance(modified, now, settled=tried - broken, failed=tried & broken))

    assert waiting <= set(cursors[-1].due(modified, now + 20 * MINUTE))
