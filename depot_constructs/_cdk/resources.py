"""Writes Depot's CloudFormation resources, and finds the ones that CDK's own constructs hide."""

from collections.abc import Callable
from typing import Any

import jsii
from aws_cdk import CfnDeletionPolicy, CfnResource, IResolvable, IStableAnyProducer, Lazy, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct, IConstruct

from depot_constructs._cdk import tokens
from depot_constructs._cdk.site import Site
from depot_core import names
from depot_core.stored import codec

POLICIES = ("DeletionPolicy", "UpdateReplacePolicy")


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
    """A resource that holds no data. It is deleted with its dataset even under `RemovalPolicies.of(...).retain()`."""

    def apply_removal_policy(self, *_policy: Any, **_options: Any) -> None:
        super().apply_removal_policy(RemovalPolicy.DESTROY)


class DisposableRole(iam.CfnRole):
    """A role that is deleted as a `Disposable` is."""

    def apply_removal_policy(self, *_policy: Any, **_options: Any) -> None:
        super().apply_removal_policy(RemovalPolicy.DESTROY)


def retain(resource: CfnResource) -> None:
    """No Aspect outranks an override."""
    for policy in POLICIES:
        resource.add_override(policy, "Retain")


def dispose(site: Site, resource: CfnResource, *, keep: bool) -> None:
    """For a resource that holds no data. With `keep`, it stays for the stack that the dataset is handed over to."""
    if keep:
        resource.add_override("DeletionPolicy", "RetainExceptOnCreate")
    else:
        site.disposable.append(resource)


def custom_resource(
    site: Site,
    logical_id: str,
    *,
    type: str,
    token: str,
    properties: codec.Document,
    repair: bool = False,
    at: tuple[Construct, str] | None = None,
    **late_values: IResolvable,
) -> CfnResource:
    """The resource sits directly under the stack, unless `at` gives a scope and an id.

    Each of the `late_values` replaces the property of its name.
    """
    rendered = {"ServiceToken": token, **tokens.compact(codec.dump(properties)), **late_values}
    resource: CfnResource
    if at:
        resource = Disposable(*at, type=type, properties=rendered)
        resource.override_logical_id(logical_id)
    else:
        resource = CfnResource(site.stack, logical_id, type=type, properties=rendered)
    if repair:
        site.repair.mark(resource)
    site.disposable.append(resource)
    return resource


def default_child(construct: IConstruct) -> CfnResource:
    resource = construct.node.default_child
    assert isinstance(resource, CfnResource)
    return resource


def deletion_policy(resource: CfnResource) -> CfnDeletionPolicy | None:
    # Reading the attribute in the usual way would ask Node twice, because jsii first tests whether it exists.
    policy: CfnDeletionPolicy | None = jsii.get(resource.cfn_options, "deletionPolicy")
    return policy


def role_resource(role: iam.Role) -> iam.CfnRole | None:
    """None if `iam.Role.customize_roles` has stopped CDK from creating the role."""
    resource = role.node.default_child
    return resource if isinstance(resource, iam.CfnRole) else None


def default_policy(principal: IConstruct) -> iam.Policy | None:
    """The inline policy into which CDK puts a principal's grants. A role that CDK may not change has none."""
    return next((child for child in principal.node.children if isinstance(child, iam.Policy)), None)


def name_apart(policy: iam.Policy, site: Site) -> None:
    """Gives the default policy of an imported principal a name that no other stack can use.

    CDK names it after its construct path. Two stacks that import one role in the same way would overwrite each other's
    policy, and deleting either would delete it.
    """
    if policy.node.id.startswith("Policy"):  # Any other id is a name that the app has chosen.
        name = f"Depot{names.digest(policy.node.path.removeprefix(site.path))}-{site.uuid}"
        default_child(policy).add_property_override("PolicyName", name)


def provider_function(provider: IConstruct) -> lambda_.Function:
    """The function of CDK's provider, which CloudFormation invokes and which invokes Depot's."""
    return next(child for child in provider.node.children if isinstance(child, lambda_.Function))
