"""Packages: the Iceberg tables that a dataset holds."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

from depot_constructs.config import coerce, is_token
from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables import values
from depot_runtime.core.tables.spec import MAX_TABLES, TableSpec

__all__ = ["Package", "Table"]


@dataclass(frozen=True, kw_only=True)
class Table:
    """One Iceberg table. With nothing but a name and columns, every engine can read and write it."""

    name: str
    """1 to 255 of a-z, 0-9 and _, not starting with _."""
    columns: Mapping[str, str]
    """Each column's name and type, in order: `{"id": "long!", "tags": "list<string>"}`. `!` means required."""
    description: str | None = None
    """Stored as the table's `comment` property. Left out, the table keeps any that it has."""
    column_descriptions: Mapping[str, str] | None = None
    """By column, or by a path such as `address.city`. A column that is left out keeps any description that it has."""
    partition_by: Sequence[str] | None = None
    """Columns, or transforms such as `day(placed_at)` and `bucket(16, id)`. Left out, the table is unpartitioned."""
    sort_by: Sequence[str] | None = None
    """Sort keys such as `placed_at desc nulls last`. Left out, the table is unsorted."""
    properties: Mapping[str, str | int | bool] | None = None
    """Iceberg table properties. One that is left out keeps the value it has. Names starting `depot.` are reserved."""
    format_version: Literal[2, 3] | None = None
    """Iceberg's format version, which can be raised and never lowered. Left out, it is 2."""
    write_mode: Literal["merge-on-read", "copy-on-write"] | None = None
    """How engines delete, update and merge. Left out, a table keeps its mode; in a new one each engine uses its own."""
    metadata_cache_seconds: int | None = None
    """How stale Snowflake's reads may be, from -1 (no refresh on reads) to 86400. Left out, the dataset's applies."""
    expire_snapshots: bool | None = None
    """Whether S3 Tables expires old snapshots. Left out, it does."""
    max_snapshot_age_hours: int | None = None
    """How far back time travel reaches. Left out, S3 Tables keeps snapshots for 120 hours."""
    min_snapshots_to_keep: int | None = None
    """How many snapshots stay whatever their age. Left out, one does."""
    compact: bool | None = None
    """Whether S3 Tables merges small files. Left out, it does."""
    target_file_size_mb: int | None = None
    """The file size that compaction aims at, from 64 to 512. Left out, it is 512."""
    compaction_strategy: Literal["auto", "binpack", "sort", "z-order"] | None = None
    """`sort` and `z-order` need `sort_by`. Left out, it is `auto`."""

    def __post_init__(self) -> None:
        _ = self._spec

    @cached_property
    def _spec(self) -> TableSpec:
        settings = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        for key, value in settings.items():
            _refuse_tokens(value, f"Table {values.show(self.name)}, {key}")
        return TableSpec.declare(settings)


@dataclass(frozen=True, kw_only=True)
class Package:
    """A versioned set of tables. Any number of datasets may deploy the same one."""

    name: str
    """1 to 128 letters, digits and `._+-`."""
    version: str
    """A label of the same form, such as `1.4.0`. Depot compares tables and never versions."""
    tables: Sequence[Table | Mapping[str, Any]]
    """Each is a `Table`, or a dict of its arguments. A table that a later version leaves out stays, with its rows."""

    def __post_init__(self) -> None:
        for key, value in (("name", self.name), ("version", self.version)):
            where = f"Package {key}"
            _refuse_tokens(value, where)
            if not re.fullmatch(r"[A-Za-z0-9._+-]{1,128}", values.text(value, where)):
                problem = f"{values.show(value)} is not 1 to 128 letters, digits and ._+-"
                raise DepotError(where, problem, fix="leave out the other characters")
        where = f'Package "{self.name}"'
        if not self._specs:
            raise DepotError(where, "it has no tables", fix="declare one, or give the dataset no package")
        for name, count in Counter(spec.name for spec in self._specs).items():
            if count > 1:
                raise DepotError(where, f'it has {count} tables called "{name}"', fix="keep one, or rename the others")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a package from a YAML file, or a JSON one if the name ends in `.json`."""
        from depot_constructs.package_file import read_package  # Here, so that only its users load PyYAML.

        arguments = read_package(path)
        try:
            return cls(**arguments)
        except DepotError as error:
            raise DepotError(f"{os.fspath(path)}: {error.where}", error.problem, fix=error.fix) from None

    @cached_property
    def _specs(self) -> tuple[TableSpec, ...]:
        """The checked tables, in the form that Depot's constructs deploy."""
        where = f'Package "{self.name}", tables'
        tables = values.sequence(self.tables, where, MAX_TABLES)
        return tuple(coerce(Table, table, f"{where}[{index}]")._spec for index, table in enumerate(tables))


def _refuse_tokens(value: object, where: str) -> None:
    parts = (
        [*value, *value.values()]
        if isinstance(value, Mapping)
        else value
        if isinstance(value, list | tuple)
        else [value]
    )
    for part in parts:
        if isinstance(part, str) and is_token(part):
            problem = f"{values.show(part)} is a token or a dynamic reference, but must be known at synth"
            raise DepotError(where, problem, fix="use literal text")
