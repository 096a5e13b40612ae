"""Parses YAML or JSON, as editors on any system save it, into a tree that knows its line numbers.

The tree is built from the parser's events. That keeps each scalar as the text that was typed (`no`, `2024`, `1.10`),
shows duplicate keys, and lets a file past the limits be refused before it is expanded.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables import values

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 8

_QUOTE_IT = 'correct that line; a value with ": " or " #" in it needs quotes, as does one with a comma inside { }'
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')
_JSON_BRACKETS = {
    "{": yaml.MappingStartEvent(None, None, True),
    "}": yaml.MappingEndEvent(),
    "[": yaml.SequenceStartEvent(None, None, True),
    "]": yaml.SequenceEndEvent(),
}


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    where: str
    size: int
    """Its length in characters with every alias written out."""
    height: int = 0
    unquoted: bool = False

    @property
    def null(self) -> bool:
        return self.unquoted and self.value in ("", "~", "null", "Null", "NULL")


def parse_file(file: str) -> Node:
    text = _read_text(file)
    events = _json_events if file.lower().endswith(".json") and text.strip() else _yaml_events
    return _Builder(events(text, file)).root(file)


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
        return re.sub("\r\n?", "\n", data.decode(encoding))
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
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "use spaces, since YAML allows no tab there" if "'\\t'" in str(error.problem) else _QUOTE_IT
        raise _syntax_error(file, text, line, f"it is not valid YAML: {error.problem}", fix) from None
    except (ValueError, OverflowError) as error:  # PyYAML lets these through, for an escape such as "\UFFFFFFFF".
        raise DepotError(file, f"it is not valid YAML: {error}", fix="correct the escape or directive") from None


def _json_events(text: str, file: str) -> Iterator[tuple[yaml.Event, str]]:
    """JSON is not left to PyYAML, which refuses tabs and splits an escaped emoji in two."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        fix = "correct that line or the one above; JSON allows no comments, single quotes or trailing commas"
        raise _syntax_error(file, text, error.lineno, f"it is not valid JSON: {error.msg}", fix) from None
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


def _syntax_error(file: str, text: str, line: int, problem: str, fix: str) -> DepotError:
    # Text pasted from a web page brings marks that the parser reports on another line, or that cannot be seen.
    if pasted := re.search("^```|(?:^ *|[:-])\u00a0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.end()) + 1
        fix = "remove the Markdown fence" if pasted[0] == "```" else "replace the no-break spaces with spaces"
    source = "".join(text.split("\n")[line - 1 : line]).strip(" ")
    return DepotError(f"{file}:{line}", f"{problem}, near {values.show(source)}", fix=fix)


def _too_deep(where: str) -> DepotError:
    return DepotError(where, f"it is nested more than {MAX_DEPTH} deep", fix="write nested types as text: list<int>")


class _Builder:
    def __init__(self, events: Iterator[tuple[yaml.Event, str]]) -> None:
        self._events = events
        self._anchors: dict[str | None, Node] = {}

    def root(self, file: str) -> Node:
        documents = [node for node in self._children(depth=0) if not node.null]
        if not documents:
            raise DepotError(file, "it is empty", fix="give the package a name, a version and tables")
        if len(documents) > 1:
            raise DepotError(documents[1].where, "a second document starts here", fix="keep one package to a file")
        return documents[0]

    def _children(self, depth: int) -> list[Node]:
        children, size = [], 0
        for event, where in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            children.append(self._node(event, where, depth))
            size += children[-1].size
            if size > MAX_BYTES:
                raise DepotError(
                    where, f"with its aliases written out it is over {MAX_BYTES} bytes", fix="use fewer aliases"
                )
        return children

    def _node(self, event: Any, where: str, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise DepotError(where, f"no anchor {values.show(event.anchor)} ends above", fix="define it first")
            node = self._anchors[event.anchor]
            if depth + node.height > MAX_DEPTH:
                raise _too_deep(where)
            return node
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise DepotError(
                where, f"{values.show(event.tag)} is a YAML tag", fix="remove it; a required type is long!"
            )
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value, where, len(event.value) + 1, unquoted=event.implicit[0])
        elif depth == MAX_DEPTH:
            raise _too_deep(where)
        else:
            children = self._children(depth + 1)
            collect = _mapping if isinstance(event, yaml.MappingStartEvent) else _sequence
            height = max((child.height for child in children), default=0) + 1
            node = Node(collect(children, bool(event.flow_style)), where, sum(c.size for c in children) + 1, height)
        self._anchors[event.anchor] = node
        return node


def _cut_at_comma(node: Node) -> bool:
    """Inside [ ] and { }, YAML ends a value at the comma of bucket(16, id) or decimal(12,2)."""
    return node.unquoted and isinstance(node.value, str) and bool(re.fullmatch(r"[\w ]+[(<][\w .:!<(]*", node.value))


def _sequence(children: list[Node], flow: bool) -> list[Node]:
    items: list[Node] = []
    for child in children:
        if flow and items and isinstance(child.value, str) and _cut_at_comma(items[-1]):
            head = items.pop()
            items.append(Node(f"{head.value}, {child.value}", head.where, head.size + child.size))
        else:
            items.append(child)
    return items


def _mapping(children: list[Node], flow: bool) -> dict[str, Node]:
    entries: dict[str, Node] = {}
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
            entries[key.value] = replace(value, where=key.where)
    return entries
