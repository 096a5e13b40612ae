"""Reads a contract in version 3 of the Open Data Contract Standard."""

import re

from depot_cli.convert import documents, sql_types
from depot_cli.convert.dialects import DIALECTS
from depot_cli.convert.documents import Document
from depot_cli.convert.draft import Draft, Lacking, decimal, list_of, struct_of
from depot_cli.notes import Notes
from depot_core.errors import DepotError
from depot_core.tables.types import Field, Type

_SERVERS = {name: name for name in DIALECTS} | {"postgresql": "postgres", "sqlserver": "tsql", "glue": "athena"}
_NUMBERS = {
    **dict.fromkeys(("i8", "i16", "i32", "u8", "u16"), Type("int")),
    **dict.fromkeys(("i64", "u32"), Type("long")),
    "u64": decimal(20, 0),
    "f32": Type("float"),
    "f64": Type("double"),
}


def read(document: Document, file: str, dialect: str | None, notes: Notes) -> list[Draft]:
    if "dataset" in document and "schema" not in document:
        raise DepotError(file, "it is a contract of ODCS 2", fix="upgrade it to ODCS 3, which has schema for dataset")
    servers = {_SERVERS.get(str(each.get("type")).lower()) for each in documents.entries(document, "servers", file)}
    if dialect is None and len(servers) == 1 and (dialect := servers.pop()):
        notes.tell(file, f"its types are read as those of its server, {dialect}")
    return [_table(table, file, dialect) for table in documents.entries(document, "schema", file)]


def _table(table: Document, file: str, dialect: str | None) -> Draft:
    draft = Draft(documents.name(table, file, "physicalName"), description=documents.text(table, "description"))
    draft.schema, _, draft.name = draft.name.rpartition(".")
    where = f"{file}, {draft.label}"
    columns = documents.entries(table, "properties", where)

    def marked(flag: str, position: str) -> list[str]:
        found = [column for column in columns if documents.flag(column, flag)]
        found.sort(key=lambda column: str(column.get(position, "")).zfill(4))
        return [documents.name(column, where, "physicalName") for column in found]

    draft.columns = [_field(column, where, dialect) for column in columns]
    draft.key = marked("primaryKey", "primaryKeyPosition")
    draft.partition_by = marked("partitioned", "partitionKeyPosition")
    return draft


def _field(entry: Document, where: str, dialect: str | None) -> Field:
    name = documents.name(entry, where, "physicalName")
    required = documents.flag(entry, "required")
    return Field(name, _type(entry, where, dialect), required, documents.text(entry, "description"))


def _type(entry: Document, where: str, dialect: str | None) -> Type:
    if parts := documents.entries(entry, "properties", where):
        return struct_of(_field(part, where, dialect) for part in parts)
    spelling = documents.text(entry, "physicalType")
    options = documents.section(entry, "logicalTypeOptions", where)
    zoned = documents.flag(options, "timezone")
    if spelling and zoned and dialect == "snowflake":
        # A parameter decides whether Snowflake's plain timestamp has a zone, so the contract can say that it does.
        spelling = re.sub(r"(?i)^timestamp(?=[\s(\d)]*$)", "timestamp_tz", spelling)
    physical = sql_types.parse(spelling, dialect) if spelling else None
    if physical and not isinstance(physical, Lacking):
        if "timezone" in options and physical.kind.startswith("time") and zoned != ("tz" in physical.kind):
            problem = f"contradicts timezone: {str(zoned).lower()}"
            return Lacking(str(spelling), problem=problem, advice="correct one of the two, or write its type")
        return physical
    if items := documents.section(entry, "items", where):
        return list_of(_field({**items, "name": "element"}, where, dialect))
    logical = _logical(entry, options)
    # Before ODCS 3.1 a timestamp's logical type was date, so that says too little to stand in for a physical type.
    return physical if physical and (dialect or isinstance(logical, Lacking) or logical.kind == "date") else logical


def _logical(entry: Document, options: Document) -> Type:
    kind, form = str(entry.get("logicalType") or "").lower(), str(options.get("format", ""))
    if kind == "string":
        return Type({"uuid": "uuid", "binary": "binary"}.get(form, "string"))
    if kind in ("integer", "number") and form in _NUMBERS:
        return _NUMBERS[form]
    if kind == "timestamp" and "timezone" in options:
        return Type("timestamptz" if documents.flag(options, "timezone") else "timestamp")
    if kind in ("boolean", "date", "time") and not documents.flag(options, "timezone"):
        if kind != "date" or not re.search("[Hh]|time", form):
            return Type(kind)
        kind = "date with a time"
    problem = "does not say which Iceberg type it is" if kind else "is missing"
    return Lacking(
        kind or "logicalType", problem=problem, advice="give it a physicalType in the file, or write its type"
    )
