"""Apps written against this release, which between them use everything that holds state. Never edit them."""

from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot

PACKAGE = Path(__file__).with_name("package.yaml")


def data(app, *, secret_arn, endpoint, earlier=False):
    """`earlier` gives the deploy before, after which one dataset gives up its database and so has a later id."""
    stack = cdk.Stack(app, "Data")
    setup = depot.LakeFormationSetup(stack, "LakeFormation")
    executor = depot.SnowflakeExecutor(
        account="myorg-myaccount",
        user="DEPOT",
        role="DEPOT_DEPLOYER",
        auth=depot.SnowflakeAuth.key_pair(secretsmanager.Secret.from_secret_complete_arn(stack, "Key", secret_arn)),
        endpoint=endpoint,
        wait_seconds=5,
    )
    prod = depot.Environment(stack, "Prod", name="prod", snowflake=executor, lake_formation_admin=setup.admin_role)
    lake = depot.S3TablesLocation(stack, "Lake", environment=prod, name="lake")
    orders = depot.Dataset(
        stack,
        "Orders",
        environment=prod,
        name="sales.orders",
        location=lake,
        package=depot.Package.from_file(PACKAGE),
        s3tables=depot.S3TablesConfig(
            snowflake=depot.SnowflakeConfig(
                refresh_interval_seconds=600,
                metadata_cache_seconds=60,
                refresh_on_commit=True,
                writable=True,
                reader_roles=["ANALYST"],
                writer_roles=["LOADER"],
            )
        ),
    )
    cdk.Tags.of(orders).add("team", "sales")
    clicks = depot.Dataset(
        stack,
        "Clicks",
        environment=prod,
        name="Web.Clicks é",
        location=depot.S3TablesLocation(stack, "Web", environment=prod, name="web", table_bucket_name="web-events"),
        s3tables={"snowflake": {"linked_database": earlier}},
        removal_policy=cdk.RemovalPolicy.DESTROY,
        auto_delete_tables=True,
    )
    dev = depot.Environment(stack, "Dev", name="dev")
    bucket_arn = stack.format_arn(service="s3tables", resource="bucket/depot-prod-data")
    properties = {"TableBucketARN": bucket_arn, "Namespace": "legacy"}
    legacy = cdk.CfnResource(stack, "Legacy", type="AWS::S3Tables::Namespace", properties=properties)
    legacy.node.add_dependency(orders)
    depot.Dataset(
        stack,
        "Borrowed",
        environment=dev,
        name="borrowed",
        location=depot.S3TablesLocation(stack, "Theirs", environment=dev, name="theirs", table_bucket_arn=bucket_arn),
        s3tables={"namespace_management": "EXTERNAL", "namespace_name": "legacy"},
    ).node.add_dependency(legacy)

    pipeline = iam.Role(stack, "Pipeline", assumed_by=iam.AccountRootPrincipal())
    orders.grant_write(pipeline)
    orders.grant_refresh(pipeline)
    clicks.grant_read(pipeline)
    return stack


def setup(app):
    """Deployed where full-table access is on already, it gets the set-up's other physical id."""
    stack = cdk.Stack(app, "Setup")
    depot.LakeFormationSetup(stack, "LakeFormation")
    return stack


def athena(app):
    stack = cdk.Stack(app, "Athena")
    depot.GlueCatalog(stack, "Catalog")
    return stack
