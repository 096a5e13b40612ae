"""What the local services need from the machine."""

import os
import shutil
import sys
from importlib.util import find_spec

from depot_local.errors import LocalError

VARIABLE = "DEPOT_LOCAL_SNOWFLAKE"
"""Holds the local Snowflake's address inside `depot local`."""

_EXTRA = ("ministack", "cryptography", "duckdb", "jwt", "pyarrow", "pyiceberg", "pytz", "snowflake")


def check() -> None:
    """Raises one sentence about the first thing that is missing."""
    if sys.platform not in ("linux", "darwin"):
        raise LocalError("The local services run only on Linux and macOS, so on Windows use WSL.")
    if missing := next((name for name in _EXTRA if find_spec(name) is None), None):
        raise LocalError(
            f"The Python package {missing} is missing, so install Depot again as depot-constructs[local], "
            "from the same URL or path as before."
        )
    if shutil.which("node") is None:
        raise LocalError("Node.js is not on the PATH, so install version 22 or later from https://nodejs.org.")
    cdk()


def cdk() -> str:
    found = shutil.which("cdk") or shutil.which("cdk", path="node_modules/.bin")
    if found is None:
        raise LocalError("The cdk command is not on the PATH, so run `npm install --global aws-cdk`.")
    return os.path.abspath(found)  # noqa: PTH100 (resolving the link would lose the command's name)
