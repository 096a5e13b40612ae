"""The order in which CloudFormation works through a stack, and the events that it leaves on the way."""

import asyncio
import graphlib
import time
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from typing import Any

from ministack.core.responses import now_iso
from ministack.services.cloudformation import stacks as upstream

from depot_local.aws.common import Json, logs, settings

STACK = "AWS::CloudFormation::Stack"


def report(stack: Json, status: str, reason: str = "", record: Json | None = None) -> None:
    """Sets the status of the stack or of one resource, and adds the event."""
    if record is None:
        stack.update(StackStatus=status, StackStatusReason=reason)
        logical_id, kind, physical_id = stack["StackName"], STACK, stack["StackId"]
    else:
        record.update(ResourceStatus=status, ResourceStatusReason=reason, Timestamp=now_iso())
        logical_id, kind = record["LogicalResourceId"], record["ResourceType"]
        physical_id = record["PhysicalResourceId"]
    time.sleep(0.001)  # The cdk command orders events by their time, in milliseconds.
    upstream._add_event(stack["StackId"], stack["StackName"], logical_id, kind, status, reason, physical_id)
    event = {"stack": stack["StackName"], "logical_id": logical_id, "type": kind, "physical_id": physical_id}
    logs["events"].append({**event, "status": status, "reason": reason})


def failure(verb: str, names: Sequence[str]) -> str:
    return f"The following resource(s) failed to {verb}: [{', '.join(names)}]."


async def walk(
    needs: Mapping[str, Collection[str]],
    step: Callable[[str], Coroutine[Any, Any, object]],
    stop_at_failure: bool = False,
) -> list[str]:
    """Runs the step for each name once those that it needs have succeeded, and returns the names that failed."""
    order = graphlib.TopologicalSorter({name: set(others) & needs.keys() for name, others in needs.items()})
    order.prepare()
    ready: list[str] = []
    failed: list[str] = []
    running: dict[asyncio.Task[object], str] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            ready = sorted([*ready, *order.get_ready()])
            while ready and len(running) < settings.concurrency and not (failed and stop_at_failure):
                running[tasks.create_task(step(ready[0]))] = ready[0]
                del ready[0]
            if not running:
                return failed
            for task in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                (order.done if task.result() else failed.append)(running.pop(task))


def needs_of(records: dict[str, Json]) -> dict[str, list[str]]:
    return {name: record["_needs"] for name, record in records.items()}


def needed_by(records: dict[str, Json]) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {name: [] for name in records}
    for name, record in records.items():
        for needed in users.keys() & record["_needs"]:
            users[needed].append(name)
    return users
