"""A dataset moves to another app, under IAM and with a real role, and `depot plan` says what each deploy does."""

import json
import re

import aws_cdk as cdk
import pytest

import depot_constructs as depot
from tests.cli.apps import executor, package, run
from tests.deploy import apps
from tests.deploy.deployment import BUCKET_ARN, account, commit


@pytest.fixture
def snowflake(rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with account(rig) as double:
        rig.configure(skip_sleeps=True)
        yield double


def declare(snowflake, name, *, hand_over=False, adopt=None, **settings):
    app = cdk.App()
    stack = cdk.Stack(app, name)
    login = {"account": snowflake.account, "user": snowflake.user, "role": snowflake.role, "endpoint": snowflake.url}
    secret = cdk.aws_secretsmanager.Secret.from_secret_complete_arn(stack, "Login", snowflake.secret_arn)
    login = executor(stack, **login, auth=depot.SnowflakeAuth.key_pair(secret), wait_seconds=5)
    environment = depot.Environment(stack, "Environment", name="prod", snowflake=login)
    bucket = {"table_bucket_arn": BUCKET_ARN} if adopt else {}
    depot.Dataset(
        stack,
        "Sales",
        environment=environment,
        name="sales",
        location=depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake", **bucket),
        package=package(orders={"id": "long!"}),
        s3tables={
            "namespace_management": "ADOPTED" if adopt else "MANAGED",
            "snowflake": {"reader_roles": ["ANALYST"], "adopt": adopt, **settings},
        },
        hand_over=hand_over,
    )
    return app


def plan(app):
    steps = json.loads(run("plan", "--app", app.synth().directory, "--json").stdout)["steps"]
    return {step["kind"]: step["summary"] for step in steps if step["kind"] != "note"}


def test_a_reader_keeps_reading_while_the_dataset_moves_and_its_old_stack_is_destroyed(rig, snowflake):
    orders = {"PROD_SALES.sales.orders"}
    apps.deployed(rig, declare(snowflake, "Old"))
    commit(rig, "sales", "orders")
    database, old = snowflake.databases["PROD_SALES"], declare(snowflake, "Old", hand_over=True)
    adopt = json.loads(re.search(r"adopt=(\{.*\})", plan(old)["hand-over"])[1])
    apps.deployed(rig, old)
    new = declare(snowflake, "New", adopt=adopt)

    assert plan(new).keys() == {"claim", "adopt", "adopt-integration", "adopt-database", "refresh-table", "grant-role"}
    assert "s3tables:PutTableData" in plan(declare(snowflake, "New", adopt=adopt, writable=True))["lacks-rights"]
    apps.deployed(rig, new)
    assert (plan(old).keys(), snowflake.readable("ANALYST")) == ({"claimed"}, orders)
    assert rig.destroy(old).status == "DELETE_COMPLETE"

    assert (snowflake.readable("ANALYST"), snowflake.databases["PROD_SALES"] is database) == (orders, True)
    assert (plan(new), run("doctor").exit_code, run("refresh", "sales").exit_code) == ({}, 0, 0)
