"""Turns frozen dataclasses into the JSON that Depot stores, and back.

Stored keys are the field names in PascalCase, so renaming a field changes a stored format. A new field needs a default.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, ClassVar, Protocol, TypeVar, get_args, get_origin, get_type_hints

from depot_core.errors import Code, DepotError, shorten


class Document(Protocol):
    """A dataclass that is stored by itself. Each has its own version, so that raising one leaves the others alone."""

    FORMAT: ClassVar[int]


T = TypeVar("T", bound=Document)


def dump(value: Document) -> dict[str, Any]:
    """A whole document, with its format version."""
    return {"FormatVersion": value.FORMAT, **encode(value)}


def load(cls: type[T], document: object, where: str) -> T:
    """Reads what `dump` wrote, also after CloudFormation has turned its scalars into strings."""
    version = document.get("FormatVersion") if isinstance(document, Mapping) else None
    if version is None:
        raise _damaged(where, "it is not an object with a FormatVersion")
    if str(version) != str(cls.FORMAT):
        problem = f"it has format version {shorten(repr(version))}, and this release reads version {cls.FORMAT}"
        raise DepotError(
            where, problem, fix="upgrade depot-constructs to the release that wrote it", code=Code.NEWER_FORMAT
        )
    result: T = _decode(cls, document, where, "")
    return result


def dumps(value: Document) -> str:
    # SSM refuses "{{", which JSON can hold only inside a string.
    return re.sub(r"(?<=\{)\{", r"\\u007b", json.dumps(dump(value), separators=(",", ":"), sort_keys=True))


def loads(cls: type[T], text: str | bytes, where: str) -> T:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _damaged(where, f"it is not JSON ({shorten(str(error))})") from error
    return load(cls, document, where)


def encode(value: object) -> Any:
    """Plain JSON values. A field that is None is left out, as CloudFormation takes no nulls."""
    if is_dataclass(value):
        items = ((_key(field.name), getattr(value, field.name)) for field in fields(value))
        return {key: encode(item) for key, item in items if item is not None}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    return value


def _damaged(where: str, problem: str) -> DepotError:
    return DepotError(where, problem, fix="restore what Depot wrote there", code=Code.DAMAGED)


@cache
def _key(name: str) -> str:
    return name.title().replace("_", "")


def _decode(hint: Any, value: object, where: str, path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return None if value is None else _decode(arguments[0], value, where, path)
    if origin is tuple:
        if isinstance(value, list):
            return tuple(_decode(arguments[0], item, where, f"{path}[{i}]") for i, item in enumerate(value))
    elif origin in (dict, Mapping):
        if isinstance(value, Mapping):
            return {key: _decode(arguments[1], item, where, f"{path}.{key}") for key, item in value.items()}
    elif isinstance(hint, type) and is_dataclass(hint):
        if isinstance(value, Mapping):
            return _decode_fields(hint, value, where, path)
    elif (scalar := _decode_scalar(hint, value)) is not None:
        return scalar
    raise _damaged(where, f"{shorten(path.lstrip('.'))} cannot be {shorten(repr(value))}")


def _decode_fields(cls: Any, value: Mapping[str, object], where: str, path: str) -> Any:
    hints, found = get_type_hints(cls), {}
    for field in fields(cls):
        key = _key(field.name)
        if key in value:
            found[field.name] = _decode(hints[field.name], value[key], where, f"{path}.{key}")
        elif field.default is MISSING and field.default_factory is MISSING:
            raise _damaged(where, f"{f'{path}.{key}'.lstrip('.')} is missing")
    return cls(**found)


def _decode_scalar(hint: Any, value: object) -> object:
    if type(value) is hint:
        return value
    if not isinstance(value, str):
        return None
    if hint is bool:
        return {"true": True, "false": False}.get(value)
    if hint is int:
        return int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else None
    return next((member for member in hint if member.value == value), None)
