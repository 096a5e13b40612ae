import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depot_core.errors import DepotError
from depot_core.tables.types import MAX_DEPTH, parse_field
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
        ("decimal[10]", "decimal(10,0)"),
        ("numeric[12,2]", "decimal(12,2)"),
        ("timestamp[6] with time zone", "timestamptz"),
        ("TIMESTAMP_TZ", "timestamptz"),
        ("FLOAT8", "double"),
        ("float(24)", "float"),
        ("float(53)", "double"),
        ("timestamp(3)", "timestamp"),
        ("time(0) without time zone", "time"),
        ("TIMESTAMP_NTZ(9)", "timestamp_ns"),
        ("timestamp(7) with time zone", "timestamptz_ns"),
        ("BINARY(8388608)", "binary"),
        ("array(varchar)", "list<string>"),
        ("map(varchar(2), array(decimal(9, 2)))", "map<string,list<decimal(9,2)>>"),
        ('row(a integer, "at" timestamp(3) with time zone)', "struct<a:int,at:timestamptz>"),
        ("OBJECT(a VARCHAR(16777216) NOT NULL)", "struct<a:string!>"),
        ("struct<`a`:int>", "struct<a:int>"),
        ("varchar[]", "list<string>"),
        ("text[3]", "list<string>"),
        ("timestamp[6] not null", "list<timestamp>!"),
        ("character varying(20)[][]!", "list<list<string>>!"),
        ("fixed[16][]", "list<fixed(16)>"),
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
        ("long(9)", "takes no size"),
        ("timestamp(12)", "if the further digits may be lost"),
        ("time(9)", "if the further digits may be lost"),
        ("float(126)", "or double for 64"),
        ("geometry(3857)", "only the default coordinate system"),
        ("numeric[3]", "needs a precision"),
        ("int8", "long if it has 8 bytes"),
        ("ubigint", r"write decimal\(20,0\)"),
        ("variant", "as a struct"),
        ("array(int>", r'expected "\)"'),
        ("unknown[]", "cannot hold unknown"),
        ("list<" * 5 + "int[][][]>[]>[]>[]>>", "nested more than 10"),
        ("long!!", "expected the end"),
        ("list<int", 'expected ">"'),
        ("map<int>", 'expected ","'),
        ("struct<>", "expected a field's name"),
        ("struct<a:int,a:long>", 'two fields called "a"'),
        ("struct<zipCode:int>", 'call it "zipcode", .* or "zip_code"'),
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


@pytest.mark.parametrize(
    ("slip", "meant"), [("lnog", "long"), ("interger", "integer"), ("timestmap", "timestamp"), ("bolean", "boolean")]
)
def test_a_slip_in_typing_is_offered_the_type(slip, meant):
    with pytest.raises(DepotError, match=f'did you mean "{meant}"'):
        canonical(slip)


@pytest.mark.parametrize(
    "text",
    ["variant", "uint", "uint8", "int128", "hugeint", "float16", "timetz", "timestamp_nz", "datetime2", "clob", "bit"],
)
def test_a_type_that_depot_lacks_is_never_offered_one_that_only_looks_like_it(text):
    with pytest.raises(DepotError) as refusal:
        canonical(text)
    assert "did you mean" not in refusal.value.fix


@pytest.mark.parametrize(
    "text",
    [
        *("boolean", "int", "long", "float", "double", "decimal(9,2)", "string", "uuid", "binary", "date", "time"),
        *("timestamp", "timestamptz", "timestamp_ns", "list<list<timestamptz>>", "map<string,list<long>>"),
        "list<struct<name:string,b:struct<order:decimal(9,2)>>>",
    ],
)
def test_what_duckdb_prints_for_a_type_means_that_type(text):
    def sql(type_):
        inner = [(f'"{field.name}" ' if type_.kind == "struct" else "") + sql(field.type) for field in type_.fields]
        if type_.kind == "list":
            return f"{inner[0]}[]"
        return f"{type_.kind}({', '.join(inner)})" if inner else str(type_)

    ((printed,),) = duckdb.sql(f"select typeof(null::{sql(parse_field('c', text, 'here').type)})").fetchall()
    assert canonical(printed) == text


def test_a_type_may_be_nested_up_to_the_limit():
    text = "list<" * MAX_DEPTH + "int" + ">" * MAX_DEPTH
    assert canonical(text) == text


@given(declarations)
def test_the_canonical_spelling_parses_to_itself(text):
    assert canonical(text) == text


@settings(max_examples=300)
@given(
    st.text()
    | damaged(declarations, [*"<>,:!()[] 0", "not null", "struct<", "[]", "row(", '"', "9" * 5000, "\ud800", ""])
)
def test_any_text_is_a_type_or_is_refused(text):
    try:
        spelling = canonical(text)
    except DepotError:
        return
    assert canonical(spelling) == spelling
