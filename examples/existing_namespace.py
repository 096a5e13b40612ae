"""A team's own app joins the platform team's bucket, and gives Snowflake a namespace that already exists."""

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot

app = cdk.App()
stack = cdk.Stack(app, "Marketing")

key = secretsmanager.Secret.from_secret_name_v2(stack, "SnowflakeKey", "depot/snowflake-key")
environment = depot.Environment(
    stack,
    "Environment",
    name="prod",
    snowflake=depot.SnowflakeExecutor(
        account="myorg-myaccount", user="DEPOT", role="DEPOT_DEPLOYER", auth=depot.SnowflakeAuth.key_pair(key)
    ),
)
bucket_arn = stack.format_arn(service="s3tables", resource="bucket", resource_name="depot-prod-data")
lake = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake", table_bucket_arn=bucket_arn)
campaigns = depot.Dataset(
    stack,
    "Campaigns",
    environment=environment,
    name="marketing.campaigns",
    location=lake,
    s3tables={"namespaceManagement": "EXTERNAL", "namespaceName": "legacy_campaigns"},
)
campaigns.grant_read(iam.Role.from_role_name(stack, "Analysts", "analysts"))

app.synth()
