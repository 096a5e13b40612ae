"""A dataset's queries as DuckDB's views."""

from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError, UnsupportedError

from depot_core.declared import Declared
from depot_core.stored import codec
from depot_core.stored.properties import StoredQuery
from depot_core.tables.types import walk


def duckdb_views(dataset: Declared) -> Iterator[str]:
    """They are temporary, because an Iceberg catalog in DuckDB holds no views. Tables are found through USE."""
    types = (field.type for table in dataset.tables for _, field in walk(table.columns))
    numbered_maps = any(each.kind == "map" and each.fields[0].type.kind != "string" for each in types)
    left_out: set[str] = set()
    for query in (codec.loads(StoredQuery, text, "a query of the app") for text in dataset.queries):
        try:
            body = _translated(query.sql, left_out, numbered_maps=numbered_maps)
        except SqlglotError:
            left_out.add(query.name)
            yield f'-- The query "{query.name}" is left out, because Depot cannot write it in DuckDB\'s SQL.'
        else:
            yield f'CREATE OR REPLACE TEMPORARY VIEW "{query.name}" AS {body};'


def _translated(sql: str, left_out: set[str], *, numbered_maps: bool) -> str:
    tree = sqlglot.parse_one(sql, dialect="snowflake")
    tables = list(tree.find_all(exp.Table))
    subscripts = [each for each in tree.find_all(exp.Bracket) if not each.expressions[0].is_string]
    if tree.find(exp.Anonymous, exp.Explode) or (subscripts and numbered_maps) or left_out & {t.name for t in tables}:
        raise UnsupportedError("sqlglot would get it wrong without saying so")
    for table in tables:
        table.set("catalog", None)
        table.set("db", None)
    for each in subscripts:  # Snowflake counts a list's elements from 0, and DuckDB from 1.
        each.set("expressions", [each.expressions[0] + 1])
    return tree.sql("duckdb", unsupported_level=ErrorLevel.RAISE)
