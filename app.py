"""Two datasets that Snowflake, Athena, Spark and DuckDB can all use. The Snowflake login comes from cdk.json."""

from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot

app = cdk.App()
stack = cdk.Stack(app, "Depot")
context = app.node.try_get_context

key = secretsmanager.Secret.from_secret_name_v2(stack, "SnowflakeKey", "depot/snowflake-key")
lake_formation = depot.LakeFormationSetup(stack, "LakeFormation")
environment = depot.Environment(
    stack,
    "Environment",
    name="prod",
    lake_formation_admin=lake_formation.admin_role,
    snowflake=depot.SnowflakeExecutor(
        account=context("snowflakeAccount"),
        endpoint=context("snowflakeEndpoint"),
        user="DEPOT",
        role="DEPOT_DEPLOYER",
        auth=depot.SnowflakeAuth.key_pair(key),
    ),
)
lake = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake")

depot.Dataset(
    stack,
    "Orders",
    environment=environment,
    name="sales.orders",
    location=lake,
    package=depot.Package.from_file(Path(__file__).parent / "examples/packages/sales.yaml"),
    s3tables=depot.S3TablesConfig(
        snowflake=depot.SnowflakeConfig(refresh_interval_seconds=300, reader_roles=["ANALYST"])
    ),
)
depot.Dataset(stack, "Clicks", environment=environment, name="web.clicks", location=lake)

app.synth()
