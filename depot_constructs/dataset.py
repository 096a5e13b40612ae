"""The construct that teams declare."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jsii
from aws_cdk import (
    Annotations,
    CfnResource,
    Duration,
    ITaggableV2,
    RemovalPolicy,
    TagManager,
)
from aws_cdk import aws_iam as iam
from constructs import Construct

from depot_constructs import config, dataset_config, grants, resources, snowflake, tables_resource, tagging
from depot_constructs.checks import Checks
from depot_constructs.dataset_config import S3TablesConfig
from depot_constructs.environment import Environment, site_for
from depot_constructs.finishing import finish_with
from depot_constructs.functions import Functions
from depot_constructs.location import S3TablesLocation
from depot_constructs.namespace import Namespace
from depot_constructs.package import Package
from depot_constructs.snowflake import DatasetSnowflake
from depot_runtime.core import metrics, names, tags
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import (
    Access,
    Declaration,
    Identity,
    NamespaceManagement,
    Removal,
)
from depot_runtime.core.tables.spec import TableSpec
from depot_runtime.core.tables.warnings import engine_warnings

if TYPE_CHECKING:
    from aws_cdk import aws_cloudwatch as cloudwatch


@jsii.implements(ITaggableV2)
class Dataset(Construct):
    """An Iceberg namespace in S3 Tables: guarded against renames, tagged for cost, and reachable from Snowflake.

    Args:
        environment: The environment that it belongs to.
        name: The alias, such as sales.orders: unique in the environment, and at most 256 characters.
        location: Where it lives.
        package: The tables to create and evolve. Left out, engines make the tables.
        s3tables: The namespace, and Snowflake's settings. Left out, a MANAGED namespace named after the alias.
        removal_policy: Of a MANAGED namespace. Left out, RETAIN.
        auto_delete_tables: With DESTROY, drop every table and its data when the dataset is removed.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        environment: Environment,
        name: str,
        location: S3TablesLocation,
        package: Package | Mapping[str, Any] | None = None,
        s3tables: S3TablesConfig | Mapping[str, Any] | None = None,
        removal_policy: RemovalPolicy | None = None,
        auto_delete_tables: bool = False,
    ) -> None:
        super().__init__(scope, id)
        self._node = self.node
        path = self._path = self._node.path
        site = self._site = site_for(scope, environment, path)
        self._environment, self._functions = environment, Functions.of(site, environment)
        s3, given_snowflake = dataset_config.checked(s3tables, path)
        managed = s3.namespace_management is NamespaceManagement.MANAGED
        policy = _removal_policy(removal_policy, auto_delete_tables, managed, path)
        tables = self._tables(package, s3)
        dataset = self._dataset = self._identify(name, location, s3)
        bucket = self._bucket = location._bucket

        settings = None
        if executor := environment._executor:
            settings = snowflake.settings_for(
                self, site=site, path=path, executor=executor, dataset=dataset, given=given_snowflake, tables=tables
            )
        self._declared = Declaration(
            dataset=dataset,
            path=path.removeprefix(f"{site.path}/"),
            management=s3.namespace_management,
            removal=Removal[policy.name] if managed else None,
            auto_delete_tables=auto_delete_tables,
            tags=tags.cost_tags(dataset, location.name),
            snowflake=settings,
            transaction_function=self._functions.transaction_name if executor else None,
        )

        self._namespace = None
        if managed:
            self._namespace = Namespace(
                self, site=site, path=path, functions=self._functions, dataset=dataset, bucket=bucket, policy=policy
            )
        self._resource = tables_resource.create(
            self,
            site=site,
            path=path,
            token=self._functions.tables.service_token(),
            declared=self._declared,
            tables=tables,
            manage=managed or bool(s3.manage_tables),
        )
        self._resource.add_resource_dependency(self._functions.serve(bucket, path))
        if self._namespace:
            self._resource.add_resource_dependency(self._namespace)
        else:
            self._resource.node.add_dependency(*bucket.resources, Checks.of(site).gate)
        self._tags = tagging.DatasetTags(site, path, self._declared.tags)
        self._tags.own += [self, self._resource, *filter(None, [self._namespace])]

        self._snowflake = None
        if executor and settings:
            self._snowflake = snowflake.integrate(
                self,
                site=site,
                environment=environment,
                executor=executor,
                dataset=dataset,
                bucket=bucket,
                settings=settings,
                tables=tables,
                after=self._resource,
                tags=self._tags.initial,
            )
            self._tags.own += [self._snowflake._role, self._snowflake._integration]
        finish_with(site, self._finish)

    @property
    def dataset_id(self) -> str:
        """12 hex digits, from the environment, bucket and namespace. A new alias or construct path leaves it alone."""
        return self._dataset.dataset_id

    @property
    def alias(self) -> str:
        """The `name` that was given."""
        return self._dataset.alias

    @property
    def namespace_name(self) -> str:
        """Always a literal."""
        return self._dataset.namespace

    @property
    def snowflake(self) -> DatasetSnowflake | None:
        """None in an environment without Snowflake."""
        return self._snowflake

    @property
    def cdk_tag_manager(self) -> TagManager:
        """Collects what `Tags.of` gives the dataset, for its tables."""
        return self._tags.manager

    @property
    def refresh_function_arn(self) -> str:
        """What a pipeline with `grant_refresh` invokes. Computed, so another stack can use it without an export."""
        if self._snowflake is None or self._snowflake.database_name is None:
            fix = "give the environment a SnowflakeExecutor and the dataset a linked database"
            raise DepotError(self._path, "it has no Snowflake database to refresh", fix=fix)
        return self._functions.refresh_alias_arn(self.dataset_id)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Lets a role, user or group read this namespace, through either Iceberg endpoint or Athena."""
        return self._grant(grantee, Access.READ)

    def grant_write(self, grantee: iam.IGrantable, *, allow_drop: bool = False) -> iam.Grant:
        """As `grant_read`, plus writing rows and creating tables. `allow_drop` adds dropping and renaming tables."""
        return self._grant(grantee, Access.DROP if config.flag(allow_drop, "allow_drop", self._path) else Access.WRITE)

    def grant_refresh(self, grantee: iam.IGrantable) -> iam.Grant:
        """Lets a pipeline send transaction requests for this dataset, and no other, to `refresh_function_arn`.

        In an environment without Snowflake it grants nothing, so that one declaration serves every stage.
        """
        if self._snowflake is None:
            return iam.Grant.drop(grantee, "refresh a dataset that has no Snowflake")
        return iam.Grant.add_to_principal(
            grantee=grantee, actions=["lambda:InvokeFunction"], resource_arns=[self.refresh_function_arn]
        )

    def metric_upkeep_failures(self, **options: Any) -> cloudwatch.Metric:
        """Hourly runs that could not tag or grant all of this dataset's tables. `options` are those of a Metric."""
        return self._metric(metrics.UPKEEP_FAILURES, "Sum", Duration.hours(1), options)

    def metric_refresh_failures(self, **options: Any) -> cloudwatch.Metric:
        """Tables whose refresh failed, on request or on commit."""
        return self._metric(metrics.REFRESH_FAILURES, "Sum", Duration.minutes(5), options)

    def metric_stalled_tables(self, **options: Any) -> cloudwatch.Metric:
        """Tables whose automatic refresh Snowflake reports as stalled or stopped, counted hourly."""
        return self._metric(metrics.STALLED_TABLES, "Maximum", Duration.hours(1), options)

    def _identify(self, name: object, location: object, s3: S3TablesConfig) -> Identity:
        path, environment, place = self._path, self._environment.name, self._site.place
        if not isinstance(location, S3TablesLocation):
            raise DepotError(path, f"location is {location!r}", fix="pass a depot.S3TablesLocation")
        self._site.require_same_place(location._site, path, f'location "{location.name}"')
        if (other := location._environment.name) != environment:
            problem = f'it is in environment "{environment}", but its location {location._path} is in "{other}"'
            raise DepotError(path, problem, fix="give both the same environment")
        namespace = dataset_config.namespace_name(s3, config.literal(name, "name", path), path)
        alias, bucket = config.valid_name(name, "name", path, names.label_problems), location._bucket
        place.claim(
            ("alias", environment, names.alias_key(alias)),
            path,
            f'alias "{alias}" in environment "{environment}"',
            fix="give each dataset its own name",
        )
        place.claim(
            ("namespace", bucket.name, namespace),
            path,
            f'namespace "{namespace}" of "{alias}" in table bucket "{bucket.name}"',
            fix="give the newer dataset another namespace_name",
        )
        return Identity(
            environment=environment, alias=alias, bucket=bucket.name, bucket_arn=bucket.arn, namespace=namespace
        )

    def _tables(self, package: object, s3: S3TablesConfig) -> tuple[TableSpec, ...]:
        if package is None or package == {}:
            config.refuse_unused(self._path, "without a package", manage_tables=s3.manage_tables)
            return ()
        specs = config.coerce(Package, package, self._path)._specs
        for spec in specs:
            for warning_id, message in engine_warnings(spec):
                Annotations.of(self).add_warning_v2(warning_id, message)
        return specs

    def _finish(self) -> object:
        scope = self._node.find_all()
        Checks.of(self._site).sizes[self] = sum(isinstance(construct, CfnResource) for construct in scope)
        removal = self._namespace.effective_removal() if self._namespace else None
        return tables_resource.amend(
            self._resource, self._declared, removal=removal, tags=self._tags.finish(scope), path=self._path
        )

    def _grant(self, grantee: iam.IGrantable, access: Access) -> iam.Grant:
        target = grants.Target(
            path=self._path,
            site=self._site,
            environment=self._environment,
            bucket=self._bucket,
            namespace=self.namespace_name,
            ready=self._resource,
        )
        return grants.grant(grantee, target, access)

    def _metric(self, name: str, statistic: str, period: Duration, options: Mapping[str, Any]) -> cloudwatch.Metric:
        from aws_cdk.aws_cloudwatch import Metric  # Here, since most apps never pay for loading that module.

        return Metric(
            namespace=metrics.NAMESPACE,
            metric_name=name,
            dimensions_map=metrics.dimensions(self._environment.name, self.dataset_id),
            **{"statistic": statistic, "period": period, **options},
        )


def _removal_policy(value: object, auto_delete_tables: object, managed: bool, path: str) -> RemovalPolicy:
    policy = resources.removal_policy(value, path)
    auto_delete = config.flag(auto_delete_tables, "auto_delete_tables", path)
    if not managed:
        why = "on an EXTERNAL dataset, whose namespace and tables Depot never deletes"
        config.refuse_unused(path, why, removal_policy=policy, auto_delete_tables=auto_delete or None)
    if auto_delete and policy is not RemovalPolicy.DESTROY:
        problem = "auto_delete_tables=True drops every table, so it needs removal_policy=RemovalPolicy.DESTROY too"
        raise DepotError(path, problem, fix="set both, or leave auto_delete_tables out")
    return policy or RemovalPolicy.RETAIN
