"""Snowflake's data types. Everywhere in this package a type is the text that DESC TABLE prints for it."""

import re
from collections.abc import Iterable

from depot_local.snowflake import errors
from depot_local.snowflake.grammar import Cursor, display

TEXT, BINARY, INTEGER = "VARCHAR(134217728)", "BINARY(67108864)", "NUMBER(38,0)"
_SYNONYMS = {
    INTEGER: "NUMBER DECIMAL NUMERIC INT INTEGER BIGINT SMALLINT",
    "FLOAT": "FLOAT DOUBLE REAL",
    "VARCHAR(16777216)": "VARCHAR STRING TEXT",
    "BINARY(8388608)": "BINARY VARBINARY",
    "TIME(9)": "TIME",
    "TIMESTAMP_NTZ(9)": "TIMESTAMP_NTZ TIMESTAMP DATETIME",
    "TIMESTAMP_LTZ(9)": "TIMESTAMP_LTZ",
    "TIMESTAMP_TZ(9)": "TIMESTAMP_TZ",
    **{name: name for name in ("BOOLEAN", "DATE", "UUID", "VARIANT", "OBJECT", "ARRAY")},
}
_NAMED = {name: written for written, names in _SYNONYMS.items() for name in names.split()}
_FAMILIES = {"NUMBER": "FIXED", "FLOAT": "REAL", "VARCHAR": "TEXT"}


def read(cursor: Cursor) -> str:
    """Reads a type that is not structured."""
    if (name := cursor.word()) not in _NAMED:
        raise errors.compilation(2040, "42601", f"Unsupported data type '{name}'.")
    if not cursor.sees("("):
        return _NAMED[name]
    base, given = _NAMED[name].partition("(")[0], cursor.bracketed(Cursor.number)
    return f"{base}({','.join(map(str, [*given, 0][:2] if base == 'NUMBER' else given))})"


def family(written: str) -> str:
    """Returns the name that the protocol and error messages give to a type of any size, such as FIXED."""
    base = written.partition("(")[0]
    return _FAMILIES.get(base, base)


def sizes(written: str) -> list[int]:
    """Returns the length, or the precision and scale, of a type that has them."""
    found = re.fullmatch(r"\w+\(([0-9,]+)\)", written)
    return [int(number) for number in found[1].split(",")] if found else []


def is_structured(written: str) -> bool:
    return written.startswith(("OBJECT(", "ARRAY(", "MAP("))


def struct(fields: Iterable[tuple[str, str]]) -> str:
    return f"OBJECT({', '.join(f'{display(name)} {written}' for name, written in fields)})"
