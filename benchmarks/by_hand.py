"""The same resources and tags as Depot's, written with CDK's L2s and `Tags.of`."""

from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3tables as s3tables
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import custom_resources as cr
from constructs import Construct

from benchmarks import five_resources, shape

CODE = str(Path(__file__).parent)


def build(stacks: dict[cdk.Stack, list[str]]) -> None:
    first = next(iter(stacks))
    secret = secretsmanager.Secret.from_secret_name_v2(first, "Key", "key")
    bucket = s3tables.CfnTableBucket(first, "Bucket", table_bucket_name=shape.BUCKET)
    bucket.apply_removal_policy(cdk.RemovalPolicy.RETAIN)
    for stack, names in stacks.items():
        _stack(stack, names, bucket, secret)


def _stack(stack: cdk.Stack, names: list[str], bucket: Construct, secret: secretsmanager.ISecret) -> None:
    arn = shape.Arns(stack)
    layers = {name: lambda_.LayerVersion(stack, f"{name}Layer", code=_code()) for name in ("Iceberg", "Snowflake")}
    functions = {
        name: lambda_.Function(
            stack,
            name,
            runtime=lambda_.Runtime.PYTHON_3_13,
            handler="index.handler",
            timeout=cdk.Duration.minutes(14),
            memory_size=512,
            logging_format=lambda_.LoggingFormat.JSON,
            code=_code(),
            layers=None if name == "Guard" else [layers["Iceberg" if name == "Tables" else "Snowflake"]],
            log_group=logs.LogGroup(stack, f"{name}Logs"),
            initial_policy=[iam.PolicyStatement(actions=a, resources=r) for a, r in shape.function_rights(arn, name)],
        )
        for name in shape.FUNCTIONS
    }
    for name in ("Snowflake", "Transaction", "Upkeep"):
        secret.grant_read(functions[name])
    hourly = events.Schedule.rate(cdk.Duration.hours(1))
    events.Rule(stack, "Hourly", schedule=hourly, targets=[targets.LambdaFunction(functions["Upkeep"])])
    tokens = {
        name: cr.Provider(
            stack,
            f"{name}Provider",
            on_event_handler=functions[name],
            log_group=logs.LogGroup(stack, f"{name}ProviderLogs"),
        ).service_token
        for name in shape.PROVIDERS
    }

    for name, scope in zip(names, five_resources.datasets(stack, names, bucket, tokens), strict=True):
        for key, value in shape.tags(name).items():
            cdk.Tags.of(scope).add(key, value, priority=200)


def _code() -> lambda_.Code:
    return lambda_.Code.from_asset(CODE, asset_hash="not bundled")
