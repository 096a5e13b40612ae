"""Reads what users pass: configs given as plain dicts, and values that must be literals."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from enum import Enum
from typing import Any, TypeVar

from depot_runtime.core.errors import DepotError, shorten, suggest

T = TypeVar("T")
E = TypeVar("E", bound=Enum)

# Token.is_unresolved would cost a call into Node for every name.
_TOKEN = re.compile(r"[$#]\{Token\[|\{\{resolve:|-1\.888\d+e\+289")


def coerce(cls: type[T], value: object, where: str) -> T:
    """Builds a config class from a dict with snake_case or camelCase keys. An instance passes through."""
    if isinstance(value, cls):
        return value
    name = cls.__name__
    if not isinstance(value, Mapping):
        raise DepotError(where, f"{shorten(repr(value))} is not a {name}", fix=f"pass a {name} or a dict of its fields")
    known = {field.name: field for field in fields(cls) if field.init}  # type: ignore[arg-type]
    arguments: dict[str, object] = {}
    for key, item in value.items():
        snake = re.sub(r"(?<=[a-z0-9])[A-Z]", lambda match: "_" + match[0].lower(), str(key))
        if snake not in known:
            raise DepotError(where, f'{name} has no setting "{shorten(str(key))}"', fix=suggest(snake.lower(), known))
        if snake in arguments:
            raise DepotError(where, f'{name} is given "{snake}" in two spellings', fix="keep one")
        arguments[snake] = item
    for key, field in known.items():
        if key not in arguments and field.default is MISSING and field.default_factory is MISSING:
            raise DepotError(where, f'{name} needs "{key}"', fix="add it")
    return cls(**arguments)


def is_token(text: str) -> bool:
    """Whether CDK or CloudFormation would replace part of the text later."""
    return _TOKEN.search(text) is not None


def literal(value: object, what: str, where: str) -> str:
    if not isinstance(value, str):
        raise DepotError(where, f"{what} is {shorten(repr(value))}, but must be text", fix="pass a string")
    if is_token(value):
        problem = f'{what} "{shorten(value)}" is a token or a dynamic reference, but must be known at synth'
        raise DepotError(where, problem, fix="pass a literal string, for example from CDK context")
    return value


def valid_name(value: object, what: str, where: str, rules: Callable[[str], list[str]]) -> str:
    name = literal(value, what, where)
    if problems := rules(name):
        raise DepotError(where, f'{what} "{shorten(name)}" {"; ".join(problems)}', fix=f"change {what} to fit")
    return name


def member(cls: type[E], value: object, what: str, where: str) -> E:
    """An enum's member, given as itself or by name."""
    if isinstance(value, cls):
        return value
    if isinstance(value, str) and value.upper() in cls.__members__:
        return cls[value.upper()]
    problem = f"{what} is {shorten(repr(value))}, which is not a {cls.__name__}"
    raise DepotError(where, problem, fix=suggest(str(value).upper(), cls.__members__))


def integer(value: object, what: str, where: str, low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high:
        problem = f"{what} is {shorten(repr(value))}, but must be an integer from {low} to {high}"
        raise DepotError(where, problem, fix="pass a literal number in that range")
    return value


def flag(value: object, what: str, where: str) -> bool:
    if not isinstance(value, bool):
        raise DepotError(where, f"{what} is {shorten(repr(value))}, but must be a boolean", fix="pass True or False")
    return value


def sequence(value: object, what: str, where: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise DepotError(where, f"{what} is {shorten(repr(value))}, but must be a list", fix="put it in [ ]")
    return value


def refuse_unused(where: str, why: str, **settings: object) -> None:
    """Refuses each of the settings that is given. `why` ends the sentence "It has no effect ..."."""
    if given := [name for name, value in settings.items() if value is not None]:
        raise DepotError(where, f"{' and '.join(given)} would have no effect {why}", fix="leave it out")
