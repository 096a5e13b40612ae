import pytest

from depot_core.errors import DepotError
from depot_core.steps import Refusal, raise_refusals
from depot_core.tables import renames
from depot_core.tables.deployed import Deployed
from depot_core.tables.evolution import plan
from depot_core.tables.moves import Contents, Found
from depot_core.tables.plan import converge
from depot_core.tables.spec import TableSpec
from tests.faults.lake import Dataset


def table(columns, name="t", **settings):
    return TableSpec.declare({"name": name, "columns": columns, "format_version": 3, **settings})


def said(steps):
    return [f"{step.describe().object}: {step.describe().summary}" for step in steps]


def breaking_changes(old, new, live=None):
    have = {spec.name: Deployed.as_declared(spec) for spec in live or old}
    dataset = Dataset().identity
    planned = converge(Contents(dataset, new), Contents(dataset, old), Found(tables=have), lambda source: None)
    refusals = [step for step in planned.steps if isinstance(step, Refusal)]
    return [step.describe() for step in (*refusals, *renames.plan(old, planned, have))]


def change(old, new):
    return plan(table({"c": new}), Deployed(spec=table({"c": old})))


TRINO = "Until the old rows are rewritten, a filter on this column fails in Trino 434, and may fail in Athena"
ALLOWED = [
    ("int", "long", "t.c: widen the column from int to long"),
    ("float", "double", f"t.c: widen the column from float to double. {TRINO}"),
    ("decimal(18,2)", "decimal(19,2)", f"t.c: widen the column from decimal(18,2) to decimal(19,2). {TRINO}"),
    ("decimal(9,2)", "decimal(18,2)", "t.c: widen the column from decimal(9,2) to decimal(18,2)"),
    ("decimal(19,2)", "decimal(38,2)", "t.c: widen the column from decimal(19,2) to decimal(38,2)"),
    ("decimal(9,2)", "decimal(12,2)", "t.c: widen the column from decimal(9,2) to decimal(12,2)"),
    ("unknown", "string", "t.c: widen the column from unknown to string"),
    ("long!", "long", "t.c: make the column optional"),
    ("list<int!>", "list<int>", "t.c.element: make the column optional"),
    ("map<string,int>", "map<string,long>", "t.c.value: widen the column from int to long"),
    ("list<struct<a:int>>", "list<struct<a:int,b:date>>", "t.c.element.b: add the column as date"),
    ("struct<a:int>", "struct<a:int,b:struct<x:int!>>", "t.c.b: add the column as struct<x:int!>"),
]


@pytest.mark.parametrize(("old", "new", "words"), ALLOWED)
def test_a_safe_change_is_planned(old, new, words):
    result = change(old, new)
    assert (said(result.changes), result.refusals, result.creates) == ([words], [], False)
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
    assert refusal.error.where == f'Table "t", column "{column}"'
    assert way_out in refusal.error.fix


def test_what_the_package_leaves_out_stays():
    have = table({"a": "int!", "b": "int"}, description="x", column_descriptions={"b": "y"}, properties={"k": "v"})
    result = plan(table({"b": "int"}, format_version=2), Deployed(spec=have))
    assert (result.changes, result.columns) == ([], have.columns)


def test_partitioning_and_sort_order_follow_the_package():
    have = table({"a": "int"}, partition_by=["a"], sort_by=["a"])
    assert said(plan(table({"a": "int"}), Deployed(spec=have), previous=have).changes) == [
        "t: partition new rows by nothing, in place of a",
        "t: sort new rows by nothing, in place of a",
    ]


@pytest.mark.parametrize("previous", [None, table({"a": "int"})])
def test_a_layout_that_an_engine_chose_stays(previous):
    have = table({"a": "int"}, partition_by=["a"], sort_by=["a"])

    result = plan(table({"a": "int", "b": "int"}), Deployed(spec=have), previous)

    assert said(result.changes) == ["t.b: add the column as int"]
    assert (result.spec.partition_by, result.spec.sort_by) == (have.partition_by, have.sort_by)


def test_a_checking_dataset_minds_only_what_is_missing_or_does_not_fit():
    have = table({"a": "int!", "b": "int", "c": "date"}, format_version=2)
    cosmetic = table({"a": "int"}, description="x", partition_by=["a"], sort_by=["a"], properties={"k": "v"})
    assert plan(cosmetic, Deployed(spec=have)).mismatches == []

    mismatches = plan(table({"b": "long", "c": "string", "d": "int"}), Deployed(spec=have)).mismatches
    with pytest.raises(DepotError, match=r'"b": it is int in the table and long in the package.*"c".*"d"'):
        raise_refusals(mismatches)
    assert [each.error.problem for each in plan(cosmetic, None).mismatches] == ["it does not exist"]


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
    assert all(words in step.summary for step, words in zip(found, expected, strict=True))


def test_a_check_tells_a_renamed_table_from_a_new_one():
    orders = table({"id": "long", "total": "double"}, "orders")
    assert breaking_changes([orders], [table({"id": "long", "name": "string"}, "people")]) == []
    assert breaking_changes([orders], [orders, table({"id": "long", "total": "double"}, "copy")]) == []

    (found,) = breaking_changes([orders], [table({"id": "long", "total": "double", "tax": "double"}, "sales")])
    assert 'renamed to "sales"' in found.summary
    assert 'keep the name "orders"' in found.fix


def test_a_check_finds_a_column_named_like_a_partition_field():
    old = table({"at": "date"}, partition_by=["day(at)"])
    (found,) = breaking_changes([old], [table({"at": "date", "at_day": "int"})])
    assert "partition field of that name" in found.summary


def test_a_rename_that_an_engine_has_made_already_is_no_finding():
    old, new = table({"qty": "int"}), table({"count": "int"})

    assert breaking_changes([old], [new], live=[new]) == []


def test_the_work_of_finding_renamed_columns_grows_linearly(monkeypatch):
    compared, likeness = [], renames._likeness
    monkeypatch.setattr(renames, "_likeness", lambda *pair: compared.append(pair) or likeness(*pair))
    old, new = (table({f"{prefix}_{number}": "int" for number in range(500)}) for prefix in ("old", "new"))

    found = breaking_changes([old], [new])

    assert [step.loss for step in found] == [f"renamed to new_{number}" for number in range(500)]
    assert len(compared) <= 500 * 10


@pytest.mark.parametrize("layout", ["partition_by", "sort_by", "identifier_fields"])
@pytest.mark.parametrize(("live", "removed"), [("a", True), ("b", False)])
def test_a_layout_is_removed_only_while_it_is_the_one_that_was_declared(layout, live, removed):
    columns = {"a": "long!", "b": "long!"}
    have = Deployed(spec=table(columns, **{layout: [live]}))

    assert bool(plan(table(columns), have, table(columns, **{layout: ["a"]})).changes) == removed
