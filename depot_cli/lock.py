"""Reads and writes depot.lock.json."""

import json
import os
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from depot_core import locking
from depot_core.errors import Code, DepotError, shorten
from depot_core.stored import codec
from depot_core.stored.lock import Lock
from depot_core.stored.properties import NamespaceManagement
from depot_core.tables.maintenance import parse_maintenance

FILE_NAME = "depot.lock.json"
MAX_BYTES = 32 * 2**20

_RESTORE = "restore it from version control, or delete it and run `depot check --accept`"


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
        raise DepotError(where, f"the lock file is damaged: {cause}", fix=_RESTORE, code=Code.DAMAGED) from error
    except DepotError as error:
        if error.code is Code.NEWER_FORMAT:
            raise
        cause = error.problem if error.where == where else f"{error.where}: {error.problem}"
        raise DepotError(where, f"the lock file is damaged: {cause}", fix=_RESTORE, code=Code.DAMAGED) from error
    return replace(lock, datasets=locking.in_order(lock.datasets))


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


def _check(lock: Lock) -> None:
    places = Counter((entry.stack, entry.environment, entry.bucket, entry.namespace) for entry in lock.datasets)
    for entry in lock.datasets:
        if places[entry.stack, entry.environment, entry.bucket, entry.namespace] > 1:
            raise ValueError(f'it lists the dataset "{entry.alias}" twice')
        if entry.management is NamespaceManagement.MANAGED and entry.removal is None:
            raise ValueError(f'the dataset "{entry.alias}" has no Removal')
        locking.specs(entry)
        for retention in entry.settings.retention.values() if entry.settings else ():
            parse_maintenance(
                {key: value for key, value in asdict(retention).items() if value is not None}, "retention"
            )


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError(f'the key "{Counter(key for key, _ in pairs).most_common(1)[0][0]}" appears twice')
    return found
