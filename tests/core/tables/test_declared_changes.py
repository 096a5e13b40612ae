"""The rules of renames, drops and retirements, on the pure planner."""

from dataclasses import replace

import pytest

from depot_core.errors import DepotError
from depot_core.steps import Refusal
from depot_core.tables import retired
from depot_core.tables.deployed import Deployed
from depot_core.tables.moves import Contents, Found
from depot_core.tables.plan import converge
from tests.faults.lake import Dataset
from tests.faults.packages import package, table

DATASET = Dataset().identity
REPLACES = {"renamed_columns": {"a": "b"}, "dropped_columns": ["b"]}
NESTED = {"id": "long!", "address": "struct<zip:string,city:string>"}


def planned(old, new, *, in_snowflake=False):
    """The tables are as the old package declares them, and were read from a catalog."""
    have = {spec.name: replace(Deployed.as_declared(spec), uuid=spec.name) for spec in old._specs}
    before, after = (
        Contents(DATASET, each._specs, each.retired_tables, in_snowflake, each.released_tables) for each in (old, new)
    )
    steps = converge(after, before, Found(tables=have), lambda source: None).steps
    return [step for step in steps if step.describe().kind != "note"]


def kinds(*packages):
    return [(step.describe().kind, step.describe().object) for step in planned(*packages)]


def refusals(*packages):
    return "\n".join(str(step.error) for step in planned(*packages) if isinstance(step, Refusal))


def t(columns, **settings):
    return package(table("t", columns, **settings))


@pytest.mark.parametrize(
    ("old", "new", "steps"),
    [
        (t("a"), t("b", renamed_columns={"a": "b"}), [("rename-column", "t.a")]),
        (t("a"), t("c", renamed_columns={"a": "b", "b": "c"}), [("rename-column", "t.a")]),
        (t("b"), t("c", renamed_columns={"a": "b", "b": "c"}), [("rename-column", "t.b")]),
        (t("a"), t("b a", renamed_columns={"a": "b"}), [("rename-column", "t.a"), ("add-column", "t.a")]),
        (
            t("a b"),
            t("b", renamed_columns={"a": "b"}, dropped_columns=["b"]),
            [("rename-column", "t.a"), ("drop-column", "t.b")],
        ),
        (
            t(NESTED),
            t(
                {"id": "long!", "home": "struct<postcode:string>"},
                renamed_columns={"address": "home", "address.zip": "postcode"},
                dropped_columns=["home.city"],
            ),
            [("rename-column", "t.address"), ("rename-column", "t.home.zip"), ("drop-column", "t.home.city")],
        ),
        (
            t("a", partition_by=["a"], sort_by=["a"]),
            t("b", renamed_columns={"a": "b"}, partition_by=["b"], sort_by=["b"]),
            [("rename-column", "t.a")],
        ),
        (t("a b"), t("a"), []),
        (t("id a"), t("id", renamed_columns={"a": "b"}, dropped_columns=["b"]), [("drop-column", "t.a")]),
        (
            t("id a b"),
            t("id", renamed_columns={"a": "b"}, dropped_columns=["b"]),
            [("rename-column", "t.a"), ("drop-column", "t.b")],
        ),
        (t("id b", **REPLACES), t("id", **REPLACES), []),
        (t("id b", **REPLACES), t("id", dropped_columns=["b"]), [("drop-column", "t.b")]),
        (t("a"), t("a", renamed_columns={"a": "b", "b": "a"}), []),
        (t("b", renamed_columns={"a": "b"}), t("a", renamed_columns={"a": "b", "b": "a"}), [("rename-column", "t.b")]),
        (t("a"), package(table("u", "a", renamed_from="t")), [("rename-table", "u")]),
        (t("a"), package(table("u", "a", renamed_from="sales.t")), [("rename-table", "u")]),
        (
            package(table("t"), table("u")),
            package(table("u", renamed_from="t"), table("v", renamed_from="u")),
            [("rename-table", "v"), ("rename-table", "u")],
        ),
        (t("a"), package(retired=["t"]), [("retire-table", "t")]),
        (t("a"), package(table("t", "a"), retired=["never_here"]), []),
    ],
)
def test_only_what_is_declared_is_renamed_dropped_or_retired(old, new, steps):
    assert kinds(old, new) == steps


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (t("status"), t("state", renamed_columns={"statsu": "state"}), '"status"'),
        (t("a note"), t("a", dropped_columns=["ntoe"]), "no such column"),
        (t("a b"), t("b", renamed_columns={"a": "b"}), "another column of that name"),
        (t("a b", partition_by=["b"]), t("a", dropped_columns=["b"]), "partitioned by it"),
        (t("a b", sort_by=["b"]), t("a", dropped_columns=["b"]), "sorted by it"),
        (t(NESTED, sort_by=["address.zip"]), t({"id": "long!"}, dropped_columns=["address"]), "sorted by it"),
        (t(NESTED, identifier_fields=["id"]), t("other", dropped_columns=["id"]), "identifier fields"),
        (t({"id": "long"}), t({"id": "long!"}, identifier_fields=["id"]), "optional in the table"),
        (package(table("t"), table("u")), package(table("u", renamed_from="t")), "both tables exist"),
        (package(table("refunds")), package(table("returns", renamed_from="refund")), 'write "refunds"'),
        (package(table("legacy")), package(retired=["legasy"]), 'write "legacy"'),
        (t("a b"), t("c", renamed_columns={"a": "b", "b": "c"}), 'both it and "b" would be renamed to "c"'),
        (package(table("t", renamed_from="u")), package(table("u"), retired=["t"]), "empty twin"),
        (package(released=["t"]), t("a"), "another dataset has taken it"),
        (package(table("u", renamed_from="t")), package(table("t")), "empty twin"),
    ],
)
def test_a_hint_that_is_mistyped_or_unsafe_is_refused(old, new, words):
    assert words in refusals(old, new)


@pytest.mark.parametrize("in_snowflake", [False, True])
def test_a_tables_rename_is_risky_only_where_snowflake_would_lose_its_policies(in_snowflake):
    (step,) = planned(t("a"), package(table("u", "a", renamed_from="t")), in_snowflake=in_snowflake)

    assert bool(step.describe().loss) == in_snowflake


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: t("a", renamed_columns={"a": "b"}), "write the old name first"),
        (lambda: t("a", renamed_columns={"a": "a"}), "renamed to itself"),
        (lambda: t("a", dropped_columns=["a"]), "both declared and dropped"),
        (lambda: t("b", renamed_columns={"a": "b"}, dropped_columns=["a"]), "renamed or dropped twice"),
        (lambda: t("a", dropped_columns=["a.b"]), "not a column, or a field"),
        (lambda: t("a", dropped_columns="b"), "list"),
        (lambda: t(NESTED, renamed_columns={"address.zip": "other.zip"}), "another struct"),
        (lambda: t("a", identifier_fields=["a"]), "can be null"),
        (lambda: t("a", properties={"depot.applied": "[]"}), "depot."),
        (lambda: package(table("t", renamed_from="u"), table("u", renamed_from="t")), "spare name"),
        (lambda: package(table("t", renamed_from="x"), table("u", renamed_from="x")), "keep it in one"),
        (lambda: package(table("t"), released=["t"]), "released_tables"),
        (lambda: package(retired=["t"], released=["t"]), "both retired and released"),
    ],
)
def test_a_package_that_contradicts_itself_is_refused_at_synth(declare, words):
    with pytest.raises(DepotError, match=words):
        declare()


def test_a_retired_table_gets_a_name_of_its_own_however_long_it_is():
    first, second = "a" * 254 + "1", "a" * 254 + "2"
    taken = [retired.next_name(first, []), "t_r1", "t_r2", "t_r2_r7"]

    assert (retired.next_name("t", taken), retired.latest("t", taken)) == ("t_r3", "t_r2")
    assert (retired.latest(first, taken), retired.latest(second, taken)) == (taken[0], None)
    assert len(taken[0]) <= 255
