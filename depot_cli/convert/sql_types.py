"""Turns the column types that sqlglot has parsed into Iceberg's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from depot_cli.convert import dialects
from depot_cli.convert.dialects import Dialect
from depot_cli.convert.draft import Doubtful, Lacking, decimal, list_of, map_of, struct_of
from depot_core.tables.types import Field, Type, parse_field

_SPELLINGS = {
    "boolean": "BOOLEAN",
    "int": "TINYINT SMALLINT MEDIUMINT INT UTINYINT USMALLINT UMEDIUMINT SMALLSERIAL SERIAL",
    "long": "BIGINT UINT BIGSERIAL",
    "decimal(20,0)": "UBIGINT",
    "float": "FLOAT",
    "double": "DOUBLE UDOUBLE",
    "string": "CHAR NCHAR BPCHAR VARCHAR NVARCHAR TEXT TINYTEXT MEDIUMTEXT LONGTEXT NAME",
    "binary": "BINARY VARBINARY BLOB TINYBLOB MEDIUMBLOB LONGBLOB",
    "uuid": "UUID",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP TIMESTAMPNTZ TIMESTAMP_S TIMESTAMP_MS DATETIME DATETIME2 SMALLDATETIME",
    "timestamptz": "TIMESTAMPTZ TIMESTAMPLTZ",
    "timestamp_ns": "TIMESTAMP_NS",
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# sqlglot takes these for types of the user's.
_UNLISTED = {"raw": "binary", "nclob": "string", "citext": "string"}
_PROBLEMS = {
    "DECIMAL": "without a precision has no Iceberg form",
    **dict.fromkeys(("STRUCT", "ARRAY", "LIST", "MAP"), "does not say what it holds"),
}
_ADVICE = {
    "STRUCT": "write its fields in the type, such as struct<city:string>",
    "JSON JSONB VARIANT SUPER OBJECT HSTORE": "write string to keep it as text, or declare its fields as a struct",
    "ENUM": "write string to keep its labels",
    "DECIMAL BIGDECIMAL DECFLOAT MONEY INT128": "write a decimal that holds its values, such as decimal(38,9)",
    "ARRAY LIST MAP": "write what it holds, such as list<string> or map<string,long>",
    "TIME TIME_NS": "write time if microseconds are enough",
}
_MYSQL_TIME = Doubtful(
    "time", doubt="a time of day, but MySQL's also holds up to 838 hours either way. For a duration, write long"
)


class _Standard(sqlglot.Dialect):
    """For a file without a dialect. sqlglot would read int8 as 8 bits, and real as float."""

    class Tokenizer(sqlglot.Tokenizer):
        KEYWORDS: ClassVar = {
            word: kind for word, kind in sqlglot.Tokenizer.KEYWORDS.items() if word not in ("INT8", "REAL")
        }


@cache
def grammar(name: str) -> sqlglot.Dialect:
    found = sqlglot.Dialect.get_or_raise(name or _Standard)
    # An unknown type then costs one column, and not the whole table.
    found.SUPPORTS_USER_DEFINED_TYPES = True
    return found


def respelt(tokens: list[Token], dialect: Dialect) -> list[Token]:
    for token in tokens:
        quoted = token.token_type is TokenType.IDENTIFIER  # SQL Server's scripts write [float].
        if (quoted or token.token_type in sqlglot.Parser.TYPE_TOKENS) and token.text.upper() in dialect.words:
            token.token_type = TokenType[dialect.words[token.text.upper()]]
    return tokens


@cache
def parse(spelling: str, dialect_name: str | None) -> Type:
    """A type on its own, as dbt and ODCS give one."""
    dialect = dialects.named(dialect_name)
    reader = grammar(dialect.grammar)
    try:
        (parsed,) = reader.parser().parse_into(exp.DataType, respelt(reader.tokenize(spelling), dialect), spelling)
    except (SqlglotError, ValueError):
        parsed = None
    if parsed is None:
        return _unread(spelling)
    return Types(dialect).type(parsed)


def comment(node: exp.Expr) -> str | None:
    """The text of a COMMENT clause, or of BigQuery's or Hive's property for one."""
    for part in node.expressions if isinstance(node, exp.Properties) else [node]:
        if isinstance(part, exp.CommentColumnConstraint | exp.SchemaCommentProperty):
            return part.name
        if type(part) is exp.Property and part.name.lower() in ("comment", "description"):
            return part.text("value")
    return None


def constraints(column: exp.Expr) -> list[exp.Expr]:
    return [each.args.get("kind") or each for each in column.args.get("constraints") or ()]


def is_binary(clauses: list[exp.Expr], *, default: bool = False) -> bool:
    """Whether the clauses of a column or a table choose the character set binary."""
    kinds = (
        exp.CharacterSetColumnConstraint,
        exp.CollateColumnConstraint,
        exp.CharacterSetProperty,
        exp.CollateProperty,
    )
    return next((each.this.name.lower() == "binary" for each in clauses if isinstance(each, kinds)), default)


@dataclass(frozen=True)
class Types:
    dialect: Dialect
    defined: Mapping[str, Field] = field(default_factory=dict)
    """The file's own domains and composite types."""
    binary: bool = False
    """Whether the table's character set is MySQL's binary, which makes its text columns hold bytes."""

    def field(self, node: exp.Expr) -> Field:
        """A column, a struct's field, or what a list or a map holds."""
        kind = node.args.get("kind") if isinstance(node, exp.ColumnDef) else node
        rules = constraints(node)
        required = any(isinstance(r, exp.NotNullColumnConstraint) and not r.args.get("allow_null") for r in rules)
        if kind is None or isinstance(kind, exp.Identifier | exp.Column):
            return Field(node.name, Lacking("its type", problem="is not given", advice="write its type"), required)
        domain = self.defined.get(_own_name(kind))
        required |= bool(domain and domain.required) or "SERIAL" in _kind_name(kind)
        name = node.name if isinstance(node, exp.ColumnDef) else ""
        return Field(name, self._qualified(kind, rules), required, next(filter(None, map(comment, rules)), None))

    def _qualified(self, kind: exp.Expr, rules: list[exp.Expr]) -> Type:
        """In MySQL, some of the words after a type change it."""
        name = _kind_name(kind)
        if name.endswith("INT") and any(isinstance(rule, exp.ZeroFillColumnConstraint) for rule in rules):
            return _iceberg(_KINDS[f"U{name.removeprefix('U')}"])
        if self.dialect.grammar == "mysql" and _KINDS.get(name) == "string":
            national = name in ("NCHAR", "NVARCHAR")
            return Type("binary" if is_binary(rules, default=self.binary and not national) else "string")
        return self.type(kind)

    def type(self, node: exp.Expr) -> Type:
        name, parts = _kind_name(node), node.expressions
        if domain := self.defined.get(_own_name(node)):
            return domain.type
        if name == "UNKNOWN":
            return _unread(node.text("kind") or "unknown")
        match name, parts:
            case "ARRAY" | "LIST", [element]:
                return list_of(self.field(element))
            case "MAP", [key, value]:
                return map_of(self.type(key), self.field(value))
            case "STRUCT" | "OBJECT", [_, *_]:
                return struct_of(map(self.field, parts))
        if not parts and name in self.dialect.digits:
            # Nanoseconds would need format 3, and end in the year 2262, so they are only for those who ask.
            kind = str(self._primitive(name, []))
            finer = f". To keep them all, write {kind}_ns and set format_version to 3" * (kind != "time")
            return Doubtful(
                kind, doubt=f"kept to 6 digits of a second, but the source has {self.dialect.digits[name]}{finer}"
            )
        sizes = [part.name.replace("*", "38") for part in parts]  # Oracle writes NUMBER(*,2).
        if found := self._primitive(name, sizes) or _UNLISTED.get(_own_name(node).rpartition(".")[2]):
            return _iceberg(found) if isinstance(found, str) else found
        spelling = node.sql(grammar(self.dialect.grammar) if name == "USERDEFINED" else None).lower()
        if self.dialect is dialects.STANDARD and {name, spelling.upper()} & dialects.OPEN:
            return Lacking(spelling, problem="means different things in different engines", advice="pass --dialect")
        problem = _PROBLEMS.get(name, Lacking.problem)
        advice = next((text for names, text in _ADVICE.items() if name in names.split()), Lacking.advice)
        return Lacking(spelling, problem=problem, advice=advice)

    def _primitive(self, name: str, sizes: list[str]) -> Type | str | None:
        dialect = self.dialect
        numbers = [int(size) for size in sizes if size.removeprefix("-").isdecimal()]
        if name in ("DECIMAL", "UDECIMAL", "BIGDECIMAL"):
            if numbers and len(numbers) == len(sizes):
                return decimal(numbers[0], (*numbers, 0)[1])
            return decimal(*dialect.decimal) if dialect.decimal and not sizes and name != "BIGDECIMAL" else None
        kind = dialect.kinds.get(name, _KINDS.get(name))
        if name in ("FLOAT", "DOUBLE") and len(numbers) == 1 and dialect.kinds.get(name) is None:
            return "float" if numbers[0] <= 24 else "double"  # SQL counts the bits of the mantissa.
        if kind in ("time", "timestamp", "timestamptz") and numbers and numbers[0] > 6:
            return f"{kind}_ns" if kind != "time" and numbers[0] <= 9 else None
        return _MYSQL_TIME if (dialect.grammar, kind) == ("mysql", "time") else kind


def _unread(spelling: str) -> Lacking:
    return Lacking(
        spelling, problem="cannot be read as a type", advice="check it and --dialect, or write an Iceberg type for it"
    )


@cache
def _iceberg(declaration: str) -> Type:
    return parse_field("", declaration, "").type


def _kind_name(node: exp.Expr) -> str:
    return node.this.name if isinstance(node.this, exp.DType) else ""


def _own_name(node: exp.Expr) -> str:
    """The name of a type that sqlglot does not know, in lower case and without quotes."""
    if node.this is not exp.DType.USERDEFINED:
        return ""
    kind = node.args["kind"]
    return str(kind if isinstance(kind, str) else kind.sql()).replace('"', "").lower()
