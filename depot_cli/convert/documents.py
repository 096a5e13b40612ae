"""Parses JSON and YAML, and takes values of the expected shape out of them."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

import yaml

from depot_core import validate
from depot_core.errors import DepotError

MAX_YAML_CHARACTERS = 4 * 2**20

Document = Mapping[Any, Any]

_FIX = "correct that line or the one above"


class _Loader(yaml.SafeLoader):
    """Leaves values as they were typed, so that `no` and `2024` stay names, and `1.10` a version."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def from_json(text: str, file: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DepotError(f"{file}:{error.lineno}", f"it is not valid JSON: {error.msg}", fix=_FIX) from None


def from_yaml(text: str, file: str) -> Any:
    too_large = DepotError(file, f"it is over {MAX_YAML_CHARACTERS // 2**20} MiB of YAML", fix="split the file")
    if len(text) > MAX_YAML_CHARACTERS:
        raise too_large
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root and _size(root, {}) > MAX_YAML_CHARACTERS:
            raise too_large.reworded(problem=f"with its aliases written out, {too_large.problem}")
        return root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DepotError(f"{file}:{line}", f"it is not valid YAML: {error.problem}", fix=_FIX) from None
    except (yaml.YAMLError, ValueError) as error:
        raise DepotError(file, f"it is not valid YAML: {str(error).splitlines()[0]}", fix="correct it") from None


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if id(node) not in known:
        parts = node.value if isinstance(node, yaml.SequenceNode) else (part for pair in node.value for part in pair)
        known[id(node)] = 1 + sum(_size(part, known) for part in parts)
    return known[id(node)]


def entries(parent: Document, key: str, where: str) -> list[Document]:
    """The mappings listed under a key, which may be missing."""
    place = f"{where}, {key}"
    return [validate.mapping(entry, place) for entry in validate.sequence(parent.get(key) or [], place)]


def section(parent: Document, key: str, where: str) -> Document:
    return validate.mapping(parent.get(key) or {}, f"{where}, {key}")


def name(entry: Document, where: str, *preferred: str) -> str:
    """The first of the preferred keys that has a value, or else `name`."""
    given = next(filter(None, map(entry.get, (*preferred, "name"))), None)
    if given is None:
        raise DepotError(where, f"{validate.show(entry)} has no name", fix="give it one")
    return validate.text(given, f"{where}, name").strip()


def text(entry: Document, key: str) -> str | None:
    return value if isinstance(value := entry.get(key), str) and value.strip() else None


def flag(entry: Document, key: str) -> bool:
    return str(entry.get(key)).lower() in ("true", "yes", "on")
