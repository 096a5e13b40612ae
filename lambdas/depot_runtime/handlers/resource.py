"""What every custom resource handler shares: reading the request, the deadline, failure reasons and rollbacks."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from depot_adapters import aws, waiting
from depot_adapters.aws import cloudformation
from depot_adapters.log import log
from depot_core.errors import Code, DepotError, shorten
from depot_core.stored import codec, undo
from depot_core.stored.records import StackId

P = TypeVar("P", bound=codec.Document)
Undo = Callable[[Callable[[], object]], None]

_SECONDS_TO_UNDO = 120
_SECONDS_TO_ANSWER = 45


class ResourceFailed(Exception):
    """Its text becomes the reason in the stack's events."""


@dataclass(frozen=True, kw_only=True)
class Request(Generic[P]):
    stack: StackId
    logical_id: str
    physical_id: str | None
    """None on Create."""
    properties: P
    previous: P | None
    """Set on Update."""
    deleting: bool = False
    undoes: bool = False
    """Set when an ordinary Update is known to undo a deploy that failed."""

    @cached_property
    def operation(self) -> cloudformation.Operation:
        return cloudformation.operation(self.stack.arn)

    @cached_property
    def rolling_back(self) -> bool:
        """Whether this event undoes a deploy that failed."""
        if self.physical_id is None:
            return False
        return (
            self.undoes
            or self.operation.rolling_back
            or (
                self.operation.rollback_disabled
                and cloudformation.is_undoing(self.stack.arn, self.logical_id, self.physical_id, deleting=self.deleting)
            )
        )

    @property
    def deploy(self) -> str:
        """Names the deploy that this event is part of. A rollback's event has the two sets of properties swapped."""
        if self.previous and self.rolling_back:
            return undo.deploy_key(self.properties, self.previous)
        return undo.deploy_key(self.previous, self.properties)

    @property
    def undoes_cancelled_create(self) -> bool:
        """Whether this Delete rolls back a Create that never answered, under an id that CloudFormation invented."""
        return not re.match(r"depot-[a-z-]+[:/]", self.physical_id or "") and self.rolling_back


def serve(
    event: Mapping[str, Any],
    context: Any,
    cls: type[P],
    *,
    apply: Callable[[Request[P]], str],
    delete: Callable[[Request[P]], None],
    attributes: Callable[[Request[P], str], dict[str, str]] = lambda request, physical_id: {},
) -> dict[str, Any]:
    """Answers CDK's provider. `apply` serves Create and Update and returns the physical id.

    In a rollback a failure is logged and the answer is a success, so `attributes` may call nothing.
    """
    waiting.set_deadline(context.get_remaining_time_in_millis() / 1000 - _SECONDS_TO_UNDO - _SECONDS_TO_ANSWER)
    kind, where = event["RequestType"], event["LogicalResourceId"]
    log("started", request=kind, resource=where)
    try:
        properties = _read(cls, event, "ResourceProperties")
        if properties is None:
            return {"PhysicalResourceId": event["PhysicalResourceId"], "Data": {}}
        request = Request(
            stack=StackId(event["StackId"]),
            logical_id=where,
            physical_id=event.get("PhysicalResourceId"),
            properties=properties,
            previous=_read(cls, event, "OldResourceProperties") if "OldResourceProperties" in event else None,
            deleting=kind == "Delete",
        )
        physical_id = request.physical_id or ""
        try:
            if kind == "Delete":
                delete(request)
            else:
                physical_id = apply(request)
        except Exception as error:
            waiting.set_deadline(_SECONDS_TO_ANSWER / 2)
            if not request.rolling_back:
                raise
            log("left unfinished by the rollback", level="WARN", reason=explain(error, where).reason)
        data = {} if kind == "Delete" else attributes(request, physical_id)
        return {"PhysicalResourceId": physical_id, "Data": data}
    except Exception as error:
        reason = explain(error, where).reason
        log("failed", level="ERROR", request=kind, resource=where, reason=reason)
        raise ResourceFailed(reason) from error


def _read(cls: type[P], event: Mapping[str, Any], key: str) -> P | None:
    """Returns None if the properties cannot be parsed during a rollback.

    That happens when an upgrade is rolled back: CloudFormation restores the old code, then sends it the new release's
    properties.
    """
    try:
        return codec.load(cls, event[key], event["LogicalResourceId"])
    except DepotError as error:
        if "PhysicalResourceId" not in event or not cloudformation.operation(event["StackId"]).rolling_back:
            raise
        log(f"the rollback goes on without its {key}", level="WARN", reason=error.reason)
        return None


def explain(error: Exception, where: str) -> DepotError:
    """Gives a fix to an error that Depot did not raise."""
    if isinstance(error, DepotError):
        return error
    denied = "AccessDenied" in aws.error_code(error) or aws.error_code(error) == "ForbiddenException"
    fix = (
        "allow the call in the permissions boundary, SCP or resource policy that denies it, then deploy again"
        if denied
        else f"try again; if it fails the same way, read the log {os.environ.get('AWS_LAMBDA_LOG_GROUP_NAME', 'group')}"
    )
    return DepotError(
        where,
        shorten(f"{type(error).__name__}: {error}", 500),
        fix=fix,
        code=Code.DENIED if denied else Code.UNEXPECTED,
    )


@contextmanager
def undo_on_failure() -> Iterator[Undo]:
    """Yields a function that registers an undo step. If the block fails, the steps run, last first.

    The provider swallows the Delete that follows a failed Create, so a Create has to clean up after itself. Register
    a step before the call that it undoes: a call can take effect and still fail.
    """

    def attempt(step: Callable[[], object]) -> None:
        try:
            step()
        except Exception as error:
            log("could not undo a step", level="WARN", reason=explain(error, "undo").reason)

    with ExitStack() as steps:

        def register(step: Callable[[], object]) -> None:
            steps.callback(attempt, step)

        try:
            yield register
        except Exception:
            waiting.set_deadline(max(waiting.seconds_left(), 0) + _SECONDS_TO_UNDO)
            raise
        steps.pop_all()
