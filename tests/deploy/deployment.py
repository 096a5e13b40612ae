"""One deploy that a whole module of tests shares, and the manual's examples that need one."""

import runpy
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import aws_cdk as cdk
import pyarrow
import pytest
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot
from depot_adapters import aws, waiting
from depot_cli import deployed
from depot_local.environment import ACCOUNT, REGION
from depot_local.snowflake import SnowflakeDouble
from tests.docs.pages import DEPLOYED, DOCS, SYNTH, blocks, examples

BUCKET_ARN = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/depot-prod-data"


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


def example_app(page, rig, snowflake, **login):
    """Runs a page's first whole example with its additions, and returns its names. A story may add to the app.

    The example's Snowflake login is replaced by that of the double, and then by `login`.
    """
    example = examples(DOCS / page)[0][-1]
    folder = Path(tempfile.mkdtemp(dir=rig.folder))
    path = example.save(folder)
    path.write_text(example.source.replace(SYNTH, "\n"), encoding="utf-8")
    login = {"account": snowflake.account, "user": snowflake.user, "role": snowflake.role, **login}
    login |= {"endpoint": snowflake.url, "wait_seconds": 5}
    executor, secret = depot.SnowflakeExecutor, secretsmanager.Secret

    def key(scope, id, _name):
        return secret.from_secret_complete_arn(scope, id, snowflake.secret_arn)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(cdk, "App", partial(cdk.App, outdir=str(folder / "cdk.out")))
        patch.setattr(depot, "SnowflakeExecutor", lambda **written: executor(**written | login))
        patch.setattr(secretsmanager, "Secret", SimpleNamespace(from_secret_name_v2=key))
        return runpy.run_path(str(path), run_name="__main__")


def run_examples(page):
    """Runs each of a page's "deployed" blocks as a script of its own, and returns the names of the last."""
    scripts = [block for block in blocks(DOCS / page, "python") if block.title == DEPLOYED]
    assert scripts
    for script in scripts:
        names = {"__name__": "__main__"}
        exec(compile("\n" * script.line + script.text, DOCS / page, "exec"), names)
    return names


def commit(rig, namespace, table, id=0, bucket_arn=BUCKET_ARN):
    """Another engine adds a row, and makes the table if need be."""
    schema = pyarrow.schema([pyarrow.field("id", pyarrow.int64(), nullable=False)])
    found = rig.iceberg(bucket_arn).create_table_if_not_exists((namespace, table), schema)
    found.append(pyarrow.table({"id": [id]}, schema))
    return found
