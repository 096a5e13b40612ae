"""What the other constructs need of a dataset's package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from depot_constructs import arguments
from depot_constructs.packages.package import Package
from depot_core import validate
from depot_core.errors import DepotError
from depot_core.stored import codec
from depot_core.stored.properties import StoredQuery
from depot_core.tables.spec import TableSpec

if TYPE_CHECKING:
    from depot_constructs.packages.query_sql import Checked

QUERIES_LIMIT = 50_000
"""Characters of JSON. An update sends the old and the new queries in one Lambda event, which holds 256 KB."""


@dataclass(frozen=True)
class Contents:
    tables: tuple[TableSpec, ...] = ()
    retired: tuple[str, ...] = ()
    released: tuple[str, ...] = ()
    queries: Sequence[Checked] = ()

    @classmethod
    def of(cls, package: object, path: str) -> Contents:
        built = validate.build(Package, package, f"{path}, package")
        retired, released = (tuple(sorted(set(each))) for each in (built.retired_tables, built.released_tables))
        return cls(built._specs, retired, released, built._queries)  # noqa: SLF001

    def stored_queries(self, database: str | None, namespace: str, path: str) -> tuple[str, ...]:
        texts = {query.name: query.sql(self.tables, database, namespace) for query in self.queries}
        for name, text in texts.items():
            if arguments.is_token(text):  # Escapes can spell what the query's own text did not show.
                problem = f'CDK would read part of the query "{name}" as a token or a dynamic reference'
                raise DepotError(path, problem, fix="split that string in two, and join the parts with ||")
        stored = tuple(codec.dumps(StoredQuery(name=name, sql=text)) for name, text in texts.items())
        if (size := sum(map(len, stored))) > QUERIES_LIMIT:
            problem = (
                f"its queries take {size:,} characters once each * is written out, and the limit is {QUERIES_LIMIT:,}"
            )
            raise DepotError(path, problem, fix="select fewer columns, or split the package over several datasets")
        return stored
