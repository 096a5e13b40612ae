"""The settings that a group of datasets shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jsii
from aws_cdk import RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct, IValidation

from depot_constructs import config, executor, policies, resources
from depot_constructs.executor import SnowflakeExecutor
from depot_constructs.lake_formation import LakeFormationSetup, default_admin_arn
from depot_constructs.lambda_function import Hosting
from depot_constructs.registry import Site
from depot_runtime.core import names
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import CatalogApi

if TYPE_CHECKING:
    from aws_cdk import aws_ec2 as ec2


class Environment(Construct):
    """A named group of datasets, such as prod, with one Snowflake login and one home for Depot's functions.

    Args:
        name: 1 to 32 of a-z, 0-9 and -. It is part of every dataset's id, so the guard refuses a change.
        snowflake: How Depot logs in to Snowflake. Left out, nothing of Snowflake is synthesized.
        lake_formation_admin: The data lake admin that Depot assumes to grant. Left out, the Glue route uses the role
            that `LakeFormationSetup` makes, and any other environment does not use Lake Formation.
        removal_policy: Of the default bucket. Left out, RETAIN.
        architecture: Of Depot's functions. Left out, x86_64.
        vpc: Where the functions run. Left out, in no VPC.
        vpc_subnets: Left out, the VPC's private subnets.
        security_groups: Left out, each function gets its own.
        snowflake_layer: A layer with the Snowflake connector, for offline builds. Left out, it is built at synth.
        iceberg_layer: Likewise, with PyIceberg.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        snowflake: SnowflakeExecutor | Mapping[str, Any] | None = None,
        lake_formation_admin: iam.IRole | None = None,
        removal_policy: RemovalPolicy | None = None,
        architecture: lambda_.Architecture | None = None,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        snowflake_layer: lambda_.ILayerVersion | None = None,
        iceberg_layer: lambda_.ILayerVersion | None = None,
    ) -> None:
        super().__init__(scope, id)
        path = self.node.path
        self._site = Site.of(self)
        self._name = config.valid_name(name, "name", path, names.environment_problems)
        self._executor = None if snowflake in (None, {}) else executor.checked(snowflake, path)
        self._removal_policy = resources.removal_policy(removal_policy, path)
        if vpc is None and (vpc_subnets is not None or security_groups):
            raise DepotError(path, "vpc_subnets and security_groups have no effect without vpc", fix="pass vpc too")
        self._hosting = Hosting(
            architecture=_architecture(architecture, path),
            vpc=vpc,
            vpc_subnets=vpc_subnets,
            security_groups=security_groups,
            owner=self.node,
            layers={"snowflake": snowflake_layer, "iceberg": iceberg_layer},
        )
        self._admin_arn = self._find_admin(lake_formation_admin, path)
        auth = self._executor.auth if self._executor else None
        self._inputs = [lake_formation_admin, vpc, snowflake_layer, iceberg_layer, auth and (auth.secret or auth.role)]
        """A stack with a dataset may refer to each of these."""
        self._uses_default_bucket = False
        if self._removal_policy:
            self.node.add_validation(_DefaultBucketInUse(self))
        if self._executor and isinstance(role := self._executor.auth.role, iam.Role):
            self._let_functions_assume(role)

    @property
    def name(self) -> str:
        """The name that was given."""
        return self._name

    def _find_admin(self, role: iam.IRole | None, path: str) -> str | None:
        if role is None:
            on_glue = self._executor is not None and self._executor.catalog_api is CatalogApi.AWS_GLUE
            return default_admin_arn(self._site) if on_glue else None
        if not hasattr(role, "role_arn"):
            fix = "pass LakeFormationSetup's admin_role, or iam.Role.from_role_arn(...)"
            raise DepotError(path, f"lake_formation_admin is {role!r}, but must be a role", fix=fix)
        if isinstance(role.node.scope, LakeFormationSetup):
            self._site.require_same_place(Site.of(role.node.scope), path, "lake_formation_admin")
            return default_admin_arn(self._site)  # Computed, so that the role's stack exports nothing.
        return role.role_arn

    def _let_functions_assume(self, role: iam.Role) -> None:
        functions = [self._site.arn("iam", f"role{path}*") for path in (names.DEPLOY_ROLE_PATH, names.RUN_ROLE_PATH)]
        statement = policies.trust({"AWS": self._site.arn("iam", "root")}, {"ArnLike": {"aws:PrincipalArn": functions}})
        if role.assume_role_policy:
            role.assume_role_policy.add_statements(iam.PolicyStatement.from_json(statement))


@jsii.implements(IValidation)
class _DefaultBucketInUse:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    def validate(self) -> list[str]:
        unused = "removal_policy has no effect, since no location uses the default bucket. Fix: set it on the location"
        return [] if self._environment._uses_default_bucket else [unused]


def site_for(construct: Construct, environment: object, path: str) -> Site:
    """The construct's stack, checked to be where its environment is."""
    if not isinstance(environment, Environment):
        raise DepotError(path, f"environment is {environment!r}", fix="pass a depot.Environment")
    site = Site.of(construct)
    site.require_same_place(environment._site, path, f'environment "{environment.name}"')
    if (first := site.once(("environment", environment.name), lambda: environment)) is not environment:
        raise DepotError(
            path,
            f'its stack already uses another environment named "{environment.name}", at {first.node.path}',
            fix="pass that one: a stack's datasets share its functions",
        )
    return site


def _architecture(value: object, path: str) -> str:
    name = "x86_64" if value is None else value.name if isinstance(value, lambda_.Architecture) else value
    if isinstance(name, str) and name in ("x86_64", "arm64"):
        return name
    raise DepotError(path, f"architecture is {name!r}", fix="pass lambda_.Architecture.X86_64 or ARM_64")
