"""How CloudFormation creates, updates and rolls back a stack.

This replaces ministack's engine, which has no cleanup phase, runs one resource at a time and cannot roll a nested
stack back. Its request handling, its template language and its handlers for each resource type are still used.
"""

import asyncio
import copy
import uuid

from ministack.core.responses import now_iso
from ministack.services.cloudformation import _stacks, engine, helpers, provisioners
from ministack.services.cloudformation import stacks as upstream

from tests.rig.aws import custom_resources, resource_types
from tests.rig.aws.common import arn
from tests.rig.aws.custom_resources import is_custom
from tests.rig.aws.deletion import RETAINING, delete_all, delete_resource, nested_stack, publish_exports
from tests.rig.aws.progress import STACK, failure, needed_by, needs_of, report, walk

_RESTORED = ("_resources", "_template", "_template_body", "_resolved_params", "_conditions")
_RESTORED += ("Parameters", "Tags", "Outputs")


class Deployment:
    """One create or update of one stack."""

    def __init__(self, stack, template, parameters, previous):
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
        self.touched, self.nested, self.problem = {}, {}, ""

    async def apply(self):
        """Creates and updates. Nothing is deleted until the cleanup."""
        names = set(self.definitions)
        needs = {name: engine._extract_deps(definition, names) for name, definition in self.definitions.items()}
        try:
            await walk(needs, lambda name: self._apply(name, sorted(needs[name])), stop_at_failure=True)
            if not self.problem:
                records = {name: self.stack["_resources"][name] for name in names}
                parameters, conditions, *rest = self.scope
                self.stack["Outputs"], self.exports = upstream._resolve_stack_outputs(
                    self.template.get("Outputs", {}), conditions, records, parameters, *rest
                )
        except ValueError as error:
            self.problem = str(error)
        return not self.problem

    def _resolve(self, value):
        return engine._resolve_refs(copy.deepcopy(value), self.stack["_resources"], *self.scope)

    async def _apply(self, name, needs):
        definition, old = self.definitions[name], self.before.get(name)
        verb = "UPDATE" if old else "CREATE"
        new = {"PhysicalResourceId": "", "Attributes": {}, "_seed": uuid.uuid4().hex, **(old or {}), "_needs": needs}
        new.update(LogicalResourceId=name, ResourceType=definition["Type"])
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
            if not old or old["Properties"] != new["Properties"]:
                report(self.stack, f"{verb}_IN_PROGRESS", record=new)
                await self._change(old, new)
                if self.problem and is_custom(new) and not old:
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
            return False

    async def _change(self, old, new):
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

    async def _deploy_nested(self, old, new):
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

    async def complete(self):
        """Deletes what the update removed or replaced. A failure here is ignored, and the resource forgotten."""
        self.stack.update(_template=self.template, _resolved_params=self.parameters)
        publish_exports(self.stack, self.exports)
        records = self.stack["_resources"]

        async def clean(name):
            old = self.before[name]
            if name not in self.definitions:
                await delete_resource(self.stack, old, keep=old["DeletionPolicy"] in RETAINING)
                del records[name]
            elif records[name]["PhysicalResourceId"] != old["PhysicalResourceId"]:
                await delete_resource(self.stack, old, keep=records[name]["UpdateReplacePolicy"] in RETAINING)
            elif name in self.nested:
                await self.nested[name].complete()
            return True

        if self.previous:
            report(self.stack, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
            await walk(needed_by(self.before), clean)
        report(self.stack, "UPDATE_COMPLETE" if self.previous else "CREATE_COMPLETE")

    async def roll_back(self, skip=()):
        if not self.previous:
            report(self.stack, "ROLLBACK_IN_PROGRESS", self.problem)
            failed = await delete_all(self.stack, just_created=True)
            report(self.stack, *(("ROLLBACK_FAILED", failure("delete", failed)) if failed else ("ROLLBACK_COMPLETE",)))
        elif await self._revert(skip):
            await self._delete_new()

    async def _revert(self, skip):
        """Sends each resource that was updated in place an update with the two sets of properties swapped."""

        async def revert(name):
            old, new = self.before[name], self.touched.get(name)
            if new is None or new["PhysicalResourceId"] != old["PhysicalResourceId"]:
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

    async def _delete_new(self):
        async def clean(name):
            if name in self.nested:
                await self.nested[name]._delete_new()
            elif new := self.touched.get(name):
                await delete_resource(self.stack, new, keep=new["DeletionPolicy"] == "Retain", just_created=True)
            return True

        report(self.stack, "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS")
        attempted = {name: record for name, record in self.stack["_resources"].items() if name in self.definitions}
        await walk(needed_by(attempted), clean)
        self.stack.update({key: self.previous[key] for key in _RESTORED if key in self.previous})
        report(self.stack, "UPDATE_ROLLBACK_COMPLETE")
