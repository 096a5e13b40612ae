"""Whatever the text, Snowflake's grammar reads back what was quoted."""

from hypothesis import given
from hypothesis import strategies as st

from depot_core.snowflake import sql
from depot_local.snowflake import grammar

AWKWARD = st.text(st.sampled_from("'\"\\$;-/*%.{} \nanux0é😀") | st.characters(codec="utf-8"), min_size=1, max_size=20)


@given(AWKWARD)
def test_a_literal_stays_one_string(text):
    (cursor,) = grammar.split(sql.literal(text))

    assert cursor.string() == text
    cursor.end()


@given(st.lists(AWKWARD | st.sampled_from(["SALES", "sales", "A$1"]), min_size=1, max_size=3))
def test_a_name_keeps_its_parts_and_their_case(parts):
    assert list(grammar.parse_name(sql.qualified(*parts))) == parts
    assert list(grammar.parse_name(sql.spelling(*parts))) == parts
    assert sql.stored(sql.identifier(parts[0])) == parts[0]
