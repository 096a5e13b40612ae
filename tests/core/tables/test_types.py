import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables.types import MAX_DEPTH, parse_field
from tests.core.tables.strategies import damaged, declarations


def canonical(text):
    return parse_field("c", text, "here").declaration


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" BIGINT ! ", "long!"),
        ("bigint NOT NULL", "long!"),
        ("Integer", "int"),
        ("double   precision", "double"),
        ("NUMERIC( 12 , 2 )", "decimal(12,2)"),
        ("decimal(10)", "decimal(10,0)"),
        ("decimal(38,38)", "decimal(38,38)"),
        ("varchar(20)", "string"),
        ("timestamp\u00a0with time zone", "timestamptz"),
        ("timestamp(6)", "timestamp"),
        ("TIMESTAMP(6) WITH TIME ZONE", "timestamptz"),
        ("fixed[16]", "fixed(16)"),
        ("ARRAY<text!>", "list<string!>"),
        ("map<string!, list<int>>!", "map<string,list<int>>!"),
        ("struct<city string, 2024: int not null, not: bool>", "struct<city:string,2024:int!,not:boolean>"),
    ],
)
def test_a_type_may_be_spelt_as_sql_spells_it(text, expected):
    assert canonical(text) == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "expected a type"),
        ("strng", 'did you mean "string"'),
        ("decimal", r"like decimal\(12,2\)"),
        ("decimal(39,2)", "from 1 to 38"),
        ("decimal(2,3)", "scale no greater"),
        ("decimal(0,0)", "from 1 to 38"),
        ("decimal(\u0663)", "expected a number"),
        ("fixed(0)", "length in bytes"),
        ("timestamp(9)", "takes no size"),
        ("long!!", "expected the end"),
        ("list<int", 'expected ">"'),
        ("map<int>", 'expected ","'),
        ("struct<>", "expected a field's name"),
        ("struct<a:int,a:long>", 'two fields called "a"'),
        ("struct<zipCode:int>", 'call it "zip_code"'),
        ("unknown!", "cannot be required"),
        ("list<unknown>", "cannot hold unknown"),
        ("list<" * 3000, "nested more than 10"),
        ("x" * 20_000, "characters long"),
        (int, "is not text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_type_is_refused_with_its_rule(text, complaint):
    with pytest.raises(DepotError, match=complaint):
        canonical(text)


def test_a_type_may_be_nested_up_to_the_limit():
    text = "list<" * MAX_DEPTH + "int" + ">" * MAX_DEPTH
    assert canonical(text) == text


@given(declarations)
def test_the_canonical_spelling_parses_to_itself(text):
    assert canonical(text) == text


@settings(max_examples=300)
@given(st.text() | damaged(declarations, [*"<>,:!()[] 0", "not null", "struct<", "9" * 5000, "\ud800", ""]))
def test_any_text_is_a_type_or_is_refused(text):
    try:
        spelling = canonical(text)
    except DepotError:
        return
    assert canonical(spelling) == spelling
