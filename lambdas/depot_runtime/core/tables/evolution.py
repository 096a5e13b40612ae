"""Plans how a table becomes the one that a package declares, without losing or misreading a row.

A plan only ever adds and widens. Whatever the table has beyond the declaration stays, so an older package still
deploys and a rollback works.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables.spec import TableSpec
from depot_runtime.core.tables.types import NESTED_KINDS, Field, Type

_LOOKS_ALIKE = 0.6


@dataclass(frozen=True)
class Deployed:
    """A table as the catalog has it."""

    spec: TableSpec
    partition_names: frozenset[str] = frozenset()
    """The names of its partition fields, past ones too. A new column cannot take one."""
    identifier_ids: frozenset[int] = frozenset()
    """The fields that an engine has made its key, which must stay required."""


@dataclass(frozen=True)
class Plan:
    spec: TableSpec
    """The declaration."""
    creates: bool
    columns: tuple[Field, ...]
    """The columns once the plan is carried out. New fields have no id yet."""
    changes: list[str] = field(default_factory=list)
    """In words. Empty when the table already matches."""
    refusals: list[DepotError] = field(default_factory=list)
    mismatches: list[DepotError] = field(default_factory=list)
    """What matters to a dataset that only checks: a missing table or column, or a type that does not fit."""

    @property
    def name(self) -> str:
        return self.spec.name


def plan(wanted: TableSpec, deployed: Deployed | None) -> Plan:
    if deployed is None:
        fix = "create it, or remove it from the package"
        missing = DepotError(f'Table "{wanted.name}"', "it does not exist", fix=fix)
        return Plan(wanted, True, wanted.columns, ["create the table"], mismatches=[missing])
    have = deployed.spec
    merge = _Merge(deployed)
    columns = merge.fields(wanted.columns, have.columns, prefix="")
    changes = merge.changes
    if wanted.format_version > have.format_version:
        changes.append(f"raise the format version from {have.format_version} to {wanted.format_version}")
    if wanted.partition_by != have.partition_by:
        changes.append(f"partition by {', '.join(map(str, wanted.partition_by)) or 'nothing'}")
    if wanted.sort_by != have.sort_by:
        changes.append(f"sort by {', '.join(map(str, wanted.sort_by)) or 'nothing'}")
    changes.extend(f"set the property {key}" for key in changed_properties(wanted, have))
    return Plan(wanted, False, columns, changes, merge.refusals, merge.mismatches)


def changed_properties(wanted: TableSpec, have: TableSpec) -> dict[str, str]:
    present = have.iceberg_properties
    return {key: value for key, value in wanted.iceberg_properties.items() if present.get(key) != value}


def raise_any(errors: Sequence[DepotError]) -> None:
    """Raise the first error, naming the places of the others so that one attempt shows them all."""
    if errors:
        first, *others = errors
        more = f" (see also {'; '.join(error.where for error in others)})" if others else ""
        raise DepotError(first.where, first.problem + more, fix=first.fix)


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

    def __init__(self, deployed: Deployed) -> None:
        self._deployed = deployed
        self.changes: list[str] = []
        self.refusals: list[DepotError] = []
        self.mismatches: list[DepotError] = []

    def fields(self, wanted: Sequence[Field], have: Sequence[Field], prefix: str) -> tuple[Field, ...]:
        merged = {part.name: part for part in have}
        spellings = {part.name.lower(): part.name for part in have}
        for part in wanted:
            path = prefix + part.name
            if part.name in merged:
                merged[part.name] = self._field(part, merged[part.name], path)
            else:
                self._add(part, path, spellings.get(part.name))
                merged[part.name] = part
        return tuple(merged.values())

    def _add(self, wanted: Field, path: str, other_spelling: str | None) -> None:
        self.changes.append(f"add the column {path} {wanted.declaration}")
        self.mismatches.append(self._error(path, "it does not exist", "add it, or remove it from the package"))
        if other_spelling:
            problem = f'the table has "{other_spelling}", and engines cannot tell the two apart'
            self._refuse(path, problem, "rename that column to lower case with an engine, or leave it undeclared")
        elif path in self._deployed.partition_names:
            self._refuse(path, "the table has a partition field of that name", "give the column another name")
        elif wanted.required:
            problem = "a new column cannot be required, because existing rows have no value for it"
            self._refuse(path, problem, "remove the ! to make it optional")

    def _field(self, wanted: Field, have: Field, path: str) -> Field:
        merged = replace(have, type=self._type(wanted.type, have.type, path))
        if have.required and not wanted.required:
            self.changes.append(f"make the column {path} optional")
            merged = replace(merged, required=False)
            if self._holds_identifier(have):
                problem = "it cannot become optional, because the table's identifier fields need it"
                self._refuse(path, problem, "keep the !, or drop the identifier fields with an engine first")
        if wanted.description and wanted.description != have.description:
            self.changes.append(f"describe the column {path}")
            merged = replace(merged, description=wanted.description)
        return merged

    def _type(self, wanted: Type, have: Type, path: str) -> Type:
        if wanted.kind == have.kind and have.kind in NESTED_KINDS:
            before = len(self.changes)
            merged = replace(have, fields=self.fields(wanted.fields[:1], have.fields, f"{path}."))
            if have.kind == "map" and len(self.changes) > before:
                problem = f"a map's key cannot change, from {have.fields[0].type} to {wanted.fields[0].type}"
                self._refuse(path, problem, "keep the key's type, and add a column of another name for the new map")
            return replace(have, fields=self.fields(wanted.fields[1:], merged.fields, f"{path}."))
        if wanted == have or widens(wanted, have):
            return have
        problem = f"it is {have} in the table and {wanted} in the package"
        self.mismatches.append(self._error(path, problem, f"declare it as {have}"))
        if widens(have, wanted):
            self.changes.append(f"widen the column {path} from {have} to {wanted}")
            return wanted
        self._refuse(
            path,
            f"its type cannot change from {have} to {wanted}, because existing rows would be misread",
            f"keep {have}, and add a column of another name for the {wanted} values",
        )
        return have

    def _holds_identifier(self, part: Field) -> bool:
        return part.id in self._deployed.identifier_ids or any(map(self._holds_identifier, part.type.fields))

    def _refuse(self, path: str, problem: str, fix: str) -> None:
        self.refusals.append(self._error(path, problem, fix))

    def _error(self, path: str, problem: str, fix: str) -> DepotError:
        return DepotError(f'Table "{self._deployed.spec.name}", column "{path}"', problem, fix=fix)


def breaking_changes(old: Sequence[TableSpec], new: Sequence[TableSpec]) -> list[DepotError]:
    """What a deploy of `new` over `old` would refuse, and each addition that looks like a rename."""
    before, after = {spec.name: spec for spec in old}, {spec.name: spec for spec in new}
    gone = [spec for spec in old if spec.name not in after]
    found = []
    for spec in new:
        if previous := before.get(spec.name):
            names = frozenset(term.partition_name for term in previous.partition_by)
            found += plan(spec, Deployed(previous, names)).refusals
            found += _renamed_columns(spec.name, previous.columns, spec.columns, prefix="")
        elif twin := next((other for other in gone if _similar_tables(other, spec)), None):
            gone.remove(twin)
            found.append(
                DepotError(
                    f'Table "{twin.name}"',
                    f'it looks renamed to "{spec.name}", which would be a new, empty table beside it',
                    fix=f'keep the name "{twin.name}", or rename the table with an engine before you deploy',
                )
            )
    return found


def _similar_tables(old: TableSpec, new: TableSpec) -> bool:
    before, after = ({column.name for column in spec.columns} for spec in (old, new))
    return len(before & after) >= _LOOKS_ALIKE * len(before)


def _renamed_columns(table: str, old: Sequence[Field], new: Sequence[Field], prefix: str) -> Iterator[DepotError]:
    before, after = {part.name: part for part in old}, {part.name: part for part in new}
    added = [part for part in new if part.name not in before]
    for part in old:
        if part.name in after:
            if part.type.kind == after[part.name].type.kind:
                inner = f"{prefix}{part.name}."
                yield from _renamed_columns(table, part.type.fields, after[part.name].type.fields, inner)
            continue
        twin = max(added, key=lambda other: _likeness(part, other), default=None)
        if twin and _likeness(part, twin) >= _LOOKS_ALIKE:
            added.remove(twin)
            yield DepotError(
                f'Table "{table}", column "{prefix}{part.name}"',
                f'it looks renamed to "{twin.name}", which would be a new, empty column beside it',
                fix=f'keep the name "{part.name}", or rename the column with an engine before you deploy',
            )


def _likeness(old: Field, new: Field) -> float:
    """A type that could hold the same values is enough, and so is a similar name."""
    fits = old.type.kind == new.type.kind or widens(old.type, new.type)
    return fits + SequenceMatcher(None, old.name, new.name).ratio()
