"""`depot connect`: an engine's settings for one dataset."""

import os
from pathlib import Path
from typing import Any

import click

from depot_cli import assembly, choice, options
from depot_cli.assembly import App
from depot_cli.connecting.engines import ENGINES
from depot_cli.connecting.target import locate, read_profile
from depot_cli.output import Line, Report
from depot_cli.reporting import reporting
from depot_core import declared


@reporting
@click.argument("dataset")
@click.argument("engine", type=click.Choice(sorted(ENGINES), case_sensitive=False))
@options.app
@options.environment
@options.stack
@click.option("--account", metavar="ID", help="The AWS account, if the stack names none.")
@options.profile
@options.region
def command(dataset: str, engine: str, folder: Path, environment: str | None, stack: str | None, **rest: Any) -> Report:
    return run(assembly.read(folder).narrow(environment=environment, stack=stack), dataset, engine, **rest)


def run(app: App, alias: str, engine: str, *, account: str | None, profile: str | None, region: str | None) -> Report:
    dataset = choice.one(
        app.datasets, alias, "the app", lambda d: f"--environment {d.identity.environment} --stack {d.stack.path}"
    )
    name = profile or os.getenv("AWS_DEFAULT_PROFILE") or os.getenv("AWS_PROFILE") or "default"
    settings = read_profile(name)
    target = locate(dataset, account, region, settings or {})
    text = ENGINES[engine].settings(target)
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
        "tested": ENGINES[engine].tested,
    }
    return Report(document, [Line(text)], warnings=[*warnings, Line(ENGINES[engine].tested, "dim", hang=0)])
