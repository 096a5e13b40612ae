"""Reads a query in Snowflake's SQL, and writes it in DuckDB's."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from depot_local.snowflake import errors, functions
from depot_local.snowflake.grammar import display, number_placeholders
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Column

_DIALECT = "snowflake"
_RESPELLED = {
    "NUMBER(10,0)": "BIGINT",
    "NUMBER(19,0)": "BIGINT",
    "FLOAT": "DOUBLE",
    "TIMESTAMP_LTZ(6)": "TIMESTAMP_TZ",
    "TIME(6)": "TIME",
    "TIME(9)": "TIME",
}


def _read(text: str) -> exp.Query:
    try:
        query = sqlglot.parse_one(number_placeholders(text), dialect=_DIALECT)
    except (SqlglotError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise errors.compilation(1003, "42000", f"syntax error: {reason}") from None
    if not isinstance(query, exp.Query) or not query.selects or query.args.get("into"):
        raise errors.compilation(1003, "42000", "syntax error: a query is expected.")
    return normalize_identifiers(query, dialect=_DIALECT)


def _is_unnamed(node: exp.Expr) -> bool:
    return not (isinstance(node, exp.Alias | exp.Column) or node.is_star)


def has_unnamed_column(text: str) -> bool:
    return any(map(_is_unnamed, _read(text).selects))


def parse(text: str, session: Session, values: Mapping[str, object]) -> exp.Query:
    """Returns the query with its names as Snowflake stores them, and with values for all that the session decides."""
    query = _read(text)
    for node in filter(_is_unnamed, list(query.selects)):
        node.replace(exp.alias_(node.copy(), node.sql(_DIALECT).upper(), quoted=True))
    for node in reversed(list(query.find_all(exp.Func, exp.Placeholder))):
        if isinstance(node, exp.Placeholder):
            if node.name not in values:
                raise errors.compilation(2049, "42601", f"Bind variable :{node.name} not set.")
            value = values[node.name]
            node.replace(exp.Unhex(this=exp.convert(value.hex())) if isinstance(value, bytes) else exp.convert(value))
        elif isinstance(node, exp.JSONExtract) and isinstance(node.expression, exp.JSONPath):
            node.replace(_member(node))
        elif (name := node.sql(_DIALECT).partition("(")[0].upper()) in functions.FUNCTIONS:
            arguments = [each.name if each.is_string else None for each in node.iter_expressions()]
            node.replace(exp.convert(functions.call(session, name, arguments)))
        elif isinstance(node, exp.Anonymous):
            raise errors.compilation(2140, "42601", f"Unknown function {name}")
    for subscript in query.find_all(exp.Bracket):
        if not subscript.expressions[0].is_string:  # Snowflake counts a list's elements from 0, and DuckDB from 1.
            subscript.set("expressions", [subscript.expressions[0] + 1])
    return query


def _member(node: exp.JSONExtract) -> exp.Expr:
    """Columns here are structs, lists and maps, whose parts DuckDB reads with brackets, and not as JSON."""
    found: exp.Expr = node.this
    if isinstance(found, exp.ParseJSON):
        return node
    for step in node.expression.expressions[1:]:
        found = exp.Bracket(this=found, expressions=[exp.convert(step.this)])
    return found


def tables(query: exp.Query) -> list[exp.Table]:
    """Returns each use of a table or a view. A name that a WITH clause defines is neither."""
    defined = {
        id(node)
        for scope in traverse_scope(query)
        for node in scope.tables
        if not node.db and node.name in scope.cte_sources
    }
    found = [node for node in query.find_all(exp.Table) if id(node) not in defined]
    for node in found:
        if not isinstance(node.this, exp.Identifier) or node.args.get("when") or node.args.get("changes"):
            raise errors.not_modelled("table functions, stages and time travel")
    return found


def redirect(node: exp.Table, source: str) -> None:
    node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
    for key, value in (("this", exp.to_identifier(source)), ("db", None), ("catalog", None)):
        node.set(key, value)


def check_names(query: exp.Query, columns: Sequence[Column], *, ignore_case: bool) -> None:
    """DuckDB ignores case and reads `a.b` as a struct's field. Snowflake does neither, so this refuses both."""
    aliases = list(query.find_all(exp.TableAlias))
    known = {column.name for column in columns} | {node.alias for node in query.find_all(exp.Alias)}
    known |= {name.name for alias in aliases for name in alias.columns}
    for node in query.find_all(exp.Column):
        found = node.is_star or node.name in known or (ignore_case and node.name.lower() in known)
        if not found or (node.table and node.table.upper() not in {alias.name.upper() for alias in aliases}):
            raise errors.invalid_identifier(display(*(part.name for part in node.parts)))
        for key in ("db", "catalog"):
            node.set(key, None)


def to_duckdb(node: exp.Expr) -> str:
    try:
        return node.sql("duckdb", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise errors.not_modelled(f"this query ({error})") from None


@cache
def duckdb_type(written: str) -> str:
    for old, new in _RESPELLED.items():
        written = written.replace(old, new)
    unsized = re.sub(r"(VARCHAR|BINARY)\(\d+\)", r"\1", written)
    return exp.DataType.build(unsized, dialect=_DIALECT).sql("duckdb").replace("OBJECT(", "STRUCT(")
