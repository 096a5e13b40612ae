"""The SELECT that answers a QUERY, and how its arguments and values travel without loss."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, time
from decimal import Decimal

from depot_core.errors import DepotError, shorten, suggest
from depot_core.snowflake.sql import identifier, literal
from depot_core.stored.requests import Query

_NESTED = ("OBJECT", "ARRAY", "MAP", "VARIANT")
_NANOSECONDS = {
    "TIMESTAMP_NTZ(9)": 'YYYY-MM-DD"T"HH24:MI:SS.FF9',
    "TIMESTAMP_LTZ(9)": 'YYYY-MM-DD"T"HH24:MI:SS.FF9TZH:TZM',
}
"""Python's datetime would cut these short, so Snowflake writes them as text."""


def _number(text: str) -> Decimal:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", text.strip(), re.IGNORECASE | re.ASCII):
        raise ValueError
    return Decimal(f"{Decimal(text):f}")


_ARGUMENTS: dict[str, tuple[Callable[[str], object], str]] = {
    "NUMBER": (_number, "a number, such as 12 or 12.50"),
    "FLOAT": (float, "a number, such as 12.5"),
    "BOOLEAN": (lambda text: bool(["false", "true"].index(text.strip().lower())), "true or false"),
    "BINARY": (bytes.fromhex, "hex digits, such as 00ff"),
}
"""Snowflake converts any other value from text."""


def select(view: str, types: Mapping[str, str], query: Query) -> tuple[str, list[object]]:
    """The statement and the values to bind. `types` has the view's columns, as DESC gives them."""
    conditions, values = [], []
    for column, text in query.arguments.items():
        where = f'query "{query.name}", argument "{shorten(column)}"'
        if column not in types:
            raise DepotError(where, "the query has no such column", fix=shorten(suggest(column, types), 300))
        conditions.append(f"{identifier(column)} {'IS NULL' if text is None else '= ?'}")
        if text is not None:
            values.append(_bound(text, types[column].partition("(")[0], where))
    shown = (
        f"TO_VARCHAR({identifier(name)}::{kind}, {literal(_NANOSECONDS[kind])}) AS {identifier(name)}"
        if kind in _NANOSECONDS
        else identifier(name)
        for name, kind in types.items()
    )
    filters = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    # One row more than is wanted tells whether the answer is cut short.
    return f"SELECT {', '.join(shown)} FROM {view}{filters} LIMIT {query.limit + 1}", values


def plain(value: object, kind: str) -> object:
    """A value as JSON holds it. What a JSON number could round is text."""
    if isinstance(value, str) and kind.startswith(_NESTED):
        try:
            return json.loads(value, parse_float=str, parse_constant=str)
        except ValueError:
            return value  # Snowflake writes some values, such as a null in an array, in a form that is not JSON.
    if isinstance(value, Decimal):
        return int(value) if kind.endswith(",0)") else f"{value:f}"
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if value is None or isinstance(value, int | float) else str(value)


def _bound(text: str, family: str, where: str) -> object:
    if family in _NESTED:
        raise DepotError(
            where, "a nested column cannot be compared", fix="give the field a column of its own in the query"
        )
    convert, form = _ARGUMENTS.get(family, (str, ""))
    try:
        return convert(text)
    except ValueError:
        raise DepotError(where, f"the value does not fit the column's type, {family}", fix=f"give {form}") from None
