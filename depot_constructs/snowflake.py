"""A dataset's side in Snowflake: the role that Snowflake assumes, and the catalog integration."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from aws_cdk import Annotations, Aws, CfnResource, CfnTag, Fn, RemovalPolicy
from aws_cdk import aws_iam as iam
from constructs import Construct

from depot_constructs import nag, policies, resources
from depot_constructs.bucket import Bucket
from depot_constructs.dataset_config import SnowflakeConfig
from depot_constructs.environment import Environment
from depot_constructs.executor import SnowflakeExecutor
from depot_constructs.functions import Functions
from depot_constructs.preflight import Preflight
from depot_constructs.registry import Site
from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import (
    INTEGRATION_TYPE,
    Access,
    CatalogApi,
    Identity,
    IntegrationProperties,
    SnowflakeSettings,
)
from depot_runtime.core.tables.spec import TableSpec

_QUIET_INTERVAL_SECONDS = 300


class _Role(iam.CfnRole):
    def apply_removal_policy(self, *_policy: Any, **_options: Any) -> None:
        super().apply_removal_policy(RemovalPolicy.DESTROY)  # As resources.Disposable.


class DatasetSnowflake:
    """What `Dataset.snowflake` gives. Depot makes it; you do not."""

    def __init__(self, scope: Construct, role: iam.CfnRole, integration: CfnResource, database: str | None) -> None:
        self._scope, self._role, self._integration, self._database = scope, role, integration, database

    @property
    def integration_name(self) -> str:
        """A token: the name ends in a hash of the AWS account and region."""
        return self._integration.get_att("IntegrationName").to_string()

    @property
    def database_name(self) -> str | None:
        """The linked database, or None with `linked_database=False`."""
        return self._database

    @cached_property
    def role(self) -> iam.IRole:
        """The IAM role that Snowflake assumes. It reaches this namespace and no other."""
        return iam.Role.from_role_arn(self._scope, "SnowflakeRoleReference", self._role.attr_arn)


def settings_for(
    scope: Construct,
    *,
    site: Site,
    path: str,
    executor: SnowflakeExecutor,
    dataset: Identity,
    given: SnowflakeConfig,
    tables: Sequence[TableSpec],
) -> SnowflakeSettings:
    cache = {table.name: table.metadata_cache_seconds for table in tables if table.metadata_cache_seconds is not None}
    database = None
    if given.linked_database:
        database = given.database_name or names.default_database(dataset.environment, dataset.namespace)
        fix = 'set database_name: SnowflakeConfig(database_name="...")'
        if problems := names.database_problems(database):
            raise DepotError(path, f'the database name "{shorten(database)}" {"; ".join(problems)}', fix=fix)
        site.place.claim(("database", executor.account, database), path, f'Snowflake database "{database}"', fix=fix)
    elif cache:
        problem = f'metadata_cache_seconds of table "{next(iter(cache))}" would have no effect without a database'
        raise DepotError(path, problem, fix="leave it out, or leave out linked_database=False")
    if (interval := given.refresh_interval_seconds) < _QUIET_INTERVAL_SECONDS:
        Annotations.of(scope).add_warning_v2(
            "depot:short-refresh-interval",
            f"refresh_interval_seconds={interval} makes Snowflake poll each table {86400 // interval:,} times a day. "
            "refresh_on_commit=True keeps data fresh without polling.",
        )
    return SnowflakeSettings(
        catalog_api=executor.catalog_api,
        refresh_interval_seconds=interval,
        database_name=database,
        writable=given.writable,
        reader_roles=tuple(given.reader_roles),
        writer_roles=tuple(given.writer_roles),
        metadata_cache_seconds=given.metadata_cache_seconds,
        table_cache_seconds=cache,
        refresh_on_commit=given.refresh_on_commit,
    )


def integrate(
    scope: Construct,
    *,
    site: Site,
    environment: Environment,
    executor: SnowflakeExecutor,
    dataset: Identity,
    bucket: Bucket,
    settings: SnowflakeSettings,
    tables: Sequence[TableSpec],
    after: CfnResource,
    tags: Sequence[CfnTag],
) -> DatasetSnowflake:
    preflight = site.once(("preflight", environment.name), lambda: Preflight(site, environment, executor))
    preflight.add(dataset, settings)
    functions = Functions.of(site, environment)
    if settings.refresh_on_commit:
        functions.watch(bucket)

    access = Access.WRITE if settings.writable else Access.READ_ALL if executor.grant_all_for_reading else Access.READ
    if executor.catalog_api is CatalogApi.AWS_GLUE:
        statements = [policies.glue(site, bucket.name, [dataset.namespace], access), policies.vended_credentials()]
    else:
        statements = [policies.bucket(bucket.arn), policies.s3tables(bucket.arn, [dataset.namespace], access)]
        statements += policies.key(bucket.key_arn, access)
    # The stack's UUID lasts as long as the role does, and nobody can guess it.
    external_id = f"depot-{dataset.dataset_id}-" + site.once("uuid", lambda: Fn.select(2, Fn.split("/", Aws.STACK_ID)))
    trust = policies.trust({"AWS": preflight.iam_user_arn}, {"StringEquals": {"sts:ExternalId": external_id}})
    role = _Role(
        scope,
        "SnowflakeRole",
        tags=tags,
        assume_role_policy_document=policies.document([trust]),
        policies=[
            iam.CfnRole.PolicyProperty(
                policy_name="Namespace", policy_document=site.compact(policies.document(statements))
            )
        ],
    )
    role.override_logical_id(f"DepotSnowflakeRole{dataset.dataset_id}")
    site.disposable.append(role)
    nag.acknowledge_wildcards(role, site, statements)

    integration = resources.custom_resource(
        site,
        f"DepotSnowflakeIntegration{dataset.dataset_id}",
        at=(scope, "SnowflakeIntegration"),
        type=INTEGRATION_TYPE,
        token=functions.snowflake.service_token(),
        properties=IntegrationProperties(
            dataset=dataset,
            executor=preflight.executor,
            settings=settings,
            role_arn=role.attr_arn,
            external_id=external_id,
            tables=tuple(sorted(table.name for table in tables)),
            lake_formation_admin=preflight.admin_arn,
            access=access,
        ),
    )
    integration.add_resource_dependency(after)
    return DatasetSnowflake(scope, role, integration, settings.database_name)
