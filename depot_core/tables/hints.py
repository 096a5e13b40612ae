"""A table's declared renames and drops of columns, which the code calls hints, and how they are checked at synth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from depot_core import validate
from depot_core.errors import DepotError, suggest
from depot_core.tables.types import Field

MAX_HINTS = 2000


@dataclass(frozen=True, kw_only=True)
class Hint:
    """Renames a column or a struct's field, or drops it."""

    path: str
    """As the package writes it."""
    to: str | None
    """The new name, without its parents'. None for a drop."""
    parent: str = ""
    """The declared path of the struct around it, with a dot at its end. Empty for a column."""
    ends_as: str | None = None
    """The declared name that it has once later hints have acted too. None if it ends up dropped."""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def note(self) -> str:
        """How a table notes that the hint has been applied. It is a stored form."""
        return f"drop {self.path}" if self.to is None else f"rename {self.path} to {self.to}"


def parse_renames(declared: object, where: str) -> dict[str, str]:
    found = {}
    with validate.collecting() as at:
        for old, new in validate.mapping(declared, where, MAX_HINTS).items():
            with at(old):
                path, (parent, _, name) = _path(old, where), validate.text(new, where).rpartition(".")
                if parent not in ("", path.rpartition(".")[0]):
                    problem = f"{validate.show(path)} would move into another struct, which Iceberg cannot do"
                    raise DepotError(where, problem, fix="give only the field's new name")
                if (name := validate.name(name, where)) == path.rpartition(".")[2]:
                    raise DepotError(where, f"{validate.show(path)} is renamed to itself", fix="remove that entry")
                found[path] = name
    return dict(sorted(found.items()))


def parse_drops(declared: object, where: str) -> tuple[str, ...]:
    return tuple(sorted({_path(each, where) for each in validate.sequence(declared, where, MAX_HINTS)}))


def resolve(columns: Sequence[Field], renames: Mapping[str, str], drops: Sequence[str], where: str) -> list[Hint]:
    """Ties each hint to the declared columns. A parent may go by its old name or by its new one."""
    hints = [*(Hint(path=path, to=to) for path, to in renames.items()), *(Hint(path=path, to=None) for path in drops)]
    placed: dict[tuple[str, str], Hint] = {}
    declared: dict[str, set[str]] = {}
    for hint in sorted(hints, key=lambda each: each.path.count(".")):
        parent, fields, kind = "", columns, "struct"
        for name in hint.path.split(".")[:-1]:
            siblings = {part.name: part for part in fields}
            if (found := name if name in siblings else _follow(placed, parent, name, set(siblings))) not in siblings:
                kind = "nothing"
                break
            parent, fields, kind = f"{parent}{found}.", siblings[found].type.fields, siblings[found].type.kind
        if kind != "struct":
            problem = f"{validate.show(hint.path)} is not a column, or a field of one of the table's structs"
            raise DepotError(where, problem, fix="correct the path, or remove the entry")
        if (parent, hint.name) in placed:
            problem = f"{validate.show(hint.path)} is renamed or dropped twice"
            raise DepotError(where, problem, fix="keep one of the two entries")
        placed[parent, hint.name] = replace(hint, parent=parent)
        declared[parent] = {part.name for part in fields}
    targets = {(hint.parent, hint.to) for hint in placed.values()}
    return [_ended(hint, placed, declared[hint.parent], targets, where) for hint in placed.values()]


def _ended(
    hint: Hint,
    placed: Mapping[tuple[str, str], Hint],
    declared: set[str],
    targets: set[tuple[str, str | None]],
    where: str,
) -> Hint:
    if hint.to is None:
        if hint.name in declared and (hint.parent, hint.name) not in targets:
            fix = "take it out of columns. To use the name again, wait until every environment has dropped it"
            raise DepotError(where, f"{validate.show(hint.path)} is both declared and dropped", fix=fix)
        return hint
    end = _follow(placed, hint.parent, hint.name, declared)
    if end is not None and end not in declared:
        problem = f"{validate.show(hint.path)} is renamed to {validate.show(end)}, which the table does not declare"
        fix = f"write the old name first, and the new one second; {suggest(end, declared)}"
        if hint.name in declared:
            fix = f'call it "{end}" in columns too. Or, if that is its old name, write the old name first'
        raise DepotError(where, problem, fix=fix)
    return replace(hint, ends_as=end)


def _follow(placed: Mapping[tuple[str, str], Hint], parent: str, name: str, declared: set[str]) -> str | None:
    """Follows one rename after the other until a name is declared. None if they end in a drop."""
    seen = set()
    while (hint := placed.get((parent, name))) and name not in seen:
        seen.add(name)
        if hint.to is None or hint.to in declared:
            return hint.to
        name = hint.to
    return name


def _path(value: object, where: str) -> str:
    """An old name is as the table has it, so it may be one that a package could not declare."""
    if not all(part and part == part.strip() for part in validate.text(value, where).split(".")):
        problem = f"{validate.show(value)} is not a column's name or path"
        raise DepotError(where, problem, fix='write it like "status" or "address.zip"')
    return str(value)
