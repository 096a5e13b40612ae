"""Reads YAML or JSON into a tree that knows its line numbers.

Each scalar stays the text that was typed, so `no`, `2024` and `1.10` become neither booleans nor numbers.
"""

import io
import json
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from depot_core import validate
from depot_core.errors import DepotError
from depot_core.tables.spec import MAX_FILE_BYTES

MAX_DEPTH = 8

_UNQUOTED = "unquoted"
_YAML_FIX = 'correct that line or the one above. Use plain spaces, and put a value with ": " or " #" in quotes'
_JSON_FIX = "correct that line or the one above. JSON allows no comments, single quotes or trailing commas"
# The start of a key or a value in valid JSON.
_JSON_ITEM = re.compile(r'"(?:[^"\\]|\\.)*+"|[{[]|[\w.+-]+')
# Inside [ ], YAML ends an item at the comma of bucket(16, id).
_CUT_AT_COMMA = re.compile(r"[\w ]+[(<][\w .:!<(]*")


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    unquoted: bool = False

    @property
    def null(self) -> bool:
        return self.unquoted and self.value in ("", "~", "null", "Null", "NULL")


def parse_file(file: str, at: validate.At) -> Node:
    """A key that is given twice is noted at its line. Any other mistake ends the reading."""
    text = _read_text(file)
    parse = _parse_json if file.lower().endswith(".json") and text.strip() else _parse_yaml
    documents = [node for node in parse(text, file, at) if not node.null]
    if not documents:
        raise DepotError(file, "it is empty", fix="give the package a name, a version and tables")
    if len(documents) > 1:
        raise DepotError(
            f"{file}:{documents[1].line}", "a second document starts here", fix="keep one package to a file"
        )
    return documents[0]


def _read_text(file: str) -> str:
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        fix = f"check the path. A relative one starts at {Path.cwd()}"
        raise DepotError(file, f"cannot read it ({error})", fix=fix) from None
    if len(data) > MAX_FILE_BYTES:
        raise DepotError(file, f"it is over {MAX_FILE_BYTES} bytes", fix="split the package between datasets")
    try:
        # YAML and JSON allow the same encodings.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DepotError(f"{file}:{line}", "it is neither UTF-8 nor UTF-16", fix="save the file as UTF-8") from None


def _parse_json(text: str, file: str, at: validate.At) -> list[Node]:
    # json reports no positions, so the nth key or value gets the line of the nth match.
    lines = (number for number, line in enumerate(text.split("\n"), 1) for _ in _JSON_ITEM.findall(line))

    def tree(value: object, depth: int) -> Node:
        line = next(lines)
        if not isinstance(value, list | tuple):
            return Node(value, line) if isinstance(value, str) else Node(json.dumps(value), line, unquoted=True)
        if depth == MAX_DEPTH:
            raise _too_deep(f"{file}:{line}")
        if isinstance(value, list):
            return Node([tree(item, depth + 1) for item in value], line)
        return Node(_mapping([tree(part, depth + 1) for pair in value for part in pair], file, at), line)

    try:
        return [tree(json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str), 0)]
    except json.JSONDecodeError as error:
        raise DepotError(f"{file}:{error.lineno}", f"it is not valid JSON: {error.msg}", fix=_JSON_FIX) from None
    except RecursionError:
        raise _too_deep(file) from None


def _parse_yaml(text: str, file: str, at: validate.At) -> list[Node]:
    # PyYAML's own table of anchors refuses a name that is defined again, and lets a node hold itself.
    anchors: dict[str | None, yaml.Node] = {}

    class Loader(yaml.BaseLoader):
        depth = 0

        def compose_node(self, parent: Any, index: Any) -> yaml.Node:
            event = self.peek_event()  # type: ignore[no-untyped-call]
            where = f"{file}:{event.start_mark.line + 1}"
            if isinstance(event, yaml.AliasEvent) and event.anchor in anchors:
                return anchors[self.get_event().anchor]  # type: ignore[no-untyped-call]
            if self.depth > MAX_DEPTH:
                raise _too_deep(where)
            if getattr(event, "tag", None) not in (None, self.DEFAULT_SCALAR_TAG):
                fix = "remove it, or put the value in quotes. A required type is written long!"
                raise DepotError(where, f"{validate.show(event.tag)} is a YAML tag", fix=fix)
            self.anchors.clear()
            self.depth += 1
            anchors[event.anchor] = super().compose_node(parent, index)
            self.depth -= 1
            return anchors[event.anchor]

    Loader.add_implicit_resolver(_UNQUOTED, re.compile(""), None)

    @cache  # Aliases share a node, so a file that is too large is refused before they are written out.
    def tree(node: yaml.Node, depth: int) -> tuple[Node, int]:
        """The node, and its length in characters with every alias written out."""
        line = node.start_mark.line + 1
        if not isinstance(node, yaml.CollectionNode):
            return Node(node.value, line, unquoted=node.tag == _UNQUOTED), len(node.value) + 1
        if depth == MAX_DEPTH:
            raise _too_deep(f"{file}:{line}")
        is_list = isinstance(node, yaml.SequenceNode)
        parts = [tree(part, depth + 1) for item in node.value for part in ([item] if is_list else item)]
        children, size = [child for child, _ in parts], sum(size for _, size in parts)
        if size > MAX_FILE_BYTES:
            problem = f"with its aliases written out it is over {MAX_FILE_BYTES} bytes"
            raise DepotError(f"{file}:{line}", problem, fix="use fewer aliases")
        if not is_list:
            return Node(_mapping(children, file, at), line), size + 1
        return Node(_rejoined(children) if node.flow_style else children, line), size + 1

    try:
        return [tree(document, 0)[0] for document in yaml.compose_all(text, Loader)]
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DepotError(f"{file}:{line}", "it holds a control character", fix="remove the character") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DepotError(f"{file}:{line}", f"it is not valid YAML: {error.problem}", fix=_YAML_FIX) from None
    except (ValueError, OverflowError) as error:  # PyYAML lets these through, for an escape such as "\UFFFFFFFF".
        raise DepotError(file, f"it is not valid YAML: {error}", fix="correct the escape or directive") from None


def _too_deep(where: str) -> DepotError:
    return DepotError(where, f"it is nested more than {MAX_DEPTH} deep", fix="write nested types as text: list<int>")


def _rejoined(children: list[Node]) -> list[Node]:
    items: list[Node] = []
    for child in children:
        if (
            items
            and items[-1].unquoted
            and isinstance(child.value, str)
            and _CUT_AT_COMMA.fullmatch(str(items[-1].value))
        ):
            items[-1] = Node(f"{items[-1].value}, {child.value}", items[-1].line)
        else:
            items.append(child)
    return items


def _mapping(children: list[Node], file: str, at: validate.At) -> dict[str, Node]:
    """Pairs up keys and values, which alternate."""
    entries: dict[str, Node] = {}
    own = set()
    for key, value in zip(children[::2], children[1::2], strict=True):
        where = f"{file}:{key.line}"
        if not isinstance(key.value, str):
            raise DepotError(where, "a key is not text", fix=_YAML_FIX)
        if key.value == "<<" and key.unquoted:
            for source in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise DepotError(where, "<< is not followed by a mapping", fix="write <<: *anchor")
                entries |= {name: node for name, node in source.value.items() if name not in entries}
        elif key.value in own:
            problem = f"{validate.show(key.value)} is given twice, first at {file}:{entries[key.value].line}"
            with at(key.line):
                raise DepotError(where, problem, fix="keep one")
        else:
            own.add(key.value)
            # A value may start on a later line, and users look for it by its key.
            entries[key.value] = replace(value, line=key.line)
    return entries
