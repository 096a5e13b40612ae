"""Checks a package's queries against its tables, and writes them as Snowflake gets them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, OptimizeError, ParseError, SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from depot_core import validate
from depot_core.errors import DepotError, shorten, suggest
from depot_core.tables.spec import TableSpec
from depot_core.tables.types import Type

# Snowflake would fold names to upper case, and the tables' names are in lower case.
_DIALECT = "snowflake, normalization_strategy=case_sensitive"
_OPAQUE = (exp.Placeholder, exp.Parameter, exp.Pivot, exp.MatchRecognize, exp.HistoricalData, exp.Changes, exp.Into)
"""With these, a query could read what its text does not name."""
_NAME_IT = "name each column that it needs"


@dataclass(frozen=True)
class Checked:
    name: str
    tree: exp.Query
    columns: frozenset[str]
    """Every column of a table that it reads, as "table.column"."""

    def sql(self, tables: Sequence[TableSpec], database: str | None, namespace: str) -> str:
        """Another query is named bare, since a view's own schema is searched first."""
        tree, names = self.tree.copy(), {table.name for table in tables}
        for node in _tables(tree):
            if database and node.name in names:
                node.set("db", exp.to_identifier(namespace))
                node.set("catalog", exp.to_identifier(database))
        return _written(tree)


def check(queries: Mapping[str, str], tables: Sequence[TableSpec], places: Mapping[str, int]) -> list[Checked]:
    """Each comes after the queries that it reads. A mistake's path is the query's number in `places`."""
    known = {table.name: {column.name: _type(column.type) for column in table.columns} for table in tables}
    trees, checked = {}, []
    with validate.collecting() as at:
        for name, text in queries.items():
            with at(places[name], "sql"):
                trees[name] = _parse(name, text, tables, [*known, *queries])
        reads = {name: sorted({node.name for node in _tables(tree)} & queries.keys()) for name, tree in trees.items()}
        try:
            order = list(TopologicalSorter(reads).static_order())
        except CycleError as error:
            circle = ", ".join(sorted(set(error.args[1])))
            raise DepotError(
                f"Query {validate.show(error.args[1][0])}", f"it reads itself, through {circle}", fix="break the circle"
            ) from None
        for name in order:
            if name in trees and all(each in known for each in reads[name]):  # Or else a mistake is noted already.
                with at(places[name], "sql"):
                    checked.append(each := _resolve(name, trees[name], known))
                    known[name] = {c.alias_or_name: c.type or exp.DataType.build("unknown") for c in each.tree.selects}
    return checked


def _parse(name: str, text: str, tables: Sequence[TableSpec], known: Sequence[str]) -> exp.Query:
    where = f'Query "{name}"'
    try:
        statements = [each for each in sqlglot.parse(text.lstrip("\ufeff"), dialect=_DIALECT) if _is_statement(each)]
    except (SqlglotError, RecursionError) as error:
        first = error.errors[0] if isinstance(error, ParseError) and error.errors else None
        detail = (
            f"near {validate.show(first['highlight'])} on line {first['line']}"
            if first
            else "a quote or a bracket is not closed, or it is nested too deeply"
        )
        raise DepotError(where, f"its SQL cannot be read ({detail})", fix="write it in Snowflake's SQL") from None
    tree = statements[0] if len(statements) == 1 else None
    if (
        not isinstance(tree, exp.Select | exp.SetOperation | exp.Subquery)
        or tree.find(exp.DML, exp.DDL)
        or not tree.selects
    ):
        raise DepotError(where, "its SQL is not one SELECT", fix="give each query a single SELECT statement")
    for word in _names(tree):
        word.set("this", word.name if word.quoted else word.name.lower())
    for node in tree.walk():
        if isinstance(node, _OPAQUE) or _is_indirect(node):
            problem = f"Depot cannot tell what {validate.show(node.sql(_DIALECT))} reads"
            raise DepotError(
                where, problem, fix=f"{_NAME_IT}. A caller filters with arguments, so it needs no parameter"
            )
    for table in _tables(tree):
        if table.db or table.name not in known:
            renamed = {each.renamed_from: each.name for each in tables}.get(table.name)
            fix = f'use its new name, "{renamed}"' if renamed else shorten(suggest(table.name.lower(), known), 300)
            written = validate.show(".".join(part.name for part in table.parts))
            problem = f"{written} is not a table or a query of this package"
            raise DepotError(
                where, problem, fix="give the table's bare name" if table.db and table.name in known else fix
            )
    for column in tree.selects:
        if not (column.is_star or isinstance(column, exp.Alias | exp.Column)):
            raise DepotError(
                where, f"the column {validate.show(column.sql(_DIALECT))} has no name", fix="name it with AS"
            )
    return tree


def _names(tree: exp.Expr) -> Iterator[exp.Identifier]:
    """All but those that lead to a function, which belong to the Snowflake account and not to the package."""
    calls = (node for node in tree.find_all(exp.Dot) if isinstance(node.expression, exp.Func))
    foreign = {id(word) for node in calls for word in node.this.find_all(exp.Identifier)}
    return (word for word in tree.find_all(exp.Identifier) if id(word) not in foreign)


def _is_statement(node: exp.Expr | None) -> bool:
    return node is not None and not isinstance(node, exp.Semicolon)


def _is_indirect(node: exp.Expr) -> bool:
    """IDENTIFIER('x'), a stage, or a table function other than FLATTEN."""
    if isinstance(node, exp.Table):
        return not isinstance(node.this, exp.Identifier)
    if isinstance(node, exp.TableFromRows | exp.Lateral):
        return not isinstance(node.this, exp.Explode | exp.Subquery)
    return isinstance(node, exp.Func) and node.sql(_DIALECT).upper().startswith("IDENTIFIER(")


def _tables(tree: exp.Expr) -> Iterator[exp.Table]:
    """Each use of a table or a query. A name that a WITH clause defines is neither."""
    defined = {
        id(t) for scope in traverse_scope(tree) for t in scope.tables if not t.db and t.name in scope.cte_sources
    }
    return (node for node in list(tree.find_all(exp.Table)) if id(node) not in defined)


def _resolve(name: str, tree: exp.Query, known: dict[str, dict[str, exp.DataType]]) -> Checked:
    where, read = f'Query "{name}"', {node.name for node in _tables(tree)}
    schema = MappingSchema({table: known[table] for table in read}, dialect=_DIALECT, normalize=False)
    try:
        tree = qualify(tree, schema=schema, dialect=_DIALECT, quote_identifiers=False)
        annotate_types(tree, schema=schema, dialect=_DIALECT)
        used = frozenset(each for scope in traverse_scope(tree) for each in _columns(scope, known))
        for node in reversed(list(tree.find_all(exp.Dot))):
            _read_field(node, where)
        _written(tree)
    except OptimizeError as error:
        columns = "; ".join(f"{table} has {', '.join(known[table])}" for table in sorted(read))
        problem = shorten(str(error).partition(". Line")[0].rstrip("."), 200)
        fix = f"use a column that the package declares, with its table's name if two have it ({shorten(columns, 400)})"
        raise DepotError(where, problem[0].lower() + problem[1:], fix=fix) from None
    except (SqlglotError, RecursionError) as error:
        raise DepotError(
            where, f"Depot cannot check it ({shorten(str(error), 200)})", fix="write it more simply"
        ) from None
    for star in tree.find_all(exp.Star, exp.TableColumn):
        if not (isinstance(star, exp.Star) and isinstance(star.parent, exp.Count)):
            raise DepotError(
                where, "Depot cannot tell which columns one of its * or whole rows stands for", fix=_NAME_IT
            )
    names = [validate.name(each.alias_or_name, f"{where}, column") for each in tree.selects]
    if twice := next((each for each in names if names.count(each) > 1), None):
        raise DepotError(where, f'it has two columns called "{twice}"', fix="rename one with AS, or leave it out")
    return Checked(name, tree, used)


def _columns(scope: Scope, known: Mapping[str, Collection[str]]) -> Iterator[str]:
    tables = {
        alias: each for alias, each in scope.sources.items() if isinstance(each, exp.Table) and each.name in known
    }
    if any(table.alias_column_names for table in tables.values()):
        raise OptimizeError("an alias may not rename a table's columns")
    yield from (f"{tables[column.table].name}.{column.name}" for column in scope.columns if column.table in tables)
    # sqlglot leaves a name in HAVING or ORDER BY bare, if it may be an alias. Snowflake prefers a table's column.
    for column in (each for each in scope.find_all(exp.Column) if not each.table):
        found = [f"{table.name}.{column.name}" for table in tables.values() if column.name in known[table.name]]
        aliases = {each.alias for each in scope.expression.find_all(exp.Alias)}
        if not found and column.name not in aliases:
            raise OptimizeError(f"column '{column.name}' could not be resolved")
        yield from found


def _read_field(node: exp.Dot, where: str) -> None:
    """Snowflake would take `address.country` for a table and its column, so a field is written with brackets."""
    if not isinstance(node.expression, exp.Identifier) or not node.this.find(exp.Column):
        return
    kind = node.this.type
    if kind and not kind.is_type("unknown", "variant", "map"):
        fields = [each.name for each in kind.expressions] if kind.is_type("struct") else []
        if node.name not in fields:
            fix = suggest(node.name, fields) if fields else "remove the field, since only a struct has any"
            raise DepotError(where, f'{validate.show(node.this.name)} has no field "{node.name}"', fix=fix)
    field = exp.Bracket(this=node.this, expressions=[exp.Literal.string(node.name)])
    field.type = node.type
    node.replace(field)


def _type(given: Type) -> exp.DataType:
    """Only the nesting matters, since Snowflake checks the rest."""
    parts = [_type(field.type) for field in given.fields]
    if given.kind == "struct":
        fields = [
            exp.ColumnDef(this=exp.to_identifier(f.name), kind=kind)
            for f, kind in zip(given.fields, parts, strict=True)
        ]
        return exp.DataType(this=exp.DType.STRUCT, expressions=fields, nested=True)
    if parts:
        return exp.DataType(
            this=exp.DType.ARRAY if given.kind == "list" else exp.DType.MAP, expressions=parts, nested=True
        )
    return exp.DataType.build("text")


def _written(tree: exp.Expr) -> str:
    """The types that the check assumed are taken off, so that they cannot change the query's meaning."""
    plain = tree.copy()
    for node in plain.walk():
        if not isinstance(node, exp.DataType | exp.Cast):
            node.type = None
    for word in _names(plain):
        word.set("quoted", True)
    return plain.sql("snowflake", comments=False, unsupported_level=ErrorLevel.RAISE)
