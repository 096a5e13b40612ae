"""`depot convert`: prints a package file for table definitions in another format."""

from pathlib import Path

import click

from depot_cli import package_file
from depot_cli.convert import source
from depot_cli.convert.dialects import DIALECTS
from depot_cli.convert.draft import finish
from depot_cli.notes import Notes
from depot_cli.output import Line, Report, count
from depot_cli.reporting import reporting
from depot_core.errors import DepotError


@reporting
@click.argument("file")
@click.option(
    "--dialect",
    type=click.Choice(sorted(DIALECTS), case_sensitive=False),
    metavar="NAME",
    help=f"The engine whose SQL and types the file has: {', '.join(DIALECTS)}.",
)
@click.option("--name", metavar="NAME", help="The package's name, and the table's for Parquet or Iceberg metadata.")
def command(file: str, dialect: str | None, name: str | None) -> Report:
    """FILE is SQL DDL, a dbt schema.yml, an ODCS contract, an Avro schema, a Parquet file or Iceberg metadata. It never
    guesses a type: a column with no Iceberg form becomes a comment, and the exit code is then 1.
    """
    return run(file, dialect, name)


def run(file: str, dialect: str | None, name: str | None) -> Report:
    notes = Notes()
    try:
        found = source.read(file, dialect, name, notes)
        entries = list(finish(found.drafts, notes))
    except RecursionError:
        raise DepotError(file, "it is nested too deeply", fix="flatten it") from None
    if not found.drafts:
        unread = (DepotError(note.where, note.text, fix=note.fix) for note in notes.left_out)
        raise next(unread, source.nothing_in(file))
    label = name or found.name or Path(file).name.partition(".")[0]
    text, tables = package_file.write(label, entries, notes, version=found.version)
    return Report(
        {"format": found.format, "package": text if entries else None, "tables": tables, "notes": notes.as_json()},
        [Line(text.removesuffix("\n"))] if entries else [],
        notes.exit_code,
        notes.lines(f"Converted {count(len(tables), 'table')}."),
    )
