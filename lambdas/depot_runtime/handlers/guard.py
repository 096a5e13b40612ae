"""Custom::DepotRenameGuard: refuses a deploy that would give a MANAGED dataset a new, empty namespace."""

from collections.abc import Mapping
from typing import Any

from depot_runtime.adapters import cloudformation, ssm
from depot_runtime.core import guard, lifecycle, state
from depot_runtime.core.payloads import Identity
from depot_runtime.core.state import Holder, Pin, Record
from depot_runtime.handlers.resource import Request, Undo, serve, undo_on_failure


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    # Delete goes by the properties alone, since a cancelled Create is deleted under an invented physical id.
    return serve(event, context, Identity, apply=_apply, delete=lambda request: _release(request, request.properties))


def _apply(request: Request[Identity]) -> str:
    dataset, previous = request.properties, request.previous
    lifecycle.check_bucket(dataset, request.stack)
    physical_id = guard.physical_id(dataset)
    with undo_on_failure() as undo:
        while not _hold(request, undo):
            pass  # Another stack made the pin since it was read, so it is judged again.
    if previous and physical_id == request.physical_id and _pin_name(previous) != _pin_name(dataset):
        _release(request, previous)  # The rollback of an update that never answered: no Delete will come for its pin.
    return physical_id


def _hold(request: Request[Identity], undo: Undo) -> bool:
    dataset, holder = request.properties, _holder(request)
    pin = ssm.read(Pin, _pin_name(dataset))
    others = guard.held_by_others(pin, holder, cloudformation.stack_exists)
    if old := guard.home_left(dataset, request.physical_id, others):
        record = ssm.read(Record, state.record_name(old.environment, old.dataset_id))
        foreign = guard.other_stack(others, holder) if old == guard.home_left(dataset, None, others) else None
        error = guard.refusal(dataset, old, record.declaration if record else None, foreign)
        vouched_for = record or guard.home_left(dataset, request.physical_id, None)
        raise error if vouched_for else guard.maybe_left_over(error, dataset)
    if pin is None or holder not in pin.holders:
        undo(lambda: _release(request, dataset))
    wanted = guard.hold(dataset, holder, others)
    return wanted == pin or ssm.write(_pin_name(dataset), wanted, overwrite=pin is not None)


def _release(request: Request[Identity], dataset: Identity) -> None:
    name, holder = _pin_name(dataset), _holder(request)
    pin = ssm.read(Pin, name)
    if pin is None or holder not in pin.holders:
        return
    if others := guard.held_by_others(pin, holder, cloudformation.stack_exists):
        ssm.write(name, others)
    else:
        ssm.delete(name)


def _holder(request: Request[Identity]) -> Holder:
    return Holder(stack_id=request.stack.arn, logical_id=request.logical_id)


def _pin_name(dataset: Identity) -> str:
    return state.pin_name(dataset.environment, dataset.alias)
