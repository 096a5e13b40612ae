import ast
import json
import re

import boto3
import pytest
import yaml

from depot_cli.connecting.engines import ENGINES
from tests.cli.apps import HOSTILE, PLACE, run, run_json, synth

CONFIG = """
[default]
[profile plain]
[profile local]
endpoint_url = http://127.0.0.1:1
[profile "my dev"]
endpoint_url = http://127.0.0.1:2/
[profile split]
endpoint_url = http://127.0.0.1:1
services = mine
[profile ignoring]
endpoint_url = http://127.0.0.1:1
ignore_configured_endpoint_urls = true
[profile broken]
services = gone
[services mine]
s3tables =
  endpoint_url = http://127.0.0.1:3
"""
AWS = "https://s3tables.eu-west-1.amazonaws.com"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return synth(tmp_path_factory.mktemp("cdk.out"), {}, env=PLACE)


@pytest.fixture(autouse=True)
def _aws_files(tmp_path, monkeypatch):
    (tmp_path / "config").write_text(CONFIG)
    (tmp_path / "credentials").write_text("[keys]\nendpoint_url = http://127.0.0.1:4\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


def connect(app, profile):
    return run("connect", "sales.orders", "pyiceberg", "--app", app, *(["--profile", profile] if profile else []))


@pytest.mark.parametrize(
    ("profile", "variables", "catalog", "files"),
    [
        (None, {}, AWS, None),
        ("plain", {"AWS_PROFILE": "local"}, AWS, None),
        ("local", {}, "http://127.0.0.1:1", "http://127.0.0.1:1"),
        (None, {"AWS_PROFILE": "local"}, "http://127.0.0.1:1", "http://127.0.0.1:1"),
        (None, {"AWS_DEFAULT_PROFILE": "local"}, "http://127.0.0.1:1", "http://127.0.0.1:1"),
        ("my dev", {}, "http://127.0.0.1:2", "http://127.0.0.1:2/"),
        ("split", {}, "http://127.0.0.1:3", "http://127.0.0.1:1"),
        ("keys", {}, "http://127.0.0.1:4", "http://127.0.0.1:4"),
        ("split", {"AWS_ENDPOINT_URL": "http://127.0.0.1:5"}, "http://127.0.0.1:5", "http://127.0.0.1:5"),
        ("split", {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:6"}, "http://127.0.0.1:3", "http://127.0.0.1:6"),
        ("ignoring", {"AWS_ENDPOINT_URL": "http://127.0.0.1:5"}, AWS, None),
        ("local", {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "True"}, AWS, None),
    ],
)
def test_connect_prints_the_addresses_that_boto3_would_use(app, monkeypatch, profile, variables, catalog, files):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    result = connect(app, profile)

    printed = ast.literal_eval(ast.parse(result.stdout).body[1].value.keywords[0].value)
    assert (printed["uri"], printed.get("s3.endpoint")) == (f"{catalog}/iceberg", files)
    assert result.stderr == ENGINES["pyiceberg"].tested + "\n"
    session = boto3.Session("test", "test", profile_name=profile, region_name="eu-west-1")
    assert session.client("s3tables").meta.endpoint_url.rstrip("/") == catalog


def test_connect_says_when_a_profile_or_its_services_are_missing(app):
    assert 'There is no AWS profile "locl"' in connect(app, "locl").stderr
    assert "[services gone]" in connect(app, "broken").stderr


def settings(app, engine, **variables):
    return run("connect", "sales.orders", engine, "--app", app, env=variables).stdout


@pytest.mark.parametrize("engine", ["dbt", "duckdb", "pyiceberg", "spark", "trino"])
def test_with_a_local_endpoint_both_the_catalog_and_the_files_are_local(app, engine):
    local, real = settings(app, engine, AWS_ENDPOINT_URL="http://127.0.0.1:5"), settings(app, engine)

    assert sorted(re.findall(r"127.0.0.1:5(/iceberg)?", local)) == ["", "/iceberg"]
    assert "amazonaws.com" not in local
    assert f"{AWS}/iceberg" in real
    assert not re.search("path.style|url_style", real, re.IGNORECASE)


@pytest.mark.parametrize(("engine", "words"), [("athena", "never been run"), ("trino", "last three lines")])
def test_what_has_been_run_is_said_beside_the_settings_and_not_in_them(app, engine, words):
    result = run("connect", "sales.orders", engine, "--app", app)

    assert words in result.stderr
    assert words not in result.stdout
    assert run_json("connect", "sales.orders", engine, "--app", app)[1]["tested"] == result.stderr.strip()


def test_trinos_settings_end_with_the_lines_that_sign_and_keep_an_endpoint_on_one_line(app):
    endpoint = f"https://example.test/{HOSTILE}\nconnector.name=other"

    lines = settings(app, "trino", AWS_ENDPOINT_URL_S3TABLES=endpoint).splitlines()

    properties = dict(line.split("=", 1) for line in lines[1:])
    assert properties["connector.name"] == "iceberg"
    assert json.loads(f'"{properties["iceberg.rest-catalog.uri"]}"') == f"{endpoint}/iceberg"
    assert lines[-3:] == [
        "iceberg.rest-catalog.security=SIGV4",
        "iceberg.rest-catalog.signing-name=s3tables",
        "iceberg.rest-catalog.view-endpoints-enabled=false",
    ]


def test_dbts_profile_builds_in_the_dataset_and_no_endpoint_becomes_a_template(app):
    profile = yaml.safe_load(settings(app, "dbt", AWS_ENDPOINT_URL_S3TABLES=HOSTILE + "{{ x }}"))["depot"]

    output = profile["outputs"][profile["target"]]
    (attached,) = output["attach"]
    assert (output["database"], output["schema"]) == (attached["alias"], "sales_orders")
    assert attached["options"]["endpoint"] == HOSTILE + "{{ '{' }}{{ '{' }} x }}/iceberg"
