"""Datasets in the Glue catalog on an ordinary bucket, deployed under IAM, with both credential models."""

import json
import re
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import aws_cdk as cdk
import pyarrow as pa
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from botocore.exceptions import ClientError, WaiterError
from pyiceberg.exceptions import ForbiddenError

import depot_constructs as depot
from depot_local.environment import ACCOUNT, REGION
from tests.cli.apps import executor, run, run_json
from tests.deploy.apps import DESTROY, deployed, refused
from tests.deploy.deployment import account
from tests.duckdb_client import with_extensions

CATALOG = f"arn:aws:glue:{REGION}:{ACCOUNT}:catalog"
READER, WRITER, CLERK = (f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("reader", "writer", "clerk"))
ROW = pa.table({"id": [1]})
ROLES = {"reader_roles": ["ANALYST"], "writable": True, "writer_roles": ["LOADER"]}


def table(name, **settings):
    return depot.Table(name=name, columns={"id": "long"}, **settings)


@dataclass(frozen=True)
class Lake:
    """`sales` has an external volume and goes with the stack. `sales_eu` has vended credentials and is retained."""

    snowflake: object
    updated: bool = False
    alias: str = "sales"
    access: str | None = None
    hand_over: bool = False
    encrypted: bool = False

    def app(self):
        app, stack, environment = self.start("Data")
        if key := kms.Key(stack, "FilesKey") if self.encrypted else None:
            cdk.CfnOutput(stack, "KeyArn", value=key.key_arn)
        lake = depot.S3Location(stack, "Lake", environment=environment, name="lake", prefix="lake/", encryption_key=key)
        orders = {"name": "purchases", "renamed_from": "orders"} if self.updated else {"name": "orders"}
        tables = [table(**orders, base_location="core/orders"), *([] if self.updated else [table("drafts")])]
        sales = depot.Dataset(
            stack,
            "Sales",
            environment=environment,
            name=self.alias,
            location=lake,
            package=depot.Package(name="sales", version="1", tables=tables, retired_tables=["drafts"] * self.updated),
            glue={"snowflake": {**ROLES, "refresh_on_commit": True, "storage_access": self.access}},
            removal_policy=DESTROY,
            auto_delete_tables=True,
        )
        self.europe(stack, environment, lake, hand_over=self.hand_over)
        reader, writer, clerk = (
            iam.Role(stack, name, role_name=name, assumed_by=iam.AccountRootPrincipal())
            for name in ("reader", "writer", "clerk")
        )
        sales.grant_read(reader)
        sales.grant_write(writer)
        sales.grant_read(clerk, tables=["orders"])
        cdk.CfnOutput(stack, "Bucket", value=lake.bucket.bucket_name)
        return app

    def successor(self, bucket, key, adopt):
        app, stack, environment = self.start("Europe")
        key = kms.Key.from_key_arn(stack, "FilesKey", key)
        bucket = s3.Bucket.from_bucket_attributes(stack, "Bucket", bucket_name=bucket, encryption_key=key)
        lake = depot.S3Location(stack, "Lake", environment=environment, name="lake", bucket=bucket, prefix="lake/")
        self.europe(stack, environment, lake, adopt=adopt)
        return app

    def start(self, name, **settings):
        app, double = cdk.App(), self.snowflake
        stack = cdk.Stack(app, name)
        secret = cdk.aws_secretsmanager.Secret.from_secret_complete_arn(stack, "Login", double.secret_arn)
        login = {"account": double.account, "user": double.user, "role": double.role, "endpoint": double.url}
        login = executor(stack, **login, **settings, auth=depot.SnowflakeAuth.key_pair(secret), wait_seconds=5)
        if name == "Data":
            depot.LakeFormationSetup(stack, "LakeFormation")
        return app, stack, depot.Environment(stack, "Environment", name="prod", snowflake=login)

    def europe(self, stack, environment, lake, *, hand_over=False, adopt=None):
        depot.Dataset(
            stack,
            "SalesEu",
            environment=environment,
            name="sales_eu",
            location=lake,
            package=depot.Package(name="eu", version="1", tables=[table("orders", base_location="orders")]),
            glue={
                "namespace_management": "ADOPTED" if adopt else "MANAGED",
                "snowflake": {**ROLES, "storage_access": "VENDED_CREDENTIALS", "adopt": adopt},
            },
            hand_over=hand_over,
        )


@contextmanager
def fresh(rig, folder):
    with account(rig) as snowflake, chdir(folder):
        rig.configure(skip_sleeps=True)
        snowflake.sql(f"GRANT CREATE EXTERNAL VOLUME ON ACCOUNT TO ROLE {snowflake.role}")
        yield SimpleNamespace(rig=rig, snowflake=snowflake)


@pytest.fixture(scope="class")
def world(_running_rig, tmp_path_factory):
    with fresh(_running_rig, tmp_path_factory.mktemp("glue")) as made:
        deployed(made.rig, app := Lake(made.snowflake).app())
        made.out, made.bucket = app.synth().directory, made.rig.outputs("Data")["Bucket"]
        yield made


@pytest.fixture
def empty(_running_rig, tmp_path):
    with fresh(_running_rig, tmp_path) as made:
        yield made


def load(world, name, role=None):
    return world.rig.iceberg(CATALOG, role).load_table(name)


def count(world, name, role=None):
    return load(world, name, role).scan().to_arrow().num_rows


def files(world, prefix, role=None):
    listing = world.rig.client("s3", role).list_objects_v2(Bucket=world.bucket, Prefix=prefix)
    return {each["Key"] for each in listing.get("Contents", ())}


def entries(world):
    glue = world.rig.client("glue")
    names = [each["Name"] for each in glue.get_databases()["DatabaseList"]]
    return {name: [each["Name"] for each in glue.get_tables(DatabaseName=name)["TableList"]] for name in names}


def optimizers(world, database, name):
    where = {"CatalogId": ACCOUNT, "DatabaseName": database, "TableName": name}
    kinds, ask = ("compaction", "retention", "orphan_file_deletion"), world.rig.client("glue").get_table_optimizer
    return [ask(**where, Type=kind)["TableOptimizer"]["configuration"] for kind in kinds]


def plan(app):
    steps = run_json("plan", "--app", app if isinstance(app, str) else app.synth().directory)[1]["steps"]
    return {step["kind"]: step["summary"] for step in steps if step["kind"] != "note"}


def connect(world, alias, engine):
    place = ("--account", ACCOUNT, "--region", REGION)
    return run_json("connect", alias, engine, "--app", world.out, *place)[1]["text"]


def is_healthy():
    doctor = run("doctor")
    assert doctor.exit_code == 0, doctor.output
    return True


class TestOneDeploy:
    def test_a_table_is_at_its_base_location_or_in_a_folder_that_no_later_table_shares(self, world):
        home = f"s3://{world.bucket}/lake/prod_sales"

        assert load(world, "prod_sales.orders").location() == f"{home}/core/orders"
        assert re.fullmatch(rf"{home}/drafts\W\w+", load(world, "prod_sales.drafts").location())

    def test_pyiceberg_writes_and_reads_with_only_the_granted_rights(self, world):
        for name in ("prod_sales.orders", "prod_sales.drafts"):
            before = count(world, name)
            load(world, name, WRITER).append(ROW)
            assert count(world, name, READER) == before + 1
        assert count(world, "prod_sales.orders", CLERK)
        folder = f"s3://{world.bucket}/lake/prod_sales/scratch"
        world.rig.iceberg(CATALOG, WRITER).create_table("prod_sales.scratch", ROW.schema, location=folder).append(ROW)

        with pytest.raises(ForbiddenError):
            load(world, "prod_sales.orders", READER).transaction().set_properties(a="b").commit_transaction()
        with pytest.raises(ForbiddenError):
            world.rig.iceberg(CATALOG, WRITER).drop_table("prod_sales.scratch")
        with pytest.raises(ForbiddenError):
            load(world, "prod_sales.drafts", CLERK)
        with pytest.raises(ClientError, match="AccessDenied"):
            world.rig.client("s3", CLERK).get_object(
                Bucket=world.bucket, Key=min(files(world, "lake/prod_sales/drafts"))
            )
        with pytest.raises(ClientError, match="AccessDenied"):
            world.rig.client("s3", READER).put_object(Bucket=world.bucket, Key="lake/prod_sales/mine", Body=b"")

    def test_duckdb_writes_and_reads_with_the_settings_that_connect_prints(self, world, monkeypatch):
        settings = connect(world, "sales", "duckdb")

        def duckdb_as(role):
            for name, value in world.rig.credentials(role).items():
                monkeypatch.setenv(name.upper(), value)
            return with_extensions(world.rig.folder / "duckdb").execute(settings)

        before = count(world, "prod_sales.orders")
        duckdb_as(WRITER).execute("INSERT INTO orders VALUES (2)")

        assert duckdb_as(READER).execute("SELECT count(*) FROM orders").fetchall() == [(before + 1,)]

    def test_a_role_on_sales_cannot_reach_sales_eu_in_glue_or_in_s3(self, world):
        load(world, "prod_sales_eu.orders").append(ROW)
        theirs = {"Bucket": world.bucket, "Key": min(files(world, "lake/prod_sales_eu/"))}
        maintainer = optimizers(world, "prod_sales", "orders")[0]["roleArn"]
        (volume,) = world.snowflake.volumes.values()

        for role in (READER, WRITER, maintainer, volume.location["STORAGE_AWS_ROLE_ARN"]):
            client = world.rig.client("s3", role)
            assert files(world, "lake/prod_sales/", role)
            with pytest.raises(ForbiddenError):
                load(world, "prod_sales_eu.orders", role)
            with pytest.raises(ClientError, match="AccessDenied"):
                world.rig.client("glue", role).get_tables(DatabaseName="prod_sales_eu")
            for call in (client.get_object, client.put_object, client.delete_object):
                with pytest.raises(ClientError, match="AccessDenied"):
                    call(**theirs)
            for prefix in ("lake/prod_sales_eu/", "lake/prod_sales", ""):
                with pytest.raises(ClientError, match="AccessDenied"):
                    files(world, prefix, role)

    @pytest.mark.parametrize("alias", ["sales", "sales_eu"])
    def test_snowflake_reads_and_creates_tables_in_the_datasets_folder(self, world, alias):
        snowflake, name = world.snowflake, f"prod_{alias}"
        load(world, f"{name}.orders").append(ROW)
        assert run("refresh", alias).exit_code == 0
        rows = snowflake.sql(f'SELECT * FROM {name}."{name}"."orders"', role="ANALYST")
        assert len(rows) == count(world, f"{name}.orders") > 0
        assert f"{name.upper()}.{name}.orders" in snowflake.writable("LOADER") - snowflake.writable("ANALYST")

        create = connect(world, alias, "snowflake").splitlines()[-1].removeprefix("-- ").replace("<table>", "made")
        snowflake.sql(create, role=snowflake.role)

        assert load(world, f"{name}.made").location().startswith(f"s3://{world.bucket}/lake/{name}/snowflake/made")

    def test_every_declared_table_has_its_optimizers(self, world):
        for address in (("prod_sales", "orders"), ("prod_sales", "drafts"), ("prod_sales_eu", "orders")):
            assert [each["enabled"] for each in optimizers(world, *address)] == [True] * 3

    def test_the_commands_see_a_deployed_lake_with_nothing_to_do(self, world):
        world.snowflake.discover()
        world.rig.fire("Data", "rate(1 hour)")

        assert plan(world.out) == {}
        assert is_healthy()
        assert run("status").exit_code == 0
        assert run_json("ls", "--app", world.out)[1]["datasets"][0]["bucket"].endswith("/lake/prod_sales/")

    def test_import_writes_a_package_for_a_glue_database(self, world, tmp_path):
        result = run("import", "--glue-database", "prod_sales", "--out", tmp_path / "sales.yaml")

        assert result.exit_code == 0, result.output
        assert "name: orders" in (tmp_path / "sales.yaml").read_text()
        assert "S3Location" in result.output
        assert world.bucket in result.output

    def test_a_commit_is_in_snowflake_a_minute_later(self, world):
        world.rig.fire("Data", "rate(1 minute)")
        load(world, "prod_sales.orders", WRITER).append(ROW)
        world.rig.fire("Data", "rate(1 minute)")

        rows = world.snowflake.sql('SELECT * FROM prod_sales."prod_sales"."orders"', role="ANALYST")
        assert len(rows) == count(world, "prod_sales.orders")

    def test_a_new_name_or_credential_model_is_refused(self, world):
        before = entries(world)

        refused(world.rig, Lake(world.snowflake, alias="revenue").app(), '"prod_sales" to "prod_revenue"')
        refused(
            world.rig,
            Lake(world.snowflake, access="VENDED_CREDENTIALS").app(),
            "storage_access",
            "linked_database=False",
        )

        assert entries(world) == before
        assert "PROD_SALES.prod_sales.orders" in world.snowflake.readable("ANALYST")


def test_tables_keep_their_rows_through_an_update_and_a_move_and_a_destroy_deletes_only_their_own_files(empty):
    world, rig, snowflake, glue = empty, empty.rig, empty.snowflake, empty.rig.client("glue")
    lake = Lake(snowflake, encrypted=True)
    deployed(rig, lake.app())
    world.bucket = rig.outputs("Data")["Bucket"]
    for name, role in (("prod_sales.orders", WRITER), ("prod_sales.drafts", WRITER), ("prod_sales_eu.orders", None)):
        load(world, name, role).append(ROW)
    hive = {"Name": "legacy", "StorageDescriptor": {"Location": f"s3://{world.bucket}/lake/prod_sales/legacy"}}
    glue.create_table(DatabaseName="prod_sales", TableInput=hive)
    rig.client("s3").put_object(Bucket=world.bucket, Key="lake/prod_sales/legacy/data/0.csv", Body=b"1")
    app = replace(lake, updated=True, hand_over=True).app()
    adopt = json.loads(re.search(r"adopt=(\{.*\})", plan(app)["hand-over"])[1])

    deployed(rig, app)

    found = entries(world)
    (retired,) = found.keys() - {"prod_sales", "prod_sales_eu"}
    assert found["prod_sales"] == ["legacy", "purchases"]
    assert [count(world, (retired, name)) for name in found[retired]] == [1]
    assert count(world, "prod_sales.purchases", READER) == count(world, "prod_sales.purchases", CLERK) == 1
    assert len(snowflake.sql('SELECT * FROM prod_sales."prod_sales"."purchases"', role="ANALYST")) == 1
    assert [each["enabled"] for each in optimizers(world, "prod_sales", "purchases")] == [True] * 3
    assert "drafts" in run("retired").output
    assert (plan(app), is_healthy()) == ({}, True)

    kept = files(world, "lake/prod_sales_eu/") | {"lake/prod_sales/legacy/data/0.csv"}
    key = rig.outputs("Data")["KeyArn"]
    deployed(rig, lake.successor(world.bucket, key, adopt))
    result = rig.destroy(app)

    assert result.status == "DELETE_COMPLETE", result
    assert files(world, "") == kept
    assert entries(world) == {"prod_sales": ["legacy"], "prod_sales_eu": ["orders"]}
    assert glue.get_table(DatabaseName="prod_sales", Name="legacy")["Table"]["VersionId"] == "0"
    assert (snowflake.volumes, "PROD_SALES" in snowflake.databases) == ({}, False)
    assert snowflake.readable("ANALYST") == {"PROD_SALES_EU.prod_sales_eu.orders"}


def test_a_hand_made_database_is_imported_adopted_and_retained(empty):
    world, rig, snowflake = empty, empty.rig, empty.snowflake
    world.bucket = "their-lake"
    rig.client("s3").create_bucket(Bucket=world.bucket)
    rig.client("glue").create_database(DatabaseInput={"Name": "clicks"})
    folder = f"s3://{world.bucket}/warehouse/clicks.db/views"
    rig.iceberg(CATALOG).create_table("clicks.views", ROW.schema, location=folder).append(ROW)
    before = files(world, "")
    code, imported = run_json("import", "--glue-database", "clicks", "--out", "clicks.yaml")
    assert (code, imported["tables"]) == (0, ["views"])
    with Path("clicks.yaml").open("a") as package:
        package.write("queries:\n  - name: total\n    sql: select count(*) as n from views\n")
    snowflake.sql(f"CREATE WAREHOUSE WH; GRANT USAGE ON WAREHOUSE WH TO ROLE {snowflake.role}")

    def declare():
        app, stack, environment = Lake(snowflake).start("Web", warehouse="WH")
        exec(imported["python"], names := {"stack": stack, "environment": environment})
        package = depot.Package(name="new", version="1", tables=[table("events", base_location="events")])
        added = depot.Dataset(
            stack, "New", environment=environment, name="new", location=names["location"], package=package
        )
        return app, stack, added

    app, stack, added = declare()
    missing = {"ServiceToken": stack.format_arn(service="lambda", resource="function:missing")}
    last = cdk.CfnResource(stack, "Last", type="Custom::Last", properties=missing)
    last.node.add_dependency(added, stack.node.find_child("ClicksDataset"))
    refused(rig, app, "missing")
    assert (entries(world), snowflake.volumes, snowflake.integrations) == ({"clicks": ["views"]}, {}, {})

    deployed(rig, app := declare()[0])
    assert [volume.allow_writes for volume in snowflake.volumes.values()] == [False, False]
    assert run_json("query", "clicks", "total")[1]["rows"] == [{"n": 1}]
    assert (plan(app), is_healthy()) == ({}, True)

    assert rig.destroy(app).status == "DELETE_COMPLETE"
    assert entries(world) == {"clicks": ["views"], "prod_new": ["events"]}
    assert (files(world, "warehouse/clicks.db/"), count(world, "clicks.views")) == (before, 1)
    assert snowflake.volumes == {}
    rig.client("iam").get_role(RoleName=optimizers(world, "prod_new", "events")[0]["roleArn"].rpartition("/")[2])


def test_the_local_cloudformation_refuses_to_delete_a_bucket_that_holds_files(rig):
    client = rig.client("cloudformation")
    bucket = {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": "full"}}
    client.create_stack(StackName="Files", TemplateBody=json.dumps({"Resources": {"Bucket": bucket}}))
    client.get_waiter("stack_create_complete").wait(StackName="Files", WaiterConfig={"Delay": 0.1})
    rig.client("s3").put_object(Bucket="full", Key="file", Body=b"")

    client.delete_stack(StackName="Files")

    with pytest.raises(WaiterError, match="DELETE_FAILED"):
        client.get_waiter("stack_delete_complete").wait(StackName="Files", WaiterConfig={"Delay": 0.1})
