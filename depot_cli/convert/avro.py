"""Reads an Avro schema.

PyIceberg's conversion is for Iceberg's own Avro files. It needs field ids, refuses named types and
`["string", "null"]`, and reads `timestamp-micros` as having no zone, where Avro defines an instant.
"""

from typing import Any

from depot_cli.convert import documents
from depot_cli.convert.documents import Document
from depot_cli.convert.draft import Draft, Lacking, decimal, list_of, map_of, struct_of
from depot_core import validate
from depot_core.errors import DepotError
from depot_core.tables.types import Field, Type

_PRIMITIVES = {kind: kind for kind in ("boolean", "int", "long", "float", "double", "string")} | {"bytes": "binary"}
_LOGICAL = {
    ("date", "int"): "date",
    ("time-millis", "int"): "time",
    ("time-micros", "long"): "time",
    ("timestamp-millis", "long"): "timestamptz",
    ("timestamp-micros", "long"): "timestamptz",
    ("timestamp-nanos", "long"): "timestamptz_ns",
    ("local-timestamp-millis", "long"): "timestamp",
    ("local-timestamp-micros", "long"): "timestamp",
    ("local-timestamp-nanos", "long"): "timestamp_ns",
    ("uuid", "string"): "uuid",
    ("uuid", "fixed"): "uuid",
}


def read(document: Any, file: str) -> list[Draft]:
    """A record is a table. Of a list of schemas, each record that no other one uses is."""
    reader, tables = _Reader(file), {}
    for schema in document if isinstance(document, list) else [document]:
        columns = reader.field("", validate.mapping(schema, file), "").type.fields
        if schema["type"] == "record":
            full = _full_name(documents.name(schema, file), schema.get("namespace", ""))
            namespace, _, name = full.rpartition(".")
            tables[full] = Draft(name, list(columns), namespace, documents.text(schema, "doc"))
    return [draft for full, draft in tables.items() if full not in reader.used]


class _Reader:
    def __init__(self, file: str) -> None:
        self._file = file
        self._named: dict[str, Type] = {}
        self.used: set[str] = set()

    def field(self, name: str, schema: Any, namespace: str, doc: str | None = None) -> Field:
        given = schema if isinstance(schema, list) else [schema]
        options = [option for option in given if option not in ("null", {"type": "null"})]
        types = [self._type(option, namespace) for option in options]
        if len(types) != 1:
            spelling = f"a union of {' and '.join(each.kind for each in types)}" if types else "null"
            types = [
                Lacking(spelling, advice="write one type that holds every value, or a struct with a field for each")
            ]
        return Field(name, types[0], len(options) == len(given), doc)

    def _type(self, schema: Any, namespace: str) -> Type:
        if isinstance(schema, str):
            return Type(_PRIMITIVES[schema]) if schema in _PRIMITIVES else self._reference(schema, namespace)
        if not isinstance(schema, dict) or "type" not in schema:
            raise DepotError(self._file, f"{validate.show(schema)} is not an Avro type", fix="correct the schema")
        if schema["type"] not in ("record", "enum", "fixed"):
            return self._defined(schema, namespace)
        full = _full_name(documents.name(schema, self._file), schema.get("namespace", namespace))
        self._named[full] = Lacking(full, problem="holds itself, which no Iceberg type can")
        self._named[full] = self._defined(schema, full.rpartition(".")[0])
        return self._named[full]

    def _reference(self, name: str, namespace: str) -> Type:
        full = next((each for each in (_full_name(name, namespace), name) if each in self._named), None)
        if full is None:
            return Lacking(name, problem="is not defined in this file", advice="list its schema before this one")
        if not isinstance(self._named[full], Lacking):
            self.used.add(full)
        return self._named[full]

    def _defined(self, schema: Document, namespace: str) -> Type:
        kind, file = schema["type"], self._file
        if logical := documents.text(schema, "logicalType"):
            if logical == "decimal":
                return decimal(self._number(schema, "precision"), self._number({"scale": 0, **schema}, "scale"))
            if found := _LOGICAL.get((logical, str(kind))):
                # Iceberg's own Avro files mark a timestamp without a zone in this way.
                return Type(found.replace("tz", "") if schema.get("adjust-to-utc") is False else found)
            if (logical, kind) != ("map", "array"):
                return Lacking(f"{logical} on {kind}")
        match kind:
            case "record":
                return struct_of(
                    self.field(documents.name(part, file), part.get("type"), namespace, documents.text(part, "doc"))
                    for part in documents.entries(schema, "fields", file)
                )
            case "array":
                item = self.field("", schema.get("items"), namespace)
                pair = item.type.fields
                return map_of(pair[0].type, pair[1]) if logical and len(pair) == 2 else list_of(item)
            case "map":
                return map_of(Type("string"), self.field("", schema.get("values"), namespace))
            case "enum":
                return Type("string")
            case "fixed":
                return Type("fixed", (self._number(schema, "size"),))
        return self._type(kind, namespace)

    def _number(self, schema: Document, key: str) -> int:
        return validate.integer(schema.get(key), f"{self._file}, {key}", 0, 2**31 - 1)


def _full_name(name: str, namespace: object) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"
