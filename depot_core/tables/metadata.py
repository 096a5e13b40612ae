"""Translates between Depot's model of a table and the JSON of the Iceberg specification."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from depot_core.tables import name_mapping
from depot_core.tables.deployed import Deployed
from depot_core.tables.evolution import Plan, widens
from depot_core.tables.layout import SortKey, Term
from depot_core.tables.spec import NOTED, TableSpec
from depot_core.tables.steps import (
    NoteHints,
    RemoveProperty,
    SetIdentifier,
    SetPartitioning,
    SetProperty,
    SetSortOrder,
    WidenColumn,
)
from depot_core.tables.types import Field, Type, walk

Json = dict[str, Any]

_PARTS = {"list": ("element",), "map": ("key", "value")}
_LAST_UNASSIGNED_PARTITION_ID = 999
_WIDENED = "depot.widened."
"""With a field's id, the table property that holds the type to which Depot widened that field."""


def read(name: str, metadata: Json) -> Deployed:
    """Takes any table, including names, types and transforms that a package could not declare."""
    schema = _schema_in_use(metadata)
    columns = _read_type(schema).fields
    paths = {part.id: path for path, part in walk(columns)}
    partitioning = _find(metadata["partition-specs"], "spec-id", metadata["default-spec-id"])
    order = _find(metadata["sort-orders"], "order-id", metadata["default-sort-order-id"])
    spec = TableSpec(
        name=name,
        columns=columns,
        # Format 1 marks a dropped partition field as void instead of removing it.
        partition_by=tuple(_read_term(part, paths) for part in partitioning["fields"] if part["transform"] != "void"),
        sort_by=tuple(
            SortKey(_read_term(key, paths), key["direction"] == "desc", key["null-order"] == "nulls-first")
            for key in order["fields"]
        ),
        properties=metadata.get("properties", {}),
        format_version=metadata["format-version"],
        identifier_fields=tuple(sorted(paths[id_] for id_ in schema.get("identifier-field-ids", ()) if id_ in paths)),
    )
    history = defaultdict[int | None, list[str]](list)
    for each in sorted(metadata["schemas"], key=lambda each: each["schema-id"]):
        for id_, entry in _struct_fields(each):
            history[id_] += [entry["name"]] * (history[id_][-1:] != [entry["name"]])
    return Deployed(
        spec=spec,
        uuid=metadata["table-uuid"],
        snapshot_id=None if metadata.get("current-snapshot-id") == -1 else metadata.get("current-snapshot-id"),
        partition_names=frozenset(part["name"] for part in _partition_fields(metadata)),
        partition_sources=frozenset(part.get("source-id") for part in _partition_fields(metadata)),
        widened_by_others=_widened_by_others(spec, metadata),
        history=dict(history),
    )


def creation(spec: TableSpec) -> tuple[Json, Json, Json]:
    """The schema, partition spec and sort order of a new table."""
    schema = _write_type(Type("struct", fields=spec.columns), count(1), {})
    ids = _ids(schema)
    return (
        schema | {"identifier-field-ids": [ids[path] for path in spec.identifier_fields]},
        {"spec-id": 0, "fields": _partitioning(spec.partition_by, ids, [], _LAST_UNASSIGNED_PARTITION_ID)},
        {"order-id": 1 if spec.sort_by else 0, "fields": _sorting(spec.sort_by, ids)},
    )


def commit(plan: Plan, metadata: Json) -> Json:
    """The REST commit for a plan made from this metadata. It fails if the table has changed shape since."""
    wanted, have = plan.spec, read(plan.name, metadata).spec
    updates, kinds = list[Json](), set(map(type, plan.changes))
    if wanted.format_version > have.format_version:
        updates.append({"action": "upgrade-format-version", "format-version": wanted.format_version})

    schema = _schema_in_use(metadata)
    if plan.columns != have.columns or SetIdentifier in kinds:
        fresh_ids = count(metadata["last-column-id"] + 1)
        # A field that a rollback puts back is only in an earlier schema.
        known = {id_: entry for each in (*metadata["schemas"], schema) for id_, entry in _struct_fields(each)}
        schema = {
            **schema,
            **_write_type(Type("struct", fields=plan.columns), fresh_ids, known),
            "schema-id": max(each["schema-id"] for each in metadata["schemas"]) + 1,
        }
        if SetIdentifier in kinds:
            schema["identifier-field-ids"] = [_ids(schema)[path] for path in wanted.identifier_fields]
        updates += [{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}]

    ids = _ids(schema)
    last_partition_id = metadata.get("last-partition-id", _LAST_UNASSIGNED_PARTITION_ID)
    if SetPartitioning in kinds:
        fields = _partitioning(wanted.partition_by, ids, _partition_fields(metadata), last_partition_id)
        spec_id = next((each["spec-id"] for each in metadata["partition-specs"] if each["fields"] == fields), -1)
        if spec_id == -1:
            new_id = max(each["spec-id"] for each in metadata["partition-specs"]) + 1
            updates.append({"action": "add-spec", "spec": {"spec-id": new_id, "fields": fields}})
        updates.append({"action": "set-default-spec", "spec-id": spec_id})

    if SetSortOrder in kinds:
        fields = _sorting(wanted.sort_by, ids)
        order_id = next((each["order-id"] for each in metadata["sort-orders"] if each["fields"] == fields), None)
        if order_id is None:
            # The specification keeps id 0 for no order.
            order_id = max((each["order-id"] for each in metadata["sort-orders"]), default=0) + 1 if fields else 0
            updates.append({"action": "add-sort-order", "sort-order": {"order-id": order_id, "fields": fields}})
        updates.append({"action": "set-default-sort-order", "sort-order-id": order_id})

    properties = {step.key: step.after for step in plan.changes if isinstance(step, SetProperty)}
    properties |= {f"{_WIDENED}{step.before.id}": step.after for step in plan.changes if isinstance(step, WidenColumn)}
    mapping = name_mapping.extended(have.properties.get(name_mapping.PROPERTY), _read_type(schema).fields)
    if mapping and name_mapping.PROPERTY not in wanted.properties:
        properties[name_mapping.PROPERTY] = mapping
    removals = [step.key for step in plan.changes if isinstance(step, RemoveProperty)]
    for note in (step for step in plan.changes if isinstance(step, NoteHints)):
        properties |= {NOTED: note.text} if note.text else {}
        removals += [] if note.text else [NOTED]
    if properties:
        updates.append({"action": "set-properties", "updates": properties})
    if removals:
        updates.append({"action": "remove-properties", "removals": removals})

    requirements = [
        {"type": "assert-table-uuid", "uuid": metadata["table-uuid"]},
        {"type": "assert-current-schema-id", "current-schema-id": metadata["current-schema-id"]},
        {"type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata["last-column-id"]},
        {"type": "assert-default-spec-id", "default-spec-id": metadata["default-spec-id"]},
        {"type": "assert-last-assigned-partition-id", "last-assigned-partition-id": last_partition_id},
        {"type": "assert-default-sort-order-id", "default-sort-order-id": metadata["default-sort-order-id"]},
    ]
    return {"requirements": requirements, "updates": updates}


def _widened_by_others(table: TableSpec, metadata: Json) -> frozenset[int]:
    now = {part.id: part.type for _, part in walk(table.columns)}
    return frozenset(
        part.id
        for schema in metadata["schemas"]
        for _, part in walk(_read_type(schema).fields)
        if part.id is not None and part.id in now and widens(part.type, now[part.id])
        if table.properties.get(f"{_WIDENED}{part.id}") != str(now[part.id])
    )


def _find(entries: Sequence[Json], key: str, wanted: int) -> Json:
    # A table may leave the order with no fields out of its list.
    return next((entry for entry in entries if entry[key] == wanted), {"fields": []})


def _schema_in_use(metadata: Json) -> Json:
    by_id: dict[int, Json] = {schema["schema-id"]: schema for schema in metadata["schemas"]}
    return by_id[metadata["current-schema-id"]]


def _partition_fields(metadata: Json) -> list[Json]:
    return [part for spec in metadata["partition-specs"] for part in spec["fields"]]


def _ids(schema: Json) -> dict[str, int | None]:
    return {path: part.id for path, part in walk(_read_type(schema).fields)}


def _read_type(type_: str | Json) -> Type:
    if isinstance(type_, str):
        if sized := re.fullmatch(r"(decimal|fixed)[(\[]([0-9, ]+)[)\]]", type_):
            return Type(sized[1], tuple(map(int, sized[2].split(","))))
        return Type(type_)
    if type_["type"] == "struct":
        fields = [
            Field(part["name"], _read_type(part["type"]), part["required"], part.get("doc") or None, part["id"])
            for part in type_["fields"]
        ]
    else:
        fields = [
            Field(part, _read_type(type_[part]), type_.get(f"{part}-required", True), id=type_[f"{part}-id"])
            for part in _PARTS[type_["type"]]
        ]
    return Type(type_["type"], fields=tuple(fields))


def _struct_fields(type_: str | Json) -> Iterator[tuple[int, Json]]:
    if isinstance(type_, dict):
        for part in type_.get("fields", ()):
            yield part["id"], part
            yield from _struct_fields(part["type"])
        for name in _PARTS.get(type_["type"], ()):
            yield from _struct_fields(type_[name])


def _write_type(type_: Type, fresh_ids: Iterator[int], existing: Mapping[int, Json]) -> Any:
    if type_.kind == "fixed":
        return f"fixed[{type_.parameters[0]}]"
    if type_.kind not in ("struct", *_PARTS):
        return str(type_)
    written: Json = {"type": type_.kind, "fields": []} if type_.kind == "struct" else {"type": type_.kind}
    # Siblings are numbered before their children, as a Java catalog renumbers them.
    for part, id_ in [(part, next(fresh_ids) if part.id is None else part.id) for part in type_.fields]:
        inner = _write_type(part.type, fresh_ids, existing)
        if type_.kind == "struct":
            # What Depot does not model, such as a default value, is carried over.
            entry = {**existing.get(id_, {}), "id": id_, "name": part.name, "type": inner, "required": part.required}
            entry.pop("doc", None)
            written["fields"].append(entry | ({"doc": part.description} if part.description else {}))
        else:
            written |= {part.name: inner, f"{part.name}-id": id_}
            if part.name != "key":
                written[f"{part.name}-required"] = part.required
    return written


def _read_term(entry: Json, paths: Mapping[int | None, str]) -> Term:
    transform, _, size = entry["transform"].removesuffix("]").partition("[")
    return Term(paths.get(entry["source-id"], "(dropped)"), transform, int(size) if size.isdecimal() else None)


def _write_term(term: Term, ids: Mapping[str, int | None]) -> Json:
    transform = term.transform if term.size is None else f"{term.transform}[{term.size}]"
    return {"source-id": ids[term.column], "transform": transform}


def _sorting(keys: Sequence[SortKey], ids: Mapping[str, int | None]) -> list[Json]:
    return [
        {
            **_write_term(key.term, ids),
            "direction": "desc" if key.descending else "asc",
            "null-order": "nulls-first" if key.nulls_first else "nulls-last",
        }
        for key in keys
    ]


def _partitioning(terms: Sequence[Term], ids: Mapping[str, int | None], past: list[Json], last_id: int) -> list[Json]:
    fields: list[Json] = []
    fresh_ids = count(last_id + 1)
    for term in terms:
        source = _write_term(term, ids)
        # The specification wants a field that comes back to have its old id.
        part = next((old for old in reversed(past) if source.items() <= old.items()), None)
        if part is None:
            taken = {other["name"] for other in past + fields} | ids.keys()
            if term.transform == "identity" and all(other["name"] != term.column for other in past):
                taken.remove(term.column)
            name = term.partition_name
            while name in taken:
                name += "_"
            part = {**source, "field-id": next(fresh_ids), "name": name}
        fields.append(part)
    return fields


def size(metadata: Json) -> tuple[int, int] | None:
    """The rows and bytes that the current snapshot's summary gives, or None if its writer left them out."""
    current = (
        each for each in metadata.get("snapshots", ()) if each["snapshot-id"] == metadata.get("current-snapshot-id")
    )
    summary = next(current, {"summary": {"total-records": 0, "total-files-size": 0}}).get("summary", {})
    if "total-records" not in summary or "total-files-size" not in summary:
        return None
    return int(summary["total-records"]), int(summary["total-files-size"])
