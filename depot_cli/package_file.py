"""Writes a package file, for `depot convert` and `depot import`."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from depot_cli.notes import Notes
from depot_core import validate
from depot_core.errors import DepotError
from depot_core.tables.spec import MAX_FILE_BYTES, MAX_TABLES, TableSpec

_PLAIN = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z_]([\w.,()<>!/-]|:(?=\w)| (?=\w))*", re.I | re.ASCII)


@dataclass(frozen=True)
class Entry:
    spec: TableSpec
    gaps: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """Comments that stand for columns which were left out, by the number of columns before them."""
    left_out: str = ""
    """If set, the whole table is a comment, under this reason."""


def declarable(settings: Mapping[str, Any], where: str, notes: Notes) -> TableSpec:
    """The table, less each setting that a package would refuse. A refusal of its name or a column is raised."""
    kept = {key: dict(value) if isinstance(value, Mapping) else value for key, value in settings.items()}
    while True:
        try:
            _refuse_tokens(kept)
            return TableSpec.declare(kept)
        except validate.InputError as error:
            for path, mistake in error.found:
                if not path or path[0] in ("name", "columns"):
                    raise mistake from None
                if len(path) > 1 and isinstance(entries := kept.get(str(path[0])), dict):
                    entries.pop(path[1], None)
                else:
                    kept.pop(str(path[0]), None)
                notes.tell(where, f"the package omits {' of '.join(map(str, path[:2]))}, because {mistake.problem}")


def write(name: str, entries: Sequence[Entry], notes: Notes, *, version: str | None = None) -> tuple[str, list[str]]:
    """The file's text, and the tables that it declares."""
    parts = [f"name: {_label(name.lower(), 'tables')}\nversion: {_label(version or '', '1.0.0')}\ntables:\n"]
    size, tables = len(parts[0]), list[str]()
    for entry in entries:
        lines = [f"{'  ' if index else '- '}{line}" for index, line in enumerate(_lines(entry))]
        if entry.left_out:
            lines = [*map(_comment, [entry.left_out, *lines])]
        text = "".join(f"  {line}\n" for line in lines)
        length = len(text.encode()) + len(lines)  # A shell on Windows may add a byte to each line.
        if len(tables) == MAX_TABLES or size + length > MAX_FILE_BYTES:
            problem = f"a package file holds at most {MAX_TABLES} tables and {MAX_FILE_BYTES // 2**20} MiB"
            notes.leave_out(f'table "{entry.spec.name}"', problem, "divide the tables between several datasets")
            continue
        parts.append(text)
        size += length
        if not entry.left_out:
            tables.append(entry.spec.name)
    return "".join(parts), tables


def _label(text: str, default: str) -> str:
    return _scalar(re.sub(r"[^A-Za-z0-9._+-]+", "_", text).strip("_-")[:128] or default)


def _refuse_tokens(settings: Mapping[str, Any]) -> None:
    texts: dict[validate.Path, str] = {("description",): str(settings.get("description"))}
    for key in ("column_descriptions", "properties"):
        texts |= {(key, name): f"{name} {text}" for name, text in settings.get(key, {}).items()}
    error = DepotError("the text", "CDK would read part of it as a token or a dynamic reference", fix="reword it")
    if found := [(path, error) for path, text in texts.items() if validate.UNRESOLVED.search(text)]:
        raise validate.InputError(found)


def _lines(entry: Entry) -> Iterator[str]:
    settings = json.loads(entry.spec.to_json()) | {
        "v": None,
        "metadata_cache_seconds": entry.spec.metadata_cache_seconds,
    }
    for key in ("name", "description", *(key for key in settings if key not in ("name", "description"))):
        if isinstance(value := settings.get(key), dict):
            yield f"{key}:"
            gaps = entry.gaps if key == "columns" else {}
            for index, (name, item) in enumerate(value.items()):
                yield from (f"  {_comment(gap)}" for gap in gaps.get(index, ()))
                yield f"  {_scalar(name)}: {_scalar(item)}"
            yield from (f"  {_comment(gap)}" for gap in gaps.get(len(value), ()))
        elif isinstance(value, list):
            yield f"{key}:"
            yield from (f"  - {_scalar(item)}" for item in value)
        elif value is not None:
            yield f"{key}: {_scalar(value)}"


def _scalar(value: object) -> str:
    """Always on one line. PyYAML cannot write comments, so it is given one value at a time."""
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value):
        return value
    return yaml.safe_dump(value, default_style='"', width=math.inf, allow_unicode=True).rstrip("\n")


def _comment(text: str) -> str:
    return "# " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
