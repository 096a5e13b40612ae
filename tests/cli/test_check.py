import json
from dataclasses import replace
from pathlib import Path

import aws_cdk as cdk
import pytest

from depot_cli import changes, lock
from depot_cli.lock import Entry, LockedTable
from depot_runtime.core.payloads import NamespaceManagement, Removal
from tests.cli.apps import HOSTILE, PLACE, package, run, run_json, synth

COLUMNS = {"id": "long!", "total": "decimal(12,2)", "units": "int"}
LOCK = Path("depot.lock.json")


def tables(**given):
    return {name: LockedTable(columns=columns, partition_by=(), iceberg_version=2) for name, columns in given.items()}


BASE = Entry(
    alias="sales.orders",
    environment="prod",
    bucket="lake",
    namespace="sales_orders",
    stage="",
    stack="Data",
    stack_name="Data",
    path="Orders",
    management=NamespaceManagement.MANAGED,
    removal=Removal.RETAIN,
    auto_delete_tables=False,
    tables=tables(orders=COLUMNS),
)
OTHER = replace(BASE, alias="web.clicks", namespace="web_clicks", path="Clicks")
EXTERNAL = {"management": NamespaceManagement.EXTERNAL, "removal": None, "auto_delete_tables": False, "tables": {}}
DESTROY = {"removal": Removal.DESTROY}
AUTO_DELETE = {**DESTROY, "auto_delete_tables": True}

# What the lock has, what the app changes of that, and the kinds of finding. Numbers are the rows of the guard's table.
CASES = {
    "nothing": ({}, {}, []),
    "1 namespace": ({}, {"namespace": "new"}, ["rename"]),
    "2 alias and derived namespace": ({}, {"alias": "new", "namespace": "new"}, ["rename"]),
    "3 alias": ({}, {"alias": "new"}, []),
    "4 bucket": ({}, {"bucket": "new"}, ["move"]),
    "4 environment": ({}, {"environment": "new"}, ["rename"]),
    "5 construct id": ({}, {"path": "Team/New"}, []),
    "3 and 5": ({}, {"path": "New", "alias": "new"}, []),
    "6 construct id and namespace": ({}, {"path": "New", "namespace": "new"}, ["rename"]),
    "10 external elsewhere": ({}, {**EXTERNAL, "namespace": "new"}, []),
    "10 under destroy": (DESTROY, {**EXTERNAL, "namespace": "new"}, []),
    "10 under auto delete": (AUTO_DELETE, {**EXTERNAL, "namespace": "new"}, ["mode"]),
    "11 external in place": ({}, EXTERNAL, []),
    "11 retained on update": ({"removal": Removal.RETAIN_ON_UPDATE_OR_DELETE}, EXTERNAL, []),
    "11 under destroy": (DESTROY, EXTERNAL, ["mode"]),
    "11 under destroy, all renamed": (DESTROY, {**EXTERNAL, "environment": "n", "path": "N", "alias": "n"}, ["mode"]),
    "unguarded: construct id and environment": ({}, {"path": "New", "environment": "new"}, ["rename"]),
    "unguarded: those and the bucket": ({}, {"path": "New", "environment": "new", "bucket": "new"}, ["rename", "move"]),
    "unguarded: construct id, alias and namespace": ({}, {"path": "N", "alias": "n", "namespace": "n"}, ["removal"]),
    "another stack": ({}, {"stack": "New", "stack_name": "New"}, ["move"]),
    "a nested stack": ({}, {"stack": "Data/Team", "stack_name": "Data/TeamNestedStack"}, ["move"]),
    "a renamed stage": ({}, {"stage": "New", "stack": "New/Data", "stack_name": "New-Data"}, ["move"]),
    "the stack's construct id alone": ({}, {"stack": "New"}, []),
    "into a stage, keeping the stack's name": ({}, {"stage": "Prod", "stack": "Prod/Data"}, []),
    "to destroy": ({}, DESTROY, ["destroy"]),
    "to auto delete": (DESTROY, AUTO_DELETE, ["destroy"]),
    "back to retain": (AUTO_DELETE, {"removal": Removal.RETAIN, "auto_delete_tables": False}, []),
    "external to managed": (EXTERNAL, {"management": BASE.management, "removal": Removal.RETAIN}, ["mode"]),
    "external points elsewhere": (EXTERNAL, {"namespace": "new"}, ["rename"]),
    "wider schema": ({}, {"tables": tables(orders={**COLUMNS, "units": "long", "id": "long", "n": "date"})}, []),
    "new table": ({}, {"tables": tables(orders=COLUMNS, returns=COLUMNS)}, []),
    "type change": ({}, {"tables": tables(orders={**COLUMNS, "units": "string"})}, ["schema"]),
    "new required column": ({}, {"tables": tables(orders={**COLUMNS, "at": "date!"})}, ["schema"]),
    "renamed column": (
        {},
        {"tables": tables(orders={"id": "long!", "sum": "decimal(12,2)", "units": "int"})},
        ["schema"],
    ),
    "renamed table": ({}, {"tables": tables(purchases=COLUMNS)}, ["schema"]),
}


@pytest.mark.parametrize(("locked", "change", "kinds"), CASES.values(), ids=CASES)
def test_a_change_is_judged_as_the_deploy_would_judge_it(locked, change, kinds):
    old = replace(BASE, **locked)

    found = changes.findings([OTHER, old], [replace(old, **change), OTHER])

    assert [finding.kind for finding in found] == kinds
    assert all(finding.dataset == "sales.orders" and finding.fix for finding in found)


@pytest.mark.parametrize(
    ("locked", "fate"), [({}, "stays"), (DESTROY, "if it holds no data"), (AUTO_DELETE, "with every table")]
)
def test_a_removal_says_what_becomes_of_the_namespace(locked, fate):
    (finding,) = changes.findings([replace(BASE, **locked), OTHER], [OTHER])

    assert finding.kind == "removal"
    assert fate in finding.problem


@pytest.mark.parametrize("field", ["alias", "path"])
def test_what_one_dataset_gives_up_cannot_go_to_another_in_the_same_deploy(field):
    after = [replace(BASE, **{field: "New"}), replace(OTHER, **{field: getattr(BASE, field)})]

    (finding,) = changes.findings([BASE], after)

    assert "gives up" in finding.problem


def test_one_stage_cannot_stand_in_for_another():
    dev, prod = (replace(BASE, stage=stage, stack=f"{stage}/Data") for stage in ("Dev", "Prod"))

    assert [(f.kind, f.stack) for f in changes.findings([dev, prod], [dev])] == [("removal", "Prod/Data")]
    assert [(f.kind, f.stack) for f in changes.findings([dev, prod], [replace(dev, namespace="new"), prod])] == [
        ("rename", "Dev/Data")
    ]
    assert changes.findings([dev], [prod, dev]) == []


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return synth(tmp_path_factory.mktemp("app"), {"package": package(orders=COLUMNS)})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_rename_fails_until_it_is_accepted(original, tmp_path):
    assert run("check", "--app", original, "--accept").exit_code == 0
    accepted = LOCK.read_bytes()
    synth(tmp_path / "cdk.out", {"s3tables": {"namespace_name": "orders"}, "removal_policy": cdk.RemovalPolicy.DESTROY})

    result = run("check")

    assert result.exit_code == 1
    assert 'dataset "sales.orders" in Data: its namespace changes from "sales_orders" to "orders"' in result.stdout
    assert 'Fix: set namespace_name="sales_orders"' in result.stdout
    assert "becomes DESTROY" in result.stdout
    assert LOCK.read_bytes() == accepted
    assert "Accepted: " in run("check", "--accept").stdout
    assert run_json("check") == (0, {"version": 1, "findings": [], "accepted": False, "lock_is_current": True})


def test_a_refactor_and_an_addition_pass_and_say_that_the_lock_is_behind(original, tmp_path):
    run("check", "--app", original, "--accept")
    moved = {"id": "New", "name": HOSTILE, "s3tables": {"namespace_name": "sales_orders"}}
    synth(tmp_path / "cdk.out", moved, {"id": "Clicks", "name": "web.clicks"}, stack="Renamed", stack_name="Data")

    result = run("check")

    assert result.exit_code == 0
    assert "is behind the app" in result.stdout
    run("check", "--accept")
    assert HOSTILE in {entry.alias for entry in lock.read(LOCK).datasets}


def test_the_lock_is_the_same_in_every_account_and_in_this_release_and_later_ones(original, tmp_path):
    run("check", "--app", original, "--accept")
    first = LOCK.read_bytes()
    reordered = package(orders=dict(reversed(COLUMNS.items())))
    run("check", "--app", synth(tmp_path / "other", {"package": reordered}, env=PLACE), "--accept")

    assert LOCK.read_bytes() == first == (Path(__file__).parent / "lock-v1.json").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"other", LOCK.name}


def test_without_a_lock_the_check_cannot_run(original):
    result = run("check", "--app", original)

    assert (result.exit_code, result.stdout) == (2, "")
    assert "depot check --accept" in result.stderr


@pytest.mark.parametrize("accept", [[], ["--accept"]])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "damaged"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
        (json.dumps({"FormatVersion": 2}), "upgrade depot-constructs"),
    ],
)
def test_a_lock_that_cannot_be_read_is_named_and_kept(original, accept, content, words):
    LOCK.write_text(content)

    result = run("check", "--app", original, *accept)

    assert result.exit_code == 2
    assert "depot.lock.json" in result.stderr
    assert words in result.stderr
    assert LOCK.read_text() == content
