import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depot_core.errors import DepotError
from depot_core.tables.layout import parse_partitioning, parse_sort_order
from depot_core.tables.types import parse_field
from tests.core.tables.strategies import damaged

TYPES = {
    "id": "long",
    "at": "timestamptz",
    "on": "date",
    "desc": "string",
    "2024": "int",
    "ratio": "double",
    "address": "struct<city:string>",
    "tags": "list<string>",
}
COLUMNS = [parse_field(name, type_, "here") for name, type_ in TYPES.items()]
PARTITIONS = {
    "identity(id)": "id",
    " DAYS ( AT ) ": "day(at)",
    "bucket(16, id)": "bucket(16,id)",
    "bucket(id, 16)": "bucket(16,id)",
    "bucket(16, 2024)": "bucket(16,2024)",
    "truncate(4,address.city)": "truncate(4,address.city)",
}
SORT_KEYS = {
    "id ASC NULLS FIRST": "id",
    "id nulls last": "id nulls last",
    "day(at) desc nulls last": "day(at) desc",
    "id desc nulls first": "id desc nulls first",
    "desc": "desc",
    "desc desc": "desc desc",
}


def spell(parse, *expressions):
    return [str(item) for item in parse(expressions, COLUMNS, "here")]


@pytest.mark.parametrize(("text", "expected"), PARTITIONS.items())
def test_a_partition_may_be_spelt_as_any_engine_spells_it(text, expected):
    assert spell(parse_partitioning, text) == [expected]


@pytest.mark.parametrize(("text", "expected"), SORT_KEYS.items())
def test_a_sort_key_leaves_out_what_is_the_default(text, expected):
    assert spell(parse_sort_order, text) == [expected]


@pytest.mark.parametrize(
    ("expressions", "complaint"),
    [
        (["hour(on)"], "on is of type date"),
        (["day(id)"], "id is of type long"),
        (["bucket(4, ratio)"], "ratio is of type double"),
        (["address"], "address is of type struct"),
        (["tags.element"], "not a column"),
        (["adress.city"], 'did you mean "address.city"'),
        (["day(at)", "month(at)"], "divide the rows the same way"),
        (["id", "identity(id)"], "divide the rows the same way"),
        (["bucket(0, id)"], "from 1 to"),
        (["bucket(id)"], "wrong arguments"),
        (["day(4, at)"], "wrong arguments"),
        (["week(at)"], "not a transform"),
        (["id, at"], "neither a column nor"),
        (["id"] * 33, "the limit is 32"),
    ],
)
def test_partitioning_that_java_iceberg_would_refuse_is_refused(expressions, complaint):
    with pytest.raises(DepotError, match=complaint):
        spell(parse_partitioning, *expressions)


def test_a_column_cannot_be_sorted_both_ways():
    with pytest.raises(DepotError, match="sorts by id twice"):
        spell(parse_sort_order, "id", "id desc")


@settings(max_examples=300)
@given(
    st.sampled_from([parse_partitioning, parse_sort_order]),
    st.text() | damaged(st.sampled_from([*PARTITIONS, *SORT_KEYS]), [*"(),. 0-", " desc", "9" * 5000, "\u00b2", ""]),
)
def test_any_text_is_an_expression_or_is_refused(parse, text):
    try:
        spelling = spell(parse, text)
    except DepotError:
        return
    assert spell(parse, *spelling) == spelling
