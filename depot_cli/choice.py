"""Finds the dataset that the user means."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from depot_core import names
from depot_core.declared import Declared
from depot_core.errors import Code, DepotError, shorten, suggest
from depot_core.stored.properties import Declaration


class _HasDeclaration(Protocol):
    @property
    def declaration(self) -> Declaration: ...


T = TypeVar("T", bound=_HasDeclaration)


def matching(candidates: Sequence[T], alias: str, where: str) -> list[T]:
    found = [c for c in candidates if names.alias_key(c.declaration.dataset.alias) == names.alias_key(alias)]
    if not found:
        known = {candidate.declaration.dataset.alias for candidate in candidates}
        fix = shorten(suggest(alias, known), 300) if known else "declare a Dataset"
        raise DepotError(where, f'there is no dataset "{shorten(alias)}"', fix=fix, code=Code.NOT_FOUND)
    return found


def nothing_in(datasets: Sequence[Declared]) -> DepotError:
    known = sorted({f"--environment {d.identity.environment} --stack {d.stack.path}" for d in datasets})
    return DepotError("the app", "no dataset is in that environment and stack", fix="use " + ", or ".join(known))


def one(candidates: Sequence[T], alias: str, where: str, options: Callable[[T], str]) -> T:
    """`options` gives the command-line options that single a candidate out."""
    found = matching(candidates, alias, where)
    if len(found) > 1:
        problem = f'"{alias}" is ambiguous: {len(found)} datasets have that alias'
        raise DepotError(where, problem, fix="add " + ", or ".join(map(options, found)))
    return found[0]
