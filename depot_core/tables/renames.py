"""Finds what looks like a rename between two versions of a package. Depot never acts on such a guess: it only warns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from depot_core.tables.evolution import widens
from depot_core.tables.moves import Move
from depot_core.tables.plan import PackagePlan
from depot_core.tables.spec import TableSpec
from depot_core.tables.steps import LooksRenamed
from depot_core.tables.types import Field

_LOOKS_ALIKE = 0.6
_NEIGHBOURS = 4
"""A lost name is compared with this many of the gained ones on each side of its place, so that the time is linear."""


def plan(old: Sequence[TableSpec], planned: PackagePlan, present: Collection[str]) -> Iterator[LooksRenamed]:
    """An old name that the catalog no longer has is no finding, since a hint or an engine has dealt with it."""
    staying = {each.origin for each in planned.tables} | {s.source for s in planned.moves if isinstance(s, Move)}
    left = (spec for spec in old if spec.name not in staying and spec.name in present)
    gone = {spec.name: {column.name for column in spec.columns} for spec in left}
    for each in planned.tables:
        spec = each.want
        if each.previous and each.origin:
            yield from _columns(spec.name, each.previous.columns, spec.columns, each.shape.columns, "")
        elif each.shape.creates and not each.previous:
            names = {column.name for column in spec.columns}
            shares = {table: len(columns & names) / len(columns) for table, columns in gone.items()}
            if shares and shares[twin := max(shares, key=shares.__getitem__)] >= _LOOKS_ALIKE:
                del gone[twin]
                yield LooksRenamed(twin, None, spec.name)


def _columns(
    table: str, old: Sequence[Field], new: Sequence[Field], have: Sequence[Field], prefix: str
) -> Iterator[LooksRenamed]:
    """`have` is the table once the deploy is done. The fields that it adds have no id."""
    before, after = ({part.name: part for part in fields} for fields in (old, new))
    present = {part.name: part for part in have if part.id is not None}
    for name, part in before.items():
        if name in after and name in present and part.type.kind == after[name].type.kind:
            inner = (part.type.fields, after[name].type.fields, present[name].type.fields)
            yield from _columns(table, *inner, f"{prefix}{name}.")
    gained = [part for part in new if part.name not in before and part.name not in present]
    by_kind = defaultdict[str, dict[str, Field]](dict)
    for part in gained:
        by_kind[part.type.kind][part.name] = part
    for place, lost in enumerate(part for part in old if part.name not in after and part.name in present):
        # A type that could hold the same values is enough wherever the new column stands, so one of each type counts.
        candidates = [next(iter(parts.values())) for parts in by_kind.values() if parts]
        candidates += gained[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        likeness = {
            part.name: (_likeness(lost, part), part) for part in candidates if part.name in by_kind[part.type.kind]
        }
        score, twin = max(likeness.values(), key=lambda scored: scored[0], default=(0.0, lost))
        if score >= _LOOKS_ALIKE:
            del by_kind[twin.type.kind][twin.name]
            yield LooksRenamed(table, prefix + lost.name, twin.name)


def _likeness(old: Field, new: Field) -> float:
    fits = old.type.kind == new.type.kind or widens(old.type, new.type)
    return fits + SequenceMatcher(None, old.name, new.name).ratio()
