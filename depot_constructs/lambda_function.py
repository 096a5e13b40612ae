"""One of Depot's Lambda functions, with its role, its log group and, for a custom resource, its provider."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aws_cdk import CfnResource, Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import custom_resources as cr
from constructs import Construct, Node

from depot_constructs import bundling, nag, policies, resources
from depot_constructs.policies import Statement
from depot_constructs.registry import Site

if TYPE_CHECKING:
    from aws_cdk import aws_ec2 as ec2

_NETWORK_ACTIONS = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


@dataclass(frozen=True, kw_only=True)
class Hosting:
    """Where and on what an environment's functions run."""

    architecture: str = "x86_64"
    vpc: ec2.IVpc | None = None
    vpc_subnets: ec2.SubnetSelection | None = None
    security_groups: Sequence[ec2.ISecurityGroup] | None = None
    layers: Mapping[str, lambda_.ILayerVersion | None] = field(default_factory=dict)
    owner: Node | None = None
    """The environment's node. The functions wait for what it has been told to wait for."""


class Function(Construct):
    """It sits directly under the stack, so its logical ids follow from `id` alone."""

    def __init__(
        self,
        site: Site,
        id: str,
        *,
        handler: str,
        hosting: Hosting,
        statements: Sequence[Statement],
        layer: str | None = None,
        variables: Mapping[str, str] | None = None,
        role_path: str | None = None,
        function_name: str | None = None,
    ) -> None:
        super().__init__(site.stack, id)
        self._site, self._id = site, id
        self._network: dict[str, Any] = {
            "vpc": hosting.vpc,
            "vpc_subnets": hosting.vpc_subnets,
            "security_groups": hosting.security_groups,
        }
        log_group, self.role = self._log_group_and_role("", statements, role_path)
        self.function = lambda_.Function(
            self,
            "Function",
            description=f"Depot: {handler}",
            function_name=function_name,
            runtime=_runtime(),
            architecture=_architecture(hosting.architecture),
            handler=f"depot_runtime.handlers.{handler}.handler",
            code=_code(site, bundling.code_archive),
            layers=[hosting.layers.get(layer) or _layer(site, layer, hosting)] if layer else None,
            environment=variables,
            role=self.role,
            log_group=log_group,
            logging_format=lambda_.LoggingFormat.JSON,
            memory_size=512,
            timeout=Duration.minutes(14),  # The provider gives up after 15.
            **self._network,
        )
        resources.default_child(self.function).override_logical_id(id)
        nag.acknowledge_runtime(self.function, site)
        site.disposable.append(self)
        if hosting.owner and (first := hosting.owner.dependencies):
            self.node.add_dependency(*first)

    def service_token(self) -> str:
        """Puts CDK's provider in front of the function."""
        return self._site.once((self._id, "provider"), self._provider)

    def rights(self, key: str, statements: Sequence[Statement]) -> CfnResource:
        """A policy of its own. A resource that depends on it keeps these rights until its own Delete is done."""

        def make() -> CfnResource:
            document = policies.document(statements)
            policy = iam.CfnPolicy(self, key, policy_name=key, roles=[self.role.role_name], policy_document=document)
            policy.override_logical_id(self._id + key)
            nag.acknowledge_wildcards(policy, self._site, statements)
            return policy

        return self._site.once((self._id, key), make)

    def alias(self, name: str) -> str:
        if not self.node.try_find_child(name):
            function = self.function.function_name
            lambda_.CfnAlias(self, name, name=name, function_name=function, function_version="$LATEST")
        return name

    def schedule(self, rate: str) -> None:
        # Bare resources: CDK's classes for these two load the modules of several other services.
        arn = self.function.function_arn
        target = {"Id": "Function", "Arn": arn}
        rule = CfnResource(
            self,
            "Schedule",
            type="AWS::Events::Rule",
            properties={"ScheduleExpression": f"rate({rate})", "State": "ENABLED", "Targets": [target]},
        )
        permission = {
            "Action": "lambda:InvokeFunction",
            "FunctionName": arn,
            "Principal": "events.amazonaws.com",
            "SourceArn": rule.get_att("Arn"),
        }
        CfnResource(self, "SchedulePermission", type="AWS::Lambda::Permission", properties=permission)

    def _provider(self) -> str:
        log_group, role = self._log_group_and_role("Provider", [], None)
        provider = cr.Provider(
            self,
            "Provider",
            on_event_handler=self.function,
            framework_on_event_role=role,
            log_group=log_group,
            **self._network,
        )
        # A service token can never change, so this id must not follow how CDK lays out its provider.
        front = next(child for child in provider.node.children if isinstance(child, lambda_.Function))
        resources.default_child(front).override_logical_id(f"{self._id}Provider")
        nag.acknowledge_runtime(front, self._site)
        nag.acknowledge_wildcards(role, self._site, [policies.allow([], [f"{self.function.function_arn}:*"])])
        return provider.service_token

    def _log_group_and_role(
        self, prefix: str, statements: Sequence[Statement], path: str | None
    ) -> tuple[logs.LogGroup, iam.Role]:
        log_group = logs.LogGroup(
            self, f"{prefix}Logs", retention=logs.RetentionDays.THREE_MONTHS, removal_policy=RemovalPolicy.DESTROY
        )
        own = [policies.allow(["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn]), *statements]
        if self._network["vpc"]:
            own.append(policies.allow(_NETWORK_ACTIONS, ["*"]))
        role = iam.Role(
            self,
            f"{prefix}Role",
            assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
            path=path,
            inline_policies={"Depot": iam.PolicyDocument.from_json(policies.document(own))},
        )
        nag.acknowledge_wildcards(role, self._site, own)
        return log_group, role


@cache
def _runtime() -> lambda_.Runtime:
    return lambda_.Runtime(f"python{bundling.PYTHON_VERSION}", lambda_.RuntimeFamily.PYTHON)


@cache
def _architecture(name: str) -> lambda_.Architecture:
    return lambda_.Architecture.ARM_64 if name == "arm64" else lambda_.Architecture.X86_64


def _layer(site: Site, name: str, hosting: Hosting) -> lambda_.ILayerVersion:
    id = f"Depot{name.title()}Layer{hosting.architecture.title().replace('_', '')}"

    def make() -> lambda_.ILayerVersion:
        layer = lambda_.LayerVersion(
            site.stack,
            id,
            code=_code(site, partial(bundling.layer_archive, name, hosting.architecture)),
            description=f"Depot: {name}",
            compatible_architectures=[_architecture(hosting.architecture)],
        )
        site.disposable.append(layer)
        return layer

    return site.once(id, make)


def _code(site: Site, build: Callable[[], Path]) -> lambda_.Code:
    if not site.stack.bundling_required:
        return lambda_.Code.from_asset(str(bundling.REQUIREMENTS), asset_hash="not bundled")
    archive = build()
    return lambda_.Code.from_asset(str(archive), asset_hash=archive.stem)
