"""Translates between Depot's model of a table and the JSON of the Iceberg specification."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from depot_runtime.core.tables.evolution import Deployed, Plan, changed_properties
from depot_runtime.core.tables.layout import SortKey, Term
from depot_runtime.core.tables.spec import TableSpec
from depot_runtime.core.tables.types import Field, Type, walk

Json = dict[str, Any]

_PARTS = {"list": ("element",), "map": ("key", "value")}
_LAST_UNASSIGNED_PARTITION_ID = 999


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
    )
    names = frozenset(part["name"] for part in _partition_fields(metadata))
    return Deployed(spec, names, frozenset(schema.get("identifier-field-ids", ())))


def creation(spec: TableSpec) -> tuple[Json, Json, Json]:
    """The schema, partition spec and sort order of a new table."""
    schema = _write_type(Type("struct", fields=spec.columns), count(1), {})
    ids = _ids(schema)
    return (
        schema,
        {"spec-id": 0, "fields": _partitioning(spec.partition_by, ids, [], _LAST_UNASSIGNED_PARTITION_ID)},
        {"order-id": 1 if spec.sort_by else 0, "fields": _sorting(spec.sort_by, ids)},
    )


def commit(plan: Plan, metadata: Json) -> Json:
    """The REST commit for a plan made from this metadata. It fails if the table has changed shape since."""
    wanted, have = plan.spec, read(plan.name, metadata).spec
    updates: list[Json] = []
    if wanted.format_version > have.format_version:
        updates.append({"action": "upgrade-format-version", "format-version": wanted.format_version})

    schema = _schema_in_use(metadata)
    if plan.columns != have.columns:
        fresh_ids = count(metadata["last-column-id"] + 1)
        schema = {
            **schema,
            **_write_type(Type("struct", fields=plan.columns), fresh_ids, dict(_struct_fields(schema))),
            "schema-id": max(known["schema-id"] for known in metadata["schemas"]) + 1,
        }
        updates += [{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}]

    ids = _ids(schema)
    last_partition_id = metadata.get("last-partition-id", _LAST_UNASSIGNED_PARTITION_ID)
    if wanted.partition_by != have.partition_by:
        fields = _partitioning(wanted.partition_by, ids, _partition_fields(metadata), last_partition_id)
        spec_id = next((known["spec-id"] for known in metadata["partition-specs"] if known["fields"] == fields), -1)
        if spec_id == -1:
            new_id = max(known["spec-id"] for known in metadata["partition-specs"]) + 1
            updates.append({"action": "add-spec", "spec": {"spec-id": new_id, "fields": fields}})
        updates.append({"action": "set-default-spec", "spec-id": spec_id})

    if wanted.sort_by != have.sort_by:
        fields = _sorting(wanted.sort_by, ids)
        order_id = next((known["order-id"] for known in metadata["sort-orders"] if known["fields"] == fields), None)
        if order_id is None:
            # The specification keeps id 0 for no order.
            order_id = max((known["order-id"] for known in metadata["sort-orders"]), default=0) + 1 if fields else 0
            updates.append({"action": "add-sort-order", "sort-order": {"order-id": order_id, "fields": fields}})
        updates.append({"action": "set-default-sort-order", "sort-order-id": order_id})

    if properties := changed_properties(wanted, have):
        updates.append({"action": "set-properties", "updates": properties})

    requirements = [
        {"type": "assert-table-uuid", "uuid": metadata["table-uuid"]},
        {"type": "assert-current-schema-id", "current-schema-id": metadata["current-schema-id"]},
        {"type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata["last-column-id"]},
        {"type": "assert-default-spec-id", "default-spec-id": metadata["default-spec-id"]},
        {"type": "assert-last-assigned-partition-id", "last-assigned-partition-id": last_partition_id},
        {"type": "assert-default-sort-order-id", "default-sort-order-id": metadata["default-sort-order-id"]},
    ]
    return {"requirements": requirements, "updates": updates}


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
