"""The `depot` command's options and exit codes. A command that needs an SDK imports it when it runs."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from depot_cli import assembly, lock, output
from depot_cli.commands import check, connect, ls, snowflake_setup
from depot_cli.convert.dialects import DIALECTS
from depot_cli.output import COULD_NOT_RUN, Line, Report
from depot_core.errors import Code, DepotError, shorten
from depot_core.stored import requests

_INTERRUPTED = 130

_app = click.option(
    "--app",
    "folder",
    type=click.Path(path_type=Path),
    default="cdk.out",
    metavar="DIR",
    help="The cloud assembly that `cdk synth` wrote.  [default: cdk.out]",
)
_environment = click.option("--environment", metavar="NAME", help="Only this Depot environment.")
_stack = click.option("--stack", metavar="NAME", help="Only this stack, or the stacks of this stage.")
_profile = click.option("--profile", metavar="NAME", help="The AWS profile.  [default: AWS_PROFILE]")
_region = click.option("--region", metavar="NAME", help="The AWS region.  [default: AWS_REGION, or the profile's]")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="depot-constructs")
def main() -> None:
    """Plan, check, inspect and refresh Depot's datasets.

    ls, check, snowflake-setup, connect and convert read local files and need no credentials. The others use your AWS
    credentials. The exit code is 0 when all is well, 1 with findings, and 2 when it could not run.
    """


def _command(name: str) -> Callable[[Callable[..., Report]], click.Command]:
    """Adds --json, prints the report, and turns every failure into a message."""

    def register(function: Callable[..., Report]) -> click.Command:
        @main.command(name)
        @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
        @functools.wraps(function)
        def run(as_json: bool, **options: Any) -> None:
            try:
                report = function(**options)
            except KeyboardInterrupt:
                sys.exit(_INTERRUPTED)
            except Exception as error:
                report = _failure(error, f"depot {name}")
            output.show(report, as_json=as_json)
            sys.exit(report.exit_code)

        return run

    return register


def _failure(error: Exception, where: str) -> Report:
    if not isinstance(error, DepotError):
        problem = shorten(f"{type(error).__name__}: {error}", 500)
        error = DepotError(
            where,
            problem,
            fix="try again; if it fails the same way, report this message as a bug",
            code=Code.UNEXPECTED,
        )
    message = f"Error: {error.where}: {error.problem}.\nFix: {error.fix}"
    return Report({"error": requests.describe(error)}, [], COULD_NOT_RUN, [Line(message, "red")])


@_command("init")
@click.argument("folder", type=click.Path(path_type=Path), default=".", metavar="[DIR]")
def _init(folder: Path) -> Report:
    """Write a small working project into DIR, or into the current folder."""
    from depot_cli.commands import init

    return init.run(folder)


@_command("ls")
@_app
@_environment
@_stack
def _ls(folder: Path, environment: str | None, stack: str | None) -> Report:
    """List the datasets that the app declares."""
    return ls.run(assembly.read(folder).narrow(environment=environment, stack=stack))


@_command("check")
@_app
@click.option("--accept", is_flag=True, help=f"Write the app as it is now to {lock.FILE_NAME}.")
def _check(folder: Path, accept: bool) -> Report:
    """Fail on a change that puts data at risk.

    Compares the app with depot.lock.json in the current folder. Refactors and additions pass. It needs no
    credentials, so it knows what was accepted and not what is deployed: `depot plan` knows that.
    """
    return check.run(assembly.read(folder), Path(lock.FILE_NAME), accept=accept)


@_command("plan")
@click.argument("dataset", required=False)
@_app
@_environment
@_stack
@click.option("--sql", is_flag=True, help="Also show the SQL that the deploy sends to Snowflake.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@_profile
@_region
def _plan(dataset: str | None, folder: Path, profile: str | None, region: str | None, **options: Any) -> Report:
    """Show what a deploy would do, and what has drifted.

    Compares the synthesized app with what is deployed, and changes nothing. Fails if the deploy would be refused, or
    if it has a risky step that depot.lock.json does not accept.
    """
    from depot_cli import deployed
    from depot_cli.commands import plan

    app, locked = assembly.read(folder), lock.read(Path(lock.FILE_NAME))
    with deployed.session(profile, region):
        return plan.run(app, locked, dataset, **options)


@_command("snowflake-setup")
@_app
@_environment
@_stack
@click.option("--public-key", type=click.Path(path_type=Path), metavar="FILE", help="The user's RSA public key.")
@click.option("--identity-role-arn", metavar="ARN", help="The workload identity's role, if the app cannot tell.")
@click.option("--manage-grants", is_flag=True, help="Also grant MANAGE GRANTS, so that new tables are granted at once.")
def _snowflake_setup(folder: Path, environment: str | None, stack: str | None, **options: Any) -> Report:
    """Print the SQL that a Snowflake administrator runs once."""
    return snowflake_setup.run(assembly.read(folder).narrow(environment=environment, stack=stack), **options)


@_command("connect")
@click.argument("dataset")
@click.argument("engine", type=click.Choice(sorted(connect.ENGINES), case_sensitive=False))
@_app
@_environment
@_stack
@click.option("--account", metavar="ID", help="The AWS account, if the stack names none.")
@_profile
@_region
def _connect(
    dataset: str, engine: str, folder: Path, environment: str | None, stack: str | None, **options: Any
) -> Report:
    """Print an engine's settings for a dataset."""
    return connect.run(assembly.read(folder).narrow(environment=environment, stack=stack), dataset, engine, **options)


@_command("convert")
@click.argument("file")
@click.option(
    "--dialect",
    type=click.Choice(sorted(DIALECTS), case_sensitive=False),
    metavar="NAME",
    help=f"The engine whose SQL and types the file has: {', '.join(DIALECTS)}.",
)
@click.option("--name", metavar="NAME", help="The package's name, and the table's for Parquet or Iceberg metadata.")
def _convert(file: str, dialect: str | None, name: str | None) -> Report:
    """Print a package file for table definitions that you already have.

    FILE is SQL DDL, a dbt schema.yml, an ODCS contract, an Avro schema, a Parquet file or Iceberg metadata. It never
    guesses a type: a column with no Iceberg form becomes a comment, and the exit code is then 1.
    """
    from depot_cli.commands import convert

    return convert.run(file, dialect, name)


@_command("import")
@click.argument("dataset", required=False)
@click.option("--bucket", metavar="NAME", help="The table bucket's name or ARN.")
@click.option("--namespace", metavar="NAME", help="The namespace in that bucket.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="package.yaml",
    metavar="FILE",
    help="The package file to write, which must not exist.  [default: package.yaml]",
)
@_environment
@_profile
@_region
def _import(dataset: str | None, out: Path, profile: str | None, region: str | None, **options: Any) -> Report:
    """Write a package file for tables that exist, and print the Python that adopts them.

    Name a deployed DATASET, or give --bucket and --namespace. It changes nothing in AWS. A table that a package cannot
    express is left out, and the exit code is then 1.
    """
    from depot_cli import deployed
    from depot_cli.commands import import_

    with deployed.session(profile, region):
        return import_.run(dataset, out, **options)


@_command("status")
@click.argument("dataset", required=False)
@_environment
@_profile
@_region
def _status(dataset: str | None, environment: str | None, profile: str | None, region: str | None) -> Report:
    """Show how fresh each table is in Snowflake."""
    from depot_cli import deployed
    from depot_cli.commands import status

    with deployed.session(profile, region):
        return status.run(dataset, environment)


@_command("refresh")
@click.argument("dataset")
@click.argument("table", required=False)
@_environment
@_profile
@_region
def _refresh(
    dataset: str, table: str | None, environment: str | None, profile: str | None, region: str | None
) -> Report:
    """Make Snowflake read the latest commit of a table, or of all."""
    from depot_cli import deployed
    from depot_cli.commands import refresh

    with deployed.session(profile, region):
        return refresh.run(dataset, table, environment)


@_command("retired")
@click.argument("dataset", required=False)
@_environment
@_profile
@_region
def _retired(dataset: str | None, environment: str | None, profile: str | None, region: str | None) -> Report:
    """List retired tables, and how to delete each."""
    from depot_cli import deployed
    from depot_cli.commands import retired

    with deployed.session(profile, region):
        return retired.run(dataset, environment)


@_command("doctor")
@click.argument("dataset", required=False)
@_environment
@_profile
@_region
def _doctor(dataset: str | None, environment: str | None, profile: str | None, region: str | None) -> Report:
    """Find drift and orphans, and say how to mend them.

    Walks from each dataset's pin to its Snowflake grants. It changes nothing.
    """
    from depot_cli import deployed
    from depot_cli.commands import doctor

    with deployed.session(profile, region):
        return doctor.run(dataset, environment)
