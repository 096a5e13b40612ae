"""The words of an error, and of the reason in a stack's events."""

from hypothesis import given
from hypothesis import strategies as st

from depot_core.errors import REASON_LIMIT, DepotError, suggest

LENGTHS = st.integers(1, 2000)


def test_an_error_says_where_what_and_how_and_a_reason_starts_with_how():
    error = DepotError("Sales", "it is wrong", fix="mend it")

    assert (str(error), error.reason) == ("Sales: it is wrong. Fix: mend it", "Fix: mend it. Cause: Sales: it is wrong")


@given(LENGTHS, LENGTHS, LENGTHS)
def test_a_reason_of_any_length_fits_and_keeps_both_its_fix_and_its_cause(where, problem, fix):
    reason = DepotError("w" * where, "p" * problem, fix="f" * fix).reason

    assert len(reason) <= REASON_LIMIT < 1000
    assert reason.startswith("Fix: " + "f" * min(fix, 590))
    assert " Cause: w" in reason


def test_a_misspelt_word_gets_the_nearest_one_or_else_all():
    assert suggest("writeable", ["writable", "name"]) == 'did you mean "writable"?'
    assert suggest("z" * 100_000, ["writable", "name"]) == "use one of name, writable"
