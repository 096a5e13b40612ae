"""`depot connect`: an engine's settings for one dataset."""

import configparser
import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from depot_cli import choice
from depot_cli.assembly import App
from depot_cli.output import Line, Report
from depot_core import declared
from depot_core.declared import Declared
from depot_core.errors import DepotError, shorten
from depot_core.locations.s3tables import GLUE_CATALOG
from depot_core.snowflake import sql

CATALOG = "depot"
"""What each engine calls the table bucket."""

_SPARK_PACKAGES = (
    "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.0",
    "org.apache.iceberg:iceberg-aws-bundle:1.10.0",
)


@dataclass(frozen=True)
class _Target:
    dataset: Declared
    bucket_arn: str
    region: str
    uri: str
    s3_endpoint: str | None
    """Set only when the user's AWS settings name one."""

    @property
    def namespace(self) -> str:
        return self.dataset.identity.namespace

    @property
    def rest_properties(self) -> dict[str, str]:
        return {
            "type": "rest",
            "uri": self.uri,
            "warehouse": self.bucket_arn,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "s3tables",
            "rest.signing-region": self.region,
            "client.region": self.region,
            **({"s3.endpoint": self.s3_endpoint} if self.s3_endpoint else {}),
        }


def run(app: App, alias: str, engine: str, *, account: str | None, profile: str | None, region: str | None) -> Report:
    dataset = choice.one(
        app.datasets, alias, "the app", lambda d: f"--environment {d.identity.environment} --stack {d.stack.path}"
    )
    name = profile or os.getenv("AWS_DEFAULT_PROFILE") or os.getenv("AWS_PROFILE") or "default"
    settings = _profile(name)
    target = _target(dataset, account, region, settings or {})
    text = ENGINES[engine](target)
    missing = [
        option for mark, option in ((declared.ACCOUNT, "--account"), (declared.REGION, "--region")) if mark in text
    ]
    warnings = [Line(f"The stack names no {option[2:]}. Pass {option} to fill it in.", "yellow") for option in missing]
    if settings is None and name != "default":
        warnings.append(Line(f'There is no AWS profile "{name}", so these settings use none.', "yellow"))
    document = {
        "dataset": dataset.identity.alias,
        "engine": engine,
        "namespace": target.namespace,
        "table_bucket_arn": target.bucket_arn,
        "text": text,
        "missing": missing,
    }
    return Report(document, [Line(text)], warnings=warnings)


def _target(dataset: Declared, account: str | None, region: str | None, profile: Mapping[str, str]) -> _Target:
    _, _, _, own_region, own_account, resource = dataset.identity.bucket_arn.split(":", 5)
    usual_region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or profile.get("region")
    usual_account = os.getenv("AWS_ACCOUNT_ID") or profile.get("aws_account_id") or profile.get("sso_account_id")
    region = _settle("region", own_region, region, usual_region, r"[a-z]+(-[a-z]+)+-\d+") or declared.REGION
    account = _settle("account", own_account, account, usual_account, r"[0-9]{12}") or declared.ACCOUNT
    domain = "amazonaws.com.cn" if declared.partition(region) == "aws-cn" else "amazonaws.com"
    endpoint = _endpoint("s3tables", profile)
    return _Target(
        dataset,
        bucket_arn=f"arn:{declared.partition(region)}:s3tables:{region}:{account}:{resource}",
        region=region,
        uri=(endpoint or f"https://s3tables.{region}.{domain}").rstrip("/") + "/iceberg",
        s3_endpoint=_endpoint("s3", profile),
    )


def _settle(what: str, own: str, given: str | None, usual: str | None, pattern: str) -> str | None:
    if re.fullmatch(pattern, own):
        if given not in (None, own):
            raise DepotError(f"--{what}", f"the dataset's {what} is {own}", fix="leave the option out")
        return own
    if (value := given or usual) and not re.fullmatch(pattern, value):
        raise DepotError(f"--{what}", f'"{shorten(value)}" is not an AWS {what}', fix=f"pass the stack's {what}")
    return value


def _endpoint(service: str, profile: Mapping[str, str]) -> str | None:
    """The address that the user's AWS settings give a service, looked up in the order that boto3 uses."""
    ignore = os.getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", profile.get("ignore_configured_endpoint_urls", ""))
    if ignore.lower() == "true":
        return None
    if url := os.getenv(f"AWS_ENDPOINT_URL_{service.upper()}") or os.getenv("AWS_ENDPOINT_URL"):
        return url
    if name := profile.get("services"):
        if (services := _section("config", f"services {name}")) is None:
            problem = f"it uses the section [services {shorten(name)}], which the config file does not have"
            raise DepotError("the AWS profile", problem, fix="add the section, or correct its name")
        if own := re.search(r"^endpoint_url *= *(.+)", services.get(service, ""), re.MULTILINE):
            return own[1]
    return profile.get("endpoint_url")


def _profile(name: str) -> Mapping[str, str] | None:
    """A profile's settings, or None if neither of AWS's files has the profile."""
    places = ("config", name), ("config", f"profile {name}"), ("credentials", name)
    sections = [section for place in places if (section := _section(*place)) is not None]
    return {key: value for section in sections for key, value in section.items()} if sections else None


def _section(file: str, title: str) -> Mapping[str, str] | None:
    """A section of ~/.aws/config or ~/.aws/credentials. Importing botocore would take most of the command's time."""
    variable = "AWS_CONFIG_FILE" if file == "config" else "AWS_SHARED_CREDENTIALS_FILE"
    path = Path(os.getenv(variable, f"~/.aws/{file}")).expanduser()
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        raise DepotError(str(path), f"it is not a valid AWS {file} file", fix="mend it") from None
    # A name with spaces is in quotes: [profile "my dev"].
    sections = {" ".join(word.strip("'\"") for word in given.split()): parser[given] for given in parser.sections()}
    return sections.get(title)


def _athena(target: _Target) -> str:
    catalog = f"{GLUE_CATALOG}/{target.dataset.identity.bucket}"
    return (
        f"-- Data source: AwsDataCatalog. Catalog: {catalog}. Database: {target.namespace}.\n"
        f'SELECT * FROM "{catalog}"."{target.namespace}"."{_example_table(target)}" LIMIT 10;'
    )


def _duckdb(target: _Target) -> str:
    def text(value: str) -> str:
        # Unlike Snowflake, DuckDB reads no backslash escapes.
        return "'" + value.replace("'", "''") + "'"

    secret = f"TYPE s3, PROVIDER credential_chain, REGION {text(target.region)}"
    if target.s3_endpoint:
        scheme, _, host = target.s3_endpoint.rstrip("/").rpartition("://")
        secret += f", ENDPOINT {text(host)}, URL_STYLE 'path', USE_SSL {str(scheme != 'http').lower()}"
    return (
        f"CREATE OR REPLACE SECRET {CATALOG} ({secret});\n"
        f"ATTACH {text(target.bucket_arn)} AS {CATALOG} (\n"
        f"    TYPE iceberg, ENDPOINT {text(target.uri)}, SECRET {CATALOG},\n"
        f"    AUTHORIZATION_TYPE 'sigv4', SIGV4_SERVICE 's3tables', SIGV4_REGION {text(target.region)},\n"
        "    STAGE_CREATE_TABLES false, PURGE_REQUESTED true\n"
        ");\n"
        f'USE {CATALOG}."{target.namespace}";'
    )


def _pyiceberg(target: _Target) -> str:
    properties = "".join(f"    {json.dumps(k)}: {json.dumps(v)},\n" for k, v in target.rest_properties.items())
    return (
        "from pyiceberg.catalog import load_catalog\n\n"
        f'catalog = load_catalog("{CATALOG}", **{{\n{properties}}})\n'
        f'namespace = "{target.namespace}"'
    )


def _spark(target: _Target) -> str:
    prefix = f"spark.sql.catalog.{CATALOG}"
    properties = {
        **target.rest_properties,
        "default-namespace": target.namespace,
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "rest-metrics-reporting-enabled": "false",
    }
    settings = {
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.defaultCatalog": CATALOG,
        prefix: "org.apache.iceberg.spark.SparkCatalog",
        **{f"{prefix}.{key}": value for key, value in properties.items()},
    }
    options = (f"--conf {shlex.quote(f'{key}={value}')}" for key, value in settings.items())
    return " \\\n  ".join(["spark-sql", f"--packages {','.join(_SPARK_PACKAGES)}", *options])


def _snowflake(target: _Target) -> str:
    settings = target.dataset.declaration.snowflake
    if settings is None or settings.database_name is None:
        fix = "set linked_database=True" if settings else "give its Environment a SnowflakeExecutor"
        raise DepotError(target.dataset.identity.label, "it has no linked database in Snowflake", fix=fix)
    roles = [f"USE ROLE {sql.identifier(role)};" for role in (*settings.reader_roles, *settings.writer_roles)[:1]]
    table = ".".join(map(sql.identifier, (settings.database_name, target.namespace, _example_table(target))))
    return "\n".join([*roles, f"SELECT * FROM {table} LIMIT 10;"])


def _example_table(target: _Target) -> str:
    return next((json.loads(table)["name"] for table in target.dataset.properties.tables), "<table>")


ENGINES: dict[str, Callable[[_Target], str]] = {
    "athena": _athena,
    "duckdb": _duckdb,
    "pyiceberg": _pyiceberg,
    "snowflake": _snowflake,
    "spark": _spark,
}
