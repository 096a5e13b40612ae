"""Iceberg's types, and the text that declares them: `long!`, `decimal(12,2)`, `map<string,list<int!>>`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from depot_core import validate
from depot_core.errors import DepotError

MAX_DEPTH = 10
MAX_PRECISION = 38
MAX_INT = 2**31 - 1

FORMAT_3_KINDS = frozenset({"timestamp_ns", "timestamptz_ns", "geometry", "geography", "unknown"})
PRIMITIVE_KINDS = FORMAT_3_KINDS | {
    *("boolean", "int", "long", "float", "double", "decimal", "string", "uuid", "fixed", "binary"),
    *("date", "time", "timestamp", "timestamptz"),
}
NESTED_KINDS = frozenset({"list", "map", "struct"})

_SQL_SPELLINGS = {
    "boolean": ("bool",),
    "int": ("integer", "mediumint", "smallint", "short", "tinyint", "byteint", "int2", "int4", "int16", "int32"),
    "long": ("bigint", "int64"),
    "float": ("real", "float4", "float32"),
    "double": ("double precision", "float8", "float64"),
    "decimal": ("numeric", "number", "dec"),
    "string": ("varchar", "nvarchar", "char", "nchar", "bpchar", "character", "character varying", "text"),
    "binary": ("varbinary", "bytes", "bytea", "blob"),
    "time": ("time without time zone",),
    "timestamp": (
        "timestamp without time zone",
        "timestamp_ntz",
        "datetime",
        "timestamp_s",
        "timestamp_ms",
        "timestamp_us",
    ),
    "timestamptz": ("timestamp with time zone", "timestamp with local time zone", "timestamp_ltz", "timestamp_tz"),
    "list": ("array",),
    "struct": ("row", "object"),
}
# What to write for the types that Iceberg lacks, or that engines disagree on.
_ADVICE = {
    ("int8",): "write long if it has 8 bytes, as in Postgres and DuckDB, or int if it has 8 bits",
    ("byte", "utinyint", "usmallint", "uint16"): "write int, which holds every such number",
    ("uinteger", "uint32", "int unsigned", "integer unsigned"): "write long, which holds every such number",
    ("ubigint", "uint64", "bigint unsigned"): "write decimal(20,0), which holds every such number",
    ("variant", "json", "jsonb", "super"): "declare its fields as a struct, or keep the JSON text in a string",
    ("timetz", "time with time zone"): "Iceberg has no time with a zone. Keep it in a string, or use timestamptz",
}
_KINDS = {kind: kind for kind in PRIMITIVE_KINDS | NESTED_KINDS} | {
    spelling: kind for kind, spellings in _SQL_SPELLINGS.items() for spelling in spellings
}


@dataclass(frozen=True)
class Type:
    kind: str
    parameters: tuple[int, ...] = ()
    """A decimal's precision and scale, or the length of a fixed."""
    fields: tuple["Field", ...] = ()
    """A struct's fields, a list's `element`, or a map's `key` and `value`."""

    def __str__(self) -> str:
        if self.kind == "struct":
            return "struct<" + ",".join(f"{field.name}:{field.declaration}" for field in self.fields) + ">"
        if self.kind == "map":
            return f"map<{self.fields[0].type},{self.fields[1].declaration}>"
        if self.kind == "list":
            return f"list<{self.fields[0].declaration}>"
        return self.kind + (f"({','.join(map(str, self.parameters))})" if self.parameters else "")


@dataclass(frozen=True)
class Field:
    """A column, or a part of a nested type."""

    name: str
    type: Type
    required: bool = False
    description: str | None = None
    id: int | None = None
    """The id that a deployed table knows it by. A declared field has none."""

    @property
    def declaration(self) -> str:
        return f"{self.type}!" if self.required else str(self.type)


def walk(fields: Sequence[Field], *, into: frozenset[str] = NESTED_KINDS) -> Iterator[tuple[str, Field]]:
    """Each field at every depth, with its dotted path: `address.city`, `tags.element`."""
    for field in fields:
        yield field.name, field
        if field.type.kind in into:
            yield from ((f"{field.name}.{path}", inner) for path, inner in walk(field.type.fields, into=into))


def parse_field(name: str, declaration: object, where: str) -> Field:
    parser = _Parser(validate.text(declaration, where), where)
    field = parser.field(name, depth=0)
    parser.expect("")
    return field


def _advice(spelling: str) -> str:
    """The fix for an unknown type. Types that look alike can differ in meaning, so only a slip in typing is guessed."""
    for spellings, advice in _ADVICE.items():
        if spelling in spellings:
            return advice
    alike = [
        known
        for known in _KINDS
        if (known + spelling).isalpha() and (known[0], known[-1]) == (spelling[0], spelling[-1])
        if abs(len(known) - len(spelling)) <= 1
    ]
    if len(near := get_close_matches(spelling, alike, cutoff=0.75)) == 1:
        return f'did you mean "{near[0]}"?'
    return "use one of " + ", ".join(sorted((PRIMITIVE_KINDS - FORMAT_3_KINDS) | NESTED_KINDS))


def _height(type_: Type) -> int:
    return max((_height(field.type) + 1 for field in type_.fields), default=0)


class _Parser:
    def __init__(self, text: str, where: str) -> None:
        self._text = text
        self._where = where
        # Reversed, so that the next token is the last. The empty one marks the end.
        self._tokens: list[str] = ["", *reversed(re.findall(r'\w+|"[^"]*"|`[^`]*`|\S', text))]

    def field(self, name: str, depth: int) -> Field:
        type_ = self._type(depth)
        while self._take("["):  # Postgres and DuckDB write a list as text[], or with a length as text[3].
            if self._tokens[-1].isdecimal():
                self._tokens.pop()
            self.expect("]")
            self._check_depth(depth + _height(type_))
            type_ = self._nested("list", (Field("element", type_),))
        required = self._take("!")
        if self._take("not"):
            self.expect("null")
            required = True
        if required and type_.kind == "unknown":
            raise self._error("unknown holds only nulls, so it cannot be required", "remove the !")
        return Field(name, type_, required)

    def expect(self, token: str) -> None:
        if not self._take(token):
            raise self._unexpected(f'"{token}"' if token else "the end")

    def _type(self, depth: int) -> Type:
        words = self._words()
        if not words:
            raise self._unexpected("a type")
        numbers = () if _KINDS.get(words[0]) in NESTED_KINDS else self._numbers(words[0])
        spelling = " ".join(words + self._words())  # SQL puts the size in the middle: timestamp(6) with time zone.
        if spelling not in _KINDS:
            raise self._error(f"Depot knows no type {validate.show(spelling)}", _advice(spelling))
        kind = _KINDS[spelling]
        if kind in PRIMITIVE_KINDS:
            return self._primitive(kind, numbers)
        self._check_depth(depth)
        close = ")" if self._take("(") else ">"
        if close == ">":
            self.expect("<")
        if kind == "struct":
            fields = self._struct_fields(depth + 1)
        elif kind == "list":
            fields = (self.field("element", depth + 1),)
        else:
            key = replace(self.field("key", depth + 1), required=True)
            self.expect(",")
            fields = (key, self.field("value", depth + 1))
        self.expect(close)
        return self._nested(kind, fields)

    def _check_depth(self, depth: int) -> None:
        if depth >= MAX_DEPTH:
            raise self._error(f"it is nested more than {MAX_DEPTH} deep", "flatten it")

    def _nested(self, kind: str, fields: tuple[Field, ...]) -> Type:
        if kind != "struct" and any(field.type.kind == "unknown" for field in fields):
            raise self._error(f"a {kind} cannot hold unknown", "name the type that it will hold")
        return Type(kind, fields=fields)

    def _struct_fields(self, depth: int) -> tuple[Field, ...]:
        fields: dict[str, Field] = {}
        while not fields or self._take(","):
            if not re.match(r'\w|["`].', self._tokens[-1]):
                raise self._unexpected("a field's name")
            name = validate.name(self._tokens.pop().strip('"`'), self._where)
            if name in fields:
                raise self._error(f'it has two fields called "{name}"', "rename one")
            self._take(":")
            fields[name] = self.field(name, depth)
        return tuple(fields.values())

    def _words(self) -> list[str]:
        words = []
        while re.match(r"\w", self._tokens[-1]) and self._tokens[-1].lower() != "not":
            words.append(self._tokens.pop().lower())
        return words

    def _numbers(self, word: str) -> tuple[int, ...]:
        # Square brackets make a list, except in fixed[16], decimal[12,2] and timestamp[6] with time zone.
        ahead = " ".join(self._tokens[:-5:-1]).lower()
        sized = word in ("fixed", "decimal", "number") or re.match(r"\[ \w+ (,|\] (?!not$)\w)", ahead)
        close = ")" if self._take("(") else "]" if sized and self._take("[") else None
        if close is None:
            return ()
        numbers: list[int] = []
        while not numbers or self._take(","):
            if not re.fullmatch("[0-9]{1,10}", self._tokens[-1]):
                raise self._unexpected("a number")
            numbers.append(int(self._tokens.pop()))
        self.expect(close)
        return tuple(numbers)

    def _primitive(self, kind: str, numbers: tuple[int, ...]) -> Type:
        match kind, numbers:
            case "decimal", (precision,) if 1 <= precision <= MAX_PRECISION:
                return Type(kind, (precision, 0))
            case "decimal", (precision, scale) if max(scale, 1) <= precision <= MAX_PRECISION:
                return Type(kind, numbers)
            case "decimal", _:
                rule = f"a decimal needs a precision from 1 to {MAX_PRECISION}, and a scale no greater than that"
                raise self._error(rule, "give its digits in all and after the point, like decimal(12,2)")
            case "fixed", (length,) if 1 <= length <= MAX_INT:
                return Type(kind, numbers)
            case "fixed", _:
                raise self._error("fixed needs a length in bytes", "write it like fixed(16), or use binary")
            # Iceberg has no bounded string, so varchar(20) is a string, as it is in Spark.
            case (_, ()) | ("string" | "binary", (_,)):
                return Type(kind)
            case "time" | "timestamp" | "timestamptz", (digits,) if digits <= 6:
                return Type(kind)
            case "timestamp" | "timestamptz", (digits,) if digits <= 9:
                return Type(f"{kind}_ns")
            case "time" | "timestamp" | "timestamptz", (_,):
                rule = "Iceberg keeps 6 digits of a second, or 9 in a timestamp of format 3"
                raise self._error(rule, f"write {kind} if the further digits may be lost, or else keep it in a string")
            case "float", (bits,) if 1 <= bits <= 53:  # SQL counts the bits of the mantissa.
                return Type("float" if bits <= 24 else "double")
            case "float", _:
                raise self._error("float takes no such precision", "write float for 32 bits, or double for 64")
            case "geometry" | "geography", _:
                rule = "Depot supports only the default coordinate system"
                raise self._error(rule, f"write {kind} if the values are longitudes and latitudes, or else use binary")
        raise self._error(f"{kind} takes no size or precision", f"write {kind}")

    def _take(self, token: str) -> bool:
        if found := self._tokens[-1].lower() == token:
            self._tokens.pop()
        return found

    def _unexpected(self, wanted: str) -> DepotError:
        found = validate.show(self._tokens[-1]) if self._tokens[-1] else "the end"
        return self._error(
            f"expected {wanted} but found {found}",
            "write it like long!, decimal(12,2), list<string>, map<string,int> or struct<city:string,zip:int!>. "
            "Inside YAML's { }, put a type that has [ or a comma in quotes",
        )

    def _error(self, problem: str, fix: str) -> DepotError:
        return DepotError(self._where, f"{validate.show(self._text)} is not a valid type: {problem}", fix=fix)
