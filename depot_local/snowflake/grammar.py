"""Snowflake's tokens, and a cursor with which each statement reads its own grammar."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from depot_local.snowflake import errors

T = TypeVar("T")
Path = tuple[str, ...]
"""The parts of a qualified name, each as Snowflake stores it."""
Reader = Callable[["Cursor"], Any]

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*|//[^\n]*|/\*.*?\*/)
      | (?P<string>'(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$)
      | (?P<quoted>"(?:[^"]|"")+")
      | (?P<number>-?[0-9]+(?![A-Za-z_]))
      | (?P<word>[A-Za-z_][A-Za-z0-9_$]*)
      | (?P<mark>->|[^'"])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"''|\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[0-7]{3}|.)", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_RESERVED = re.compile(
    "ALL|ALTER|AND|ANY|AS|BETWEEN|BY|CHECK|COLUMN|CONNECT|CREATE|CURRENT|DELETE|DISTINCT|DROP|ELSE|EXISTS|FOR|FROM|"
    "GRANT|GROUP|HAVING|IN|INSERT|INTO|IS|LIKE|NOT|NULL|OF|ON|OR|ORDER|REVOKE|ROW|ROWS|SAMPLE|SELECT|SET|START|TABLE|"
    "THEN|TO|TRIGGER|UNION|UNIQUE|UPDATE|VALUES|WHERE|WITH"
)
_PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")


@dataclass(frozen=True)
class Token:
    kind: str
    value: str
    position: int
    end: int


def _unescape(match: re.Match[str]) -> str:
    escape: str | None = match[1]
    if escape is None:
        return "'"
    if len(escape) == 1:
        return _CONTROLS.get(escape, escape)
    return chr(int(escape[1:], 16) if escape[0] in "xu" else int(escape, 8))


def _tokens(text: str) -> Iterator[Token]:
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            raise errors.syntax(text[position], position)
        kind, value = str(match.lastgroup), match[0]
        if kind == "string":
            value = value[2:-2] if value[0] == "$" else _ESCAPE.sub(_unescape, value[1:-1])
        elif kind == "quoted":
            value = value[1:-1].replace('""', '"')
        elif kind == "word":
            value = value.upper()
        if kind != "space":
            yield Token(kind, value, position, match.end())
        position = match.end()


def split(text: str) -> list["Cursor"]:
    """Returns a cursor for each statement of a script."""
    statements: list[list[Token]] = [[]]
    for token in _tokens(text):
        if (token.kind, token.value) == ("mark", ";"):
            statements.append([])
        else:
            statements[-1].append(token)
    return [Cursor(text, tokens) for tokens in statements if tokens]


def parse_name(text: str) -> Path:
    """Returns the parts of a name that was given inside a string."""
    cursor = Cursor(text, list(_tokens(text)))
    parts = cursor.path()
    cursor.end()
    return parts


def number_placeholders(text: str) -> str:
    """Turns the first `?` into `:1`, the second into `:2`, and so on."""
    marks = [token for token in _tokens(text) if (token.kind, token.value) == ("mark", "?")]
    for number, token in reversed(list(enumerate(marks, start=1))):
        text = f"{text[: token.position]} :{number} {text[token.end :]}"
    return text


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def display(*parts: str) -> str:
    """Writes a name as SHOW GRANTS does, with quotes only where they are needed."""
    return ".".join(part if _PLAIN.fullmatch(part) else quoted(part) for part in parts)


@lru_cache(maxsize=64)
def _like(pattern: str) -> re.Pattern[str]:
    wildcards = {"%": ".*", "_": "."}
    expression = "".join(wildcards.get(part) or re.escape(part[-1]) for part in re.findall(r"\\.|.", pattern, re.S))
    return re.compile(expression, re.IGNORECASE | re.DOTALL)


def like(pattern: str, text: str) -> bool:
    return _like(pattern).fullmatch(text) is not None


class Cursor:
    def __init__(self, script: str, tokens: list[Token]) -> None:
        self._script, self._tokens, self._at = script, tokens, 0

    @property
    def text(self) -> str:
        """The whole statement, as it was written."""
        return self._script[self._tokens[0].position : self._tokens[-1].end]

    @property
    def next(self) -> Token:
        return self._tokens[self._at] if self._at < len(self._tokens) else Token("end", "<EOF>", -1, -1)

    def unexpected(self) -> errors.SqlError:
        return errors.syntax(self.next.value, self.next.position)

    def sees(self, phrase: str) -> bool:
        words = phrase.split()
        ahead = self._tokens[self._at : self._at + len(words)]
        return [token.value for token in ahead if token.kind in ("word", "mark")] == words

    def take(self, *phrases: str) -> str | None:
        """Moves past the first of the phrases that comes next, and returns it."""
        for phrase in phrases:
            if self.sees(phrase):
                self._at += len(phrase.split())
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise self.unexpected()

    def end(self) -> None:
        if self.next.kind != "end":
            raise self.unexpected()

    def rest(self, *, until: str | None = None) -> str:
        """Returns the text from here to the phrase `until`, or else to the statement's end."""
        start = self._at
        while self.next.kind != "end" and not (until and self.sees(until)):
            self._at += 1
        if self._at == start:
            raise self.unexpected()
        return self._script[self._tokens[start].position : self._tokens[self._at - 1].end]

    def _read(self, *kinds: str) -> str:
        token = self.next
        if token.kind not in kinds:
            raise self.unexpected()
        self._at += 1
        return token.value

    def word(self) -> str:
        return self._read("word")

    def string(self) -> str:
        return self._read("string")

    def number(self) -> int:
        if len(self.next.value.lstrip("-")) > 38:
            raise self.unexpected()
        return int(self._read("number"))

    def boolean(self) -> bool:
        return self.expect("TRUE", "FALSE") == "TRUE"

    def name(self) -> str:
        if len(self.next.value) > 255 or (self.next.kind == "word" and _RESERVED.fullmatch(self.next.value)):
            raise self.unexpected()
        return self._read("word", "quoted")

    def name_or_string(self) -> str:
        return ".".join(parse_name(self.string())) if self.next.kind == "string" else self.name()

    def path(self) -> Path:
        return tuple(self.several(Cursor.name, separator="."))

    def several(self, read: Callable[["Cursor"], T], separator: str = ",") -> list[T]:
        items = [read(self)]
        while self.take(separator):
            items.append(read(self))
        return items

    def bracketed(self, read: Callable[["Cursor"], T]) -> list[T]:
        self.expect("(")
        items = self.several(read)
        self.expect(")")
        return items

    def strings(self) -> list[str]:
        return self.bracketed(Cursor.string)

    def properties(self, kind: str, readers: Mapping[str, Reader], required: Iterable[str] = ()) -> dict[str, Any]:
        """Reads `NAME = value` pairs, separated by spaces or commas. `readers` says how to read each known value."""
        found: dict[str, Any] = {}
        while self.next.kind == "word":
            token = self.next
            name = self.word()
            if name in found or not self.take("="):
                raise errors.syntax(name, token.position)
            if name not in readers:
                raise errors.invalid_property(name, kind)
            try:
                found[name] = readers[name](self)
            except _BadValue as bad:
                raise errors.invalid_value(bad.args[0], name) from None
            if self.take(",") and self.next.kind != "word":
                raise self.unexpected()
        for name in required:
            if name not in found:
                raise errors.missing_option(name)
        return found

    def changes(self, kind: str, readers: Mapping[str, Reader]) -> dict[str, Any]:
        """Reads the properties after a SET, which end the statement. There must be at least one."""
        if self.next.kind != "word":
            raise self.unexpected()
        found = self.properties(kind, readers)
        self.end()
        return found


class _BadValue(Exception):
    """Raised by a reader, which does not know the property's name."""


def one_of(*choices: str) -> Reader:
    def read(cursor: Cursor) -> str:
        if (value := cursor.word()) not in choices:
            raise _BadValue(value)
        return value

    return read


def between(lowest: int, highest: int) -> Reader:
    def read(cursor: Cursor) -> int:
        if not lowest <= (value := cursor.number()) <= highest:
            raise _BadValue(value)
        return value

    return read


def matching(pattern: str) -> Reader:
    def read(cursor: Cursor) -> str:
        if not re.fullmatch(pattern, value := cursor.string(), re.ASCII):
            raise _BadValue(value)
        return value

    return read


def group(kind: str, readers: Mapping[str, Reader], required: Iterable[str] = ()) -> Reader:
    def read(cursor: Cursor) -> dict[str, Any]:
        cursor.expect("(")
        found = cursor.properties(kind, readers, required)
        cursor.expect(")")
        return found

    return read
