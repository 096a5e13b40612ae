"""Plans how a table becomes the one that a package declares, without losing or misreading a row.

Apart from declared renames and drops, a plan only adds and widens. Whatever the table has beyond the declaration
stays, so an older package still deploys.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from depot_core.errors import Code, DepotError
from depot_core.steps import Refusal, Step
from depot_core.tables import column_changes, name_mapping, steps
from depot_core.tables.deployed import Deployed, note_text
from depot_core.tables.layout import is_always_present
from depot_core.tables.spec import NOTED, TableSpec
from depot_core.tables.types import NESTED_KINDS, Field, Type, walk

SET_ASIDE = "_rolled_back_"
"""In the name of a column that a rollback had to move out of another's way."""


@dataclass(frozen=True)
class Plan:
    spec: TableSpec
    """The declaration, with any partitioning or sort order of an engine's that stays."""
    creates: bool
    columns: tuple[Field, ...]
    """The columns once the plan is carried out. New fields have no id yet."""
    changes: list[Step] = field(default_factory=list)
    """What one commit does. Empty when the table already matches."""
    refusals: list[Refusal] = field(default_factory=list)
    notices: list[Step] = field(default_factory=list)
    """Differences that no deploy changes."""
    mismatches: list[Refusal] = field(default_factory=list)
    """What matters to a dataset that only checks: a missing table or column, or a type that does not fit."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def steps(self) -> list[Step]:
        return [*self.refusals, *self.changes, *self.notices]


def plan(wanted: TableSpec, deployed: Deployed | None, previous: TableSpec | None = None) -> Plan:
    """`previous` is the table as the deployed package declares it."""
    if deployed is None:
        return evolve(wanted, None, previous)
    changed, first = column_changes.plan(wanted, deployed, previous)
    # A layout that an engine has put in place of the declared one is not Depot's to remove.
    for layout in ("partition_by", "sort_by", "identifier_fields"):
        if previous and getattr(previous, layout) != getattr(deployed.spec, layout):
            previous = replace(previous, **dict[str, Any]({layout: ()}))
    rest = evolve(wanted, changed, previous)
    changes, refusals = [s for s in first if not isinstance(s, Refusal)], [s for s in first if isinstance(s, Refusal)]
    mapping = (
        None if name_mapping.PROPERTY in wanted.properties else deployed.spec.properties.get(name_mapping.PROPERTY)
    )
    for path in () if refusals else name_mapping.taken(mapping, deployed.spec.columns, rest.columns):
        problem = "files that were imported into the table use that name for another column, so they would be misread"
        fix = f"choose another name. Or have an engine rewrite those files, and remove {name_mapping.PROPERTY}"
        refusals.append(column_changes.refusal(wanted.name, path, problem, fix))
    # What follows from a refused rename is only noise.
    later = [] if refusals else rest.changes
    return replace(rest, changes=[*changes, *later, *note(deployed, wanted.notes)], refusals=refusals or rest.refusals)


def note(deployed: Deployed, notes: frozenset[str]) -> list[Step]:
    """Makes the table list exactly these hints as applied."""
    have, after = deployed.spec, note_text(notes) if notes else None
    return [] if have.properties.get(NOTED) == after else [steps.NoteHints(have.name, after)]


def evolve(wanted: TableSpec, deployed: Deployed | None, previous: TableSpec | None = None) -> Plan:
    """As `plan`, but it passes over the declaration's renames and drops."""
    name = wanted.name
    if deployed is None:
        fix = "create it, or remove it from the package"
        error = DepotError(f'Table "{name}"', "it does not exist", fix=fix, code=Code.NOT_FOUND)
        create = steps.CreateTable(name, len(wanted.columns), again=previous is not None)
        return Plan(wanted, True, wanted.columns, [create], mismatches=[Refusal("schema", "tables", name, error)])
    have = deployed.spec
    # An engine may have partitioned or sorted the table. Depot removes a layout only if Depot had declared it.
    if not (wanted.partition_by or (previous and previous.partition_by)):
        wanted = replace(wanted, partition_by=have.partition_by)
    if not (wanted.sort_by or (previous and previous.sort_by)):
        wanted = replace(wanted, sort_by=have.sort_by)
    if not (wanted.identifier_fields or (previous and previous.identifier_fields)):
        wanted = replace(wanted, identifier_fields=have.identifier_fields)
    merge = _Merge(deployed, previous)
    columns = merge.fields(wanted.columns, have.columns, prefix="")
    changes, present = merge.changes, have.iceberg_properties
    if wanted.format_version > have.format_version:
        changes.append(steps.RaiseFormat(name, have.format_version, wanted.format_version))
    if wanted.partition_by != have.partition_by:
        changes.append(steps.SetPartitioning(name, have.partition_by, wanted.partition_by))
    if wanted.sort_by != have.sort_by:
        changes.append(steps.SetSortOrder(name, have.sort_by, wanted.sort_by))
    if wanted.identifier_fields != have.identifier_fields:
        changes.append(steps.SetIdentifier(name, have.identifier_fields, wanted.identifier_fields))
        for path in (path for path in wanted.identifier_fields if not is_always_present(columns, path)):
            problem = "it cannot be an identifier field, because it is optional in the table"
            merge.refusals.append(column_changes.refusal(name, path, problem, "take it out of identifier_fields"))
    for key, value in wanted.iceberg_properties.items():
        if present.get(key) != value:
            changes.append(steps.SetProperty(name, key, present.get(key), value))
    if name_mapping.PROPERTY not in wanted.properties and name_mapping.extended(
        present.get(name_mapping.PROPERTY), have.columns
    ):
        changes.append(steps.MapNames(name))
    return Plan(wanted, False, columns, changes, merge.refusals, merge.notices, merge.mismatches)


def widens(old: Type, new: Type) -> bool:
    """Whether Iceberg reads values written as `old` correctly once the column is `new`."""
    if old.kind == new.kind == "decimal":
        # Another scale would move the point in the files' stored bounds, and filters would silently miss rows.
        return new.parameters[0] > old.parameters[0] and new.parameters[1] == old.parameters[1]
    if old.kind == "unknown":
        return new.kind not in NESTED_KINDS | {"unknown"}
    return (old.kind, new.kind) in {("int", "long"), ("float", "double")}


class _Merge:
    """Lays declared fields over deployed ones, and notes each difference."""

    def __init__(self, deployed: Deployed, previous: TableSpec | None) -> None:
        self._deployed, self._table = deployed, deployed.spec.name
        self._declared_before = {path for path, _ in walk(previous.columns if previous else ())}
        self._earlier_hints = previous.hints if previous else ()
        self.changes: list[Step] = []
        self.notices: list[Step] = []
        self.refusals: list[Refusal] = []
        self.mismatches: list[Refusal] = []

    def fields(self, wanted: Sequence[Field], have: Sequence[Field], prefix: str) -> tuple[Field, ...]:
        merged = {part.name: part for part in have}
        spellings = {part.name.lower(): part.name for part in have}
        declared = {part.name for part in wanted}
        renamed = {
            old: part.name
            for part in have
            if part.name not in declared and SET_ASIDE not in part.name
            for old in self._deployed.former_names(part)
        }
        # A table that was created under the new names has no history of the old ones.
        for hint in self._earlier_hints:
            if hint.parent == prefix and hint.ends_as in merged and hint.ends_as not in declared:
                renamed[hint.name] = str(hint.ends_as)
        for part in wanted:
            path = prefix + part.name
            if part.name in merged:
                merged[part.name] = self._field(part, merged[part.name], path)
            else:
                self._add(part, path, spellings.get(part.name), renamed.get(part.name))
                merged[part.name] = part
        return tuple(merged.values())

    def _add(self, wanted: Field, path: str, other_spelling: str | None, renamed_to: str | None) -> None:
        self.mismatches.append(self._error(path, "it does not exist", "add it, or remove it from the package"))
        if other_spelling:
            problem = f'the table has "{other_spelling}", and engines cannot tell the two apart'
            self._refuse(path, problem, f'add "{other_spelling}": "{wanted.name}" to renamed_columns, or leave it out')
        elif renamed_to:
            problem = f'it has been renamed to "{renamed_to}", so adding it would make an empty twin'
            back = f'"{renamed_to}": "{wanted.name}"'
            fix = f'declare "{renamed_to}" in its place. To rename it back, add {back} to renamed_columns. '
            fix += "If that entry has acted before, first deploy once without it"
            self._refuse(path, problem, fix)
        elif path in self._deployed.partition_names:
            self._refuse(path, "the table has a partition field of that name", "give the column another name")
        elif wanted.required:
            problem = "a new column cannot be required, because existing rows have no value for it"
            self._refuse(path, problem, "remove the ! to make it optional")
        else:
            self.changes.append(steps.AddColumn(self._table, path, wanted.declaration, path in self._declared_before))

    def _field(self, wanted: Field, have: Field, path: str) -> Field:
        merged = replace(have, type=self._type(wanted.type, have, path))
        if have.required and not wanted.required:
            self.changes.append(steps.MakeOptional(self._table, path))
            merged = replace(merged, required=False)
            if any(f"{each}.".startswith(f"{path}.") for each in self._deployed.spec.identifier_fields):
                problem = "it cannot become optional, because the table's identifier fields need it"
                self._refuse(path, problem, "keep the !, or deploy other identifier_fields first")
        if wanted.description not in (None, have.description or ""):
            self.changes.append(steps.DescribeColumn(self._table, path, have.description))
            merged = replace(merged, description=wanted.description or None)
        return merged

    def _type(self, wanted: Type, present: Field, path: str) -> Type:
        have = present.type
        if wanted.kind == have.kind and have.kind in NESTED_KINDS:
            before = len(self.changes) + len(self.refusals)
            merged = replace(have, fields=self.fields(wanted.fields[:1], have.fields, f"{path}."))
            if have.kind == "map" and len(self.changes) + len(self.refusals) > before:
                problem = f"a map's key cannot change, from {have.fields[0].type} to {wanted.fields[0].type}"
                self._refuse(path, problem, "keep the key's type, and add a column of another name for the new map")
            return replace(have, fields=self.fields(wanted.fields[1:], merged.fields, f"{path}."))
        if wanted == have or widens(wanted, have):
            if wanted != have and present.id in self._deployed.widened_by_others:
                self.notices.append(steps.KeepWiderColumn(self._table, path, str(wanted), str(have)))
            return have
        problem = f"it is {have} in the table and {wanted} in the package"
        self.mismatches.append(self._error(path, problem, f"declare it as {have}"))
        if widens(have, wanted):
            self.changes.append(steps.WidenColumn(self._table, path, present, str(wanted)))
            return wanted
        self._refuse(
            path,
            f"its type cannot change from {have} to {wanted}, because existing rows would be misread",
            f"keep {have}, and add a column of another name for the {wanted} values",
        )
        return have

    def _refuse(self, path: str, problem: str, fix: str) -> None:
        self.refusals.append(self._error(path, problem, fix))

    def _error(self, path: str, problem: str, fix: str) -> Refusal:
        return column_changes.refusal(self._table, path, problem, fix)
