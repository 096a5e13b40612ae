"""How CloudFormation deletes a resource, and a whole stack."""

import asyncio
from collections.abc import Collection

from ministack.services.cloudformation import _exports, _stacks, provisioners

from depot_local.aws import custom_resources
from depot_local.aws.common import Json
from depot_local.aws.custom_resources import is_custom
from depot_local.aws.progress import STACK, failure, needed_by, report, walk

RETAINING = ("Retain", "RetainExceptOnCreate")


def nested_stack(record: Json) -> Json:
    return _stacks[record["PhysicalResourceId"].split("/")[1]]


async def delete_resource(stack: Json, record: Json, keep: bool, just_created: bool = False) -> bool:
    if keep:
        report(stack, "DELETE_SKIPPED", record=record)
        return True
    report(stack, "DELETE_IN_PROGRESS", record=record)
    try:
        if is_custom(record):
            await asyncio.to_thread(custom_resources.send, "Delete", stack, record)
        elif record["ResourceType"] == STACK:
            await delete_stack(child := nested_stack(record), just_created=just_created)
            if child["StackStatus"] != "DELETE_COMPLETE":
                raise ValueError(f"Embedded stack was not successfully deleted: {child['StackStatusReason']}")
        else:
            address = record["ResourceType"], record["PhysicalResourceId"], record["Properties"]
            provisioners._delete_resource(*address, stack["StackName"], record["LogicalResourceId"])
    except Exception as error:
        report(stack, "DELETE_FAILED", str(error), record)
        return False
    report(stack, "DELETE_COMPLETE", record=record)
    return True


async def delete_all(
    stack: Json, retain: Collection[str] = (), just_created: bool = False, retains: bool = True
) -> list[str]:
    """Deletes dependents first. What a resource that cannot be deleted depends on stays too."""
    records = stack["_resources"]

    async def step(name: str) -> object:
        kept = ("Retain",) if just_created else RETAINING
        keep = name in retain or (retains and records[name]["DeletionPolicy"] in kept)
        return await delete_resource(stack, records[name], keep, just_created) and records.pop(name)

    return await walk(needed_by(records), step)


async def delete_stack(stack: Json, retain: Collection[str] = (), just_created: bool = False) -> None:
    report(stack, "DELETE_IN_PROGRESS")
    if failed := await delete_all(stack, retain, just_created):
        report(stack, "DELETE_FAILED", failure("delete", failed))
    else:
        publish_exports(stack, {})
        report(stack, "DELETE_COMPLETE")


def publish_exports(stack: Json, exports: Json) -> None:
    for name, export in _exports.items():
        if export["StackId"] == stack["StackId"]:
            del _exports[name]
    _exports.update(exports)
