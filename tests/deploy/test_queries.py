"""Queries, limited readers and masks from end to end: the real cdk command, real rows, and IAM enforced."""

import csv
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import aws_cdk as cdk
import pyarrow
import pytest
from aws_cdk import aws_iam as iam
from botocore.exceptions import ClientError
from click.testing import CliRunner

import depot_constructs as depot
from depot_cli.main import main
from depot_local.snowflake import SqlError
from tests.deploy import deployment
from tests.deploy.deployment import BUCKET_ARN
from tests.duckdb_client import duckdb_on, with_extensions
from tests.handlers import narrow

COLUMNS = {"id": "long!", "email": "string", "note": "string", "owed": "decimal(38,10)", "seen": "timestamptz"}
COLUMNS |= {
    "born": "date",
    "raw": "binary",
    "address": "struct<country:string,rate:decimal(38,20)>",
    "tags": "list<string>",
}
QUERIES = {
    "countries": "select id, address.country, tags[0] as tag from {table}",
    "details": "select * exclude (email) from {table}",
    "totals": "select count(*) as n from orders",
}
SECRET = "=cmd|' /C calc'!A0"
ROW = {
    "id": 2**63 - 1,
    "email": "ada@example.com",
    "note": SECRET,
    "owed": Decimal("-1234567890123456789012345678.0000000001"),
    "seen": datetime(2024, 2, 29, 23, 59, 59, 999999, UTC),
    "born": date(1815, 12, 10),
    "raw": b"\x00\xff'",
    "address": {"country": "DE", "rate": Decimal("0.12345678901234567891")},
    "tags": ["é", "b"],
}


def build(world, *, table="customers", queries=QUERIES, **config):
    app = cdk.App(outdir=str(world.out))
    stack = cdk.Stack(app, "Data")
    login = {"warehouse": "WH", "catalog_api": "AWS_S3TABLES", "account_metadata_cache_seconds": -1}
    shared = deployment.environment(stack, world.snowflake, **login)
    renamed = {} if table == "customers" else {"renamed_from": "customers"}
    package = depot.Package(
        name="sales",
        version="1",
        tables=[
            depot.Table(name=table, columns=COLUMNS, **renamed),
            depot.Table(name="orders", columns={"id": "long!"}),
        ],
        queries=[{"name": name, "sql": sql.format(table=table)} for name, sql in queries.items()],
    )
    usual = {"writable": True, "reader_roles": ["ANALYST"], "writer_roles": ["LOADER"]}
    usual |= {"limited_readers": {"INTERN": ["countries"]}, "masking_policies": {f"{table}.email": narrow.MASK}}
    dataset = depot.Dataset(
        stack,
        "Sales",
        environment=shared["environment"],
        name="sales",
        location=shared["lake"],
        package=package,
        s3tables={"snowflake": usual | config},
    )
    for name, grant in {"reader": dataset.grant_query, "pipeline": dataset.grant_refresh}.items():
        grant(iam.Role(stack, name, role_name=name, assumed_by=iam.AccountRootPrincipal()))
    cdk.CfnOutput(stack, "Query", value=dataset.query_function_arn)
    cdk.CfnOutput(stack, "Refresh", value=dataset.refresh_function_arn)
    return app


def deploy(world, **changes):
    result = world.rig.deploy(build(world, **changes))
    assert result.ok, result.reason


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def rows(*arguments):
    result = run("query", "sales", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["rows"]


def invoke(world, function, *actions, role=None):
    client = world.rig.client("lambda", role and f"arn:aws:iam::{world.rig.account}:role/{role}")
    answer = client.invoke(FunctionName=function, Payload=json.dumps({"dataset": "sales", "actions": actions}))
    return json.load(answer["Payload"])


def steps(world, **changes):
    build(world, **changes).synth()
    result = run("plan", "--app", world.out, "--json")
    return {(step["kind"], step["object"], step["risk"]) for step in json.loads(result.stdout)["steps"]}


@pytest.fixture(scope="module")
def world(_running_rig):
    with deployment.account(_running_rig) as snowflake:
        narrow.prepare(snowflake)
        snowflake.sql("ALTER ACCOUNT SET ICEBERG_METADATA_CACHE_SECONDS = -1")
        world = SimpleNamespace(rig=_running_rig, snowflake=snowflake, out=_running_rig.folder / "queries.out")
        world.rig.configure(skip_sleeps=True)
        deploy(world)
        world.arns = world.rig.outputs("Data")
        table = world.rig.iceberg(BUCKET_ARN).load_table("sales.customers")
        table.append(pyarrow.Table.from_pylist([ROW, {"id": 2}], table.schema().as_arrow()))
        assert run("refresh", "sales").exit_code == 0
        yield world


def test_every_kind_of_value_arrives_whole_and_works_as_an_argument(world):
    (found,) = rows("details", "--where", f"note={SECRET}")

    assert found == {
        "id": 2**63 - 1,
        "note": SECRET,
        "owed": "-1234567890123456789012345678.0000000001",
        "seen": "2024-02-29T23:59:59.999999+00:00",
        "born": "1815-12-10",
        "raw": "00ff27",
        "address": {"country": "DE", "rate": "0.12345678901234567891"},
        "tags": ["é", "b"],
    }
    filters = (f"--where={name}={found[name]}" for name in ("id", "owed", "seen", "born", "raw"))
    assert rows("details", *filters) == [found]
    assert rows("details", "--where", "note=x' OR 'a'='a") == []
    assert not world.snowflake.sent("calc|'a'")


def test_a_csv_cell_that_a_spreadsheet_would_run_stays_text_and_a_number_stays_a_number(world):
    printed = run("query", "sales", "details", "--where", "born=1815-12-10", "--csv").stdout

    (found,) = csv.DictReader(io.StringIO(printed))
    assert (found["note"], found["owed"]) == (f"'{SECRET}", "-1234567890123456789012345678.0000000001")


def test_an_answer_says_when_it_is_cut_and_a_failure_says_why(world):
    query = {"operation": "QUERY", "query": "countries"}
    world.snowflake.durations['"totals" LIMIT'] = 61
    actions = [query | {"limit": 1}, query | {"limit": 2}, query | {"query": "totals"}, query | {"query": "orders"}]
    actions += [
        query | {"arguments": {"contry": "DE"}},
        query | {"arguments": {"id": "x"}},
        query | {"arguments": {"tag": None}},
    ]

    results = invoke(world, world.arns["Query"], *actions, role="reader")["results"]

    world.snowflake.durations.clear()
    assert [(len(each["rows"]), each["cut"]) for each in results[:3]] == [(1, "rows"), (2, None), (0, "time")]
    fixes = [each["error"]["fix"] for each in results[3:6]]
    assert [words in fix for words, fix in zip(("wrap it", '"country"', "a number"), fixes, strict=True)] == [True] * 3
    assert results[6]["rows"] == [{"id": 2, "country": None, "tag": None}]


def test_no_right_to_refresh_or_to_doctor_reads_a_row_and_no_row_reaches_a_log(world):
    query = {"operation": "QUERY", "query": "details"}
    bare = world.arns["Refresh"].rpartition(":")[0]

    answers = [invoke(world, world.arns["Refresh"], query, role="pipeline"), invoke(world, bare, query)]
    with pytest.raises(ClientError, match="AccessDenied"):
        invoke(world, world.arns["Query"], query, role="pipeline")
    invoke(world, world.arns["Query"], query, query | {"arguments": {"born": SECRET}}, role="reader")

    assert [(each["results"], each["error"]["code"]) for each in answers] == [([], "denied")] * 2
    logged = world.rig.logs()
    assert "a query failed" in logged
    assert "calc" not in logged


def test_each_snowflake_role_reads_just_what_it_was_given(world):
    def reads(role, name, column, database="PROD_SALES"):
        return narrow.reads(world.snowflake, role, name, column, database)

    assert reads("INTERN", "countries", "tag", "PROD_SALES_QUERIES") == ["é", None]
    assert (reads("INTERN", "customers", "id"), reads("INTERN", "details", "id", "PROD_SALES_QUERIES")) == (None, None)
    assert reads("ANALYST", "customers", "email") == ["***", "***"]
    with pytest.raises(SqlError):
        world.snowflake.sql('INSERT INTO PROD_SALES."sales"."orders" VALUES (1)', role="ANALYST")


def test_duckdb_gets_the_queries_as_views(world, tmp_path, monkeypatch):
    build(world).synth()
    for name, value in world.rig.credentials().items():
        monkeypatch.setenv(name.upper(), value)
    connection = with_extensions(tmp_path)

    connection.execute(run("connect", "sales", "duckdb", "--app", world.out, "--account", world.rig.account).stdout)

    assert connection.sql("SELECT country, tag FROM countries WHERE id > 2").fetchall() == [("DE", "é")]


def test_doctor_and_plan_see_a_missing_mask_a_dropped_view_and_the_accounts_cache(world):
    assert (run("doctor").exit_code, steps(world)) == (0, set())
    script = 'ALTER ICEBERG TABLE PROD_SALES."sales"."customers" MODIFY COLUMN "email" UNSET MASKING POLICY;'
    world.snowflake.sql(script + 'DROP VIEW PROD_SALES_QUERIES."sales"."totals"', role=world.snowflake.role)
    world.snowflake.sql("ALTER ACCOUNT UNSET ICEBERG_METADATA_CACHE_SECONDS")

    planned, findings = steps(world), json.loads(run("doctor", "--json").stdout)["chains"][0]["findings"]

    assert {
        ("mask", "customers.email", "safe"),
        ("create-view", "totals", "safe"),
        ("account-cache", "Snowflake", "safe"),
    } <= planned
    assert {each["link"] for each in findings} == {"masks", "queries", "account"}
    setup = json.loads(run("snowflake-setup", "--app", world.out, "--json").stdout)["statements"]
    assert f'GRANT APPLY ON MASKING POLICY {narrow.MASK} TO ROLE "DEPOT_DEPLOYER"' in setup
    world.snowflake.sql(setup[-1])
    for finding in (each for each in findings if each["link"] != "account"):
        world.snowflake.sql(finding["fix"].partition(", or run ")[2], role=world.snowflake.role)
    assert run("doctor").exit_code == 0


def test_rows_go_both_ways_and_a_rename_keeps_every_mask_query_and_reader(world):
    deployment.commit(world.rig, "sales", "orders", 1)
    assert (rows("totals"), rows("totals", "--refresh")) == ([{"n": 0}], [{"n": 1}])

    world.snowflake.sql('INSERT INTO PROD_SALES."sales"."orders" VALUES (2)', role="LOADER")
    assert len(world.rig.iceberg(BUCKET_ARN).load_table("sales.orders").scan().to_arrow()) == 2
    assert duckdb_on(world.rig, BUCKET_ARN).sql("SELECT sum(id) FROM lake.sales.orders").fetchall() == [(3,)]

    changes = {"table": "clients", "metadata_cache_seconds": 0, "metadata_cache_level": "schema"}
    changes["queries"] = {name: sql for name, sql in QUERIES.items() if name != "details"}
    planned = steps(world, **changes)
    assert {each[:2] for each in planned if each[2] != "safe"} == {
        ("rename-table", "clients"),
        ("drop-view", "details"),
    }
    assert {("mask", "clients.email", "safe"), ("replace-view", "countries", "safe")} <= planned
    deploy(world, **changes)

    assert steps(world, **changes) == set()
    assert narrow.reads(world.snowflake, "ANALYST", "clients", "email", "PROD_SALES") == ["***", "***"]
    assert narrow.reads(world.snowflake, "INTERN", "countries", "country", "PROD_SALES_QUERIES") == ["DE", None]
    deployment.commit(world.rig, "sales", "orders", 3)
    assert rows("totals") == [{"n": 3}]
    assert "0s (schema)" in run("status", "sales").stdout
