"""Reads a package from YAML or JSON, as editors on any system save it, and says on which line a mistake is.

The tree is built from the parser's events. That keeps each scalar as the text that was typed (`no`, `2024`, `1.10`),
shows duplicate keys, and lets a file past the limits be refused before it is expanded.
"""

import codecs
import json
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from depot_runtime.core.errors import DepotError, suggest
from depot_runtime.core.tables import values
from depot_runtime.core.tables.spec import SETTINGS, TableSpec

FILE_FORMAT = 1
MAX_BYTES = 1024 * 1024
MAX_DEPTH = 8

_PACKAGE_KEYS = ("name", "version", "tables")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_FLAG_SETTINGS = {"expire_snapshots", "compact"}
_NUMBER_SETTINGS = {
    *("format_version", "metadata_cache_seconds"),
    *("max_snapshot_age_hours", "min_snapshots_to_keep", "target_file_size_mb"),
}
_QUOTE_IT = 'correct that line; a value with ": " or " #" in it needs quotes, as does one with a comma inside { }'
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')
_JSON_BRACKETS = {
    "{": yaml.MappingStartEvent(None, None, True),
    "}": yaml.MappingEndEvent(),
    "[": yaml.SequenceStartEvent(None, None, True),
    "]": yaml.SequenceEndEvent(),
}


@dataclass(frozen=True)
class _Node:
    value: "str | list[_Node] | dict[str, _Node]"
    where: str
    size: int
    """Its length in characters with every alias written out."""
    unquoted: bool = False

    @property
    def null(self) -> bool:
        return self.unquoted and self.value in ("", "~", "null", "Null", "NULL")


def read_package(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of `Package`."""
    file = os.fspath(path)
    text = _read_text(file)
    root = _Builder(_json_events(text, file) if file.lower().endswith(".json") else _yaml_events(text, file)).root(file)
    # Before the keys are checked, since a later format may have other keys.
    if isinstance(root.value, dict) and (node := root.value.get("format")) and node.value != str(FILE_FORMAT):
        problem = f"the format is {values.show(_plain(node))}, and this Depot reads format {FILE_FORMAT}"
        raise DepotError(node.where, problem, fix="upgrade depot-constructs, or correct the number")
    package = _settings(root, "a package", (*_PACKAGE_KEYS, "format"))
    if missing := [key for key in _PACKAGE_KEYS if key not in package]:
        raise DepotError(root.where, f"the package has no {missing[0]}", fix="give it a name, a version and tables")
    tables = package["tables"]
    if not isinstance(tables.value, list):
        raise DepotError(tables.where, "tables is not a list", fix='start each table with "- name:"')
    return {
        "name": _plain(package["name"]),
        "version": _plain(package["version"]),
        "tables": [*map(_table, tables.value)],
    }


def _table(node: _Node) -> dict[str, object]:
    settings = _settings(node, "a table", SETTINGS)
    table = {key: _setting(key, value) for key, value in settings.items()}
    try:
        TableSpec.declare(table)
    except DepotError as error:
        places = dict(settings)
        if "columns" in settings and isinstance(columns := settings["columns"].value, dict):
            places |= {f"column {values.show(name)}": column for name, column in columns.items()}
        # An error's place reads: Table "orders", column "id".
        culprit = next((places[part] for part in error.where.split(", ") if part in places), node)
        raise DepotError(f"{culprit.where}: {error.where}", error.problem, fix=error.fix) from None
    return table


def _settings(node: _Node, what: str, known: Collection[str]) -> dict[str, _Node]:
    if not isinstance(node.value, dict):
        raise DepotError(node.where, f"this is not {what}", fix=f"write {what} as keys and values, such as name: sales")
    settings = {}
    for spelling, value in node.value.items():
        key = re.sub("(?<=[a-z])(?=[A-Z])", "_", spelling).lower()
        if key not in known:
            raise DepotError(value.where, f"{values.show(spelling)} is not a key of {what}", fix=suggest(key, known))
        if key in settings:
            raise DepotError(value.where, f"{key} is given twice", fix="keep one")
        settings[key] = value
    return {key: value for key, value in settings.items() if not value.null}


def _setting(key: str, node: _Node) -> object:
    value = _plain(node)
    if isinstance(value, str) and key in _FLAG_SETTINGS:
        return _FLAGS.get(value.lower(), value)
    if isinstance(value, str) and key in _NUMBER_SETTINGS and re.fullmatch("-?[0-9]{1,18}", value):
        return int(value)
    return value


def _plain(node: _Node) -> object:
    if isinstance(node.value, dict):
        return {key: None if value.null else _plain(value) for key, value in node.value.items()}
    return [*map(_plain, node.value)] if isinstance(node.value, list) else node.value


def _read_text(file: str) -> str:
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise DepotError(
            file, f"cannot read it ({error})", fix=f"check the path, which starts at {Path.cwd()}"
        ) from None
    if len(data) > MAX_BYTES:
        raise DepotError(file, f"it is over {MAX_BYTES} bytes", fix="split the package between datasets")
    # JSON's rule is YAML's too: a byte-order mark, or else the zero bytes around the first character.
    encoding = json.detect_encoding(data)
    try:
        return re.sub("\r\n?", "\n", codecs.decode(data, encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DepotError(f"{file}:{line}", "it is neither UTF-8 nor UTF-16", fix="save the file as UTF-8") from None


def _yaml_events(text: str, file: str) -> Iterator[tuple[yaml.Event, str]]:
    try:
        for event in yaml.parse(text, Loader=yaml.BaseLoader):
            if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent) and event.start_mark:
                yield event, f"{file}:{event.start_mark.line + 1}"
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DepotError(f"{file}:{line}", "it holds a control character", fix="remove the character") from None
    except yaml.MarkedYAMLError as error:
        where = f"{file}:{error.problem_mark.line + 1}" if error.problem_mark else file
        fix = "use spaces, since YAML allows no tab there" if "'\\t'" in str(error.problem) else _QUOTE_IT
        raise DepotError(where, f"it is not valid YAML: {error.problem}", fix=fix) from None
    except (ValueError, OverflowError) as error:  # PyYAML lets these through, for an escape such as "\UFFFFFFFF".
        raise DepotError(file, f"it is not valid YAML: {error}", fix="correct the escape or directive") from None


def _json_events(text: str, file: str) -> Iterator[tuple[yaml.Event, str]]:
    """JSON is not left to PyYAML, which refuses tabs and splits an escaped emoji in two."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        fix = "correct that line; JSON allows no comments, single quotes or trailing commas, and YAML does"
        raise DepotError(f"{file}:{error.lineno}", f"it is not valid JSON: {error.msg}", fix=fix) from None
    except RecursionError:
        raise _too_deep(file) from None
    line = 1
    for token in _JSON_TOKEN.findall(text):
        if token == "\n":
            line += 1
        elif token in _JSON_BRACKETS:
            yield _JSON_BRACKETS[token], f"{file}:{line}"
        else:
            quoted = token.startswith('"')
            value = json.loads(token) if quoted else token
            yield yaml.ScalarEvent(None, None, (not quoted, quoted), value), f"{file}:{line}"


def _too_deep(where: str) -> DepotError:
    return DepotError(where, f"it is nested more than {MAX_DEPTH} deep", fix="write nested types as text: list<int>")


class _Builder:
    def __init__(self, events: Iterator[tuple[yaml.Event, str]]) -> None:
        self._events = events
        self._anchors: dict[str | None, _Node] = {}

    def root(self, file: str) -> _Node:
        documents = [node for node in self._children(depth=0) if not node.null]
        if not documents:
            raise DepotError(file, "it is empty", fix="give the package a name, a version and tables")
        if len(documents) > 1:
            raise DepotError(documents[1].where, "a second document starts here", fix="keep one package to a file")
        return documents[0]

    def _children(self, depth: int) -> list[_Node]:
        children, size = [], 0
        for event, where in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            children.append(self._node(event, where, depth))
            size += children[-1].size
            if size > 2 * MAX_BYTES:
                raise DepotError(where, f"its aliases expand to over {2 * MAX_BYTES} characters", fix="use fewer")
        return children

    def _node(self, event: Any, where: str, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise DepotError(where, f"no anchor {values.show(event.anchor)} ends above", fix="define it first")
            node = self._anchors[event.anchor]
            if depth + _height(node) > MAX_DEPTH:
                raise _too_deep(where)
            return node
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise DepotError(
                where, f"{values.show(event.tag)} is a YAML tag", fix="remove it; a required type is long!"
            )
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(event.value, where, len(event.value) + 1, unquoted=event.implicit[0])
        elif depth == MAX_DEPTH:
            raise _too_deep(where)
        else:
            children = self._children(depth + 1)
            collect = _mapping if isinstance(event, yaml.MappingStartEvent) else _sequence
            node = _Node(collect(children, bool(event.flow_style)), where, sum(child.size for child in children) + 1)
        self._anchors[event.anchor] = node
        return node


def _height(node: _Node) -> int:
    if isinstance(node.value, str):
        return 0
    return 1 + max(map(_height, node.value.values() if isinstance(node.value, dict) else node.value), default=0)


def _cut_at_comma(node: _Node) -> bool:
    """Inside [ ] and { }, YAML ends a value at the comma of bucket(16, id) or decimal(12,2)."""
    return node.unquoted and isinstance(node.value, str) and bool(re.fullmatch(r"[\w ]+[(<][\w .:!<(]*", node.value))


def _sequence(children: list[_Node], flow: bool) -> list[_Node]:
    items: list[_Node] = []
    for child in children:
        if flow and items and isinstance(child.value, str) and _cut_at_comma(items[-1]):
            head = items.pop()
            items.append(_Node(f"{head.value}, {child.value}", head.where, head.size + child.size))
        else:
            items.append(child)
    return items


def _mapping(children: list[_Node], flow: bool) -> dict[str, _Node]:
    entries: dict[str, _Node] = {}
    own = set()
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise DepotError(key.where, "a key is not text", fix=_QUOTE_IT)
        if flow and _cut_at_comma(value):
            raise DepotError(key.where, f"{values.show(value.value)} ends at its comma", fix="put the value in quotes")
        if key.value == "<<" and key.unquoted:
            for source in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise DepotError(key.where, "<< is not followed by a mapping", fix="write <<: *anchor")
                entries |= {name: node for name, node in source.value.items() if name not in entries}
        elif key.value in own:
            problem = f"{values.show(key.value)} is given twice, first at {entries[key.value].where}"
            raise DepotError(key.where, problem, fix="keep one")
        else:
            own.add(key.value)
            # A value that starts on a later line is found by its key.
            entries[key.value] = _Node(value.value, key.where, value.size, value.unquoted)
    return entries
