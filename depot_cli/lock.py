"""depot.lock.json: what `depot check` compares an app with. It is a stored format (see `codec`).

It holds no account, region or tag, since those can differ between two machines that synthesize the same commit.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depot_cli.assembly import Dataset
from depot_runtime.core import codec
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import NamespaceManagement, Removal
from depot_runtime.core.tables.spec import TableSpec

FILE_NAME = "depot.lock.json"
MAX_BYTES = 32 * 2**20

_RESTORE = "restore it from version control, or delete it and run `depot check --accept`"


@dataclass(frozen=True, kw_only=True)
class LockedTable:
    columns: dict[str, str]
    partition_by: tuple[str, ...]
    iceberg_version: int


@dataclass(frozen=True, kw_only=True)
class Entry:
    alias: str
    environment: str
    bucket: str
    namespace: str
    stage: str
    stack: str
    stack_name: str
    path: str
    management: NamespaceManagement
    removal: Removal | None = None
    auto_delete_tables: bool
    tables: dict[str, LockedTable]
    """Only those that Depot makes and changes."""

    @property
    def managed(self) -> bool:
        return self.management is NamespaceManagement.MANAGED

    def specs(self) -> list[TableSpec]:
        return [
            TableSpec.declare(
                {
                    "name": name,
                    "columns": t.columns,
                    "partition_by": t.partition_by,
                    "format_version": t.iceberg_version,
                }
            )
            for name, t in sorted(self.tables.items())
        ]


@dataclass(frozen=True)
class Lock:
    datasets: tuple[Entry, ...]


def of(datasets: Iterable[Dataset]) -> Lock:
    return _sorted(map(_entry, datasets))


def read(path: Path) -> Lock | None:
    """None when there is no such file."""
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES + 1), str(path))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DepotError(str(path), f"it cannot be read ({error.strerror})", fix=_RESTORE) from error


def parse(content: bytes, where: str) -> Lock:
    if len(content) > MAX_BYTES:
        raise DepotError(where, f"the lock file is over {MAX_BYTES >> 20} MB", fix=_RESTORE)
    try:
        # Given bytes, json finds the encoding and skips a byte-order mark.
        lock = codec.load(Lock, json.loads(content, object_pairs_hook=_without_duplicates), where)
        _check(lock)
    except (ValueError, RecursionError) as error:
        cause = "it has merge conflict markers" if b"\n<<<<<<< " in b"\n" + content else shorten(str(error), 200)
        raise DepotError(where, f"the lock file is damaged: {cause}", fix=_RESTORE) from error
    except DepotError as error:
        if "format version" in error.problem:
            raise
        cause = error.problem if error.where == where else f"{error.where}: {error.problem}"
        raise DepotError(where, f"the lock file is damaged: {cause}", fix=_RESTORE) from error
    return _sorted(lock.datasets)


def write(path: Path, lock: Lock) -> None:
    content = (json.dumps(codec.dump(lock), indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()
    if len(content) > MAX_BYTES:
        raise DepotError(str(path), f"the lock file would be over {MAX_BYTES >> 20} MB", fix="split the app")
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        fix = "make the folder writable, or free some space"
        raise DepotError(str(path), f"it cannot be written ({error.strerror})", fix=fix) from error
    finally:
        draft.unlink(missing_ok=True)


def _entry(dataset: Dataset) -> Entry:
    declaration, identity = dataset.declaration, dataset.identity
    specs = map(TableSpec.from_json, dataset.properties.tables if dataset.properties.manage_tables else ())
    return Entry(
        alias=identity.alias,
        environment=identity.environment,
        bucket=identity.bucket,
        namespace=identity.namespace,
        stage=dataset.stack.stage,
        stack=dataset.stack.path,
        stack_name=dataset.stack.name,
        path=declaration.path,
        management=declaration.management,
        removal=declaration.removal,
        auto_delete_tables=declaration.auto_delete_tables,
        tables={
            spec.name: LockedTable(
                columns={column.name: column.declaration for column in spec.columns},
                partition_by=tuple(map(str, spec.partition_by)),
                iceberg_version=spec.format_version,
            )
            for spec in specs
        },
    )


def _sorted(entries: Iterable[Entry]) -> Lock:
    return Lock(tuple(sorted(entries, key=lambda e: (e.stage, e.environment, e.bucket, e.namespace, e.stack))))


def _check(lock: Lock) -> None:
    places = Counter((entry.stack, entry.environment, entry.bucket, entry.namespace) for entry in lock.datasets)
    for entry in lock.datasets:
        if places[entry.stack, entry.environment, entry.bucket, entry.namespace] > 1:
            raise ValueError(f'it lists the dataset "{entry.alias}" twice')
        if entry.managed and entry.removal is None:
            raise ValueError(f'the dataset "{entry.alias}" has no Removal')
        entry.specs()


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError(f'the key "{Counter(key for key, _ in pairs).most_common(1)[0][0]}" appears twice')
    return found
