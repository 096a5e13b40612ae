"""Iceberg's name mapping, by which engines find the columns of imported files that have no field ids."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from depot_core.tables.types import Field, walk

PROPERTY = "schema.name-mapping.default"
Entry = dict[str, Any]
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def extended(text: str | None, columns: Sequence[Field]) -> str | None:
    """The mapping with an entry for each field that it lacks. None if there is none, or if it needs no change."""
    try:
        mapping = json.loads(text or "")
        whole = _extend(mapping, columns)
    except _UNREADABLE:
        return None  # No engine can read it either, and Depot did not write it.
    return None if whole == mapping else json.dumps(whole)


def taken(text: str | None, before: Sequence[Field], after: Sequence[Field]) -> list[str]:
    """The paths of the fields that would get a name which imported files use for another field, even a dropped one."""
    try:
        return list(_taken(json.loads(text or ""), {part.id: part.name for _, part in walk(before)}, after, ""))
    except _UNREADABLE:
        return []


def _taken(mapping: list[Entry], names: dict[int | None, str], fields: Sequence[Field], prefix: str) -> Iterator[str]:
    by_id = {entry.get("field-id"): entry for entry in mapping}
    owners = {name: entry.get("field-id") for entry in mapping for name in entry["names"]}
    for part in fields:
        if names.get(part.id) != part.name and owners.get(part.name) not in (None, part.id):
            yield prefix + part.name
        inner = by_id.get(part.id, {}).get("fields") or []
        yield from _taken(inner, names, part.type.fields, f"{prefix}{part.name}.")


def _extend(mapping: list[Entry], fields: Sequence[Field]) -> list[Entry]:
    by_id: dict[object, Field] = {part.id: part for part in fields}
    mapped = {entry.get("field-id") for entry in mapping}
    # A name never passes to another field, since the files that were imported would then be misread.
    gained = {part.name for part in fields} - {name for entry in mapping for name in entry["names"]}
    entries = []
    for entry in (*mapping, *({"field-id": part.id, "names": []} for part in fields if part.id not in mapped)):
        if (part := by_id.get(entry.get("field-id"))) is None:
            entries.append(entry)
            continue
        inner = {"fields": _extend(entry.get("fields") or [], part.type.fields)} if part.type.fields else {}
        entries.append(entry | {"names": [*entry["names"], *[part.name] * (part.name in gained)]} | inner)
    return entries
