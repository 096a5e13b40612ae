"""Opens a file, and hands it to the reader of its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from depot_cli.convert import avro, dbt, documents, iceberg, odcs, parquet, sql
from depot_cli.convert.draft import Draft
from depot_cli.notes import Notes
from depot_core.errors import DepotError

MAX_BYTES = 64 * 2**20

_FORMATS = (
    "give it SQL DDL, a Parquet file, a dbt schema or an ODCS contract as .yml or .yaml, "
    "or an Avro schema or Iceberg metadata as .avsc or .json"
)
_PARSERS = {
    **dict.fromkeys((".json", ".avsc"), documents.from_json),
    **dict.fromkeys((".yml", ".yaml"), documents.from_yaml),
}


@dataclass(frozen=True)
class Source:
    format: str
    drafts: list[Draft]
    name: str | None = None
    version: str | None = None


def read(file: str, dialect: str | None, table: str | None, notes: Notes) -> Source:
    """`table` names the table of a format that holds no name."""
    try:
        with click.open_file(file, "rb") as stream:
            # Athena gives its Parquet files no suffix.
            if (start := stream.read(4)) == b"PAR1":
                return Source("parquet", [parquet.read(file, table)])
            data = start + stream.read(MAX_BYTES)
    except OSError as error:
        raise DepotError(file, f"cannot read it ({error.strerror})", fix="check the path") from None
    if len(data) > MAX_BYTES:
        problem = f"it is over {MAX_BYTES // 2**20} MiB"
        raise DepotError(file, problem, fix="leave out the rows, as `pg_dump --schema-only` does, or split the file")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        fix = "save it as UTF-8. If it is compressed or an archive, unpack it first"
        raise DepotError(f"{file}:{line}", "it is not UTF-8 text", fix=fix) from None
    if parse := _PARSERS.get(Path(file).suffix.lower()):
        return _document(parse(text, file), file, dialect, table, notes)
    return Source("sql", sql.read(text, file, dialect, notes))


def nothing_in(file: str) -> DepotError:
    return DepotError(file, "it defines no table", fix=_FORMATS)


def _document(document: Any, file: str, dialect: str | None, table: str | None, notes: Notes) -> Source:
    match document:
        case {"format-version": _}:
            draft = iceberg.read(document, file, table, notes)
            return Source("iceberg", [draft], draft.name)
        case {"type": "record"} | [{"type": "record" | "enum" | "fixed"}, *_]:
            return Source("avro", avro.read(document, file))
        case {"kind": "DataContract"}:
            drafts = odcs.read(document, file, dialect, notes)
            return Source("odcs", drafts, documents.text(document, "name"), documents.text(document, "version"))
        case dict() if document.keys() & dbt.SECTIONS:
            return Source("dbt", dbt.read(document, file, dialect, notes))
        case {"tables": _, "name": _}:
            raise DepotError(file, "it is a package file already", fix="give it to Package.from_file")
    marks = "dbt's models or sources, ODCS's kind: DataContract, Avro's type: record, or Iceberg's format-version"
    raise DepotError(file, f"its top level has none of {marks}", fix=_FORMATS)
