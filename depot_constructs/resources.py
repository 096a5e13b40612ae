"""Small helpers for the CloudFormation resources that Depot writes."""

from collections.abc import Callable
from typing import Any

import jsii
from aws_cdk import CfnResource, IResolvable, IStableAnyProducer, Lazy, RemovalPolicy
from constructs import Construct, IConstruct

from depot_constructs import config
from depot_constructs.registry import Site
from depot_runtime.core import codec
from depot_runtime.core.errors import DepotError


@jsii.implements(IStableAnyProducer)
class _Producer:
    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute = compute

    def produce(self) -> Any:
        return self._compute()


def late(compute: Callable[[], Any]) -> IResolvable:
    """A value that is computed when the template is written, after every construct and Aspect has had its turn."""
    return Lazy.any(_Producer(compute))


class Disposable(CfnResource):
    """A resource that holds no data, and so goes with its dataset even under `RemovalPolicies.of(dataset).retain()`."""

    def apply_removal_policy(self, *_policy: Any, **_options: Any) -> None:
        super().apply_removal_policy(RemovalPolicy.DESTROY)


def custom_resource(
    site: Site,
    logical_id: str,
    *,
    type: str,
    token: str,
    properties: object,
    at: tuple[Construct, str] | None = None,
    **late_values: IResolvable,
) -> CfnResource:
    """It sits directly under the stack unless `at` gives a scope and an id. `late_values` replace properties."""
    rendered = {"ServiceToken": token, **site.compact(codec.dump(properties)), **late_values}
    resource: CfnResource
    if at:
        resource = Disposable(*at, type=type, properties=rendered)
        resource.override_logical_id(logical_id)
    else:
        resource = CfnResource(site.stack, logical_id, type=type, properties=rendered)
    site.disposable.append(resource)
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
