"""Plans a table's declared renames and drops of columns. A hint that the table has noted never acts again."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from depot_core.errors import Code, DepotError, suggest
from depot_core.steps import Description, Refusal, Step
from depot_core.tables.deployed import Deployed
from depot_core.tables.hints import Hint
from depot_core.tables.spec import TableSpec
from depot_core.tables.types import Field, Type, walk


@dataclass(frozen=True)
class RenameColumn(Step):
    table: str
    path: str
    to: str

    def describe(self) -> Description:
        return Description(
            kind="rename-column",
            link="tables",
            object=f"{self.table}.{self.path}",
            summary=f'rename the column to "{self.to}", with its values. Queries that use the old name stop working',
            found=f'the column "{self.path}" of "{self.table}" has not been renamed to "{self.to}"',
        )


@dataclass(frozen=True)
class DropColumn(Step):
    table: str
    path: str

    def describe(self) -> Description:
        return Description(
            kind="drop-column",
            link="tables",
            object=f"{self.table}.{self.path}",
            summary="drop the column, with its values",
            found=f'the column "{self.path}" of "{self.table}" has not been dropped',
            loss="column",
            data=self.table,
            fix="take it out of dropped_columns, unless its values may go. A column that is only left out stays",
        )


def plan(wanted: TableSpec, deployed: Deployed, previous: TableSpec | None) -> tuple[Deployed, list[Step]]:
    """The table as it is once the hints have acted, and the steps and refusals that lead there."""
    if not wanted.hints:
        return deployed, []
    planner = _Planner(wanted, deployed, previous)
    return deployed.with_columns(planner.fields(deployed.spec.columns, "")), planner.steps


class _Planner:
    def __init__(self, wanted: TableSpec, deployed: Deployed, previous: TableSpec | None) -> None:
        self._table, self._deployed, self._declared = wanted.name, deployed, dict(walk(wanted.columns))
        self._hints = defaultdict[str, list[Hint]](list)
        for hint in wanted.hints:
            self._hints[hint.parent].append(hint)
        # An engine that makes the table anew loses its notes. A drop that has been deployed must still not act again.
        self._deployed_before = previous.notes if previous else frozenset()
        self._noted = deployed.notes | {each.note for each in wanted.hints if not each.to} & self._deployed_before
        self._noted -= set(_new_drops(wanted, deployed))
        live = {part.id for _, part in walk(deployed.spec.columns)}
        self._dropped_names = {name for id_, names in deployed.history.items() if id_ not in live for name in names}
        self.steps: list[Step] = []

    def fields(self, have: Sequence[Field], parent: str) -> tuple[Field, ...]:
        hints = self._hints[parent]
        if pending := {hint.name: hint for hint in hints if hint.note not in self._noted}:
            have = self._changed([*have, *self._assumed(have, pending, parent)], pending, hints, parent)
        return tuple(
            replace(part, type=replace(part.type, fields=self.fields(part.type.fields, f"{parent}{part.name}.")))
            for part in have
        )

    def _changed(self, have: list[Field], pending: dict[str, Hint], hints: list[Hint], parent: str) -> list[Field]:
        live, renames = {part.name: part for part in have}, {(each.name, each.ends_as) for each in hints}
        # The schema's history shows that these have been renamed already, by an engine or by an earlier deploy.
        finished = {
            last: part for part in have if (last := self._deployed.last_name(part)) if (last, part.name) in renames
        }
        ends: dict[str, str | None] = {name: name for name in live}
        for name, hint in pending.items():
            if name in live and name in finished and (other := pending.get(finished[name].name)) and other.to:
                problem = "the table's history shows these names swapped already, so Depot cannot tell what is meant"
                self._refuse(
                    parent + name, problem, "remove the entries if that is done, or else rename through a spare name"
                )
            elif name in live and name not in finished and (hint.to or live[name] not in finished.values()):
                ends[name] = hint.ends_as or _heir_of(hint, pending, live)
        reached = {
            end for name, end in ends.items() if end != name or (name in pending and pending[name].ends_as == end)
        }
        reached |= {
            part.name for part in have for old in self._deployed.former_names(part) if (old, part.name) in renames
        }
        passed = {step.to for name in live for step in _chain(name, pending)} | self._dropped_names
        for name, hint in pending.items():
            was_there = name in live or any(name in self._deployed.former_names(part) for part in have)
            done = hint.ends_as in reached if hint.ends_as else was_there or name in passed
            if not done and hint.note not in self._deployed_before:
                what = "renamed_columns" if hint.to else "dropped_columns"
                fix = f"if this environment skipped a version, deploy that first. Or correct it: {suggest(name, live)}"
                self._refuse(parent + name, f"it is in {what}, but the table has no such column", fix)
        takers = defaultdict[str | None, list[str]](list)
        for name, end in ends.items():
            takers[end].append(name)
        for name, end in ends.items():
            if end is None:
                self._drop(live[name], parent + name)
            elif end != name:
                self._rename(live[name], parent + name, end, next((n for n in takers[end] if n != name), None))
        return [replace(part, name=end) for part in have if (end := ends[part.name])]

    def _assumed(self, have: Sequence[Field], pending: dict[str, Hint], parent: str) -> Iterator[Field]:
        """Without the catalog, a hint may well be about a column that an earlier package left out."""
        names = {part.name for part in have}
        # But if a declared column vanishes with no hint, a hint that matches nothing is a mistyped one.
        if not self._deployed.uuid and all(name in pending or parent + name in self._declared for name in names):
            arriving = names | {hint.ends_as for name, hint in pending.items() if name in names}
            for name, hint in pending.items():
                if name not in names and not (hint.ends_as and hint.ends_as in arriving):
                    arriving.add(hint.ends_as)
                    yield replace(
                        self._declared.get(f"{parent}{hint.ends_as}", Field("", Type("string"))), name=name, id=-1
                    )

    def _rename(self, part: Field, path: str, to: str, rival: str | None) -> None:
        """`rival` is another column that would end up under the same name."""
        if rival not in (None, to):
            problem = f'both it and "{rival}" would be renamed to "{to}"'
            self._refuse(path, problem, "drop the one that is not needed in a deploy of its own, or rename only one")
        elif rival:
            fix = f'if that other column is not needed, add "{to}" to dropped_columns. Or else choose another name'
            self._refuse(
                path, f'it cannot be renamed to "{to}", because the table has another column of that name', fix
            )
        elif to in self._deployed.partition_names - self._deployed.former_names(part):
            self._refuse(path, f'the table has a partition field called "{to}"', "give the column another name")
        else:
            self.steps.append(RenameColumn(self._table, path, to))

    def _drop(self, part: Field, path: str) -> None:
        spec, within = self._deployed.spec, {inner.id for _, inner in walk([part])}
        paths = {each for each, inner in walk(spec.columns) if inner.id in within}
        if within & self._deployed.partition_sources:
            problem = "it cannot be dropped, because the table is or was partitioned by it, and engines need it to read"
            self._refuse(path, problem, "take it out of dropped_columns. Left out of the package, it stays")
        elif paths & {key.term.column for key in spec.sort_by}:
            self._refuse(
                path, "it cannot be dropped, because the table is sorted by it", "deploy another sort_by first"
            )
        elif paths & set(spec.identifier_fields):
            problem = "it cannot be dropped, because it is one of the table's identifier fields"
            self._refuse(path, problem, "deploy other identifier_fields first")
        else:
            self.steps.append(DropColumn(self._table, path))

    def _refuse(self, path: str, problem: str, fix: str) -> None:
        self.steps.append(refusal(self._table, path, problem, fix))


def _chain(name: str | None, pending: Mapping[str, Hint]) -> Iterator[Hint]:
    """The hints that act on a column, one after the other."""
    seen = set()
    while name not in seen and (hint := pending.get(name or "")):
        seen.add(name)
        yield hint
        name = hint.to


def _heir_of(hint: Hint, pending: Mapping[str, Hint], live: Container[str]) -> str | None:
    """If a column's new name is dropped, and another column has that name now, the drop is of that other one."""
    return next((step.to for step in _chain(hint.name, pending) if step.to and step.to in live), None)


def _new_drops(wanted: TableSpec, deployed: Deployed) -> Iterator[str]:
    """A drop that made room for a renamed column is a new drop, of that column, once the package loses the rename."""
    live, given_up = dict(walk(deployed.spec.columns)), deployed.notes - wanted.notes
    for drop in wanted.hints:
        if drop.to is None and (heir := live.get(drop.parent + drop.name)):
            paths = (drop.path.removesuffix(drop.name) + old for old in deployed.former_names(heir))
            if any(Hint(path=path, to=drop.name).note in given_up for path in paths):
                yield drop.note


def refusal(table: str, path: str, problem: str, fix: str) -> Refusal:
    error = DepotError(f'Table "{table}", column "{path}"', problem, fix=fix, code=Code.UNSAFE_CHANGE)
    return Refusal("schema", "tables", f"{table}.{path}", error)
