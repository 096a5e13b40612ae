"""The commands that `Rig` sends to /_rig/<name>."""

import copy
import dataclasses
import sys
import uuid

from ministack.core.responses import AccountRegionScopedDict, AccountScopedDict

from depot_local.aws import faults, functions, iam, stacks
from depot_local.aws.common import Refusal, Settings, clock, logs, settings

_baseline = {}


def _stores():
    """Every place where ministack or a patch keeps an account's state."""
    modules = [each for name, each in list(sys.modules.items()) if name.startswith(("ministack.", "depot_local.aws."))]
    values = [value for module in modules for value in vars(module).values()]
    return {id(each): each._data for each in values if isinstance(each, AccountScopedDict | AccountRegionScopedDict)}


async def remember():
    """Makes the present state the one that `reset` returns to."""
    _baseline.update(copy.deepcopy(_stores()))


async def reset(keep_bucket):
    stacks.abandon_operations()
    functions.end_workers()
    for identity, store in _stores().items():
        # S3 keys each of its stores by the bucket's name, or by a tuple that starts with it.
        kept = {key: value for key, value in store.items() if keep_bucket in (key[-1], *_parts(key[-1]))}
        store.clear()
        store.update(copy.deepcopy(_baseline.get(identity, {})) | kept)
    faults.planned.clear()
    for log in logs.values():
        log.clear()
    vars(settings).update(dataclasses.asdict(Settings()))


def _parts(key):
    return key[:1] if isinstance(key, tuple) else ()


async def configure(**changes):
    if unknown := changes.keys() - vars(settings).keys():
        raise Refusal("ValidationException", f"Unknown settings {sorted(unknown)}; there are {list(vars(settings))}")
    vars(settings).update(changes)


async def let_pass(seconds):
    clock.skipped += seconds


async def fail(**fault):
    faults.planned.append(fault)


async def log(name, start):
    return {"entries": logs[name][start:]}


async def lengths():
    return {name: len(entries) for name, entries in logs.items()}


async def session(role):
    return iam.open_session(role, f"ASIA{uuid.uuid4().hex[:16].upper()}")


COMMANDS = {each.__name__: each for each in (remember, reset, configure, let_pass, fail, log, lengths, session)}
