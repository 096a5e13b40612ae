"""One deploy that a whole module of tests shares, and the manual's examples that need one."""

import re
from contextlib import contextmanager
from pathlib import Path

import aws_cdk as cdk
import pyarrow
import pytest
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot
from depot_adapters import aws, waiting
from depot_cli import deployed
from depot_local.environment import ACCOUNT, REGION
from depot_local.snowflake import SnowflakeDouble

BUCKET_ARN = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/depot-prod-data"
DOCS = Path(__file__).parents[2] / "docs"


@contextmanager
def account(rig):
    """An empty account and a Snowflake double, which boto3 and the command reach from this process."""
    rig.reset()
    with pytest.MonkeyPatch.context() as patch, SnowflakeDouble(rig, preview=True) as snowflake:
        patch.setenv("AWS_ENDPOINT_URL", rig.url)
        patch.setattr("boto3.DEFAULT_SESSION", None)
        patch.setattr(waiting, "_deadline", float("inf"))
        snowflake.secret_arn = snowflake.store_key()
        forget_clients()
        yield snowflake
        forget_clients()


def forget_clients():
    aws.client.cache_clear()
    deployed._lambda.cache_clear()


def environment(stack, snowflake, *, lake_formation_admin=None, **login):
    secret = secretsmanager.Secret.from_secret_complete_arn(stack, "Key", snowflake.secret_arn)
    executor = depot.SnowflakeExecutor(
        **{"account": snowflake.account, "user": snowflake.user, "role": snowflake.role, **login},
        auth=depot.SnowflakeAuth.key_pair(secret),
        endpoint=snowflake.url,
        wait_seconds=5,
    )
    made = depot.Environment(
        stack, "Environment", name="prod", snowflake=executor, lake_formation_admin=lake_formation_admin
    )
    return {"environment": made, "lake": depot.S3TablesLocation(stack, "Lake", environment=made, name="lake")}


def run_examples(page, names, *, deployed):
    """Runs either the blocks that declare things or those that need them deployed."""
    fence = '```python title="deployed"' if deployed else "```python"
    blocks = re.findall(rf"^{fence}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    assert blocks
    names = {"cdk": cdk, "depot": depot, "iam": cdk.aws_iam, **names}
    for block in blocks:
        exec(compile(block, page, "exec"), names)
    return names


def commit(rig, namespace, table, id=0, bucket_arn=BUCKET_ARN):
    """Another engine adds a row, and makes the table if need be."""
    schema = pyarrow.schema([pyarrow.field("id", pyarrow.int64(), nullable=False)])
    found = rig.iceberg(bucket_arn).create_table_if_not_exists((namespace, table), schema)
    found.append(pyarrow.table({"id": [id]}, schema))
    return found
