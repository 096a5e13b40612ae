"""A table as another format has it, and how it becomes one that a package can declare."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from depot_cli import package_file
from depot_cli.notes import Note, Notes
from depot_cli.package_file import Entry
from depot_core import validate
from depot_core.errors import DepotError, shorten
from depot_core.tables.spec import MAX_FIELDS, TableSpec
from depot_core.tables.types import FORMAT_3_KINDS, Field, Type, walk
from depot_core.validate import show


@dataclass(frozen=True)
class Lacking(Type):
    """A type with no Iceberg form, or one whose meaning the file leaves open. Its `kind` is the file's spelling."""

    problem: str = "has no Iceberg form"
    advice: str = "choose a type that holds its values, such as string"

    def __str__(self) -> str:
        return self.kind


@dataclass(frozen=True)
class Doubtful(Type):
    """A type that is right for the usual values of the column. A note says when it is not."""

    doubt: str = ""


@dataclass
class Draft:
    """Names are as the file spells them."""

    name: str
    columns: list[Field] = field(default_factory=list)
    schema: str = ""
    """What tells it from another table of that name in the file."""
    description: str | None = None
    partition_by: list[str] = field(default_factory=list)
    sort_by: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """The primary key, which becomes the identifier fields."""
    properties: dict[str, str] = field(default_factory=dict)
    format_version: int = 2

    @property
    def label(self) -> str:
        return f"table {show(f'{self.schema}.{self.name}' if self.schema else self.name)}"


def list_of(element: Field) -> Type:
    return Type("list", fields=(Field("element", element.type, element.required),))


def map_of(key: Type, value: Field) -> Type:
    return Type("map", fields=(Field("key", key, True), Field("value", value.type, value.required)))


def struct_of(fields: Iterable[Field]) -> Type:
    parts = tuple(fields)
    return Type("struct", fields=parts) if parts else Lacking("a struct without fields")


def decimal(precision: int, scale: int) -> Type:
    if 0 <= scale <= precision <= 38 and precision:
        return Type("decimal", (precision, scale))
    advice = "write a decimal of up to 38 digits if the values fit, or else string"
    return Lacking(f"decimal({precision},{scale})", advice=advice)


def as_name(text: str) -> str:
    """The nearest name that a package accepts."""
    return re.sub("[^a-z0-9_]+", "_", text.lower()).strip("_")[:100] or "unnamed"


def finish(drafts: Iterable[Draft], notes: Notes) -> Iterator[Entry]:
    taken: dict[str, Draft] = {}
    for draft in drafts:
        name, problem = draft.name.lower(), ""
        if not re.fullmatch("[a-z0-9][a-z0-9_]{0,254}", name):
            name, problem = as_name(name), "a table's name is 1 to 255 of a-z, 0-9 and _, and cannot start with _"
        elif name in taken:
            problem = f'it would have the same name as {taken[name].label}, "{name}"'
        try:
            entry = _entry(draft, name, notes)
        except DepotError as error:
            notes.leave_out(draft.label, error.problem, error.fix)
            continue
        if problem:
            notes.leave_out(
                draft.label, problem, "it is a comment in the package: uncomment it under a name of its own"
            )
            entry = replace(entry, left_out=f"Left out: {draft.label}: {problem}.")
        else:
            taken[name] = draft
        yield entry


def _entry(draft: Draft, name: str, notes: Notes) -> Entry:
    if any(islice(walk(draft.columns), MAX_FIELDS, None)):
        raise DepotError(name, f"it has over {MAX_FIELDS} columns and nested fields", fix="split the table")
    kept: dict[str, Field] = {}
    gaps = defaultdict[int, list[str]](list)
    for column in draft.columns:
        try:
            _check(column, kept.get(column.name.lower()))
            kept[column.name.lower()] = column
        except DepotError as error:
            notes.leave_out(f"{draft.label}, column {show(error.where)}", error.problem, error.fix)
            written = shorten(_lowered(column).declaration, 2000)
            gaps[len(kept)].append(f"{as_name(column.name)}: {written}  # Left out: {error.problem}.")
    if not kept:
        raise DepotError(name, "it has no column that a package can declare", fix="write the table by hand")
    names = [draft.name] * (name == draft.name.lower()) + [
        path for path, part in walk([*kept.values()]) if part.name != part.name.lower()
    ]
    if changed := [each for each in names if each != each.lower()]:
        notes.append(Note("lower-cased", draft.label, ", ".join(changed)))
    return Entry(_spec(draft, name, [*map(_lowered, kept.values())], notes), gaps)


def _spec(draft: Draft, name: str, columns: Sequence[Field], notes: Notes) -> TableSpec:
    for path, part in walk(columns):
        if isinstance(part.type, Doubtful):
            notes.tell(draft.label, f"{path} is {part.type}, {part.type.doubt}")
    newer = [f"{path} is {part.type}" for path, part in walk(columns) if part.type.kind in FORMAT_3_KINDS]
    if newer and draft.format_version < 3:
        text = (
            "Such a type holds only the years 1677 to 2262. "
            "If microseconds are enough, remove _ns from each type, and remove format_version"
        )
        notes.tell(
            draft.label, f"it has format_version 3, which Athena cannot read, because {', '.join(newer)}. {text}"
        )
    settings = {
        "name": name,
        "columns": {column.name: column.declaration for column in columns},
        "description": draft.description,
        "column_descriptions": {path: part.description for path, part in walk(columns) if part.description},
        "partition_by": draft.partition_by,
        "sort_by": draft.sort_by,
        "identifier_fields": [path.lower() for path in draft.key],
        "properties": draft.properties,
        "format_version": max(draft.format_version, 3 if newer else 2),
    }
    return package_file.declarable(settings, draft.label, notes)


def _check(column: Field, twin: Field | None) -> None:
    """Raises the first reason why a package cannot declare the column, with the field's path as `where`.

    `twin` is an earlier column that has the same name in lower case.
    """
    seen = {twin.name.lower(): twin.name} if twin else {}
    for path, part in walk([column]):
        if isinstance(part.type, Lacking):
            raise DepotError(path, f"{shorten(part.type.kind)} {part.type.problem}", fix=part.type.advice)
        if not re.fullmatch(f"[A-Za-z0-9_]{{1,{validate.MAX_NAME_LENGTH}}}", part.name):
            problem = f"the name {show(part.name)} is not 1 to {validate.MAX_NAME_LENGTH} of a-z, 0-9 and _"
            raise DepotError(path, problem, fix=f'add it as "{as_name(part.name)}", and have its writers use that name')
        if path.lower() in seen:
            problem = f"{show(seen[path.lower()])} and {show(path)} have the same name in lower case"
            raise DepotError(path, problem, fix="add it under another name, and have its writers use that name")
        seen[path.lower()] = path
    try:
        columns = {column.name.lower(): _lowered(column).declaration}
        TableSpec.declare({"name": "t", "columns": columns, "format_version": 3})
    except DepotError as error:
        raise error.reworded(where=column.name) from None


def _lowered(part: Field) -> Field:
    inner = tuple(map(_lowered, part.type.fields))
    return replace(part, name=part.name.lower(), type=replace(part.type, fields=inner) if inner else part.type)
