"""A dataset's side in Snowflake: the role that Snowflake assumes, and the catalog integration."""

import json
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from aws_cdk import Annotations, CfnResource
from aws_cdk import aws_iam as iam
from constructs import Construct

from depot_constructs._cdk import nag, resources, tokens
from depot_constructs._cdk.site import Site
from depot_constructs.environment.executor import SnowflakeExecutor
from depot_constructs.environment.state import EnvironmentState
from depot_constructs.locations.location import Bucket
from depot_constructs.packages.contents import Contents
from depot_constructs.snowflake import narrowing
from depot_constructs.snowflake.config import SnowflakeConfig
from depot_constructs.snowflake.preflight import Preflight
from depot_core import locations, names, validate
from depot_core.errors import DepotError, shorten
from depot_core.locations.statements import document, trust
from depot_core.stored.properties import (
    INTEGRATION_TYPE,
    Access,
    CatalogApi,
    Identity,
    IntegrationProperties,
    SnowflakeSettings,
    StorageAccess,
)
from depot_core.tables.spec import TableSpec
from depot_core.tables.types import walk

_QUIET_INTERVAL_SECONDS = 300
_LONGEST_WITH_QUERIES = 228
"""It leaves room for both endings of a queries' database that has to make way."""


class DatasetSnowflake:
    """What `Dataset.snowflake` gives. Depot makes it; you do not."""

    def __init__(self, scope: Construct, role: iam.CfnRole | str, link: CfnResource, database: str | None) -> None:
        self._scope, self._role, self._integration, self._database = scope, role, link, database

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
        """The IAM role that Snowflake assumes. Unless it is adopted, it reaches this namespace and no other."""
        if isinstance(self._role, str):
            return iam.Role.from_role_arn(self._scope, "SnowflakeRoleReference", self._role, mutable=False)
        return iam.Role.from_role_arn(self._scope, "SnowflakeRoleReference", self._role.attr_arn)


def settings_for(
    scope: Construct,
    *,
    site: Site,
    path: str,
    executor: SnowflakeExecutor | None,
    dataset: Identity,
    given: SnowflakeConfig,
    contents: Contents,
) -> SnowflakeSettings | None:
    """None without an executor. What depends on the package is checked all the same."""
    tables, namespace = contents.tables, dataset.namespace
    limited, query_readers = narrowing.split(given.limited_readers or {}, contents, namespace, path)
    masks = narrowing.masks(
        {key: each or "" for key, each in (given.masking_policies or {}).items()}, contents, namespace, path
    )
    volume_name = (given.adopt or {}).get("volume_name")
    if given.storage_access is not StorageAccess.EXTERNAL_VOLUME:
        validate.refuse_unused(path, "with vended credentials", volume_name=volume_name)
    if executor is None:
        return None
    if dataset.integration:
        what, fix = f'Snowflake integration "{dataset.integration}"', "let only one dataset adopt it"
        site.place.snowflake_integrations.claim((executor.account, dataset.integration), path, what, fix=fix)
    caches = {table.name: table.metadata_cache_seconds for table in tables if table.metadata_cache_seconds is not None}
    database = None
    if given.linked_database:
        database = given.database_name or locations.default_database(dataset)
        fix = 'set database_name: SnowflakeConfig(database_name="...")'
        if problems := names.database_problems(database):
            raise DepotError(path, f'the database name "{shorten(database)}" {"; ".join(problems)}', fix=fix)
        what = f'Snowflake database "{database}"'
        site.place.snowflake_databases.claim((executor.account, database), path, what, fix=fix)
        if contents.queries:
            _check_queries(site, path, executor, dataset, database)
    elif caches:
        problem = f'metadata_cache_seconds of table "{next(iter(caches))}" would have no effect without a database'
        raise DepotError(path, problem, fix="leave it out, or leave out linked_database=False")
    if (interval := given.refresh_interval_seconds) < _QUIET_INTERVAL_SECONDS:
        Annotations.of(scope).add_warning_v2(
            "depot:short-refresh-interval",
            f"refresh_interval_seconds={interval} makes Snowflake poll each table {86400 // interval:,} times a day. "
            "refresh_on_commit=True keeps data fresh without polling.",
        )
    hours = {table.name: table.maintenance.max_snapshot_age_hours for table in tables}
    brief = [name for name, age in hours.items() if age and age * 3600 < 2 * interval]
    if database and brief and not given.refresh_on_commit:
        Annotations.of(scope).add_warning_v2(
            "depot:snapshots-expire-before-refresh",
            f'Table "{brief[0]}" keeps snapshots for less than twice refresh_interval_seconds={interval}. If '
            "Snowflake's snapshot expires, its automatic refresh may stop. Raise max_snapshot_age_hours.",
        )
    return SnowflakeSettings(
        catalog_api=CatalogApi.AWS_GLUE if given.storage_access else executor.catalog_api,
        refresh_interval_seconds=interval,
        database_name=database,
        writable=given.writable,
        reader_roles=tuple(given.reader_roles),
        writer_roles=tuple(given.writer_roles),
        metadata_cache_seconds=given.metadata_cache_seconds,
        table_cache_seconds=caches,
        refresh_on_commit=given.refresh_on_commit,
        cache_on_schema=given.metadata_cache_level == "schema" or None,
        limited_readers=limited or None,
        query_readers=query_readers or None,
        masking_policies=masks or None,
        storage_access=given.storage_access,
        volume_name=volume_name,
    )


def _check_queries(site: Site, path: str, executor: SnowflakeExecutor, dataset: Identity, database: str) -> None:
    if executor.warehouse is None:
        fix = 'name one: SnowflakeExecutor(warehouse="..."). `depot snowflake-setup` then prints its grant'
        raise DepotError(path, "its package has queries, which need a warehouse, and the executor names none", fix=fix)
    if len(database) > _LONGEST_WITH_QUERIES:
        problem = f"with queries, the database's name may have at most {_LONGEST_WITH_QUERIES} characters"
        raise DepotError(path, problem, fix="set a shorter database_name")
    if "-transaction-" in f"{dataset.environment}-":
        problem = "a right to invoke depot-<environment>-transaction-* could match the name of its query function"
        raise DepotError(path, problem, fix='put the queries in an environment whose name lacks "-transaction"')
    name = names.queries_database(database)
    what, fix = f'Snowflake database "{name}", which holds the queries,', "set another database_name"
    site.place.snowflake_databases.claim((executor.account, name), path, what, fix=fix)


def integrate(
    scope: Construct,
    *,
    site: Site,
    environment: EnvironmentState,
    executor: SnowflakeExecutor,
    dataset: Identity,
    bucket: Bucket,
    settings: SnowflakeSettings,
    tables: Sequence[TableSpec],
    gone: Sequence[str],
    queries: tuple[str, ...],
    after: CfnResource,
    tags: Sequence[dict[str, str]],
    adopted_role: str | None,
    hand_over: bool,
) -> tuple[iam.CfnRole | str, CfnResource]:
    """Returns the role, or the ARN of an adopted one, and the integration."""
    preflight = Preflight.of(site, environment)
    admin_arn = preflight.add(dataset, settings, adopted_role, has_queries=bool(queries))
    functions, rights = environment.functions(site), bucket.rights_in(site)
    if settings.refresh_on_commit:
        functions.watch(rights.for_functions(dataset))

    access = Access.WRITE if settings.writable else Access.READ_ALL if executor.grant_all_for_reading else Access.READ
    external_id = f"depot-{dataset.dataset_id}-{site.uuid}"  # The stack's UUID lasts as long as the role does.
    role: iam.CfnRole | str
    if adopted_role:
        role, external_id = adopted_role, ""
    else:
        statements = rights.to_use_by(settings, dataset, access)
        users = [preflight.iam_user_arn, *([preflight.volume_user_arn] if settings.has_volume else [])]
        trusted = [trust({"AWS": user}, {"StringEquals": {"sts:ExternalId": external_id}}) for user in users]
        role = resources.DisposableRole(
            scope,
            "SnowflakeRole",
            tags=tags,
            assume_role_policy_document=document(trusted),
            policies=[{"policyName": "Namespace", "policyDocument": tokens.compact(document(statements))}],
        )
        role.override_logical_id(f"DepotSnowflakeRole{dataset.dataset_id}")
        nag.acknowledge_wildcards(role, site, statements)
        resources.dispose(site, role, keep=hand_over)

    integration = resources.custom_resource(
        site,
        f"DepotSnowflakeIntegration{dataset.dataset_id}",
        at=(scope, "SnowflakeIntegration"),
        type=INTEGRATION_TYPE,
        repair=site.repair.covers(dataset),
        token=functions.snowflake.service_token,
        properties=IntegrationProperties(
            dataset=dataset,
            executor=preflight.executor,
            settings=settings,
            role_arn=role if isinstance(role, str) else role.attr_arn,
            external_id=external_id,
            tables=tuple(sorted(table.name for table in tables)),
            lake_formation_admin=admin_arn,
            access=access,
            schemas=schemas(tables) if tables and settings.database_name else None,
            gone=tuple(gone) if gone and settings.database_name else None,
            hand_over=hand_over or None,
            queries=queries or None,
        ),
    )
    integration.add_resource_dependency(after)
    for resource in bucket.vend(scope, dataset, admin_arn, make=not adopted_role, keep=hand_over) if admin_arn else ():
        integration.add_resource_dependency(resource)
    if settings.database_name:
        _name_rivals(_askers(site, settings.database_name), dataset, integration)
    return role, integration


def schemas(tables: Iterable[TableSpec]) -> dict[str, str]:
    """By table, a digest of all that goes into its Iceberg schema."""
    digests = {}
    for table in tables:
        fields = [(path, field.declaration, field.description) for path, field in walk(table.columns)]
        fields += [(hint.note, "", None) for hint in table.hints]
        digests[table.name] = names.digest(json.dumps(fields), 8)
    return digests


@cache
def _askers(site: Site, database: str) -> dict[str, CfnResource]:
    """The integrations of a stack that ask for this database name, by dataset id."""
    return {}


def _name_rivals(askers: dict[str, CfnResource], dataset: Identity, integration: CfnResource) -> None:
    """Their accounts are spelled differently, and only a deploy can tell whether they are one account."""
    askers[dataset.dataset_id] = integration
    for dataset_id, resource in askers.items():
        if rivals := sorted(askers.keys() - {dataset_id}):
            resource.add_property_override("Rivals", rivals)
