"""A checked declaration of one table, and the JSON in which it is stored."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Self

from depot_runtime.core.errors import DepotError, suggest
from depot_runtime.core.tables import values
from depot_runtime.core.tables.layout import SortKey, Term, parse_partitioning, parse_sort_order
from depot_runtime.core.tables.maintenance import Maintenance, parse_maintenance
from depot_runtime.core.tables.types import FORMAT_3_KINDS, Field, parse_field, walk

STORED_FORMAT = 1
DEFAULT_FORMAT_VERSION = 2
MAX_TABLES = 500
MAX_FIELDS = 2000
MAX_PROPERTIES = 100
MADE_BY = "depot.made-by"
WRITE_MODE_PROPERTIES = ("write.delete.mode", "write.update.mode", "write.merge.mode")

SETTINGS = {
    *("name", "columns", "description", "column_descriptions", "partition_by", "sort_by", "properties"),
    *("format_version", "write_mode", "metadata_cache_seconds", *(setting.name for setting in fields(Maintenance))),
}
_METADATA_COLUMNS = {"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"}
_RESERVED_PROPERTIES = {
    "format-version": "set format_version instead",
    "comment": "set description instead",
    "default-partition-spec": "set partition_by instead",
    "default-sort-order": "set sort_by instead",
    **dict.fromkeys(("write.data.path", "write.metadata.path"), "remove it, since S3 Tables places the files"),
    **dict.fromkeys(
        (
            *("uuid", "snapshot-count", "current-schema"),
            *("current-snapshot-id", "current-snapshot-summary", "current-snapshot-timestamp-ms"),
        ),
        "remove it, since Iceberg works it out",
    ),
}


@dataclass(frozen=True, kw_only=True)
class TableSpec:
    name: str
    columns: tuple[Field, ...]
    description: str | None = None
    partition_by: tuple[Term, ...] = ()
    sort_by: tuple[SortKey, ...] = ()
    properties: Mapping[str, str] = field(default_factory=dict, hash=False)
    format_version: int = DEFAULT_FORMAT_VERSION
    write_mode: str | None = None
    maintenance: Maintenance = field(default_factory=Maintenance)
    metadata_cache_seconds: int | None = None
    """Snowflake's setting. It is no part of the Iceberg table, so `to_json` leaves it out."""

    @property
    def iceberg_properties(self) -> dict[str, str]:
        """The declared properties, and those that the description and the write mode stand for."""
        return {
            **self.properties,
            **(dict.fromkeys(WRITE_MODE_PROPERTIES, self.write_mode) if self.write_mode else {}),
            **({"comment": self.description} if self.description else {}),
        }

    @classmethod
    def declare(cls, settings: Mapping[str, object]) -> Self:
        """Check a table's settings, which have the names and values of `Table`'s arguments. None is left out."""
        given = {key: value for key, value in settings.items() if value is not None}
        name = values.name(given.get("name", ""), "Table name")
        where = f'Table "{name}"'
        if name.startswith("_"):
            raise DepotError(where, "S3 Tables refuses a name that starts with _", fix="start with a letter or a digit")
        if unknown := sorted(given.keys() - SETTINGS):
            raise DepotError(where, f"{values.show(unknown[0])} is not a setting", fix=suggest(unknown[0], SETTINGS))

        def number(key: str, low: int, high: int) -> int | None:
            return values.integer(given[key], f"{where}, {key}", low, high) if key in given else None

        columns = _describe(_columns(given.get("columns", {}), where), given.get("column_descriptions", {}), where)
        spec = cls(
            name=name,
            columns=columns,
            description=values.text(given.get("description", ""), f"{where}, description").strip() or None,
            partition_by=parse_partitioning(given.get("partition_by", ()), columns, f"{where}, partition_by"),
            sort_by=parse_sort_order(given.get("sort_by", ()), columns, f"{where}, sort_by"),
            properties=_properties(given.get("properties", {}), f"{where}, properties"),
            format_version=number("format_version", 2, 3) or DEFAULT_FORMAT_VERSION,
            write_mode=values.choice(given["write_mode"], f"{where}, write_mode", ("merge-on-read", "copy-on-write"))
            if "write_mode" in given
            else None,
            maintenance=parse_maintenance(given, where),
            metadata_cache_seconds=number("metadata_cache_seconds", -1, 86400),
        )
        _check_settings_agree(spec, where)
        return spec

    def to_json(self) -> str:
        """The stored form. Equal tables give equal text, in this release and in later ones."""
        settings = {
            "v": STORED_FORMAT,
            "name": self.name,
            "columns": {column.name: column.declaration for column in self.columns},
            "description": self.description,
            "column_descriptions": {path: part.description for path, part in walk(self.columns) if part.description},
            "partition_by": [str(term) for term in self.partition_by],
            "sort_by": [str(key) for key in self.sort_by],
            "properties": dict(sorted(self.properties.items())),
            "format_version": None if self.format_version == DEFAULT_FORMAT_VERSION else self.format_version,
            "write_mode": self.write_mode,
            **asdict(self.maintenance),
        }
        text = json.dumps({k: v for k, v in settings.items() if v not in (None, {}, [])}, separators=(",", ":"))
        # CloudFormation reads {{ as the start of a dynamic reference. In JSON it can occur only inside a string.
        return text.replace("{{", "{\\u007b")

    @classmethod
    def from_json(cls, text: str) -> Self:
        where = f"Stored table {values.show(text)}"
        fix = "restore it from version control, or synthesize the app again"
        try:
            settings = json.loads(text)
        except (ValueError, TypeError, RecursionError) as error:
            raise DepotError(where, "it is not JSON", fix=fix) from error
        if not isinstance(settings, dict) or "v" not in settings:
            raise DepotError(where, "it is not a table as Depot stores one", fix=fix)
        if (version := settings.pop("v")) != STORED_FORMAT:
            problem = f"it is in format {values.show(version)}, and this Depot reads format {STORED_FORMAT}"
            raise DepotError(where, problem, fix="upgrade depot-constructs")
        return cls.declare(settings)


def _columns(declared: object, where: str) -> tuple[Field, ...]:
    columns = []
    count = 0
    for key, declaration in values.mapping(declared, f"{where}, columns", MAX_FIELDS).items():
        place = f"{where}, column {values.show(key)}"
        name = values.name(key, place)
        if name in _METADATA_COLUMNS:
            raise DepotError(place, "Iceberg keeps that name for a metadata column", fix=f'call it "{name[1:]}"')
        columns.append(parse_field(name, declaration, place))
        count += sum(1 for _ in walk(columns[-1:]))
        if count > MAX_FIELDS:
            raise DepotError(where, f"it has over {MAX_FIELDS} columns and nested fields", fix="split the table")
    if not columns:
        raise DepotError(where, "it has no columns", fix='declare some, such as columns={"id": "long!"}')
    return tuple(columns)


def _describe(columns: tuple[Field, ...], descriptions: object, where: str) -> tuple[Field, ...]:
    where = f"{where}, column_descriptions"
    texts = {
        values.text(path, where): values.text(text, where).strip()
        for path, text in values.mapping(descriptions, where, MAX_FIELDS).items()
    }
    # Iceberg has no place for a description of a list's element, or of a map's key or value.
    paths = {column.name for column in columns} | {
        f"{path}.{inner.name}"
        for path, part in walk(columns)
        if part.type.kind == "struct"
        for inner in part.type.fields
    }
    if unknown := sorted(texts.keys() - paths):
        problem = f"{values.show(unknown[0])} is not a column of this table, or a field of one of its structs"
        raise DepotError(where, problem, fix=suggest(unknown[0], paths))

    def described(part: Field, path: str) -> Field:
        inner = tuple(described(child, f"{path}.{child.name}") for child in part.type.fields)
        return replace(part, type=replace(part.type, fields=inner), description=texts.get(path) or None)

    return tuple(described(column, column.name) for column in columns) if texts else columns


def _properties(declared: object, where: str) -> dict[str, str]:
    properties = {}
    for name, value in values.mapping(declared, where, MAX_PROPERTIES).items():
        key = values.text(name, where)
        if key.split() != [key]:
            raise DepotError(where, f"the name {values.show(key)} is empty or has spaces", fix="correct the name")
        if key.lower().startswith("depot."):
            raise DepotError(
                where, f"{values.show(key)} starts with depot., which is reserved", fix="use another prefix"
            )
        if key in _RESERVED_PROPERTIES:
            raise DepotError(where, f'"{key}" is reserved', fix=_RESERVED_PROPERTIES[key])
        text = str(value).lower() if isinstance(value, int) else value
        properties[key] = values.text(text, f"{where}, {values.show(key)}")
    return properties


def _check_settings_agree(spec: TableSpec, where: str) -> None:
    for path, part in walk(spec.columns):
        if part.type.kind in FORMAT_3_KINDS and spec.format_version < 3:
            problem = f"{part.type} exists only from Iceberg format 3"
            raise DepotError(f'{where}, column "{path}"', problem, fix="use another type, or set format_version=3")
    for key in WRITE_MODE_PROPERTIES:
        if spec.write_mode and key in spec.properties:
            raise DepotError(where, f'write_mode and the property "{key}" set the same thing', fix="remove one")
    if spec.maintenance.compaction_strategy in ("sort", "z-order") and not spec.sort_by:
        problem = f"compaction_strategy {spec.maintenance.compaction_strategy} needs a sort order"
        raise DepotError(where, problem, fix="set sort_by, or leave compaction_strategy out")
