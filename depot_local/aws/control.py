"""The commands that `Rig` sends to /_rig/<name>."""

import asyncio
import copy
import dataclasses
import importlib
import os
import pickle
import sys
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from ministack.core.responses import AccountRegionScopedDict, AccountScopedDict

from depot_local.aws import faults, functions, iam, schedules, stacks
from depot_local.aws.common import Json, Refusal, Settings, clock, logs, settings

Store = dict[tuple[Any, ...], Any]

_SECONDS_TO_FINISH = 30
"""A function may be waiting for minutes, such as for a bucket's name. Its deploy then rolls back."""

_baseline: dict[tuple[str, str], Store] = {}


def _stores() -> dict[tuple[str, str], Store]:
    """Every place where ministack or a patch keeps an account's state, by its module and its name there."""
    return {
        (module_name, name): value._data
        for module_name, module in list(sys.modules.items())
        if module_name.startswith(("ministack.", "depot_local.aws."))
        for name, value in list(vars(module).items())
        if isinstance(value, AccountScopedDict | AccountRegionScopedDict)
    }


async def remember() -> None:
    """Makes the present state the one that `reset` returns to."""
    _baseline.update(copy.deepcopy(_stores()))


async def reset(keep_bucket: str) -> None:
    stacks.abandon_operations()
    functions.end_workers()
    stores = _stores()
    # Several modules may import one store, and some of them may have been loaded after `remember`.
    first = {id(stores[place]): saved for place, saved in _baseline.items()}
    for identity, store in {id(each): each for each in stores.values()}.items():
        # S3 keys each of its stores by the bucket's name, or by a tuple that starts with it.
        kept = {key: value for key, value in store.items() if keep_bucket in (key[-1], *_parts(key[-1]))}
        store.clear()
        store.update(copy.deepcopy(first.get(identity, {})) | kept)
    faults.planned.clear()
    for log in logs.values():
        log.clear()
    vars(settings).update(dataclasses.asdict(Settings()))


def _parts(key: object) -> tuple[object, ...]:
    return key[:1] if isinstance(key, tuple) else ()


async def save(path: str) -> None:
    """Waits for CloudFormation first, because a stack that was saved in progress would stay so for ever."""
    settings.schedules = False
    while stacks.running and (await asyncio.wait(stacks.running.values(), timeout=1))[1]:
        functions.end_slow_workers(_SECONDS_TO_FINISH)
    with Path(path).open("wb") as file:
        pickle.dump((_stores(), stacks.failed, clock.skipped), file)


async def load(path: str) -> None:
    with Path(path).open("rb") as file:
        stores, failed, clock.skipped = pickle.load(file)
    stacks.failed.update(failed)
    for (module, name), saved in stores.items():
        if saved:
            getattr(importlib.import_module(module), name)._data.update(saved)


async def configure(**changes: Any) -> None:
    if unknown := changes.keys() - vars(settings).keys():
        raise Refusal("ValidationException", f"Unknown settings {sorted(unknown)}; there are {list(vars(settings))}")
    vars(settings).update(changes)


async def move_to(account: str) -> None:
    """Gives the usual access key to another account."""
    os.environ["MINISTACK_ACCOUNT_ID"] = account


async def let_pass(seconds: float) -> None:
    await schedules.run_due()  # A new schedule starts to count now.
    clock.skipped += seconds
    await schedules.run_due()


async def fail(**fault: Any) -> None:
    faults.planned.append(fault)


async def log(name: str, start: int) -> Json:
    return {"entries": logs[name][start:]}


async def is_deploying() -> Json:
    return {"deploying": any(not task.done() for task in stacks.running.values())}


async def lengths() -> Json:
    return {name: len(entries) for name, entries in logs.items()}


async def session(role: str) -> Json:
    return iam.open_session(role, f"ASIA{uuid.uuid4().hex[:16].upper()}")


COMMANDS: dict[str, Callable[..., Awaitable[Json | None]]] = {
    name: globals()[name]
    for name in (
        "remember",
        "reset",
        "save",
        "load",
        "configure",
        "move_to",
        "let_pass",
        "fail",
        "log",
        "lengths",
        "is_deploying",
        "session",
    )
}
