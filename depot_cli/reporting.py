"""Turns a function that gives a `Report` into a command."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import click

from depot_cli import output
from depot_cli.output import COULD_NOT_RUN, Line, Report
from depot_core.errors import Code, DepotError, shorten
from depot_core.stored import requests

_INTERRUPTED = 130


def reporting(function: Callable[..., Report]) -> click.Command:
    """Adds --json, prints the report, and turns every failure into a message."""

    @click.command()
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @functools.wraps(function)
    def run(as_json: bool, as_csv: bool = False, **options: Any) -> None:
        if as_json and as_csv:
            raise click.UsageError("Pass --json or --csv, not both.")
        try:
            report = function(**options)
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)
        except Exception as error:
            report = _failure(error, f"depot {click.get_current_context().info_name}")
        output.show(report, as_json=as_json, as_csv=as_csv)
        sys.exit(report.exit_code)

    return run


def reporting_rows(function: Callable[..., Report]) -> click.Command:
    """As `reporting`, and adds --csv."""
    return click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")(reporting(function))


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
