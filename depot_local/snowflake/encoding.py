"""Values on the wire: results as the connector reads them, and bound values as it sends them."""

import json
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from depot_local.snowflake import datatypes, errors
from depot_local.snowflake.results import Result

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_GUESSED = {bool: "BOOLEAN", int: datatypes.INTEGER, datetime: "TIMESTAMP_LTZ(6)"}
_INSERT = 0x3100


def encode(result: Result) -> dict[str, Any]:
    types = result.types or [
        _GUESSED.get(type(next((row[index] for row in result.rows if row[index] is not None), "")), datatypes.TEXT)
        for index in range(len(result.columns))
    ]
    counted = {"statementTypeId": _INSERT, "stats": {"numRowsInserted": result.inserted}}
    return {
        "queryId": str(uuid.uuid4()),
        "queryResultFormat": "json",
        "rowtype": [_describe(name, written) for name, written in zip(result.columns, types, strict=True)],
        "rowset": [[None if value is None else _cell(value) for value in row] for row in result.rows],
        "total": len(result.rows),
        "returned": len(result.rows),
        **({} if result.inserted is None else counted),
    }


def _describe(name: str, written: str) -> dict[str, Any]:
    family, sizes = datatypes.family(written), datatypes.sizes(written)
    kind = {"MAP": "OBJECT", "UUID": "TEXT"}.get(family, family)
    length = (sizes or [36])[0] if kind in ("TEXT", "BINARY") else None
    precision, scale = sizes if kind == "FIXED" else (0, 6) if kind.startswith("TIME") else (None, None)
    shape = {"precision": precision, "scale": scale, "length": length, "byteLength": length}
    return {"name": name, "type": kind.lower(), "nullable": True, **shape}


def _cell(value: Any) -> str:
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value)
    if isinstance(value, datetime):
        naive = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return f"{Decimal((naive - _EPOCH) // _MICROSECOND).scaleb(-6):f}"
    if isinstance(value, date):
        return str((value - _EPOCH.date()).days)
    if isinstance(value, dict | list):
        return _semi_structured(value)
    return str(int(value) if isinstance(value, bool) else plain(value))


def _semi_structured(value: Any) -> str:
    """Snowflake writes a decimal as a JSON number with all its digits, which `json.dumps` cannot do."""
    if isinstance(value, dict):
        members = (f"{json.dumps(str(plain(key)))}: {_semi_structured(each)}" for key, each in value.items())
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_semi_structured, value))}]"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(plain(value))


def plain(value: Any) -> Any:
    """Returns a value that JSON can hold, for people to read."""
    if isinstance(value, dict):
        return {str(plain(key)): plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else f"{value:f}"
    if isinstance(value, bytes):
        return value.hex().upper()
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _moment(nanoseconds: str) -> datetime:
    return _EPOCH + int(nanoseconds.split()[0]) // 1000 * _MICROSECOND


_BOUND: dict[str, Callable[[str], object]] = {
    "TEXT": str,
    "FIXED": Decimal,
    "REAL": float,
    "BOOLEAN": lambda text: text.lower() in ("true", "1"),
    "BINARY": bytes.fromhex,
    "DATE": lambda milliseconds: _moment(f"{milliseconds}000000").date(),
    "TIME": lambda text: _moment(text).time(),
    "TIMESTAMP_NTZ": _moment,
    **dict.fromkeys(("TIMESTAMP_LTZ", "TIMESTAMP_TZ"), lambda text: _moment(text).replace(tzinfo=UTC)),
}


def bindings(given: Mapping[str, Mapping[str, Any]]) -> list[dict[str, object]]:
    """Returns a set of values for each run of the statement. `executemany` sends a list for each placeholder."""
    columns = [
        [_bound(each["type"], text) for text in (each["value"] if isinstance(each["value"], list) else [each["value"]])]
        for each in given.values()
    ]
    return [dict(zip(given, row, strict=True)) for row in zip(*columns, strict=True)] or [{}]


def _bound(kind: str, text: str | None) -> object:
    if text is not None and kind not in _BOUND:
        raise errors.not_modelled(f"bound values of the type {kind}")
    return None if text is None else _BOUND[kind](text)
