"""Cuts a SQL script into statements, so that only those about tables have to be parsed."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from sqlglot import Parser, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from depot_cli.convert import sql_types
from depot_cli.convert.dialects import Dialect
from depot_core.errors import DepotError

MAX_CHARACTERS = 4 * 2**20

# These are for the engine's client, and are not SQL: psql's rows and commands, and SQL Server's end of a batch.
_ROWS = re.compile(r"^COPY [^\n]* FROM stdin\b[^\n]*;[ \t]*$.*?(?:^\\\.[ \t]*$|\Z)", re.M | re.S | re.I)
_CLIENT = re.compile(
    r"^(?:\\(?:restrict|unrestrict|connect|c|set|echo|encoding|i)\b[^'\n]*('.*)?|GO[ \t]*)$", re.M | re.I
)
_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_CONSTRAINT = re.compile(
    r"(CONSTRAINT|PRIMARY KEY|FOREIGN KEY|UNIQUE|CHECK|EXCLUDE|INDEX|KEY|FULLTEXT|SPATIAL|PERIOD) "
)
# Each of these ends a column's type.
_CLAUSES = {
    *("NOT", "NULL", "DEFAULT", "CHECK", "CONSTRAINT", "PRIMARY KEY", "UNIQUE", "REFERENCES", "GENERATED", "IDENTITY"),
    *("COLLATE", "COMMENT", "ENCODE", "DISTKEY", "SORTKEY", "AUTOINCREMENT", "ROWGUIDCOL", "SPARSE", "MASKED"),
}
_NAMES = (TokenType.VAR, TokenType.IDENTIFIER)
_PLACEHOLDER = [Token(TokenType.VAR, "placeholder"), Token(TokenType.INT, "int")]

# sqlglot logs each statement that it cannot parse. The notes say what matters.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Statement:
    tokens: list[Token]
    script: str
    file: str
    dialect: Dialect

    @property
    def where(self) -> str:
        return f"{self.file}:{self.tokens[0].line}"

    @cached_property
    def words(self) -> str:
        """In upper case, with ? for each string and quoted name."""
        quoted = (token.token_type.name.endswith(("STRING", "IDENTIFIER")) for token in self.tokens)
        return " ".join("?" if hide else token.text.upper() for token, hide in zip(self.tokens, quoted, strict=True))

    def with_tokens(self, tokens: list[Token]) -> "Statement":
        return Statement(tokens, self.script, self.file, self.dialect)

    def cut_after_columns(self) -> tuple["Statement", "Statement"]:
        depths = accumulate(_DEPTH.get(token.token_type, 0) for token in self.tokens)
        closing = (i for i, depth in enumerate(depths, 1) if not depth and self.tokens[i - 1].token_type in _DEPTH)
        end = next(closing, len(self.tokens))
        return self.with_tokens(self.tokens[:end]), self.with_tokens(self.tokens[end:])

    def parse_table(self) -> exp.Expr:
        """A CREATE TABLE. If sqlglot cannot parse a column or a constraint, the others are not lost with it."""
        with suppress(DepotError):
            return self.parse()
        head, _ = self.cut_after_columns()
        start = next((i + 1 for i, token in enumerate(head.tokens) if token.token_type is TokenType.L_PAREN), 0)
        if not start or " AS " in head.words.partition("(")[0] or head.tokens[-1].token_type is not TokenType.R_PAREN:
            return self.parse()
        opening, inside, closing = head.tokens[:start], head.tokens[start:-1], self.tokens[len(head.tokens) - 1 :]
        commas = [i for i, token in _outermost(inside) if token.token_type is TokenType.COMMA]
        found: list[exp.Expr] = []
        for before, after in pairwise([-1, *commas, len(inside)]):
            if part := inside[before + 1 : after]:
                found += self._part(opening, part, closing[0])
        create = self.with_tokens([*opening, *_PLACEHOLDER, *closing]).parse()
        create.this.set("expressions", found)
        return create

    def _part(self, opening: list[Token], part: list[Token], closing: Token) -> list[exp.Expr]:
        outer = _outermost(part)
        end = next((i for i, token in outer if i > 1 and token.text.upper() in _CLAUSES), len(part))
        kept: list[Token] = []
        for i in (i for i, _ in outer if i >= end):
            two = [token.text.upper() for token in part[i : i + 2]]
            kept += part[i : i + 1] * (two[0] == "PRIMARY KEY")
            kept += part[i : i + 2] * (two == ["NOT", "NULL"] or two[0] == "COMMENT" or two == ["COLLATE", "BINARY"])
        constraint = _CONSTRAINT.match(self.with_tokens(part).words)
        plain = self.with_tokens(part).cut_after_columns()[0].tokens if constraint else [*part[:end], *kept]
        # A second type among the clauses is another column, after a missing comma.
        joined = any(
            token.token_type in Parser.TYPE_TOKENS - {TokenType.NULL} and part[i - 1].token_type in _NAMES
            for i, token in outer
            if i > end and not constraint
        )
        for attempt in [part] if joined else [part, plain]:
            with suppress(DepotError):
                return list(self.with_tokens([*opening, *attempt, closing]).parse().this.expressions)
        if constraint:
            return []
        spelling = " ".join(self.script[part[0].end + 1 : part[-1].end + 1].split())
        kind = exp.DataType(this=exp.DType.UNKNOWN, kind=spelling)
        return [exp.ColumnDef(this=exp.to_identifier(part[0].text), kind=kind)]

    def parse(self, into: type[exp.Expr] | None = None) -> exp.Expr:
        parser = sql_types.grammar(self.dialect.grammar).parser()
        tokens, where, near = sql_types.respelt(self.tokens, self.dialect), self.where, ""
        try:
            parsed = parser.parse_into(into, tokens, self.script) if into else parser.parse(tokens, self.script)
            if parsed[0] and not isinstance(parsed[0], exp.Command):
                return parsed[0]
        except (ParseError, TokenError) as error:  # sqlglot splits a quoted type into tokens while it parses.
            if first := next(iter(getattr(error, "errors", ())), None):
                where, near = f"{self.file}:{first['line']}", f' near "{first["highlight"]}"'
        fix = "correct the statement, or check --dialect" if self.dialect.grammar else "pass --dialect"
        raise DepotError(where, f"the SQL cannot be read{near}", fix=fix)


def _outermost(tokens: list[Token]) -> list[tuple[int, Token]]:
    """Those outside all brackets, with their places."""
    found, depth, angles = [], 0, 0
    for index, token in enumerate(tokens):
        kind = token.token_type
        depth += _DEPTH.get(kind, 0) + (kind is TokenType.L_BRACKET) - (kind is TokenType.R_BRACKET)
        angles += kind is TokenType.LT and not depth
        angles -= kind is TokenType.GT and not depth and angles > 0
        found += [(index, token)] * (not depth and not angles)
    return found


def split(text: str, file: str, dialect: Dialect) -> Iterator[Statement]:
    # Only line numbers need the rows' line ends, so those do not count toward the limit.
    script = _CLIENT.sub(";", _ROWS.sub(lambda rows: "\n" * rows[0].count("\n"), text))
    if len(script) - script.count("\n") > MAX_CHARACTERS:
        problem = f"it has over {MAX_CHARACTERS // 2**20} MiB of SQL"
        raise DepotError(file, problem, fix="leave out the INSERT statements, or split the file")
    tokenizer = sql_types.grammar(dialect.grammar).tokenizer()
    try:
        tokens = tokenizer.tokenize(script)
    except TokenError:
        line = tokenizer.tokens[-1].line if tokenizer.tokens else 1
        problem = "a quote or a comment that opens here, or before, is never closed"
        raise DepotError(f"{file}:{line}", problem, fix="close it, or check --dialect") from None
    current: list[Token] = []
    for token in tokens:
        ends = token.token_type is TokenType.SEMICOLON
        # Some scripts have no semicolons.
        if current and (ends or (token.token_type is TokenType.CREATE and token.line > current[-1].line)):
            yield Statement(current, script, file, dialect)
            current = []
        current += [token] * (not ends)
    if current:
        yield Statement(current, script, file, dialect)
