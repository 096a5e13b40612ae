import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import aws_cdk as cdk
import pytest

import depot_constructs as depot
from depot_cli import lock
from depot_constructs import testing
from depot_core import locking, observed, plan
from depot_core.declared import Stack
from depot_core.snowflake.model import Listed
from depot_core.stored.lock import Lock, LockedTable, Settings, Storage
from depot_core.stored.properties import Access, CatalogApi, NamespaceManagement, Removal, SnowflakeSettings
from depot_core.tables.maintenance import Maintenance
from tests.cli.apps import HOSTILE, PLACE, declare, package, run, run_json, synth
from tests.cli.entries import PLAIN, app_of
from tests.faults import packages

COLUMNS = {"id": "long!", "total": "decimal(12,2)", "units": "int"}
LOCK = Path("depot.lock.json")


def tables(**given):
    return {name: LockedTable(columns=columns, partition_by=(), iceberg_version=2) for name, columns in given.items()}


BASE = replace(PLAIN, alias="sales.orders", namespace="sales_orders", path="Orders", tables=tables(orders=COLUMNS))
OTHER = replace(BASE, alias="web.clicks", namespace="web_clicks", path="Clicks", tables={})
EXTERNAL = {"management": NamespaceManagement.EXTERNAL, "removal": None, "auto_delete_tables": False, "tables": {}}
ADOPTED = {"management": NamespaceManagement.ADOPTED, "removal": None, "auto_delete_tables": False}
DESTROY = {"removal": Removal.DESTROY}
AUTO_DELETE = {**DESTROY, "auto_delete_tables": True}

LINKED = SnowflakeSettings(catalog_api=CatalogApi.AWS_GLUE, refresh_interval_seconds=3600, database_name="SALES")


def settings(**given):
    return {"settings": Settings(**given)}


def snowflake(**changes):
    return settings(snowflake=replace(LINKED, **changes))


def keeping(**retention):
    return settings(retention={"orders": Maintenance(**retention)})


def findings(locked, declared, empty_stacks=()):
    planned = locking.findings(Lock(tuple(locked)), *app_of(declared, empty_stacks))
    return [
        SimpleNamespace(**vars(p.said), dataset=p.dataset.identity.alias, stack=p.dataset.stack.path) for p in planned
    ]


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
    "unguarded: those and the bucket": ({}, {"path": "New", "environment": "new", "bucket": "new"}, ["rename"]),
    "unguarded: construct id, alias and namespace": (
        {},
        {"path": "N", "alias": "n", "namespace": "n"},
        ["removal", "move-table"],
    ),
    "another stack": ({}, {"stack": "New", "stack_name": "New"}, ["move", "move"]),
    "a nested stack": ({}, {"stack": "Data/Team", "stack_name": "Data/TeamNestedStack"}, ["move"]),
    "a renamed stage": ({}, {"stage": "New", "stack": "New/Data", "stack_name": "New-Data"}, ["move", "move"]),
    "the stack's construct id alone": ({}, {"stack": "New"}, []),
    "into a stage, keeping the stack's name": ({}, {"stage": "Prod", "stack": "Prod/Data"}, []),
    "to destroy": ({}, DESTROY, ["destroy"]),
    "to auto delete": (DESTROY, AUTO_DELETE, ["destroy"]),
    "back to retain": (AUTO_DELETE, {"removal": Removal.RETAIN, "auto_delete_tables": False}, []),
    "external to managed": (EXTERNAL, {"management": BASE.management, "removal": Removal.RETAIN}, ["mode"]),
    "external to adopted": (EXTERNAL, ADOPTED, []),
    "managed to adopted": ({}, ADOPTED, []),
    "managed to adopted, under destroy": (DESTROY, ADOPTED, ["mode"]),
    "adopted to managed": (ADOPTED, {"management": BASE.management, "removal": Removal.RETAIN}, ["mode"]),
    "adopted points elsewhere": (ADOPTED, {"namespace": "new", "path": "New"}, ["rename"]),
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
    "format 3": ({}, {"tables": {"orders": replace(BASE.tables["orders"], iceberg_version=3)}}, ["raise-format"]),
    "shorter retention": (keeping(max_snapshot_age_hours=8760), keeping(max_snapshot_age_hours=1), ["maintenance"]),
    "retention left out": (keeping(max_snapshot_age_hours=8760), settings(), ["maintenance"]),
    "longer retention": ({}, keeping(max_snapshot_age_hours=8760), []),
    "first in snowflake": ({}, snowflake(reader_roles=("A",)), []),
    "interval and a reader": (snowflake(), snowflake(refresh_interval_seconds=60, reader_roles=("A",)), []),
    "no linked database": (snowflake(), snowflake(database_name=None), ["drop-database"]),
    "no snowflake": (snowflake(), settings(), ["drop-database"]),
    "database name": (snowflake(), snowflake(database_name="NEW"), ["rename-database"]),
    "reader goes": (snowflake(reader_roles=("A", "B")), snowflake(reader_roles=("B",)), ["revoke-role"]),
    "writer only reads": (snowflake(writer_roles=("A",)), snowflake(reader_roles=("A",)), ["revoke-role"]),
    "read-only": (snowflake(writable=True), snowflake(), ["change-setting"]),
    "route": (snowflake(), snowflake(catalog_api=CatalogApi.AWS_S3TABLES), ["route"]),
    "route, without a database": (
        snowflake(database_name=None),
        snowflake(database_name=None, catalog_api=CatalogApi.AWS_S3TABLES),
        [],
    ),
    "key": (settings(storage=Storage(key="a")), settings(storage=Storage(key="b")), ["encryption", "encryption"]),
    "key, keeping the old one": (
        settings(storage=Storage(key="a")),
        settings(storage=Storage(key="b", previous_keys=("a",))),
        ["encryption"],
    ),
    "a previous key goes": (settings(storage=Storage(previous_keys=("a",))), settings(), ["encryption"]),
    "no key": (settings(storage=Storage(key="a")), settings(), ["encryption", "encryption"]),
    "files go sooner": (
        settings(storage=Storage(file_days=13, made_here=True)),
        settings(storage=Storage(file_days=2, made_here=True)),
        ["file-removal"],
    ),
    "grantee goes": (settings(grantees={"etl": Access.READ}), settings(), ["revoke-access"]),
    "grantee only reads": (
        settings(grantees={"etl": Access.WRITE}),
        settings(grantees={"etl": Access.READ}),
        ["revoke-access"],
    ),
    "grantee writes too": (settings(grantees={"etl": Access.READ}), settings(grantees={"etl": Access.WRITE}), []),
    "a grantee with IAM rights of its own goes": (
        settings(lake_grantees={"etl": Access.READ}),
        settings(),
        ["revoke-access"],
    ),
    "Lake Formation no longer grants": (
        settings(grantees={"etl": Access.READ}, lake_grantees={"etl": Access.READ}),
        settings(grantees={"etl": Access.READ}),
        ["revoke-access"],
    ),
    "grantee goes from both": (
        settings(grantees={"etl": Access.READ}, lake_grantees={"etl": Access.READ}),
        settings(),
        ["revoke-access"],
    ),
    "a set-up that migrates": (settings(), settings(migrates=True), ["migrate"]),
    "a set-up that has migrated": (settings(migrates=True), settings(migrates=True), []),
    "unguarded, under auto delete": (AUTO_DELETE, {"path": "N", "alias": "n", "namespace": "n"}, ["removal"]),
    "condition": ({}, settings(condition="digest"), ["removal"]),
    "a lock of release 1": (
        {"settings": None},
        settings(
            storage=Storage(key="a"), snowflake=LINKED, retention={"orders": Maintenance(max_snapshot_age_hours=1)}
        ),
        [],
    ),
}


@pytest.mark.parametrize(("locked", "change", "kinds"), CASES.values(), ids=CASES)
def test_a_change_is_judged_as_the_deploy_would_judge_it(locked, change, kinds):
    old = replace(BASE, **locked)

    renames_stack = "stack" in change and "stack_name" not in change

    found = findings([OTHER, old], [replace(old, **change), replace(OTHER, **change) if renames_stack else OTHER])

    assert [finding.kind for finding in found] == kinds
    assert all(finding.dataset == "sales.orders" and finding.fix for finding in found)


@pytest.mark.parametrize(
    ("locked", "fate"),
    [({}, "stays"), (DESTROY, "if it holds no data"), (AUTO_DELETE, "every table in the namespace is dropped")],
)
def test_a_removal_says_what_becomes_of_the_namespace(locked, fate):
    (finding,) = findings([replace(BASE, **locked), OTHER], [OTHER])

    assert finding.kind == "removal"
    assert fate in finding.summary


@pytest.mark.parametrize("field", ["alias", "path"])
def test_what_one_dataset_gives_up_cannot_go_to_another_in_the_same_deploy(field):
    after = [replace(BASE, **{field: "New"}), replace(OTHER, **{field: getattr(BASE, field)})]

    (finding,) = findings([BASE], after)

    assert (finding.kind, finding.refused) == ("rename", True)
    assert "until this deploy ends" in finding.summary


def test_one_stage_cannot_stand_in_for_another():
    dev, prod = (replace(BASE, stage=stage, stack=f"{stage}/Data") for stage in ("Dev", "Prod"))

    assert [(f.kind, f.stack) for f in findings([dev, prod], [dev])] == [("removal", "Prod/Data")]
    assert [(f.kind, f.stack) for f in findings([dev, prod], [replace(dev, namespace="new"), prod])] == [
        ("rename", "Dev/Data")
    ]
    assert findings([dev], [prod, dev]) == []


def test_tables_are_not_said_to_be_dropped_when_the_same_deploy_declares_their_namespace_elsewhere():
    old = replace(BASE, **AUTO_DELETE)
    new = replace(BASE, **EXTERNAL, environment="live", stack="Data/Team", stack_name="Data/TeamNestedStack")

    (finding,) = findings([old, OTHER], [new, OTHER])

    assert "the namespace stays, with its tables" in finding.summary


def test_a_table_that_moves_to_another_package_is_a_loss():
    (finding,) = findings([BASE, OTHER], [replace(BASE, tables={}), replace(OTHER, tables=BASE.tables)])

    assert (finding.kind, finding.dataset, finding.object) == ("move-table", "sales.orders", "orders")


def test_a_move_between_stacks_of_one_name_says_first_that_it_drops_the_tables():
    old = replace(BASE, **AUTO_DELETE, stack="East")

    first, *_ = findings([old], [replace(old, stack="West")], [Stack(path="East", name="Data")])

    assert (first.kind, first.stack) == ("move", "East")
    assert first.summary.startswith("every table in the namespace is dropped")


@pytest.mark.parametrize(
    ("locked", "change", "kinds"),
    [
        (AUTO_DELETE, {}, ["move"]),
        (AUTO_DELETE, EXTERNAL, ["move", "no-namespace"]),
        ({}, EXTERNAL, ["move"]),
        ({}, {}, ["mode", "move"]),
    ],
)
def test_a_stack_that_waits_for_another_meets_what_that_one_leaves(locked, change, kinds):
    old = replace(BASE, **locked)
    app, stacks = app_of([replace(old, **change, stack="Two", stack_name="Two")], [Stack(path="Data", name="Data")])
    (new,) = app.datasets
    waiting = replace(new, stack=replace(new.stack, after=frozenset(["Data"])))

    found = locking.findings(Lock((old,)), replace(app, datasets=(waiting,)), stacks)

    assert [each.said.kind for each in found] == kinds
    assert [each.said.refused for each in found if each.said.kind == "move"] == [False]


def planned(before, after):
    return locking.findings(Lock((replace(BASE, **before),)), *app_of([replace(BASE, **after)]))


@pytest.mark.parametrize(
    "degrees",
    [
        [keeping(max_snapshot_age_hours=hours) for hours in (8760, 100, 24)],
        [settings(grantees=given) for given in ({"etl": Access.WRITE}, {"etl": Access.READ}, {})],
    ],
)
def test_two_accepted_losses_add_up_for_a_stage_that_lags(degrees):
    first, second, third = degrees
    losses = tuple(map(locking.loss, [*planned(first, second), *planned(second, third)]))
    (both,) = planned(first, third)

    assert locking.accepts(Lock((), losses), both)
    assert [locking.accepts(Lock((), (loss,)), both) for loss in losses] == [False, False]


def test_a_dataset_that_returns_takes_back_the_accepted_rename_that_removed_it():
    renamed = {"path": "N", "environment": "n", "bucket": "n"}
    lock = Lock((replace(BASE, **renamed),), tuple(map(locking.loss, planned({}, renamed))))

    assert locking.taken_back(lock, *app_of([*lock.datasets])) == []
    assert locking.taken_back(lock, *app_of([*lock.datasets, BASE])) == list(lock.accepted) != []


def test_the_sql_of_swapped_database_names_can_be_run_in_order():
    def side(*names):
        pairs = zip((BASE, OTHER), names, strict=True)
        return app_of([replace(entry, **snowflake(database_name=name)) for entry, name in pairs])[0]

    before, after = side("A", "B"), side("B", "A")
    world = observed.assume(after, before)
    listing = tuple(
        Listed(name=seen.snowflake.database.name, linked=True, owner_role="", marker=seen.snowflake.database.marker)
        for seen in world.values()
    )
    for seen in world.values():
        seen.snowflake = replace(seen.snowflake, listing=listing)

    sql = [text for each in plan.plan(after, before, world) for text in each.step.statements]

    spare = re.search(r"B_DEPOT_\w+", sql[0])[0]
    assert [re.findall(r"\w+", text)[2::3] for text in sql] == [["B", spare], ["A", "B"], [spare, "A"]]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return synth(tmp_path_factory.mktemp("app"), {"package": package(orders=COLUMNS)})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_rename_fails_until_it_is_accepted(original, tmp_path):
    assert run("check", "--app", original, "--accept").exit_code == 0
    accepted = LOCK.read_bytes()
    synth(tmp_path / "cdk.out", {"s3tables": {"namespace_name": "orders"}})

    result = run("check")

    assert result.exit_code == 1
    assert (
        'Refused: dataset "sales.orders" in Data: sales_orders: this deploy would change its namespace' in result.stdout
    )
    assert 'Fix: keep the namespace_name "sales_orders"' in result.stdout
    assert LOCK.read_bytes() == accepted
    assert "The deploy will still refuse it" in run("check", "--accept").stdout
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

    assert LOCK.read_bytes() == first
    without_new_keys = json.loads(first)
    del without_new_keys["Datasets"][0]["Settings"]
    assert without_new_keys == json.loads((Path(__file__).parent / "lock-v1.json").read_bytes())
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


def test_a_lock_of_release_1_is_current_and_says_what_it_cannot_check(tmp_path):
    LOCK.write_bytes((Path(__file__).parent / "lock-v1.json").read_bytes())
    synth(tmp_path / "cdk.out", {"package": package(orders=COLUMNS)}, snowflake={})

    assert run_json("check") == (0, {"version": 1, "findings": [], "accepted": False, "lock_is_current": True})
    assert "those were not checked" in run("check").stdout


def test_a_removal_says_that_the_lock_does_not_know_what_is_deployed(original, tmp_path):
    run("check", "--app", original, "--accept")

    result = run("check", "--app", synth(tmp_path / "empty"))

    assert "knows what was accepted and not what is deployed" in result.stdout


def test_an_accepted_loss_stays_in_the_lock_until_the_app_takes_it_back(tmp_path):
    def accept(name, *datasets):
        output = run("check", "--app", synth(tmp_path / name, *datasets, snowflake={}), "--accept").stdout
        return [(each.kind, each.object) for each in lock.read(LOCK).accepted or ()], output

    unlinked, loss = {"s3tables": {"snowflake": {"linked_database": False}}}, [("drop-database", "PROD_SALES_ORDERS")]

    assert accept("first", {})[0] == []
    assert accept("unlinked", unlinked)[0] == loss
    losses, output = accept("more", unlinked, {"id": "Clicks", "name": "clicks"})
    assert (losses, "Still accepted" in output) == (loss, True)
    code, answer = run_json(
        "check", "--app", synth(tmp_path / "back", {}, {"id": "Clicks", "name": "clicks"}, snowflake={})
    )
    assert (code, [finding["kind"] for finding in answer["findings"]]) == (1, ["taken-back"])
    assert accept("linked again", {}, {"id": "Clicks", "name": "clicks"})[0] == []


def conditional(folder, expression, *, nested):
    app = testing.app(outdir=str(folder))
    stack = cdk.Stack(app, "Data")
    scope = cdk.NestedStack(stack, "Inner") if nested else stack
    (dataset,) = declare(scope, {"removal_policy": cdk.RemovalPolicy.DESTROY, "auto_delete_tables": True})
    if expression:
        condition = cdk.CfnCondition(stack, "Wanted", expression=expression(stack))
        for each in [scope.nested_stack_resource] if nested else dataset.node.find_all():
            if isinstance(each, cdk.CfnResource):
                each.cfn_options.condition = condition
    return app.synth().directory


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (lambda stack: cdk.Fn.condition_equals("a", "a"), None),
        (lambda stack: cdk.Fn.condition_not(cdk.Fn.condition_equals(1, 1)), "every table in the namespace is dropped"),
        (
            lambda stack: cdk.Fn.condition_equals(cdk.CfnParameter(stack, "On").value_as_string, "yes"),
            "only the deploy",
        ),
    ],
    ids=["true", "false", "a parameter's"],
)
def test_a_condition_that_may_remove_a_dataset_is_a_loss(tmp_path, expression, words, nested):
    run("check", "--app", conditional(tmp_path / "before", None, nested=nested), "--accept")

    code, answer = run_json("check", "--app", conditional(tmp_path / "after", expression, nested=nested))

    assert (code, [words in finding["problem"] for finding in answer["findings"]]) == (
        (1, [True]) if words else (0, [])
    )


def test_a_new_key_and_a_grant_that_goes_are_read_from_the_templates(tmp_path):
    def app(name, key_id, grant):
        app = testing.app(outdir=str(tmp_path / name))
        stack = cdk.Stack(app, "Data")
        environment = depot.Environment(stack, "Environment", name="prod")
        lake = depot.S3TablesLocation(
            stack, "Lake", environment=environment, name="lake", encryption_key=cdk.aws_kms.Key(stack, key_id)
        )
        dataset = depot.Dataset(stack, "Orders", environment=environment, name="orders", location=lake)
        others = cdk.Stack(app, "Users")
        getattr(dataset, grant)(
            cdk.aws_iam.Role(others, "Etl", role_name="etl", assumed_by=cdk.aws_iam.AccountRootPrincipal())
        )
        return app.synth().directory

    run("check", "--app", app("before", "Key", "grant_write"), "--accept")

    _, answer = run_json("check", "--app", app("after", "Other", "grant_read"))

    problems = {finding["kind"]: finding["problem"] for finding in answer["findings"]}
    assert problems.keys() == {"encryption", "revoke-access"}
    assert problems["revoke-access"] == "etl: it can no longer write the tables through IAM"


def test_each_declared_change_is_a_step_and_the_losses_need_accepting(tmp_path):
    def app(name, sales, care=None):
        others = [{"id": "Care", "name": "care", "package": care}] if care else []
        return synth(tmp_path / name, {"name": "sales", "package": sales}, *others)

    table = packages.table
    first = packages.package(table("refunds", "id status note"), table("legacy"), table("tickets"))
    hints = {"renamed_from": "refunds", "renamed_columns": {"status": "state"}, "dropped_columns": ["note"]}
    second = packages.package(table("returns", "id state", **hints), retired=["legacy"], released=["tickets"])
    care = packages.package(table("tickets", renamed_from="sales.tickets"))
    run("check", "--app", app("first", first), "--accept")

    code, answer = run_json("check", "--app", changed := app("second", second, care))

    assert (code, sorted(finding["kind"] for finding in answer["findings"])) == (
        1,
        ["drop-column", "rename-table", "retire-table"],
    )
    assert "released_tables" in run("check", "--app", app("unreleased", first, care)).stdout
    run("check", "--app", changed, "--accept")
    assert run_json("check", "--app", changed)[1]["findings"] == []


PEOPLE = {"name": "people", "columns": {"id": "long", "email": "string"}}
NEW_COLUMN = {**PEOPLE, "columns": {"id": "long", "contact": "string"}, "renamed_columns": {"email": "contact"}}
NEW_TABLE = {**PEOPLE, "name": "clients", "renamed_from": "people"}


@pytest.mark.parametrize(
    ("table", "retired", "masked", "kinds"),
    [
        (PEOPLE, [], None, ["unmask"]),
        (NEW_COLUMN, [], None, ["end-mask"]),
        (NEW_COLUMN, [], "people.contact", []),
        (NEW_TABLE, [], None, ["end-mask"]),
        (NEW_TABLE, [], "clients.email", []),
        (None, [], None, ["end-mask"]),
        (None, ["people"], None, ["end-mask"]),
        (None, ["people"], "people.email", []),
    ],
)
def test_a_mask_that_ends_is_a_loss_wherever_its_column_goes(tmp_path, table, retired, masked, kinds):
    def app(folder, table, retired, masked):
        specs = [depot.Table(**each) for each in ({"name": "orders", "columns": COLUMNS}, table) if each]
        contents = depot.Package(name="sales", version="1", tables=specs, retired_tables=retired)
        config = depot.SnowflakeConfig(masking_policies={masked: "A.B.C"} if masked else None)
        dataset = {"package": contents, "s3tables": depot.S3TablesConfig(snowflake=config)}
        return synth(tmp_path / folder, dataset, snowflake={})

    run("check", "--app", app("old", PEOPLE, [], "people.email"), "--accept")

    printed = json.dumps(run_json("check", "--app", app("new", table, retired, masked))[1])

    assert re.findall(r'"kind": "(unmask|end-mask)"', printed) == kinds
