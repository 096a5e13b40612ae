"""`depot refresh`: the REFRESH action, a few tables at a time so that its progress shows."""

from typing import Any

import click

from depot_adapters import catalogs
from depot_cli import deployed, options, output
from depot_cli.output import FINDINGS, FINE, Line, Report, count
from depot_cli.reporting import reporting
from depot_core.stored.requests import Operation, Outcome

BATCH = 25


@reporting
@click.argument("dataset")
@click.argument("table", required=False)
@options.environment
@options.profile
@options.region
def command(
    dataset: str, table: str | None, environment: str | None, profile: str | None, region: str | None
) -> Report:
    with deployed.session(profile, region):
        return run(dataset, table, environment)


def run(alias: str, table: str | None, environment: str | None) -> Report:
    record = deployed.only(alias, environment)
    dataset = record.declaration.dataset
    tables = sorted(summary.name for summary in catalogs.of(dataset).tables()) if table is None else [table]

    results: list[dict[str, Any]] = []
    with output.progress("Refreshing", len(tables)) as advance:
        for start in range(0, len(tables), BATCH):
            batch = tables[start : start + BATCH]
            results += deployed.transact(record, [{"operation": Operation.REFRESH, "table": name} for name in batch])
            advance(len(batch))

    refreshed = sum(result["outcome"] == Outcome.OK for result in results)
    lines = [*map(_line, results), Line(f"Refreshed {refreshed:,} of {count(len(results), 'table')}.")]
    document = {"dataset": dataset.alias, "environment": dataset.environment, "results": results}
    return Report(document, lines, FINE if refreshed == len(results) else FINDINGS)


def _line(result: dict[str, Any]) -> Line:
    if result["outcome"] == Outcome.OK:
        return Line(f"{result['table']}: refreshed", "green")
    return Line(f"{result['table']}: {result['error']['problem']}.\n  Fix: {result['error']['fix']}", "red")
