import pytest

from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables.evolution import Deployed, breaking_changes, plan, raise_any
from depot_runtime.core.tables.spec import TableSpec


def table(columns, name="t", **settings):
    return TableSpec.declare({"name": name, "columns": columns, "format_version": 3, **settings})


def change(old, new):
    return plan(table({"c": new}), Deployed(table({"c": old})))


ALLOWED = [
    ("int", "long", "widen the column c from int to long"),
    ("float", "double", "widen the column c from float to double"),
    ("decimal(9,2)", "decimal(12,2)", "widen the column c from decimal(9,2) to decimal(12,2)"),
    ("unknown", "string", "widen the column c from unknown to string"),
    ("long!", "long", "make the column c optional"),
    ("list<int!>", "list<int>", "make the column c.element optional"),
    ("map<string,int>", "map<string,long>", "widen the column c.value from int to long"),
    ("list<struct<a:int>>", "list<struct<a:int,b:date>>", "add the column c.element.b date"),
    ("struct<a:int>", "struct<a:int,b:struct<x:int!>>", "add the column c.b struct<x:int!>"),
]


@pytest.mark.parametrize(("old", "new", "words"), ALLOWED)
def test_a_safe_change_is_planned(old, new, words):
    result = change(old, new)
    assert (result.changes, result.refusals, result.creates) == ([words], [], False)
    assert result.columns[0].declaration == new


@pytest.mark.parametrize(("old", "new", "words"), ALLOWED)
def test_the_older_package_still_deploys_and_changes_nothing(old, new, words):
    result = change(new, old)
    assert (result.changes, result.refusals, result.mismatches) == ([], [], [])
    assert result.columns[0].declaration == new


@pytest.mark.parametrize(
    ("old", "new", "column", "way_out"),
    [
        ("decimal(9,2)", "decimal(12,4)", "c", "keep decimal(9,2)"),
        ("decimal(12,4)", "decimal(9,2)", "c", "keep decimal(12,4)"),
        ("string", "binary", "c", "keep string"),
        ("int", "double", "c", "keep int"),
        ("date", "timestamp", "c", "keep date"),
        ("timestamp", "timestamptz", "c", "keep timestamp"),
        ("fixed(4)", "fixed(8)", "c", "keep fixed(4)"),
        ("int", "list<int>", "c", "keep int"),
        ("list<int>", "struct<element:int>", "c", "keep list<int>"),
        ("list<struct<a:int>>", "list<struct<a:string>>", "c.element.a", "keep int"),
        ("map<int,int>", "map<long,int>", "c", "keep the key's type"),
        ("map<struct<a:int>,int>", "map<struct<a:int,b:int>,int>", "c", "keep the key's type"),
        ("struct<a:int>", "struct<a:int,b:int!>", "c.b", "remove the !"),
    ],
)
def test_any_other_change_is_refused_naming_the_column_and_the_way_out(old, new, column, way_out):
    (refusal,) = change(old, new).refusals
    assert refusal.where == f'Table "t", column "{column}"'
    assert way_out in refusal.fix


def test_what_the_package_leaves_out_stays():
    have = table({"a": "int!", "b": "int"}, description="x", column_descriptions={"b": "y"}, properties={"k": "v"})
    result = plan(table({"b": "int"}, format_version=2), Deployed(have))
    assert (result.changes, result.columns) == ([], have.columns)


def test_partitioning_and_sort_order_follow_the_package():
    have = table({"a": "int"}, partition_by=["a"], sort_by=["a"])
    assert plan(table({"a": "int"}), Deployed(have)).changes == ["partition by nothing", "sort by nothing"]


def test_a_checking_dataset_minds_only_what_is_missing_or_does_not_fit():
    have = table({"a": "int!", "b": "int", "c": "date"}, format_version=2)
    cosmetic = table({"a": "int"}, description="x", partition_by=["a"], sort_by=["a"], properties={"k": "v"})
    assert plan(cosmetic, Deployed(have)).mismatches == []

    mismatches = plan(table({"b": "long", "c": "string", "d": "int"}), Deployed(have)).mismatches
    with pytest.raises(DepotError, match=r'"b": it is int in the table and long in the package.*"c".*"d"'):
        raise_any(mismatches)
    assert [error.problem for error in plan(cosmetic, None).mismatches] == ["it does not exist"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"a": "int"}, {"a": "long", "b": "int"}, []),
        ({"a": "int", "note": "string"}, {"a": "int"}, []),
        ({"a": "int", "note": "string"}, {"a": "int", "paid": "boolean"}, []),
        ({"a": "int"}, {"a": "date"}, ["cannot change from int to date"]),
        ({"qty": "int"}, {"count": "long"}, ['renamed to "count"']),
        ({"total": "double"}, {"totals": "decimal(9,2)"}, ['renamed to "totals"']),
        ({"name": "string"}, {"city": "string", "full_name": "string"}, ['renamed to "full_name"']),
        ({"a": "list<struct<zip:int>>"}, {"a": "list<struct<code:int>>"}, ['renamed to "code"']),
    ],
)
def test_a_check_finds_refused_changes_and_renamed_columns(old, new, expected):
    found = breaking_changes([table(old)], [table(new)])
    assert len(found) == len(expected)
    assert all(words in error.problem for error, words in zip(found, expected, strict=True))


def test_a_check_tells_a_renamed_table_from_a_new_one():
    orders = table({"id": "long", "total": "double"}, "orders")
    assert breaking_changes([orders], [table({"id": "long", "name": "string"}, "people")]) == []
    assert breaking_changes([orders], [orders, table({"id": "long", "total": "double"}, "copy")]) == []

    (found,) = breaking_changes([orders], [table({"id": "long", "total": "double", "tax": "double"}, "sales")])
    assert 'renamed to "sales"' in found.problem
    assert 'keep the name "orders"' in found.fix


def test_a_check_finds_a_column_named_like_a_partition_field():
    old = table({"at": "date"}, partition_by=["day(at)"])
    (found,) = breaking_changes([old], [table({"at": "date", "at_day": "int"})])
    assert "partition field of that name" in found.problem
