"""`depot plan` and `depot:repair` against real deploys, run by an operator with the rights that the manual lists."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from pyiceberg.types import LongType

import depot_constructs as depot
from depot_adapters.aws import ssm
from depot_cli import deployed as calls
from depot_core import tags
from depot_core.stored.marker import Marker
from tests.cli.apps import HOSTILE, run, run_json
from tests.deploy.deployment import BUCKET_ARN, account, commit, environment, forget_clients
from tests.deploy.test_command import ADMIN, RIGHTS, operator

DESTROY = {"removal_policy": cdk.RemovalPolicy.DESTROY, "auto_delete_tables": True}
COLUMNS = {"id": "long!", "units": "int", "note": "string"}
_FOLDERS = count()


@dataclass(frozen=True)
class Project:
    """A data stack with the datasets `sales` and `scratch`, and another stack whose role reads `sales`."""

    rig: object
    snowflake: object
    orders: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    namespace: str = "sales"
    scratch: dict | None = field(default_factory=lambda: DESTROY)
    repair: str | None = None

    def app(self):
        context = {"depot:repair": self.repair} if self.repair else {}
        app = cdk.App(outdir=str(self.rig.folder / f"plan{next(_FOLDERS)}.out"), context=context)
        stack = cdk.Stack(app, "Data")
        admin = depot.LakeFormationSetup(stack, "LakeFormation").admin_role
        given = environment(stack, self.snowflake, lake_formation_admin=admin, grant_all_for_reading=True)
        place = {"environment": given["environment"], "location": given["lake"]}
        orders = {"columns": COLUMNS, "partition_by": ["id"], "max_snapshot_age_hours": 8760} | self.orders
        tables = [{"name": "orders", **orders}, {"name": "lines", "columns": {"id": "long!"}}]
        sales = depot.Dataset(
            stack,
            "Sales",
            name="sales",
            package={"name": "sales", "version": "1", "tables": tables},
            s3tables={"namespace_name": self.namespace, "snowflake": {"reader_roles": ["ANALYST"], **self.config}},
            **place,
        )
        if self.scratch is not None:
            s3tables = {"namespace_name": "scratch", "snowflake": {"linked_database": False}}
            depot.Dataset(stack, "Scratch", name=HOSTILE, s3tables=s3tables, **place, **self.scratch)
        users = cdk.Stack(app, "Users")
        sales.grant_read(iam.Role(users, "Bi", role_name="bi", assumed_by=iam.AccountRootPrincipal()))
        return app

    def plan(self, *options):
        return run("plan", "--app", self.app().synth().directory, *options)

    def steps(self, *options):
        result = self.plan("--json", *options)
        answer = json.loads(result.stdout)
        return result.exit_code, [step for step in answer["steps"] if step["kind"] != "note"], answer["not_checked"]

    def accept(self):
        return run("check", "--app", self.app().synth().directory, "--accept")

    def deploy(self):
        result = self.rig.deploy(self.app())
        assert result.ok, result


@pytest.fixture(scope="module")
def deployed(_running_rig):
    """Also the plan from before the first deploy."""
    with account(_running_rig) as snowflake, pytest.MonkeyPatch.context() as patch:
        project = Project(_running_rig, snowflake)
        patch.chdir(_running_rig.folder)
        first = project.steps()
        project.deploy()
        commit(project.rig, "scratch", "notes")
        project.rig.fire("Data", "rate(1 hour)")
        for name, value in project.rig.credentials(operator(project.rig)).items():
            patch.setenv(name.upper(), value)
        forget_clients()
        yield project, first


@pytest.fixture
def project(deployed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return deployed[0]


def named(steps):
    return {(step["kind"], step["object"], step["risk"]) for step in steps}


def test_before_the_first_deploy_it_lists_what_is_made_and_what_it_could_not_check(deployed):
    code, steps, not_checked = deployed[1]

    assert code == 0
    assert named(steps) >= {
        ("create-bucket", "depot-prod-data", "safe"),
        ("create-namespace", "sales", "safe"),
        ("create-table", "orders", "safe"),
        ("create-database", "PROD_SALES", "safe"),
        ("grant-role", "ANALYST", "safe"),
        ("grant-access", "bi", "safe"),
    }
    assert {(gap["dataset"], gap["what"]) for gap in not_checked} == {("sales", "snowflake"), (HOSTILE, "snowflake")}


def test_after_a_deploy_the_plan_is_empty_and_took_one_login_and_only_reads(project):
    rig, snowflake = project.rig, project.snowflake
    calls, statements, logins = len(rig.calls()), len(snowflake.statements), len(snowflake.logins)

    assert run_json("plan", "--app", project.app().synth().directory) == (
        0,
        {"version": 1, "steps": [], "not_checked": [], "repair": None},
    )

    verbs = {re.match(r"[\w-]+:([A-Z][a-z]+)", call.action)[1] for call in rig.calls()[calls:]}
    assert verbs <= {"Get", "List", "Describe", "Load", "Invoke"}
    assert {text.split()[0] for text in snowflake.statements[statements:]} == {"SHOW", "DESC", "SELECT"}
    assert len(snowflake.logins) == logins + 1
    assert project.plan().stdout == "No changes to 2 datasets, and no drift.\n"


def test_a_risky_step_fails_the_plan_until_the_lock_accepts_that_very_loss(project):
    risky = replace(
        project, orders={"max_snapshot_age_hours": 24}, config={"linked_database": False, "reader_roles": []}
    )
    project.accept()
    code, steps, _ = risky.steps()
    assert (code, named(steps)) == (1, {("maintenance", "orders", "risky"), ("drop-database", "PROD_SALES", "risky")})

    risky.accept()

    assert risky.plan().exit_code == 0
    assert replace(risky, orders={"max_snapshot_age_hours": 1}).plan().exit_code == 1


def test_a_removal_goes_by_what_is_deployed_and_not_by_the_lock(project):
    replace(project, scratch={}).accept()  # RETAIN, which is never deployed.
    removed = replace(project, scratch=None)
    assert "stays, with its tables" in removed.accept().stdout

    result = removed.plan()

    assert result.exit_code == 1
    assert result.stdout.startswith(f'This deploy drops every table of "{HOSTILE}": 1 row, ')


def test_every_refusal_is_listed_with_its_fix(project):
    columns = COLUMNS | {"units": "string", "more": "int!"}

    code, steps, _ = replace(project, orders={"columns": columns, "max_snapshot_age_hours": 24}).steps("sales")
    refusals = {("schema", "orders.units", "refused"), ("schema", "orders.more", "refused")}
    assert (code, named(steps) - {("refresh-table", "orders", "safe")}) == (
        1,
        {*refusals, ("maintenance", "orders", "risky")},
    )

    code, (step,), _ = replace(project, namespace="revenue").steps()
    assert (code, step["kind"], step["risk"]) == (1, "rename", "refused")
    assert step["fix"].startswith('keep the namespace_name "sales"')


def test_the_sql_is_shown_and_users_text_stays_text_in_markdown(project):
    changed = replace(project, config={"refresh_interval_seconds": 600}, scratch=None)

    assert "SET REFRESH_INTERVAL_SECONDS = 600;" in changed.plan("--sql").stdout
    assert "SET REFRESH_INTERVAL_SECONDS" not in changed.plan().stdout
    page = changed.plan("--markdown", "--sql").stdout
    assert "```sql\nALTER CATALOG INTEGRATION" in page
    assert "&#92; &#91;bold red&#93;é &#36;(x) &#96;y&#96;" in page
    assert "run <code>depot check --accept</code>." in page
    assert changed.plan("nothing").exit_code == changed.plan("--stack", "Nowhere").exit_code == 2


@contextmanager
def rights_of_release_1(project):
    old = ("GetTemplate", "ListStackResources", "GetTableMaintenanceConfiguration")
    deny = [f"{service}:{name}" for service, names in RIGHTS.items() for name in names.split() if name in old]
    names, client = {"RoleName": "operator", "PolicyName": "old"}, project.rig.client("iam")
    client.put_role_policy(
        **names, PolicyDocument=json.dumps({"Statement": [{"Effect": "Deny", "Action": deny, "Resource": "*"}]})
    )
    yield
    client.delete_role_policy(**names)


def test_doctor_passes_with_the_rights_and_the_function_of_release_1_and_says_what_it_left_out(project, monkeypatch):
    invoke = calls._invoke
    unknown_key = {"version": 1, "ok": False, "error": {"where": "the request", "problem": "not a key", "fix": "?"}}
    monkeypatch.setattr(
        calls, "_invoke", lambda f, request, w: unknown_key if "survey" in request else invoke(f, request, w)
    )

    code, steps, not_checked = project.steps()
    assert (code, steps) == (0, [])
    assert {gap["problem"] for gap in not_checked} == {"the stack's function is of release 1, and cannot describe it"}
    with rights_of_release_1(project):
        code, answer = run_json("doctor", "sales")
    (chain,) = answer["chains"]
    assert (code, [each["link"] for each in chain["unchecked"]]) == (0, ["tables", "maintenance", "grantees"])
    assert {"role", "lake-formation", "grants"} <= set(chain["sound"])


def break_everything(project):
    rig, snowflake = project.rig, project.snowflake
    s3tables, engine = rig.client("s3tables"), rig.iceberg(BUCKET_ARN)
    s3tables.delete_table(tableBucketARN=BUCKET_ARN, namespace="sales", name="lines")
    with engine.load_table("sales.orders").transaction() as change:
        change.update_spec().remove_field("id").commit()
        change.update_schema().delete_column("note").commit()
    retention = {"status": "enabled", "settings": {"icebergSnapshotManagement": {"maxSnapshotAgeHours": 5}}}
    address = {"tableBucketARN": BUCKET_ARN, "namespace": "sales", "name": "orders"}
    s3tables.put_table_maintenance_configuration(**address, type="icebergSnapshotManagement", value=retention)
    s3tables.tag_resource(resourceArn=s3tables.get_table(**address)["tableARN"], tags={tags.DATASET_ID: "0123456789ab"})

    lake, database = rig.client("lakeformation", role=ADMIN), snowflake.databases["PROD_SALES"]
    tables = {
        "CatalogId": f"{rig.account}:s3tablescatalog/depot-prod-data",
        "DatabaseName": "sales",
        "TableWildcard": {},
    }

    def on(arn):
        return {"Principal": {"DataLakePrincipalIdentifier": arn}, "Resource": {"Table": tables}}

    lake.revoke_permissions(**on(f"arn:aws:iam::{rig.account}:role/bi"), Permissions=["SELECT"])
    lake.revoke_permissions(**on(database.link.integration.role_arn), Permissions=["ALL"])
    lake.grant_permissions(**on(database.link.integration.role_arn), Permissions=["SELECT", "DESCRIBE"])

    # What an outage leaves in a rollback, in a cleanup and in a preflight.
    marker = Marker.parse(database.comment)
    (scratch,) = (each for each in snowflake.integrations.values() if each.namespace == "scratch")
    throwaway = Marker(owner=replace(marker.owner, dataset_id="preflight-prod"))
    link = f"LINKED_CATALOG = (CATALOG = '{scratch.name}' ALLOWED_NAMESPACES = ('scratch'))"
    snowflake.sql(
        f"GRANT USAGE ON DATABASE PROD_SALES TO ROLE LOADER; CREATE DATABASE LEFT_OVER {link}; CREATE DATABASE WANTED",
        role=snowflake.role,
    )
    database.comment = replace(marker, readers=("ANALYST", "LOADER")).comment
    snowflake.databases["LEFT_OVER"].comment, snowflake.databases["WANTED"].comment = scratch.comment, throwaway.comment
    rig.client("ssm").delete_parameter(Name=next(name for name, pin in ssm.pins().items() if pin.alias == "sales"))


def findings():
    _, answer = run_json("doctor")
    return [finding for chain in answer["chains"] for finding in chain["findings"]]


def test_doctor_and_plan_see_drift_and_the_command_that_they_print_mends_it(project):
    break_everything(project)

    found = findings()
    expected = {
        "tables": ['table "lines" does not exist', 'has no column "note"', "is partitioned by nothing, not id"],
        "maintenance": ['max_snapshot_age_hours of "orders" is 5, not 8760'],
        "tags": ["wrong on orders"],
        "grantees": ["role/bi lacks SELECT"],
        "lake-formation": ["lacks ALL"],
        "grants": ["role LOADER can still read"],
        "database": ["LEFT_OVER is left over"],
        "orphans": ["database WANTED"],
        "pin": ["is missing"],
    }
    seen = {link: " ".join(each["problem"] for each in found if each["link"] == link) for link in expected}
    assert [words for link, phrases in expected.items() for words in phrases if words not in seen[link]] == [], found
    assert "cdk deploy -c depot:repair=sales" in next(each["fix"] for each in found if each["link"] == "tables")
    _, steps, _ = project.steps()
    assert {(step["drift"], step["in_deploy"]) for step in steps} == {(True, False)}
    text = project.plan().stdout
    assert "it comes back empty" in text

    repaired = replace(
        project, repair=re.search(r"To mend the drift: cdk deploy Data Users -c depot:repair=(\S+)", text)[1]
    )
    assert {step["in_deploy"] for step in repaired.steps()[1]} == {True}
    repaired.deploy()

    assert findings() == []
    assert project.steps() == (0, [], [])
    assert (list(project.snowflake.databases), project.snowflake.databases["PROD_SALES"].grants) == (
        ["PROD_SALES"],
        {("USAGE", "ANALYST")},
    )


def test_what_no_repair_can_mend_comes_with_its_own_fix(project):
    client = project.rig.client("iam")
    (policy,) = client.list_attached_role_policies(RoleName="bi")["AttachedPolicies"]
    client.detach_role_policy(RoleName="bi", PolicyArn=policy["PolicyArn"])
    project.rig.iceberg(BUCKET_ARN).load_table("sales.orders").update_schema().update_column(
        "units", LongType()
    ).commit()

    assert {each["link"]: each["fix"] for each in findings()} == {
        "tables": "declare the column as long",
        "grantees": "run `cdk deploy --revert-drift`",
    }
    assert "depot:repair" not in project.plan().stdout
