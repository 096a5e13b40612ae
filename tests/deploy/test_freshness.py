"""The transaction function and both scheduled jobs, deployed with their own roles under enforced IAM."""

import json
from types import SimpleNamespace

import aws_cdk as cdk
import pytest
from botocore.exceptions import ClientError

import depot_constructs as depot
from tests.deploy.deployment import BUCKET_ARN, account, commit, example_app, run_examples

MINUTE, HOUR = "rate(1 minute)", "rate(1 hour)"


@pytest.fixture(scope="module")
def world(_running_rig):
    """The manual's dataset, a second beside it, and a third in an environment without Snowflake."""
    rig = _running_rig
    with account(rig) as snowflake:
        names = example_app("reference/freshness.md", rig, snowflake)
        app, stack = names["app"], names["stack"]
        cdk.CfnOutput(stack, "PipelineArn", value=names["pipeline"].role_arn)
        readers = {"snowflake": {"reader_roles": ["ANALYST"]}}
        clicks = depot.Dataset(
            stack, "Clicks", environment=names["environment"], location=names["lake"], name="clicks", s3tables=readers
        )
        cdk.CfnOutput(stack, "ClicksArn", value=clicks.refresh_function_arn)
        dev = depot.Environment(stack, "Dev", name="dev")
        lake = depot.S3TablesLocation(stack, "DevLake", environment=dev, name="lake")
        depot.Dataset(stack, "Scratch", environment=dev, location=lake, name="scratch")
        result = rig.deploy(app)
        assert result.ok, result
        yield SimpleNamespace(rig=rig, snowflake=snowflake, outputs=rig.outputs("Data"), clicks=clicks)


def snowflake_has(world, table):
    """Whether Snowflake's note of the orders table is at this commit."""
    (orders,) = world.snowflake.databases["PROD_SALES_ORDERS"].tables
    return orders.remote.snapshot_id == table.current_snapshot().snapshot_id


def test_an_idle_hour_makes_no_call_to_snowflake_and_one_commit_makes_one_refresh(world):
    rig, snowflake = world.rig, world.snowflake
    rig.fire("Data", MINUTE)
    logins, statements, listings = (
        len(snowflake.logins),
        len(snowflake.statements),
        len(rig.calls("s3tables:ListTables")),
    )

    for _ in range(60):
        rig.fire("Data", MINUTE)

    assert (len(snowflake.logins), len(snowflake.statements)) == (logins, statements)
    assert len(rig.calls("s3tables:ListTables")) == listings + 60
    table = commit(rig, "sales_orders", "orders")
    assert not snowflake_has(world, table)
    rig.fire("Data", MINUTE)
    rig.fire("Data", MINUTE)
    assert snowflake_has(world, table)
    assert len(snowflake.logins) == logins + 1
    assert snowflake.statements[statements + 1 :] == [
        'ALTER ICEBERG TABLE "PROD_SALES_ORDERS"."sales_orders"."orders" REFRESH'
    ]


def test_the_manuals_pipeline_refreshes_its_dataset(world, monkeypatch):
    table = commit(world.rig, "sales_orders", "orders")
    for name, value in world.rig.credentials(world.outputs["PipelineArn"]).items():
        monkeypatch.setenv(name.upper(), value)
    monkeypatch.setenv("REFRESH_FUNCTION_ARN", world.outputs["RefreshFunctionArn"])
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)

    answer = run_examples("reference/freshness.md")["answer"]

    assert answer["results"] == [{"operation": "REFRESH", "table": "orders", "outcome": "OK"}]
    assert snowflake_has(world, table)


def test_a_pipeline_can_refresh_no_other_dataset(world):
    own, client = world.outputs["RefreshFunctionArn"], world.rig.client("lambda", role=world.outputs["PipelineArn"])
    payload = json.dumps({"dataset": "clicks", "actions": [{"operation": "REFRESH"}]})

    answer = json.load(client.invoke(FunctionName=own, Payload=payload)["Payload"])

    assert 'serves only the dataset "sales.orders"' in answer["error"]["problem"]
    for other in (world.outputs["ClicksArn"], own.rpartition(":")[0]):
        with pytest.raises(ClientError, match="AccessDenied"):
            client.invoke(FunctionName=other, Payload=payload)


def test_a_table_made_by_another_engine_gets_its_tags_and_grants_from_the_hourly_job(world):
    rig, snowflake, client = world.rig, world.snowflake, world.rig.client("s3tables")
    buckets = {"clicks": BUCKET_ARN, "scratch": BUCKET_ARN.replace("prod", "dev")}

    def tags(namespace):
        arn = client.get_table(tableBucketARN=buckets[namespace], namespace=namespace, name="made")["tableARN"]
        return client.list_tags_for_resource(resourceArn=arn)["tags"]

    for namespace, bucket_arn in buckets.items():
        commit(rig, namespace, "made", bucket_arn=bucket_arn)
    snowflake.discover()
    assert (tags("clicks"), snowflake.readable("ANALYST")) == ({}, set())
    start = len(rig.logs())

    rig.fire("Data", HOUR)

    assert tags("clicks")["depot:dataset:id"] == world.clicks.dataset_id
    assert tags("scratch")["depot:dataset:alias"] == "scratch"
    assert len(tags("scratch")) == 5
    assert snowflake.readable("ANALYST") == {"PROD_CLICKS.clicks.made"}
    lines = [json.loads(line) for line in rig.logs()[start:].splitlines() if '"_aws"' in line]
    assert [line["UpkeepFailures"] for line in lines if "UpkeepFailures" in line] == [0, 0, 0]
    for metric in (world.clicks.metric_upkeep_failures(), world.clicks.metric_stalled_tables()):
        (line,) = (line for line in lines if metric.metric_name in line and metric.dimensions.items() <= line.items())
        assert line["_aws"]["CloudWatchMetrics"][0]["Namespace"] == metric.namespace
