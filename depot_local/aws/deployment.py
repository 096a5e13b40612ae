"""How CloudFormation creates, updates and rolls back a stack.

This replaces ministack's engine, which has no cleanup phase, runs one resource at a time and cannot roll a nested
stack back. Its request handling, its template language and its handlers for each resource type are still used.

With rollback disabled, as AWS documents it under "stack failure options":

- A failure stops only what depends on the failed resource. Nothing is cancelled, and nothing is cleaned up.
- A resource whose update failed is rolled back alone, while the stack is still UPDATE_IN_PROGRESS.
- A retry goes on from what each resource last deployed. One that failed to create is created again.
- A replacement is refused.
- RollbackStack undoes every attempt since the stack was last stable, with one event for each resource.

The documentation is silent on two points, and this takes the reading that is harder on a handler. A custom resource's
new physical id counts as a replacement. The Delete of a failed Create comes last, in the cleanup of the retry.
"""

import asyncio
import copy
import uuid
from collections.abc import Collection
from typing import Any

from ministack.core.responses import now_iso
from ministack.services.cloudformation import _exports, _stacks, engine, handlers, helpers, provisioners
from ministack.services.cloudformation import stacks as upstream

from depot_local.aws import custom_resources, resource_types
from depot_local.aws.common import Json, arn
from depot_local.aws.custom_resources import is_custom
from depot_local.aws.deletion import RETAINING, delete_all, delete_resource, nested_stack, publish_exports
from depot_local.aws.progress import STACK, failure, needed_by, needs_of, report, walk

_RESTORED: tuple[str, ...] = ("_resources", "_template", "_template_body", "_resolved_params", "_conditions")
_RESTORED += ("Parameters", "Tags", "Outputs")
_NO_REPLACEMENT = "Replacement type updates not supported on stack with disable-rollback."


class Deployment:
    """One create or update of one stack."""

    def __init__(self, stack: Json, template: Json, parameters: Json, previous: Json | None) -> None:
        self.stack, self.template, self.parameters, self.previous = stack, template, parameters, previous
        self.before = previous["_resources"] if previous else {}
        self.scope = (
            parameters,
            stack["_conditions"],
            template.get("Mappings", {}),
            stack["StackName"],
            stack["StackId"],
        )
        self.definitions = {
            name: definition
            for name, definition in template["Resources"].items()
            if stack["_conditions"].get(definition.get("Condition"), True)
        }
        self.touched: dict[str, Json] = {}
        self.nested: dict[str, Deployment] = {}
        self.problem = ""
        self.pauses = False
        """Whether rollback is disabled."""
        self.retains = True
        """False under RetainExceptOnCreate, with which a rollback also deletes new resources that say Retain."""
        self.is_update, self.found = bool(previous), self.before
        self.abandoned: list[Json] = []

    def resume(self, earlier: "Deployment") -> None:
        """Makes this a retry. `before` is then the last stable state, and `found` what the failed attempts left."""
        self.previous, self.before = earlier.previous, earlier.before
        self.touched, self.nested, self.abandoned = earlier.touched, earlier.nested, earlier.abandoned

    async def apply(self) -> bool:
        """Creates and updates. Nothing is deleted until the cleanup."""
        names = set(self.definitions)
        needs = {name: engine._extract_deps(definition, names) for name, definition in self.definitions.items()}
        try:
            await walk(needs, lambda name: self._apply(name, sorted(needs[name])), stop_at_failure=not self.pauses)
            if not self.problem:
                records = {name: self.stack["_resources"][name] for name in names}
                parameters, conditions, *rest = self.scope
                self.stack["Outputs"], self.exports = upstream._resolve_stack_outputs(
                    self.template.get("Outputs", {}), conditions, records, parameters, *rest
                )
                self._keep_imported_exports()
        except ValueError as error:
            self.problem = str(error)
        return not self.problem

    def _keep_imported_exports(self) -> None:
        """An update may neither remove nor change an export that another stack imports."""
        for name, export in _exports.items():
            wanted = self.exports.get(name)
            if export["StackId"] != self.stack["StackId"] or (wanted and wanted["Value"] == export["Value"]):
                continue
            for other_name, other in _stacks.items():
                is_live = other["StackStatus"] not in ("DELETE_COMPLETE", "ROLLBACK_COMPLETE")
                if is_live and name in handlers._imported_export_names(other, other_name):
                    verb = "update" if wanted else "delete"
                    raise ValueError(f"Cannot {verb} export {name} as it is in use by {other_name}.")

    def _resolve(self, value: Any) -> Any:
        return engine._resolve_refs(copy.deepcopy(value), self.stack["_resources"], *self.scope)

    async def _apply(self, name: str, needs: list[str]) -> bool:
        definition, old = self.definitions[name], self.found.get(name)
        failed = old if old and old["ResourceStatus"] == "CREATE_FAILED" else None
        old = None if failed else old
        verb = "UPDATE" if old else "CREATE"
        new = {"PhysicalResourceId": "", "Attributes": {}, "_seed": uuid.uuid4().hex, **(old or {}), "_needs": needs}
        new.update(LogicalResourceId=name, ResourceType=definition["Type"], _definition=definition)
        try:
            for policy in ("DeletionPolicy", "UpdateReplacePolicy"):
                new[policy] = self._resolve(definition.get(policy, "Delete"))
            resolved = self._resolve(definition.get("Properties", {}))
            resolved = {key: value for key, value in resolved.items() if value is not engine._NO_VALUE}
            resolved, _ = engine._resolve_dynamic_references(resolved)
            identity = self.stack["StackName"], self.stack["StackId"], name
            new["Properties"] = provisioners._with_stack_tags(
                new["ResourceType"], resolved, self.stack["Tags"], *identity
            )
            if old and old["ResourceType"] != new["ResourceType"]:
                raise ValueError(f"Update of resource type is not permitted: [{name}]")
            if not old or old["Properties"] != new["Properties"] or old["ResourceStatus"] == "UPDATE_FAILED":
                if new["ResourceType"] == STACK and (failed or name in self.nested):
                    raise ValueError("The local CloudFormation cannot retry a nested stack.")
                if failed:
                    self.abandoned.append(self.stack["_resources"].pop(name))
                    self.touched.pop(name)
                report(self.stack, f"{verb}_IN_PROGRESS", record=new)
                await (self._update_in_place(old, new) if old and self.pauses else self._change(old, new))
                if self.problem and is_custom(new) and not old and not self.pauses:
                    # Another resource failed meanwhile, so CloudFormation never learns the id that the function chose.
                    raise custom_resources.Failed(
                        "Resource creation cancelled", custom_resources.invented_id(self.stack, new)
                    )
                self.touched[name] = new
                report(self.stack, f"{verb}_COMPLETE", record=new)
            self.stack["_resources"][name] = new
            return True
        except Exception as error:
            if isinstance(error, custom_resources.Failed):
                new["PhysicalResourceId"] = error.physical_id
                self.touched[name] = self.stack["_resources"][name] = new
            self.problem = self.problem or failure(verb.lower(), [name])
            report(self.stack, f"{verb}_FAILED", str(error), new)
            if old and self.pauses and new["ResourceType"] != STACK:
                await self._revert_alone(old, new, was_sent=isinstance(error, custom_resources.Failed))
            return False

    async def _update_in_place(self, old: Json, new: Json) -> None:
        if provisioners._replacing_change(new["ResourceType"], old["Properties"], new["Properties"]):
            raise ValueError(_NO_REPLACEMENT)
        await self._change(old, new)
        if is_custom(new) and new["PhysicalResourceId"] != old["PhysicalResourceId"]:
            raise custom_resources.Failed(_NO_REPLACEMENT, old["PhysicalResourceId"])

    async def _revert_alone(self, old: Json, new: Json, was_sent: bool) -> None:
        name = old["LogicalResourceId"]
        record = self.stack["_resources"][name] = dict(old)
        report(self.stack, "UPDATE_ROLLBACK_IN_PROGRESS", "Rolling back the failed resource only.", record)
        try:
            if was_sent:
                await self._change(new, record)
        except Exception as error:
            report(self.stack, "UPDATE_ROLLBACK_FAILED", str(error), record)
        else:
            report(self.stack, "UPDATE_ROLLBACK_COMPLETE", "Rollback succeeded for the failed resources.", record)
        self.touched[name] = record

    async def _change(self, old: Json | None, new: Json) -> None:
        kind, name, properties = new["ResourceType"], new["LogicalResourceId"], new["Properties"]
        if is_custom(new):
            result = await asyncio.to_thread(custom_resources.send, "Update" if old else "Create", self.stack, new, old)
        elif kind == STACK:
            result = await self._deploy_nested(old, new)
        else:
            resource_types.check_limits(kind, properties, is_new=not old)
            # A generated name is random, as on AWS. A replaced resource is left for the cleanup to delete.
            provisioners._NAME_SEED.set(new["_seed"])
            provisioners._DEFERRED_PREDECESSOR_DELETES.set([])
            if old:
                change = old["PhysicalResourceId"], old["Properties"], properties
                result = provisioners._update_resource(kind, *change, self.stack["StackName"], name, old["Attributes"])
            else:
                result = provisioners._provision_resource(kind, name, properties, self.stack["StackName"])
            new["_seed"] = provisioners._NAME_SEED.get()
        new["PhysicalResourceId"], new["Attributes"] = result

    async def _deploy_nested(self, old: Json | None, new: Json) -> tuple[str, Json]:
        properties = new["Properties"]
        body, _ = helpers._resolve_template({"TemplateURL": [properties["TemplateURL"]]})
        template = engine._parse_template(body)
        given = [{"Key": key, "Value": str(value)} for key, value in properties.get("Parameters", {}).items()]
        parameters = engine._resolve_parameters(template, given)
        if old:
            child = nested_stack(old)
        else:
            name = custom_resources.invented_id(self.stack, new)
            child = {"StackName": name, "StackId": arn("cloudformation", f"stack/{name}/{uuid.uuid4()}")}
            child.update(ParentId=self.stack["StackId"], CreationTime=now_iso(), Parameters=[], _resources={})
            _stacks[name] = child
        previous = {key: copy.deepcopy(child[key]) for key in _RESTORED} if old else None
        child.update(LastUpdatedTime=now_iso(), _template_body=body)
        child["_conditions"] = engine._evaluate_conditions(template, parameters)
        child["Tags"] = [tag for tag in properties.get("Tags", []) if not tag["Key"].startswith("aws:")]
        report(child, "UPDATE_IN_PROGRESS" if old else "CREATE_IN_PROGRESS")
        deployment = Deployment(child, template, parameters, previous)
        if old:
            self.nested[new["LogicalResourceId"]] = deployment
        if not await deployment.apply():
            report(child, "UPDATE_FAILED" if old else "CREATE_FAILED", deployment.problem)
            raise custom_resources.Failed(f"Embedded stack failed: {deployment.problem}", child["StackId"])
        if not old:
            await deployment.complete()
        return child["StackId"], {f"Outputs.{each['OutputKey']}": each["OutputValue"] for each in child["Outputs"]}

    async def complete(self) -> None:
        """Deletes what the update removed or replaced. A failure here is ignored, and the resource forgotten."""
        self.stack.update(_template=self.template, _resolved_params=self.parameters)
        publish_exports(self.stack, self.exports)
        records = self.stack["_resources"]

        async def clean(name: str) -> bool:
            old = self.found[name]
            if name not in self.definitions:
                await delete_resource(self.stack, old, keep=old["DeletionPolicy"] in RETAINING)
                del records[name]
            elif old["ResourceStatus"] == "CREATE_FAILED":
                pass  # It is among the abandoned.
            elif records[name]["PhysicalResourceId"] != old["PhysicalResourceId"]:
                await delete_resource(self.stack, old, keep=records[name]["UpdateReplacePolicy"] in RETAINING)
            elif name in self.nested:
                await self.nested[name].complete()
            return True

        if self.is_update:
            report(self.stack, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
            for old in self.abandoned:
                if old["PhysicalResourceId"] != records.get(old["LogicalResourceId"], {}).get("PhysicalResourceId"):
                    await delete_resource(self.stack, old, keep=False)
            await walk(needed_by(self.found), clean)
        report(self.stack, "UPDATE_COMPLETE" if self.is_update else "CREATE_COMPLETE")

    async def roll_back(self, skip: Collection[str] = ()) -> None:
        if not self.previous:
            report(self.stack, "ROLLBACK_IN_PROGRESS", self.problem)
            failed = await delete_all(self.stack, just_created=True, retains=self.retains)
            report(self.stack, *(("ROLLBACK_FAILED", failure("delete", failed)) if failed else ("ROLLBACK_COMPLETE",)))
        elif await self._revert(skip):
            await self._delete_new()

    async def _revert(self, skip: Collection[str]) -> bool:
        """Sends each resource that was updated in place an update with the two sets of properties swapped."""

        async def revert(name: str) -> bool:
            old, new = self.before[name], self.touched.get(name)
            if new is None or new["PhysicalResourceId"] != old["PhysicalResourceId"]:
                return True
            if new["Properties"] == old["Properties"] and name not in self.nested:
                del self.touched[name]  # It was rolled back alone, or a retry has put it back.
                return True
            report(self.stack, "UPDATE_IN_PROGRESS", record=old)
            try:
                if name in self.nested:
                    if not await self.nested[name]._revert(()):
                        raise ValueError(self.nested[name].stack["StackStatusReason"])
                elif name not in skip:
                    await self._change(new, old)
            except Exception as error:
                report(self.stack, "UPDATE_FAILED", str(error), old)
                return False
            del self.touched[name]
            report(self.stack, "UPDATE_COMPLETE", record=old)
            return True

        report(self.stack, "UPDATE_ROLLBACK_IN_PROGRESS", self.problem)
        failed = self.stack["_rollback_failed"] = await walk(needs_of(self.before), revert)
        if failed:
            report(self.stack, "UPDATE_ROLLBACK_FAILED", failure("update", failed))
        return not failed

    async def _delete_new(self) -> None:
        async def clean(name: str) -> bool:
            if name in self.nested:
                await self.nested[name]._delete_new()
            elif new := self.touched.get(name):
                keep = self.retains and new["DeletionPolicy"] == "Retain"
                await delete_resource(self.stack, new, keep=keep, just_created=True)
            return True

        report(self.stack, "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS")
        names = self.definitions.keys() | self.touched.keys()
        attempted = {name: record for name, record in self.stack["_resources"].items() if name in names}
        await walk(needed_by(attempted), clean)
        self.stack.update({key: value for key, value in (self.previous or {}).items() if key in _RESTORED})
        report(self.stack, "UPDATE_ROLLBACK_COMPLETE")
