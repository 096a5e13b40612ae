"""Keeps a resource's notes over several deploys with rollback disabled, all of which one `cdk rollback` may undo."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from depot_adapters.aws import cloudformation
from depot_adapters.aws.notes import Notes
from depot_core.stored import undo
from depot_core.stored.undo import Note
from depot_runtime.handlers.resource import P, Request


def failed(request: Request[Any], environment: str) -> list[Note]:
    """The notes of this resource's updates since the stack last deployed whole, if they have not been undone."""
    if request.previous is None or request.rolling_back or not request.operation.rollback_disabled:
        return []
    last = Notes(environment, request.logical_id).last()
    if last is None or last.end != undo.digest(request.previous):
        return []
    return undo.latest(last, cloudformation.updates_since_stable(request.stack.arn, request.logical_id))


def recognize_undo(request: Request[P], notes: Sequence[Note]) -> Request[P]:
    """Deploying the earlier code after a failure is a rollback. Express mode has no other."""
    goes_back = request.previous != request.properties and undo.digest(request.properties) in {n.start for n in notes}
    return replace(request, undoes=True) if goes_back else request


@contextmanager
def remembered(request: Request[Any], environment: str) -> Iterator[None]:
    """Goes around the work of an event, which then needs to know only the note of `request.deploy`."""
    notes = Notes(environment, request.logical_id)
    old, new = request.previous and undo.digest(request.previous), undo.digest(request.properties)
    if not request.rolling_back:
        if old and request.operation.rollback_disabled:
            notes.put(undo.following(notes.last(), Note(deploy=request.deploy, start=old, end=new)))
        yield
        if request.deleting:
            notes.forget()
    elif (last := notes.last()) and last.start:
        kept, undone = undo.rewind(last, None if request.deleting else (old or "", new))
        notes.put(replace(undone, deploy=request.deploy))
        try:
            yield
        finally:
            notes.put(kept)
    else:
        yield
