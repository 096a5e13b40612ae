"""Checks the `tables` of a grant, and follows a package's renames."""

from collections.abc import Sequence

from depot_constructs import arguments
from depot_core import validate
from depot_core.errors import DepotError, shorten
from depot_core.tables.spec import TableSpec

TABLES_LIMIT = 200


def named(given: object, declared: Sequence[TableSpec], namespace: str, path: str) -> list[str]:
    """Each table's present name. Without a package, engines make the tables, so any valid name passes."""
    where = f"{path}, tables"
    listed = validate.sequence(given, where, TABLES_LIMIT)
    if not listed:
        fix = "name at least one table, or leave tables out to grant all of them"
        raise DepotError(where, "the list is empty", fix=fix)
    wanted = {validate.name(arguments.literal(name, where), where) for name in listed}
    if not declared:
        return sorted(wanted)
    present = {spec.renamed_from.removeprefix(f"{namespace}."): spec.name for spec in declared if spec.renamed_from}
    present |= {spec.name: spec.name for spec in declared}
    if unknown := sorted(wanted - present.keys()):
        known = shorten(", ".join(spec.name for spec in declared), 200)
        problem = f'the package declares no table "{unknown[0]}"'
        raise DepotError(where, problem, fix=f"declare it, or name one of these: {known}")
    return sorted({present[name] for name in wanted})
