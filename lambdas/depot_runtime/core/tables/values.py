"""Checks of the plain values that a table is declared with."""

import re
import reprlib
from collections.abc import Collection, Mapping, Sequence

from depot_runtime.core.errors import DepotError, shorten, suggest

MAX_NAME_LENGTH = 255
MAX_TEXT_LENGTH = 16_384


def show(value: object) -> str:
    """A value as it appears in an error: short, on one line, and safe to print."""
    if isinstance(value, str):
        return '"' + repr(shorten(value))[1:-1] + '"'
    return reprlib.repr(value)


def text(value: object, where: str) -> str:
    if not isinstance(value, str):
        raise DepotError(where, f"{show(value)} is not text", fix="write it as a string")
    if len(value) > MAX_TEXT_LENGTH:
        raise DepotError(where, f"{show(value)} is over {MAX_TEXT_LENGTH} characters long", fix="shorten it")
    if re.search("[\ud800-\udfff]", value):
        raise DepotError(where, f"{show(value)} holds half of a Unicode surrogate pair", fix="remove that character")
    return value


def name(value: object, where: str) -> str:
    """The name of a table, a column or a struct's field."""
    given = text(value, where)
    if re.fullmatch(f"[a-z0-9_]{{1,{MAX_NAME_LENGTH}}}", given):
        return given
    snake = re.sub("[^a-z0-9_]+", "_", re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", given).lower()).strip("_")
    raise DepotError(
        where,
        f"the name {show(given)} is not 1 to {MAX_NAME_LENGTH} characters of a-z, 0-9 and _, "
        "so Glue, Athena or Snowflake may not see the table",
        fix=f"call it {show(snake)}" if 0 < len(snake) <= MAX_NAME_LENGTH else "choose a name of that form",
    )


def integer(value: object, where: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise DepotError(
            where, f"{show(value)} is not a whole number from {low} to {high}", fix="use one in that range"
        )
    return value


def flag(value: object, where: str) -> bool:
    if not isinstance(value, bool):
        raise DepotError(where, f"{show(value)} is neither true nor false", fix="use one of the two")
    return value


def choice(value: object, where: str, known: Collection[str]) -> str:
    word = re.sub(r"[\s_]+", "-", text(value, where).strip().lower())
    if word not in known:
        raise DepotError(where, f"{show(value)} is not one of {', '.join(known)}", fix=suggest(word, known))
    return word


def sequence(value: object, where: str, limit: int) -> Sequence[object]:
    if not isinstance(value, list | tuple):
        raise DepotError(where, f"{show(value)} is not a list", fix="put it in square brackets")
    if len(value) > limit:
        raise DepotError(where, f"it has {len(value)} entries, and the limit is {limit}", fix="declare fewer")
    return value


def mapping(value: object, where: str, limit: int) -> Mapping[object, object]:
    if not isinstance(value, Mapping):
        raise DepotError(where, f"{show(value)} is not a mapping", fix='write it as {"name": "value", ...}')
    if len(value) > limit:
        raise DepotError(where, f"it has {len(value)} entries, and the limit is {limit}", fix="declare fewer")
    return value
