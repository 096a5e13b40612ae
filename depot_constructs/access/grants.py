"""A dataset's grants, which give rights in IAM and in Lake Formation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aws_cdk import aws_iam as iam

from depot_constructs import arguments
from depot_constructs._cdk import resources
from depot_constructs._cdk.site import Site
from depot_constructs.access import lake_formation_grants, managed_policies
from depot_constructs.access.grantee import Grantee
from depot_constructs.access.target import Target
from depot_core.errors import DepotError
from depot_core.stored.properties import Access


def grant(grantable: iam.IGrantable, target: Target, access: Access, tables: Mapping[str, str | None]) -> iam.Grant:
    """`tables` has each one's base_location."""
    principal: Any = getattr(grantable, "grant_principal", None)
    if not hasattr(principal, "add_managed_policy"):
        problem = f"the grantee {grantable!r} is not an IAM role, user or group, and has none"
        raise DepotError(target.path, problem, fix="grant to a role, or to a construct that runs as one")
    grantee = Grantee(principal)
    accounts = {principal.principal_account or target.site.account, target.site.account}
    if len(accounts) > 1 and not any(map(arguments.is_token, accounts)):
        problem = f"the grantee {grantee.path} is in another account, which an identity policy cannot let in"
        raise DepotError(target.path, problem, fix="grant to a role in the dataset's account, and let it be assumed")

    opening = target.bucket.rights.to_open()
    result = iam.Grant.add_to_principal(grantee=grantable, actions=opening["Action"], resource_arns=opening["Resource"])
    targets = [replace(target, table=table, base_location=place) for table, place in tables.items()]
    if admin := target.admin_arn:
        for each in targets:
            lake_formation_grants.add(grantee, each, access, admin)
    if default_policy := _default_policy(principal):
        # The dependency makes Grant.apply_before wait for the managed policy too.
        default_policy.node.add_dependency(*(managed_policies.add(grantee, each, access) for each in targets))
    else:
        # The role is immutable or made outside CDK, so it decides for itself what becomes of a statement.
        for statement in managed_policies.statements([(each, access) for each in targets], grantee.site):
            principal.add_to_principal_policy(iam.PolicyStatement.from_json(statement))
    return result


def grant_invoke(grantable: iam.IGrantable, function_arn: str) -> iam.Grant:
    result = iam.Grant.add_to_principal(
        grantee=grantable, actions=["lambda:InvokeFunction"], resource_arns=[function_arn]
    )
    if hasattr(principal := grantable.grant_principal, "add_managed_policy"):
        _default_policy(principal)
    return result


def _default_policy(principal: Any) -> iam.Policy | None:
    """The inline policy that a grant has just gone into. If other stacks may share the principal, it is renamed."""
    policy = resources.default_policy(principal)
    if policy and not isinstance(principal, iam.Role | iam.User | iam.Group):
        resources.name_apart(policy, Site.of(principal))
    return policy
