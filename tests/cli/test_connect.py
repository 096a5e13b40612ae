import ast

import boto3
import pytest

from tests.cli.apps import PLACE, run, synth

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
    assert (printed["uri"], printed.get("s3.endpoint"), result.stderr) == (f"{catalog}/iceberg", files, "")
    session = boto3.Session("test", "test", profile_name=profile, region_name="eu-west-1")
    assert session.client("s3tables").meta.endpoint_url.rstrip("/") == catalog


def test_connect_says_when_a_profile_or_its_services_are_missing(app):
    assert 'There is no AWS profile "locl"' in connect(app, "locl").stderr
    assert "[services gone]" in connect(app, "broken").stderr
