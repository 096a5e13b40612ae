"""Reads the schema in a Parquet file's footer.

PyIceberg's conversion is not used, because it gives unsigned integers a type that cannot hold them.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from depot_cli.convert.draft import Doubtful, Draft, Lacking, as_name, decimal, list_of, map_of, struct_of
from depot_core.errors import DepotError, shorten
from depot_core.tables.types import Field, Type

_KINDS = {
    "boolean": ("bool",),
    "int": ("int8", "int16", "int32", "uint8", "uint16"),
    "long": ("int64", "uint32"),
    "float": ("halffloat", "float"),
    "double": ("double",),
    "string": ("string", "large_string", "string_view"),
    "binary": ("binary", "large_binary", "binary_view"),
    "date": ("date32[day]", "date64[ms]"),
    "time": ("time32[s]", "time32[ms]", "time64[us]"),
    "uuid": ("extension<arrow.uuid>",),
}
_TYPES = {spelling: Type(kind) for kind, spellings in _KINDS.items() for spelling in spellings} | {
    "uint64": decimal(20, 0),
    "null": Lacking("null", problem="does not say what the column will hold", advice="write its type"),
}
_INT96 = Lacking(
    "INT96", problem="does not say whether it has a zone", advice="write timestamptz for instants, or else timestamp"
)
_UTC_TIME = Doubtful(
    "time", doubt="which has no zone, but the file marks it as UTC. Some writers mark every time in that way"
)
_ANNOTATED_BYTES = {"Enum": Type("string"), "UUID": Type("uuid")}


def read(file: str, name: str | None) -> Draft:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        fix = 'run: pip install "depot-constructs[parquet]"'
        raise DepotError(file, "reading Parquet needs PyArrow, which is not installed", fix=fix) from None
    try:
        # Parquet has no timestamps in seconds, so that unit marks the old INT96 ones.
        with Path(file).open("rb") as stream:
            footer = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="s")
            schema = footer.schema_arrow
    except (OSError, pyarrow.ArrowException) as error:
        problem = f"cannot read it as Parquet ({shorten(str(error).strip(), 200)})"
        raise DepotError(file, problem, fix="give the path of a whole Parquet file") from None
    by_spark = any(key.startswith(b"org.apache.spark.") for key in schema.metadata or {})
    int96 = Type("timestamptz") if by_spark else _INT96
    leaves = iter(footer.schema)
    columns = [_field(column, int96, leaves) for column in schema]
    return Draft(name or as_name(Path(file).name.partition(".")[0]), columns)


def _field(field: Any, int96: Type, leaves: Iterator[Any]) -> Field:
    comment = next(filter(None, map((field.metadata or {}).get, (b"doc", b"comment", b"description"))), b"")
    type_ = _type(field.type, int96, leaves)
    return Field(field.name, type_, not field.nullable, comment.decode(errors="replace") or None)


def _type(type_: Any, int96: Type, leaves: Iterator[Any]) -> Type:
    """`leaves` gives Parquet's own columns in order. They have annotations that Arrow's types drop."""
    from pyarrow import types

    if types.is_dictionary(type_):
        return _type(type_.value_type, int96, leaves)
    if types.is_struct(type_):
        return struct_of(_field(part, int96, leaves) for part in type_)
    if types.is_map(type_):
        return map_of(_type(type_.key_type, int96, leaves), _field(type_.item_field, int96, leaves))
    if hasattr(type_, "value_field"):
        return list_of(_field(type_.value_field, int96, leaves))
    if hasattr(type_, "storage_type"):
        _type(type_.storage_type, int96, leaves)  # Passes over the leaves that store an extension type.
        return _TYPES.get(str(type_)) or Lacking(str(type_))
    annotation = json.loads(next(leaves).logical_type.to_json())
    if "binary" in str(type_) and annotation["Type"] != "None":
        return _ANNOTATED_BYTES.get(annotation["Type"]) or Lacking(annotation["Type"].lower())
    if types.is_time(type_) and type_.unit != "ns" and annotation.get("isAdjustedToUTC"):
        return _UTC_TIME
    if types.is_decimal(type_):
        return decimal(type_.precision, type_.scale)
    if types.is_fixed_size_binary(type_):
        return Type("fixed", (type_.byte_width,))
    if types.is_timestamp(type_):
        kind = "timestamp" + "tz" * bool(type_.tz) + "_ns" * (type_.unit == "ns")
        return int96 if type_.unit == "s" else Type(kind)
    return _TYPES.get(str(type_)) or Lacking(str(type_))
