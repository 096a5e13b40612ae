"""The `depot` command's options and exit codes. A command that needs an SDK imports it when it runs."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from depot_cli import assembly, check, connect, listing, lock, output, snowflake_setup
from depot_cli.output import COULD_NOT_RUN, Line, Report
from depot_runtime.core import transaction
from depot_runtime.core.errors import DepotError, shorten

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
    """Check, inspect and refresh Depot's datasets.

    ls, check, snowflake-setup and connect read the synthesized app and need no credentials. status, refresh and doctor
    use your AWS credentials. The exit code is 0 when all is well, 1 with findings, and 2 when it could not run.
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
        error = DepotError(where, problem, fix="try again; if it fails the same way, report this message as a bug")
    message = f"Error: {error.where}: {error.problem}.\nFix: {error.fix}"
    return Report({"error": transaction.describe(error)}, [], COULD_NOT_RUN, [Line(message, "red")])


@_command("ls")
@_app
@_environment
@_stack
def _ls(folder: Path, environment: str | None, stack: str | None) -> Report:
    """List the datasets that the app declares."""
    return listing.run(assembly.read(folder).narrow(environment=environment, stack=stack))


@_command("check")
@_app
@click.option("--accept", is_flag=True, help=f"Write the app as it is now to {lock.FILE_NAME}.")
def _check(folder: Path, accept: bool) -> Report:
    """Fail on a change that puts data at risk.

    Compares the app with depot.lock.json in the current folder. Refactors and additions pass.
    """
    return check.run(assembly.read(folder), Path(lock.FILE_NAME), accept=accept)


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


@_command("status")
@click.argument("dataset", required=False)
@_environment
@_profile
@_region
def _status(dataset: str | None, environment: str | None, profile: str | None, region: str | None) -> Report:
    """Show how fresh each table is in Snowflake."""
    from depot_cli import deployed, status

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
    from depot_cli import deployed, refresh

    with deployed.session(profile, region):
        return refresh.run(dataset, table, environment)


@_command("doctor")
@click.argument("dataset", required=False)
@_environment
@_profile
@_region
def _doctor(dataset: str | None, environment: str | None, profile: str | None, region: str | None) -> Report:
    """Find drift and orphans, and say how to mend them.

    Walks from each dataset's pin to its Snowflake grants. It changes nothing.
    """
    from depot_cli import deployed, doctor

    with deployed.session(profile, region):
        return doctor.run(dataset, environment)
