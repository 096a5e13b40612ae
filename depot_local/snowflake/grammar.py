"""Snowflake's tokens, and a cursor with which each statement reads its own grammar."""

import re
from dataclasses import dataclass

from depot_local.snowflake import errors

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*|//[^\n]*|/\*.*?\*/)
      | (?P<string>'(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$)
      | (?P<quoted>"(?:[^"]|"")+")
      | (?P<number>-?[0-9]+(?![A-Za-z_]))
      | (?P<word>[A-Za-z_][A-Za-z0-9_$]*)
      | (?P<mark>[(),.=;*])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"''|\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[0-7]{3}|.)", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_RESERVED = re.compile(
    "ALL|ALTER|AND|ANY|AS|BETWEEN|BY|CHECK|COLUMN|CONNECT|CREATE|CURRENT|DELETE|DISTINCT|DROP|ELSE|EXISTS|FOR|FROM|"
    "GRANT|GROUP|HAVING|IN|INSERT|INTO|IS|LIKE|NOT|NULL|OF|ON|OR|ORDER|REVOKE|ROW|ROWS|SAMPLE|SELECT|SET|START|TABLE|"
    "THEN|TO|TRIGGER|UNION|UNIQUE|UPDATE|VALUES|WHERE|WITH"
)


@dataclass(frozen=True)
class Token:
    kind: str
    value: str
    position: int


def _unescape(match):
    escape = match[1]
    if escape is None:
        return "'"
    if len(escape) == 1:
        return _CONTROLS.get(escape, escape)
    return chr(int(escape[1:], 16) if escape[0] in "xu" else int(escape, 8))


def _tokens(text):
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            raise errors.syntax(text[position], position)
        kind, value = match.lastgroup, match[0]
        if kind == "string":
            value = value[2:-2] if value[0] == "$" else _ESCAPE.sub(_unescape, value[1:-1])
        elif kind == "quoted":
            value = value[1:-1].replace('""', '"')
        elif kind == "word":
            value = value.upper()
        if kind != "space":
            yield Token(kind, value, position)
        position = match.end()


def split(text):
    """A cursor for each statement of a script."""
    statements = [[]]
    for token in _tokens(text):
        if (token.kind, token.value) == ("mark", ";"):
            statements.append([])
        else:
            statements[-1].append(token)
    return [Cursor(tokens) for tokens in statements if tokens]


def parse_name(text):
    """The parts of a name that was given inside a string."""
    cursor = Cursor(list(_tokens(text)))
    parts = cursor.path()
    cursor.end()
    return parts


def display(*parts):
    """A name as SHOW GRANTS prints it: quoted only where it has to be."""
    plain = re.compile(r"[A-Z_][A-Z0-9_$]*")
    return ".".join(part if plain.fullmatch(part) else '"' + part.replace('"', '""') + '"' for part in parts)


def like(pattern, text):
    wildcards = {"%": ".*", "_": "."}
    expression = "".join(wildcards.get(part) or re.escape(part[-1]) for part in re.findall(r"\\.|.", pattern, re.S))
    return re.fullmatch(expression, text, re.IGNORECASE | re.DOTALL) is not None


class Cursor:
    def __init__(self, tokens):
        self._tokens, self._at = tokens, 0

    @property
    def next(self):
        return self._tokens[self._at] if self._at < len(self._tokens) else Token("end", "<EOF>", -1)

    def unexpected(self):
        return errors.syntax(self.next.value, self.next.position)

    def sees(self, phrase):
        words = phrase.split()
        ahead = self._tokens[self._at : self._at + len(words)]
        return [token.value for token in ahead if token.kind in ("word", "mark")] == words

    def take(self, *phrases):
        """Moves past the first of the phrases that comes next, and returns it."""
        for phrase in phrases:
            if self.sees(phrase):
                self._at += len(phrase.split())
                return phrase
        return None

    def expect(self, *phrases):
        if phrase := self.take(*phrases):
            return phrase
        raise self.unexpected()

    def end(self):
        if self.next.kind != "end":
            raise self.unexpected()

    def _read(self, *kinds):
        token = self.next
        if token.kind not in kinds:
            raise self.unexpected()
        self._at += 1
        return token.value

    def word(self):
        return self._read("word")

    def string(self):
        return self._read("string")

    def number(self):
        return int(self._read("number"))

    def boolean(self):
        return self.expect("TRUE", "FALSE") == "TRUE"

    def name(self):
        if len(self.next.value) > 255 or (self.next.kind == "word" and _RESERVED.fullmatch(self.next.value)):
            raise self.unexpected()
        return self._read("word", "quoted")

    def name_or_string(self):
        return ".".join(parse_name(self.string())) if self.next.kind == "string" else self.name()

    def path(self):
        return tuple(self.several(Cursor.name, separator="."))

    def several(self, read, separator=","):
        items = [read(self)]
        while self.take(separator):
            items.append(read(self))
        return items

    def strings(self):
        self.expect("(")
        items = self.several(Cursor.string)
        self.expect(")")
        return items

    def properties(self, kind, readers, required=()):
        """Reads `NAME = value` pairs, apart by spaces or commas. `readers` says how to read each known value."""
        found = {}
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

    def changes(self, kind, readers):
        """The properties after a SET, which end the statement. There must be one."""
        if self.next.kind != "word":
            raise self.unexpected()
        found = self.properties(kind, readers)
        self.end()
        return found


class _BadValue(Exception):
    """Raised by a reader, which does not know the property's name."""


def one_of(*choices):
    def read(cursor):
        if (value := cursor.word()) not in choices:
            raise _BadValue(value)
        return value

    return read


def between(lowest, highest):
    def read(cursor):
        if not lowest <= (value := cursor.number()) <= highest:
            raise _BadValue(value)
        return value

    return read


def matching(pattern):
    def read(cursor):
        if not re.fullmatch(pattern, value := cursor.string(), re.ASCII):
            raise _BadValue(value)
        return value

    return read


def group(kind, readers, required=()):
    def read(cursor):
        cursor.expect("(")
        found = cursor.properties(kind, readers, required)
        cursor.expect(")")
        return found

    return read
