"""Small apps, synthesized for real, and the command run on them in this process."""

import json

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager
from click.testing import CliRunner

import depot_constructs as depot
from depot_cli.main import main
from depot_constructs import testing

HOSTILE = "a'b\"c\\ [bold red]é $(x) `y`; --"
PLACE = cdk.Environment(account="111122223333", region="eu-west-1")


def run(*arguments, env=None):
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)


def run_json(*arguments, env=None):
    result = run(*arguments, "--json", env=env)
    return result.exit_code, json.loads(result.stdout)


def executor(stack, **settings):
    secret = secretsmanager.Secret.from_secret_name_v2(stack, "Key", "snowflake-key")
    usual = {"account": "myorg-myaccount", "user": "DEPOT", "role": "DEPOT_DEPLOYER", "catalog_api": "AWS_S3TABLES"}
    return depot.SnowflakeExecutor(**{**usual, "auth": depot.SnowflakeAuth.key_pair(secret), **settings})


def declare(stack, *datasets, environment="prod", bucket=None, snowflake=None):
    """Each dataset is a dict of Dataset's arguments, and optionally `id` and `scope`."""
    made = depot.Environment(stack, "Environment", name=environment, snowflake=snowflake)
    lake = depot.S3TablesLocation(stack, "Lake", environment=made, name="lake", table_bucket_name=bucket)
    found = []
    for dataset in datasets:
        given = {"name": "sales.orders", **dataset}
        scope, id = given.pop("scope", stack), given.pop("id", "Orders")
        found.append(depot.Dataset(scope, id, environment=made, location=lake, **given))
    return found


def synth(folder, *datasets, stack="Data", stack_name=None, env=None, snowflake=None, **options):
    """`snowflake` holds the executor's settings."""
    app = testing.app(outdir=str(folder))
    scope = cdk.Stack(app, stack, stack_name=stack_name, env=env)
    declare(scope, *datasets, snowflake=None if snowflake is None else executor(scope, **snowflake), **options)
    app.synth()
    return folder


def package(**tables):
    return depot.Package(name="sales", version="1", tables=[depot.Table(name=n, columns=c) for n, c in tables.items()])
