"""A table as the catalog has it, as far as a planner needs to know."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from depot_core.tables.layout import Term
from depot_core.tables.spec import NAMES, NOTED, TableSpec
from depot_core.tables.types import Field, walk


@dataclass(frozen=True, kw_only=True)
class Deployed:
    spec: TableSpec
    uuid: str = ""
    """Empty for a table that is only assumed. Such a table may have columns that no package declares any more."""
    snapshot_id: int | None = None
    partition_names: frozenset[str] = frozenset()
    """The names of its partition fields, past ones too. A new column cannot take one."""
    partition_sources: frozenset[int | None] = frozenset()
    """The fields that its partitioning uses, or once used."""
    widened_by_others: frozenset[int] = frozenset()
    """The fields that have a wider type than they once had, and did not get it from Depot."""
    history: Mapping[int | None, Sequence[str]] = field(default_factory=dict)
    """By field id, the names that it has had, oldest first. Dropped fields are among them."""

    @classmethod
    def as_declared(cls, spec: TableSpec) -> "Deployed":
        columns = _numbered(spec.columns, count(1))
        ids = {path: part.id for path, part in walk(columns)}
        renames = (hint for hint in spec.hints if hint.ends_as)
        noted = {NOTED: note_text(spec.notes)} if spec.notes else {}
        bare = replace(spec, renamed_from=None, renamed_columns={}, dropped_columns=())
        return cls(
            spec=replace(bare, columns=columns, properties={**spec.properties, **noted}),
            partition_names=frozenset(term.partition_name for term in spec.partition_by),
            partition_sources=frozenset(ids[term.column] for term in spec.partition_by),
            history={ids[f"{hint.parent}{hint.ends_as}"]: (hint.name, str(hint.ends_as)) for hint in renames},
        )

    @property
    def notes(self) -> frozenset[str]:
        """A value that somebody has spoiled counts as empty. The schema's history then tells what has been done."""
        try:
            return frozenset(map(str, json.loads(self.spec.properties.get(NOTED, "[]"))))
        except (ValueError, TypeError):
            return frozenset()

    @property
    def table_names(self) -> list[str]:
        """Those that the table is known to have had."""
        return self.spec.properties.get(NAMES, "").split()

    def named(self, name: str) -> "Deployed":
        return self if name == self.spec.name else replace(self, spec=replace(self.spec, name=name))

    def former_names(self, part: Field) -> set[str]:
        return set(self.history.get(part.id, ())) - {part.name}

    def last_name(self, part: Field) -> str | None:
        """What it was called before its present name. A rename that was taken back does not count."""
        names: list[str] = []
        for name in (*self.history.get(part.id, ()), part.name):
            names = [*names[: names.index(name)], name] if name in names else [*names, name]
        return names[-2] if len(names) > 1 else None

    def with_columns(self, columns: tuple[Field, ...]) -> "Deployed":
        """The same table with fields renamed, dropped or put back. Its layout follows the new names."""
        spec, now = self.spec, {part.id: path for path, part in walk(columns)}
        paths = {path: now.get(part.id, path) for path, part in walk(spec.columns)}

        def moved(term: Term) -> Term:
            return replace(term, column=paths.get(term.column, term.column))

        changed = replace(
            spec,
            columns=columns,
            partition_by=tuple(map(moved, spec.partition_by)),
            sort_by=tuple(replace(key, term=moved(key.term)) for key in spec.sort_by),
            identifier_fields=tuple(sorted(paths[path] for path in spec.identifier_fields)),
        )
        return replace(self, spec=changed)


def note_text(notes: frozenset[str]) -> str:
    return json.dumps(sorted(notes))


def _numbered(fields: Sequence[Field], ids: Iterator[int]) -> tuple[Field, ...]:
    return tuple(
        replace(part, id=next(ids), type=replace(part.type, fields=_numbered(part.type.fields, ids))) for part in fields
    )
