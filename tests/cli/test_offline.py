import ast
import json
import os
import shlex
import shutil
import subprocess
import sys

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from rich.console import Console

import depot_constructs as depot
from depot_cli import output
from depot_cli.commands import ls
from depot_constructs import testing
from depot_core.stored.properties import CatalogApi, SnowflakeSettings
from depot_local.snowflake import SnowflakeDouble
from tests.cli.apps import HOSTILE, PLACE, declare, executor, package, run, run_json, synth

ROLE = 'my "odd" role\'; DROP ROLE x; --\\'
QUOTED_ROLE = '"' + ROLE.replace('"', '""') + '"'


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Two stages with the same alias. Dev is environment-agnostic and has no Snowflake; Prod has a nested stack."""
    made = testing.app(outdir=str(tmp_path_factory.mktemp("cdk.out")))
    dev = cdk.Stack(cdk.Stage(made, "Dev"), "Data")
    (orders,) = declare(dev, {"removal_policy": cdk.RemovalPolicy.DESTROY}, environment="dev")
    cdk.Tags.of(orders).add("owner", cdk.CfnParameter(dev, "Owner").value_as_string)
    prod = cdk.Stack(cdk.Stage(made, "Prod", env=PLACE), "Data", stack_name="prod-data")
    settings = {"refresh_interval_seconds": 300, "reader_roles": [QUOTED_ROLE]}
    declare(
        prod,
        {"package": package(order={"id": "long"}), "s3tables": {"snowflake": settings}},
        {
            "scope": cdk.NestedStack(prod, "Team"),
            "name": HOSTILE,
            "s3tables": {"namespace_management": "EXTERNAL", "namespace_name": "2024"},
        },
        snowflake=executor(prod, user="new user", role="new_role", warehouse="small"),
    )
    return made.synth().directory


def test_ls_finds_the_datasets_of_stages_and_nested_stacks(app):
    code, found = run_json("ls", "--app", app)

    keys = ("dataset", "stack", "mode", "removal_policy", "snowflake_database", "worst_lag_seconds")
    assert code == 0
    assert [(*map(d.get, keys), d["polls_per_table_per_day"]) for d in found["datasets"]] == [
        ("sales.orders", "Dev/Data", "MANAGED", "DESTROY", None, None, None),
        (HOSTILE, "Prod/Data/Team", "EXTERNAL", None, "PROD_2024", 3600, 24),
        ("sales.orders", "Prod/Data", "MANAGED", "RETAIN", "PROD_SALES_ORDERS", 300, 288),
    ]
    assert len(run_json("ls", "--app", app, "--stack", "prod-data")[1]["datasets"]) == 2
    assert "--environment dev --stack Dev/Data" in run("ls", "--app", app, "--stack", "Pro").stderr


def test_an_alias_is_never_read_as_markup_and_a_terminal_obeys_nothing_in_it(app):
    assert HOSTILE in run("ls", "--app", app).stdout
    assert "\\x1b[2J" in run("connect", "\x1b[2J", "duckdb", "--app", app).stderr


def test_a_pipe_gets_utf_8_whatever_the_locale(app):
    command = [sys.executable, "-c", "from depot_cli.main import main; main()", "ls", "--app", app]

    result = subprocess.run(command, env={**os.environ, "PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)

    assert HOSTILE in result.stdout.decode()


def test_a_narrow_terminal_gets_whole_names(app, monkeypatch):
    monkeypatch.setattr(output, "console", lambda: Console(width=80))

    assert "\n  Snowflake database  PROD_SALES_ORDERS\n" in run("ls", "--app", app).stdout


def test_no_color_is_honoured(app):
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None}

    assert "\x1b[31m" in run("ls", "--app", "nowhere", env=terminal).stderr
    assert "\x1b[" not in run("ls", "--app", "nowhere", env={**terminal, "NO_COLOR": "1"}).stderr


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({}, 3600),
        ({"refresh_on_commit": True}, 60),
        ({"metadata_cache_seconds": 0}, 0),
        ({"metadata_cache_seconds": -1}, 3600),
        ({"metadata_cache_seconds": 7200}, 3600),
        ({"table_cache_seconds": {"a": 5}}, 3600),
        ({"metadata_cache_seconds": 5, "table_cache_seconds": {"a": 90}}, 90),
        ({"metadata_cache_seconds": 5, "table_cache_seconds": {"a": -1}}, 3600),
    ],
)
def test_the_worst_lag_is_that_of_the_slowest_table(settings, seconds):
    usual = {"catalog_api": CatalogApi.AWS_GLUE, "refresh_interval_seconds": 3600}

    assert ls.worst_lag(SnowflakeSettings(**usual, **settings)) == seconds


def test_durations_show_their_two_largest_units():
    assert list(map(output.duration, (0, 59, 90, 3600, 3659, 90061))) == ["0s", "59s", "1m 30s", "1h", "1h", "1d 1h"]


@pytest.mark.parametrize("command", ["ls", "check", "snowflake-setup", "connect a duckdb"])
def test_a_missing_assembly_says_to_synthesize(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    code, answer = run_json(*command.split())

    assert code == 2
    assert "cdk synth" in answer["error"]["fix"]


@pytest.mark.parametrize(
    "content", ["", "[]", '{"artifacts": {"a": 1}}', '{"Resources": {"a": 1}}', "[" * 100_000], ids=len
)
def test_a_damaged_assembly_says_to_synthesize(app, tmp_path, content):
    shutil.copytree(app, tmp_path, dirs_exist_ok=True)
    name = "assembly-Dev/*.template.json" if "Resources" in content else "manifest.json"
    next(tmp_path.glob(name)).write_text(content)

    result = run("ls", "--app", tmp_path)

    assert result.exit_code == 2
    assert "cdk synth" in result.stderr


def test_help_and_the_offline_commands_import_no_sdk(app, tmp_path):
    script = """
import sys
from depot_cli.main import main
offline = ["ls"], ["check", "--accept"], ["snowflake-setup"], ["connect", "sales.orders", "spark", "--stack", "Dev"]
for arguments in [["--help"], *([*each, "--app", sys.argv[1]] for each in offline)]:
    try:
        main(arguments)
    except SystemExit as end:
        assert end.code == 0, arguments
print(sorted({name.partition(".")[0] for name in sys.modules}))
"""
    result = subprocess.run(
        [sys.executable, "-c", script, app], cwd=tmp_path, capture_output=True, text=True, check=True
    )

    imported = set(ast.literal_eval(result.stdout.splitlines()[-1]))
    assert "depot_cli" in imported
    assert not imported & {"aws_cdk", "boto3", "botocore", "jsii", "pyiceberg", "snowflake", "cryptography"}


def test_connect_asks_which_stage_is_meant_and_suggests_an_alias(app):
    ambiguous = run("connect", "sales.orders", "athena", "--app", app)

    assert ambiguous.exit_code == 2
    assert "--environment dev --stack Dev/Data, or --environment prod --stack Prod/Data" in ambiguous.stderr
    assert 'did you mean "sales.orders"?' in run("connect", "sales.order", "athena", "--app", app).stderr


def connect(app, engine, *options, env=None):
    return run("connect", "sales.orders", engine, "--app", app, *options, env=env)


def test_connect_quotes_names_for_athena_and_snowflake(app):
    assert (
        '"s3tablescatalog/depot-prod-data"."sales_orders"."order"' in connect(app, "Athena", "--stack", "Prod").stdout
    )
    assert connect(app, "snowflake", "--stack", "Prod").stdout == (
        f'USE ROLE {QUOTED_ROLE};\nSELECT * FROM "PROD_SALES_ORDERS"."sales_orders"."order" LIMIT 10;\n'
    )
    assert "no linked database" in connect(app, "snowflake", "--stack", "Dev").stderr


def test_connect_keeps_an_endpoint_as_text_in_the_shell_and_in_python(app):
    endpoint = "https://example.test/" + HOSTILE
    env = {"AWS_ENDPOINT_URL_S3TABLES": endpoint}

    words = shlex.split(connect(app, "spark", "--stack", "Prod", env=env).stdout.replace("\\\n", ""))
    call = ast.parse(connect(app, "pyiceberg", "--stack", "Prod", env=env).stdout).body[1].value

    assert f"spark.sql.catalog.depot.uri={endpoint}/iceberg" in words
    assert "spark.sql.catalog.depot.warehouse=arn:aws:s3tables:eu-west-1:111122223333:bucket/depot-prod-data" in words
    assert ast.literal_eval(call.keywords[0].value)["uri"] == f"{endpoint}/iceberg"


def test_connect_completes_an_environment_agnostic_stack_from_options_or_the_profile(app, tmp_path):
    config = tmp_path / "config"
    config.write_text("[profile china]\nregion = cn-north-1\nsso_account_id = 999988887777\n")
    env = {"AWS_REGION": None, "AWS_DEFAULT_REGION": None, "AWS_CONFIG_FILE": os.fspath(config)}

    def arn(*options):
        answer = json.loads(connect(app, "duckdb", "--stack", "Dev", "--json", *options, env=env).stdout)
        return answer["table_bucket_arn"].removesuffix(":bucket/depot-dev-data"), answer["missing"]

    assert arn() == ("arn:aws:s3tables:<REGION>:<ACCOUNT>", ["--account", "--region"])
    assert arn("--profile", "china") == ("arn:aws-cn:s3tables:cn-north-1:999988887777", [])
    assert arn("--profile", "china", "--region", "us-west-2") == ("arn:aws:s3tables:us-west-2:999988887777", [])
    assert "not an AWS account" in connect(app, "duckdb", "--stack", "Dev", "--account", "1'2").stderr
    assert "region is eu-west-1" in connect(app, "duckdb", "--stack", "Prod", "--region", "us-west-2").stderr


@pytest.fixture
def double():
    with SnowflakeDouble() as running:
        yield running


def test_the_set_up_sql_runs_twice_and_gives_a_login_with_the_least_privileges(app, double, tmp_path):
    key = tmp_path / "key.pub"
    key.write_text(f"-----BEGIN PUBLIC KEY-----\r\n{double.public_key}\r\n-----END PUBLIC KEY-----\r\n", "utf-16")
    double.sql("CREATE WAREHOUSE small")

    script = run("snowflake-setup", "--app", app, "--public-key", key).stdout
    double.sql(script + script)

    held = {(row["privilege"], row["granted_on"]) for row in double.sql("SHOW GRANTS TO ROLE new_role")}
    assert held == {("CREATE INTEGRATION", "ACCOUNT"), ("CREATE DATABASE", "ACCOUNT"), ("USAGE", "WAREHOUSE")}
    assert ROLE in double.state.roles
    assert "RSA_PUBLIC_KEY" in double.state.users["new user"].properties
    assert "GRANT MANAGE GRANTS" in run("snowflake-setup", "--app", app, "--manage-grants").stdout


def test_a_private_or_partial_key_is_refused_and_never_printed(app, double, tmp_path):
    key = tmp_path / "key"
    body = "".join(double.private_key_pem.splitlines()[1:-1])
    for content in (double.private_key_pem, body, double.public_key[:-8], "ssh-rsa AAAA"):
        key.write_text(content)

        result = run("snowflake-setup", "--app", app, "--public-key", key)

        assert (result.exit_code, result.stdout) == (2, "")
        assert "openssl pkey" in result.stderr
        assert body[:40] not in result.stderr
    assert "--public-key" in run("snowflake-setup", "--app", app).stderr


def test_the_set_up_serves_workload_identity_and_one_account_at_a_time(double, tmp_path):
    made = testing.app(outdir=str(tmp_path))
    for name in ("dev", "prod"):
        stack = cdk.Stack(made, name, env=PLACE)
        role = iam.Role(stack, "Role", assumed_by=iam.AccountRootPrincipal())
        auth = depot.SnowflakeAuth.workload_identity(
            role if name == "dev" else iam.Role.from_role_name(stack, "R", "r")
        )
        dataset = {"s3tables": {"snowflake": {"linked_database": False}}}
        declare(stack, dataset, environment=name, snowflake=executor(stack, account=f"myorg-{name}", auth=auth))
    made.synth()

    assert "several Snowflake accounts (myorg-dev, myorg-prod)" in run("snowflake-setup", "--app", tmp_path).stderr
    assert run_json("snowflake-setup", "--app", tmp_path, "--stack", "dev")[1]["missing"] == ["--identity-role-arn"]
    script = run("snowflake-setup", "--app", tmp_path, "--environment", "prod").stdout
    double.sql(script)
    assert double.state.users["DEPOT"].properties["WORKLOAD_IDENTITY"]["ARN"] == "arn:aws:iam::111122223333:role/r"
    assert "CREATE DATABASE" not in script
    assert "nothing to rotate" in run("snowflake-setup", "--app", tmp_path, "--stack", "dev", "--rotate-key").stderr


def test_an_app_without_snowflake_needs_no_set_up(tmp_path):
    assert "no dataset uses Snowflake" in run("snowflake-setup", "--app", synth(tmp_path, {})).stderr
