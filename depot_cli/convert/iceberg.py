"""Reads a table's Iceberg metadata."""

import re
from dataclasses import replace
from typing import Any

from depot_cli import iceberg_metadata
from depot_cli.convert.draft import Draft, Lacking, as_name
from depot_cli.notes import Notes
from depot_core import validate
from depot_core.tables.types import NESTED_KINDS, PRIMITIVE_KINDS, Field

# A new table that took these over would write into the old one's folders.
_PLACES = re.compile(r"write\.(data|metadata|object-storage|folder-storage)\.path")


def read(document: dict[str, Any], file: str, name: str | None, notes: Notes) -> Draft:
    folder = str(document.get("location", "")).rstrip("/").rpartition("/")[2]
    table = iceberg_metadata.read(name or as_name(folder), document, file).spec
    own = iceberg_metadata.own_properties(table.properties)
    draft = Draft(
        table.name,
        [*map(_marked, table.columns)],
        description=table.properties.get("comment"),
        partition_by=[*map(str, table.partition_by)],
        sort_by=[*map(str, table.sort_by)],
        key=list(table.identifier_fields),
        properties={key: value for key, value in own.items() if not _PLACES.fullmatch(key)},
        format_version=int(table.format_version),
    )
    if places := [*filter(_PLACES.fullmatch, table.properties)]:
        notes.tell(draft.label, f"{', '.join(places)} is not kept, since Depot places the files")
    return draft


def _marked(part: Field) -> Field:
    validate.text(part.name, "a column's name")
    if part.type.kind not in PRIMITIVE_KINDS | NESTED_KINDS:
        return replace(part, type=Lacking(part.type.kind, problem="is a type that a package cannot declare"))
    return replace(part, type=replace(part.type, fields=tuple(map(_marked, part.type.fields))))
