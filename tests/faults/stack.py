"""A small model of CloudFormation behind CDK's provider: which events it sends, in what order, under which status.

A template maps logical ids to a custom resource's properties or to a `Namespace`.
"""

from dataclasses import dataclass
from importlib import import_module

from botocore.exceptions import ClientError

from depot_core.stored import codec
from depot_core.stored.properties import (
    BUCKET_TYPE,
    GRANT_TYPE,
    GUARD_TYPE,
    INTEGRATION_TYPE,
    LAKE_FORMATION_TYPE,
    PREFLIGHT_TYPE,
    TABLES_TYPE,
    BucketProperties,
    GrantProperties,
    GuardProperties,
    Identity,
    IntegrationProperties,
    LakeFormationProperties,
    PreflightProperties,
    Removal,
    TablesProperties,
)
from depot_local.environment import ACCOUNT, REGION
from depot_runtime.handlers.resource import ResourceFailed
from tests.handlers.snowflake_stack import as_sent

INVENTED_ID = "depot-data-Logical-1A2B3C4D5E6F"
"""What a Create that never answered is deleted under. It starts with the stack's name, which may look like Depot's."""


class Killed(BaseException):
    """The function's process ends, so nothing of it runs any more."""


@dataclass(frozen=True)
class Namespace:
    bucket_arn: str
    name: str
    removal: Removal
    folder: str | None = None
    """A Glue database has one. Its template always retains it."""


# In the order in which they depend on each other.
KINDS = {
    LakeFormationProperties: (LAKE_FORMATION_TYPE, "lake_formation"),
    BucketProperties: (BUCKET_TYPE, "guard"),
    Identity: (GUARD_TYPE, "guard"),
    GuardProperties: (GUARD_TYPE, "guard"),
    PreflightProperties: (PREFLIGHT_TYPE, "snowflake"),
    Namespace: None,
    TablesProperties: (TABLES_TYPE, "tables"),
    IntegrationProperties: (INTEGRATION_TYPE, "snowflake"),
    GrantProperties: (GRANT_TYPE, "grant"),
}


@dataclass(frozen=True)
class Deployed:
    logical_id: str
    properties: object
    id: str | None


def _in_order(resources):
    return sorted(resources, key=lambda resource: list(KINDS).index(type(resource.properties)))


class Stack:
    def __init__(self, cloud, name, serial):
        self._cloud, self.parent = cloud, None
        self.id = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/{name}/{serial}"
        self.status, self.resources = "CREATE_COMPLETE", {}
        self.deploys = 0
        self.ignored = []
        """The reasons of the Deletes that failed in a cleanup."""
        self.options, self.events = {}, []
        """More of what DescribeStacks says, and what DescribeStackEvents does, oldest first."""
        self.replays = False
        """Whether an event whose function is killed is sent again. If not, it counts as cancelled."""

    def send(self, kind, logical_id, properties, *, id=None, old=None, **raw):
        """One event, under the present status. Returns the physical id."""
        type_name, module = KINDS[type(properties)]
        event = {
            "RequestType": kind,
            "ResourceType": type_name,
            "StackId": self.id,
            "LogicalResourceId": logical_id,
            "ResourceProperties": as_sent(codec.dump(properties)),
            **({"PhysicalResourceId": id} if id else {}),
            **({"OldResourceProperties": as_sent(codec.dump(old))} if old else {}),
            **raw,
        }
        handler = import_module(f"depot_runtime.handlers.{module}").handler
        return self._cloud.invoke(handler, event)["PhysicalResourceId"]

    def deploy(self, template, *, then_fail=False, repair=False):
        """None, or the reason for which it rolled back. A rollback that fails raises, as it would wedge the stack."""
        self.status, self._touched = "UPDATE_IN_PROGRESS", []
        self.deploys += 1
        reason = self._advance(template, repair) or ("a later resource failed" if then_fail else None)
        if reason:
            self.calls_before_rollback = len(self._cloud.calls)
            self.roll_back()
            return reason
        self.status = "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"
        before, self.resources = self.resources, {name: self.resources.get(name) for name in template}
        self.resources |= {resource.logical_id: resource for resource in self._touched}
        for old in reversed(_in_order(before.values())):
            if old.logical_id not in template or self.resources[old.logical_id].id != old.id:
                self._clean_up(old)
        self.status = "UPDATE_COMPLETE"
        return None

    def destroy(self):
        """None, or the reason for which the deletion stopped."""
        self.status = "DELETE_IN_PROGRESS"
        for resource in reversed(_in_order(self.resources.values())):
            if reason := self._delete(resource):
                self.status = "DELETE_FAILED"
                return reason
            del self.resources[resource.logical_id]
        self.status = "DELETE_COMPLETE"
        return None

    def _advance(self, template, repair):
        for new in _in_order(Deployed(name, properties, None) for name, properties in template.items()):
            old = self.resources.get(new.logical_id)
            if old and old.properties == new.properties and not repair:
                continue
            id, reason = self._change(new, old)
            if id:
                self._touched.append(Deployed(new.logical_id, new.properties, id))
            if reason:
                return reason
        return None

    def _change(self, new, old):
        """The id that a rollback will use, if any, and the reason of a failure."""
        try:
            if isinstance(new.properties, Namespace):
                if old is None and new.properties.folder:
                    given = {"Name": new.properties.name, "LocationUri": new.properties.folder}
                    self._cloud.rig.client("glue").create_database(DatabaseInput=given)
                elif old is None:
                    address = {"tableBucketARN": new.properties.bucket_arn, "namespace": [new.properties.name]}
                    self._cloud.rig.client("s3tables").create_namespace(**address)
                return new.logical_id, None
            kind = "Update" if old else "Create"
            id = self._deliver(kind, new.logical_id, new.properties, id=old and old.id, old=old and old.properties)
        except (ResourceFailed, ClientError) as error:
            return old and old.id, str(error)  # The provider swallows the Delete of a Create that failed.
        return (id, None) if id else (old.id if old else INVENTED_ID, "cancelled")

    def _deliver(self, *arguments, **options):
        try:
            return self.send(*arguments, **options)
        except Killed:
            return self.send(*arguments, **options) if self.replays else None

    def roll_back(self):
        """Undoes the last deploy. Called again, it sends the same events again."""
        self.status, surplus = "UPDATE_ROLLBACK_IN_PROGRESS", []
        for new in self._touched:
            old = self.resources.get(new.logical_id)
            if old is None or old.id != new.id:
                surplus.append(new)
            elif not isinstance(old.properties, Namespace):
                answer = self._deliver("Update", old.logical_id, old.properties, id=old.id, old=new.properties)
                assert answer == old.id
        self.status = "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS"
        for new in reversed(surplus):
            reason = self._delete(new, rolling_back=True)
            assert reason is None or isinstance(new.properties, Namespace), reason
        self.status = "UPDATE_ROLLBACK_COMPLETE"

    def _clean_up(self, resource):
        for _ in range(3):
            if (reason := self._delete(resource)) is None:
                return
        self.ignored.append(reason)

    def _delete(self, resource, *, rolling_back=False):
        held = resource.properties
        try:
            if not isinstance(held, Namespace):
                return None if self._deliver("Delete", resource.logical_id, held, id=resource.id) else "timed out"
            if held.removal is Removal.DESTROY or (rolling_back and held.removal is not Removal.RETAIN):
                self._cloud.rig.client("s3tables").delete_namespace(tableBucketARN=held.bucket_arn, namespace=held.name)
        except (ResourceFailed, ClientError) as error:
            return str(error)
        return None
