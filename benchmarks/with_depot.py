"""Datasets declared with Depot."""

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot


def build(stacks: dict[cdk.Stack, list[str]]) -> None:
    first = next(iter(stacks))
    auth = depot.SnowflakeAuth.key_pair(secretsmanager.Secret.from_secret_name_v2(first, "Key", "key"))
    executor = depot.SnowflakeExecutor(account="myorg-myaccount", user="DEPOT", role="DEPLOYER", auth=auth)
    environment = depot.Environment(first, "Environment", name="prod", snowflake=executor)
    lake = depot.S3TablesLocation(first, "Lake", environment=environment, name="lake")
    for stack, names in stacks.items():
        for name in names:
            depot.Dataset(stack, name, environment=environment, name=name, location=lake)
