"""Recognizes a file that is no package, but that `depot convert` makes one from."""

import re
import shlex
from pathlib import Path

from depot_core.errors import DepotError

_HEAD_BYTES = 2**16
_PACKAGE = r'^tables *:|"tables"\s*:'
_MARKS = {
    "a Parquet file": r"\APAR1",
    "Iceberg metadata": r'"(table-uuid|last-column-id)"\s*:',
    "an Avro schema": r'"type"\s*:\s*"record"',
    "an ODCS contract": r"""\bkind["']?\s*:\s*["']?DataContract""",
    "a dbt schema.yml": r"^(models|seeds|snapshots|sources) *:",
    "SQL": r"(?i:^[ \t]*create\s+(\w+\s+){0,4}table\s)|^-- PostgreSQL database",
}


def refuse(file: str) -> None:
    """Call it only for a file that has failed to load, since it goes by a few words near the start."""
    try:
        if not Path(file).is_file():
            return
        with Path(file).open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except (OSError, ValueError):
        return
    text = head.decode("utf-8-sig", errors="replace")
    found = next((name for name, mark in _MARKS.items() if re.search(mark, text, re.MULTILINE)), None)
    if found and not re.search(_PACKAGE, text, re.MULTILINE):
        fix = f"run `depot convert {shlex.quote(file)}`, and save the package that it prints"
        raise DepotError(file, f"it is {found}, and not a package file", fix=fix) from None
