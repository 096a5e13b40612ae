"""Arrow's types and values, as Snowflake would show them."""

from collections.abc import Iterable
from typing import Any

import pyarrow
from pyarrow import types

from depot_local.snowflake import datatypes, errors
from depot_local.snowflake.state import Column


def type_of(given: pyarrow.DataType) -> str:
    if types.is_struct(given):
        return datatypes.struct((field.name, type_of(field.type)) for field in given)
    if types.is_map(given):
        return f"MAP({type_of(given.key_type)}, {type_of(given.item_type)})"
    if types.is_list(given) or types.is_large_list(given):
        return f"ARRAY({type_of(given.value_type)})"
    if types.is_integer(given):
        return "NUMBER(19,0)" if given.bit_width == 64 else "NUMBER(10,0)"
    if types.is_decimal(given):
        return f"NUMBER({given.precision},{given.scale})"
    if types.is_timestamp(given):
        return f"TIMESTAMP_{'LTZ' if given.tz else 'NTZ'}({9 if given.unit == 'ns' else 6})"
    if types.is_fixed_size_binary(given):
        return f"BINARY({given.byte_width})"
    simple = {
        "BOOLEAN": types.is_boolean(given),
        "FLOAT": types.is_floating(given),
        "DATE": types.is_date(given),
        "TIME(6)": types.is_time(given),
        "UUID": given == pyarrow.uuid(),
        datatypes.BINARY: types.is_binary(given) or types.is_large_binary(given),
    }
    return next((written for written, fits in simple.items() if fits), datatypes.TEXT)


def family(given: pyarrow.DataType) -> str:
    return datatypes.family(type_of(given))


def columns(schema: pyarrow.Schema) -> tuple[Column, ...]:
    return tuple(Column(field.name, type_of(field.type), not field.nullable, _field_id(field)) for field in schema)


def schema(given: Iterable[Column]) -> pyarrow.Schema:
    """For a table that Snowflake creates. It is the reverse of `columns`, for the types that are not structured."""
    return pyarrow.schema(pyarrow.field(each.name, _stored_as(each.type), not each.required) for each in given)


def _stored_as(written: str) -> pyarrow.DataType:
    if (name := datatypes.family(written)) == "FIXED":
        return pyarrow.decimal128(*datatypes.sizes(written))
    stored = {
        "REAL": pyarrow.float64(),
        "TEXT": pyarrow.string(),
        "BINARY": pyarrow.binary(),
        "BOOLEAN": pyarrow.bool_(),
        "DATE": pyarrow.date32(),
        "TIME": pyarrow.time64("us"),
        "TIMESTAMP_NTZ": pyarrow.timestamp("us"),
        "TIMESTAMP_LTZ": pyarrow.timestamp("us", "UTC"),
    }
    if name not in stored:
        raise errors.compilation(2040, "42601", f"Unsupported data type '{name}'.")
    return stored[name]


def _field_id(field: pyarrow.Field) -> int | None:
    found = (field.metadata or {}).get(b"PARQUET:field_id")
    return None if found is None else int(found)


def values(column: pyarrow.ChunkedArray) -> list[Any]:
    """Python's datetime holds microseconds, so nanoseconds are cut."""
    if types.is_timestamp(column.type):
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    return list(column.to_pylist(maps_as_pydicts="strict"))
