"""Checks of what users give Depot: the arguments of constructs, package files and requests.

A check returns the value, or raises a DepotError. Its `where` names the value, such as `Data/Sales, writable`.
"""

import re
import reprlib
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import MISSING, fields
from enum import Enum
from typing import Any, TypeVar

from depot_core.errors import DepotError, shorten, suggest

T = TypeVar("T")
E = TypeVar("E", bound=Enum)

MAX_MISTAKES = 100
MAX_NAME_LENGTH = 255
MAX_TEXT_LENGTH = 16_384

UNRESOLVED = re.compile(r"[$#]\{Token\[|\{\{resolve:|-1\.888\d+e\+289")
"""The start of one of CDK's string, list or number tokens, or of a dynamic reference of CloudFormation's."""
_NAME = re.compile(f"[a-z0-9_]{{1,{MAX_NAME_LENGTH}}}")


Path = tuple[object, ...]
"""The keys and indexes that lead to a part of a value, such as `("tables", 0, "columns", "id")`."""
At = Callable[..., AbstractContextManager[None]]


class InputError(DepotError):
    """One or more mistakes, each with its path. `where`, `problem` and `fix` are those of the first."""

    def __init__(self, found: Sequence[tuple[Path, DepotError]]) -> None:
        first = found[0][1]
        super().__init__(first.where, first.problem, fix=first.fix, code=first.code)
        self.found = found

    def __str__(self) -> str:
        if len(self.found) == 1:
            return super().__str__()
        more = ", and there may be more" if len(self.found) >= MAX_MISTAKES else ""
        return "\n".join([f"Depot found {len(self.found)} mistakes{more}:", *(str(error) for _, error in self.found)])


@contextmanager
def collecting() -> Iterator[At]:
    """Raises one InputError for all the mistakes in the block, so that users can correct them in one go.

    It yields `at`. A mistake inside `with at(*path):` is noted with that path, and the checks after it still run.
    """
    found: list[tuple[Path, DepotError]] = []

    def parts(error: DepotError) -> Sequence[tuple[Path, DepotError]]:
        return error.found if isinstance(error, InputError) else [((), error)]

    @contextmanager
    def at(*path: object) -> Iterator[None]:
        try:
            yield
        except DepotError as error:
            new = [(path + inner, mistake) for inner, mistake in parts(error)]
            if len(found) + len(new) >= MAX_MISTAKES:
                raise InputError(new) from None
            found.extend(new)

    try:
        yield at
    except DepotError as error:
        found.extend(parts(error))
    if found:
        raise InputError(found) from None


def show(value: object) -> str:
    """A value as it appears in an error: short, on one line, and safe to print."""
    if isinstance(value, str):
        return '"' + repr(shorten(value))[1:-1] + '"'
    return reprlib.repr(value)


def snake_case(word: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", word).lower()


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
    if _NAME.fullmatch(given):
        return given
    snake = re.sub("[^a-z0-9_]+", "_", snake_case(given)).strip("_")
    fix = f"call it {show(snake)}" if _NAME.fullmatch(snake) else "choose a name of that form"
    if _NAME.fullmatch(lower := given.lower()):
        other = "" if snake == lower else f", or {show(snake)} if nothing uses the old name"
        fix = f"call it {show(lower)}, which engines match with {show(given)}{other}"
    raise DepotError(
        where,
        f"the name {show(given)} is not 1 to {MAX_NAME_LENGTH} characters of a-z, 0-9 and _, "
        "so Glue, Athena or Snowflake may not see the table",
        fix=fix,
    )


def valid_name(value: object, where: str, rules: Callable[[str], list[str]]) -> str:
    """A name that breaks none of the rules, such as those of `names.bucket_problems`."""
    given = text(value, where)
    if problems := rules(given):
        raise DepotError(where, f"{show(given)} {'; '.join(problems)}", fix="choose a name that fits")
    return given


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


def member(cls: type[E], value: object, where: str) -> E:
    """An enum's member, given as itself or by its name in any letter case."""
    if isinstance(value, cls):
        return value
    word = value.upper() if isinstance(value, str) else ""
    if word not in cls.__members__:
        raise DepotError(where, f"{show(value)} is not a valid {cls.__name__}", fix=suggest(word, cls.__members__))
    return cls[word]


def sequence(value: object, where: str, limit: int | None = None) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise DepotError(where, f"{show(value)} is not a list", fix="put it in square brackets")
    _check_size(value, where, limit)
    return value


def mapping(value: object, where: str, limit: int | None = None) -> Mapping[object, object]:
    if not isinstance(value, Mapping):
        raise DepotError(where, f"{show(value)} is not a mapping", fix='write it as {"name": "value", ...}')
    _check_size(value, where, limit)
    return value


def key(spelling: object, where: str, known: Collection[str], seen: Container[str], *, exact: bool = False) -> str:
    """The known key that a spelling stands for, unless it has been seen. camelCase counts too, unless `exact`."""
    word = str(spelling) if exact else snake_case(str(spelling))
    if word not in known:
        raise DepotError(where, f"{show(spelling)} is not a key", fix=suggest(word.lower(), known))
    if word in seen:
        raise DepotError(where, f"{word} is given twice", fix="keep one")
    return word


def settings(
    value: object, where: str, known: Collection[str], *, required: Collection[str] = (), exact: bool = False
) -> dict[str, object]:
    """A mapping that has only known keys, and all the required ones. Its keys come back in snake_case."""
    found: dict[str, object] = {}
    for spelling, item in mapping(value, where).items():
        found[key(spelling, where, known, found, exact=exact)] = item
    require(found, where, required)
    return found


def require(given: Container[str], where: str, required: Collection[str]) -> None:
    if missing := [word for word in required if word not in given]:
        verb, them = ("is", "it") if len(missing) == 1 else ("are", "them")
        raise DepotError(where, f"{' and '.join(map(show, missing))} {verb} missing", fix=f"add {them}")


def build(cls: type[T], value: object, where: str) -> T:
    """Builds a dataclass from a dict with snake_case or camelCase keys. An instance is returned as it is."""
    if isinstance(value, cls):
        return value
    if not isinstance(value, Mapping):
        kind = cls.__name__
        raise DepotError(where, f"{show(value)} is not a {kind}", fix=f"pass a {kind}, or a dict of its arguments")
    known = {field.name: field for field in fields(cls) if field.init}  # type: ignore[arg-type]
    required = [word for word, field in known.items() if field.default is MISSING and field.default_factory is MISSING]
    return cls(**settings(value, where, known, required=required))


def refuse_unused(where: str, why: str, **unused: object) -> None:
    """Refuses each of the settings that is not None. `why` ends the sentence "It would have no effect ..."."""
    if given := [word for word, value in unused.items() if value is not None]:
        words = " and ".join(given)
        raise DepotError(where, f"{words} would have no effect {why}", fix=f"remove {words}")


def _check_size(value: Collection[object], where: str, limit: int | None) -> None:
    if limit is not None and len(value) > limit:
        raise DepotError(where, f"it has {len(value)} entries, and the limit is {limit}", fix="declare fewer")
