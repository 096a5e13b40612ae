"""`depot local`: starts the local AWS and Snowflake, runs one command against them, and stops them."""

import logging
import os
import sys
import textwrap
from pathlib import Path

import click

from depot_cli import output
from depot_cli.output import COULD_NOT_RUN
from depot_local import LocalCloud, LocalError, environment, process

_AWS_LACKS = ("Athena's queries", "table maintenance", "costs", "delays in IAM")
_SNOWFLAKE_LACKS = ("writes other than INSERT", "data outside Iceberg tables", "time travel", "a second account")


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--state", type=click.Path(path_type=Path), metavar="DIR", help="Keep the accounts here between runs.")
@click.option(
    "--region",
    metavar="NAME",
    envvar=["AWS_REGION", "AWS_DEFAULT_REGION"],
    help="The region inside.  [default: AWS_REGION, or us-east-1]",
)
@click.argument("arguments", nargs=-1, metavar="[-- COMMAND...]")
def command(state: Path | None, region: str | None, arguments: tuple[str, ...]) -> None:
    """Your app deploys to them unedited, as in `depot local -- cdk deploy`. Your own credentials and profiles are
    cleared inside. When the command ends everything stops, and the exit code is the command's.
    """
    environment.isolate()
    notes = logging.getLogger("depot_local")
    notes.addHandler(_Notes())
    notes.setLevel(logging.INFO)
    try:
        with process.exit_on_signals(), LocalCloud(state, region, real_time=True) as cloud:
            _banner(cloud, state, is_shell=not arguments)
            code = process.run(arguments or [os.getenv("SHELL") or "/bin/sh"], cloud.env)
    except LocalError as error:
        click.secho(f"Error: {output.printable(str(error))}", fg="red", err=True)
        code = COULD_NOT_RUN
    sys.exit(code)


def _banner(cloud: LocalCloud, state: Path | None, *, is_shell: bool) -> None:
    kept = f"The accounts are kept in {state}." if state else "Nothing is kept afterwards, unless you pass --state DIR."
    _say(f"This is a stand-in for AWS ({cloud.region}) and Snowflake. It has never been compared with the real ones.")
    _say(f"Not modelled in AWS: {', '.join(_AWS_LACKS)}.")
    _say(f"Not modelled in Snowflake: {', '.join(_SNOWFLAKE_LACKS)}.")
    _say(kept + " Type `exit` to stop." * is_shell)


def _say(text: str) -> None:
    wrapped = textwrap.fill(f"depot local: {output.printable(text)}", 120, subsequent_indent=" " * 13)
    click.secho(wrapped, fg="cyan", err=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())
