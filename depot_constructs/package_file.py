"""Reads a package from a file, and says on which line a mistake is."""

import os
import re
from collections.abc import Collection
from typing import Any

from depot_constructs.package_syntax import Node, parse_file
from depot_runtime.core.errors import DepotError, suggest
from depot_runtime.core.tables import values
from depot_runtime.core.tables.spec import MAX_TABLES, SETTINGS, TableSpec

FILE_FORMAT = 1

_PACKAGE_KEYS = ("name", "version", "tables")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_FLAG_SETTINGS = {"expire_snapshots", "compact"}
_NUMBER_SETTINGS = {
    *("format", "format_version", "metadata_cache_seconds"),
    *("max_snapshot_age_hours", "min_snapshots_to_keep", "target_file_size_mb"),
}


def read_package(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of `Package`."""
    root = parse_file(os.fspath(path))
    # Before the keys are checked, since a later format may have other keys.
    node = root.value.get("format") if isinstance(root.value, dict) else None
    if node and not node.null and _setting("format", node) != FILE_FORMAT:
        problem = f"the format is {values.show(_plain(node))}, and this Depot reads format {FILE_FORMAT}"
        raise DepotError(node.where, problem, fix="upgrade depot-constructs, or correct the number")
    package = _settings(root, "a package", (*_PACKAGE_KEYS, "format"))
    if missing := [key for key in _PACKAGE_KEYS if key not in package]:
        raise DepotError(root.where, f"the package has no {missing[0]}", fix="give it a name, a version and tables")
    tables = package["tables"]
    if not isinstance(tables.value, list):
        raise DepotError(tables.where, "tables is not a list", fix='start each table with "- name:"')
    values.sequence(tables.value, tables.where, MAX_TABLES)
    return {
        "name": _plain(package["name"]),
        "version": _plain(package["version"]),
        "tables": [*map(_table, tables.value)],
    }


def _table(node: Node) -> dict[str, object]:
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


def _settings(node: Node, what: str, known: Collection[str]) -> dict[str, Node]:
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


def _setting(key: str, node: Node) -> object:
    value = _plain(node)
    if isinstance(value, str) and key in _FLAG_SETTINGS:
        return _FLAGS.get(value.lower(), value)
    if (
        isinstance(value, str)
        and key in _NUMBER_SETTINGS
        and (number := re.fullmatch(r"([-+]?[0-9]{1,18})(\.0+)?", value))
    ):
        return int(number[1])
    return value


def _plain(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: None if value.null else _plain(value) for key, value in node.value.items()}
    return [*map(_plain, node.value)] if isinstance(node.value, list) else node.value
