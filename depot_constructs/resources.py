"""Small helpers for the CloudFormation resources that Depot writes."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jsii
from aws_cdk import CfnResource, IResolvable, IStableAnyProducer, Lazy, RemovalPolicy
from constructs import Construct, IConstruct

from depot_constructs import config
from depot_runtime.core import codec
from depot_runtime.core.errors import DepotError

R = TypeVar("R", bound=CfnResource)


@jsii.implements(IStableAnyProducer)
class _Producer:
    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute = compute

    def produce(self) -> Any:
        return self._compute()


def late(compute: Callable[[], Any]) -> IResolvable:
    """A value that is computed when the template is written, after every construct and Aspect has had its turn."""
    return Lazy.any(_Producer(compute))


def custom_resource(
    scope: Construct, id: str, *, type: str, logical_id: str, token: str, properties: object, **late_values: Any
) -> CfnResource:
    """`late_values` replace properties whose value is known only at the end of synthesis."""
    rendered: Mapping[str, Any] = {"ServiceToken": token, **codec.dump(properties), **late_values}
    resource = CfnResource(scope, id, type=type, properties=rendered)
    resource.override_logical_id(logical_id)
    return always_delete(resource)


def always_delete(resource: R) -> R:
    """For what holds no data. An override outranks `RemovalPolicies.of(stack).retain()`."""
    resource.add_override("DeletionPolicy", "Delete")
    resource.add_override("UpdateReplacePolicy", "Delete")
    return resource


def default_child(construct: IConstruct) -> CfnResource:
    resource = construct.node.default_child
    assert isinstance(resource, CfnResource)
    return resource


def removal_policy(value: object, where: str) -> RemovalPolicy | None:
    if value is None:
        return None
    policy = config.member(RemovalPolicy, value, "removal_policy", where)
    if policy is RemovalPolicy.SNAPSHOT:
        raise snapshot_refused(where)
    return policy


def snapshot_refused(where: str) -> DepotError:
    return DepotError(
        where,
        "the removal policy is SNAPSHOT, but S3 Tables takes no snapshot of a bucket or a namespace",
        fix="use RETAIN, DESTROY or RETAIN_ON_UPDATE_OR_DELETE",
    )
