"""Finds the dataset that the user means."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten, suggest
from depot_runtime.core.payloads import Declaration


class Declared(Protocol):
    @property
    def declaration(self) -> Declaration: ...


T = TypeVar("T", bound=Declared)


def matching(candidates: Sequence[T], alias: str, where: str) -> list[T]:
    found = [c for c in candidates if names.alias_key(c.declaration.dataset.alias) == names.alias_key(alias)]
    if not found:
        known = {candidate.declaration.dataset.alias for candidate in candidates}
        fix = shorten(suggest(alias, known), 300) if known else "declare a Dataset"
        raise DepotError(where, f'there is no dataset "{shorten(alias)}"', fix=fix)
    return found


def one(candidates: Sequence[T], alias: str, where: str, options: Callable[[T], str]) -> T:
    """`options` gives the command-line options that single a candidate out."""
    found = matching(candidates, alias, where)
    if len(found) > 1:
        problem = f'"{alias}" is ambiguous: {len(found)} datasets have that alias'
        raise DepotError(where, problem, fix="add " + ", or ".join(map(options, found)))
    return found[0]
