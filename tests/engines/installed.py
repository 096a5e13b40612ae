"""Finds the engines that `make test-engines` has installed."""

import os
from importlib import resources
from pathlib import Path

import duckdb
import pytest

_FOLDER = Path(__file__).parents[2] / ".tools" / "engines"


def _missing(what, how):
    pytest.fail(f"{what}. {how}. See docs/reference/engines.md.", pytrace=False)


def _installed(name):
    path = _FOLDER / name
    return path if path.exists() else _missing(f"There is no {path}", "Run `make test-engines`, which installs it")


def program(name):
    """A program from requirements-engines.txt."""
    return _installed(f"python/bin/{name}")


def java_home():
    return _installed("java/lib/jvm")


def trino_home():
    return _installed("java/opt/trino-server")


def spark_jars():
    """None means that Spark is to download the packages that `depot connect` names."""
    if not (folder := os.getenv("DEPOT_SPARK_JARS")):
        return None
    return sorted(Path(folder).absolute().glob("*.jar")) or _missing(
        f"DEPOT_SPARK_JARS is {folder}, which holds no jar",
        "Put Iceberg's Spark runtime and AWS bundle there, or unset the variable so that Spark downloads them",
    )


def duckdb_config(folder):
    """Settings with which DuckDB finds its extensions in the folder, and downloads none."""
    config = {"autoinstall_known_extensions": False}
    config |= dict.fromkeys(("extension_directory", "secret_directory"), str(folder / "duckdb"))
    with duckdb.connect(config=config) as connection:
        for name in ("httpfs", "aws", "avro", "iceberg"):
            wheel = resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
            connection.install_extension(str(wheel / f"{name}.duckdb_extension"))
    return config
