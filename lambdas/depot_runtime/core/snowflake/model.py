"""A dataset's objects in Snowflake. The same classes describe what is wanted and what is there."""

from collections.abc import Iterable
from dataclasses import dataclass

from depot_runtime.core import names
from depot_runtime.core.payloads import CatalogApi, Identity, SnowflakeSettings
from depot_runtime.core.snowflake.marker import Marker, Owner, owned_by
from depot_runtime.core.state import StackId

CACHE_PARAMETER = "ICEBERG_METADATA_CACHE_SECONDS"


@dataclass(frozen=True, kw_only=True)
class Integration:
    name: str
    marker: Marker | None
    fixed: dict[str, str]
    """What ALTER cannot change, by Snowflake's names. Only the keys of the wanted one are compared."""
    refresh_interval_seconds: int
    enabled: bool = True
    iam_user_arn: str | None = None
    """Who assumes the role. Only Snowflake knows it."""


@dataclass(frozen=True, kw_only=True)
class Listed:
    """A database as SHOW DATABASES gives it."""

    name: str
    marker: Marker | None
    owner_role: str
    linked: bool


@dataclass(frozen=True, kw_only=True)
class Database:
    """A catalog-linked database."""

    name: str
    marker: Marker
    integration: str
    sync_interval_seconds: int
    writable: bool
    allowed_namespaces: tuple[str, ...]
    """Empty means all."""
    blocked_namespaces: tuple[str, ...] = ()
    suspended: bool = False


@dataclass(frozen=True, kw_only=True)
class Grant:
    privilege: str
    on: str
    """The kind of object, with spaces: DATABASE, ICEBERG TABLE, ROLE, ACCOUNT."""
    name: str
    role: str


def wanted_integration(
    stack: StackId,
    dataset: Identity,
    settings: SnowflakeSettings,
    *,
    role_arn: str | None = None,
    external_id: str | None = None,
) -> Integration:
    """A caller that only compares, and knows no role or external id, leaves them out."""
    _, partition, _, region, account = dataset.bucket_arn.split(":")[:5]
    glue = settings.catalog_api is CatalogApi.AWS_GLUE
    domain = "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com"
    fixed = {
        "CATALOG_SOURCE": "ICEBERG_REST",
        "CATALOG_NAMESPACE": dataset.namespace,
        "CATALOG_API_TYPE": settings.catalog_api.value,
        "CATALOG_URI": f"https://{'glue' if glue else 's3tables'}.{region}.{domain}/iceberg",
        "CATALOG_NAME": names.glue_catalog_id(account, dataset.bucket) if glue else dataset.bucket_arn,
        "ACCESS_DELEGATION_MODE": "VENDED_CREDENTIALS",
        "SIGV4_IAM_ROLE": role_arn,
        "SIGV4_SIGNING_REGION": region,
        "SIGV4_EXTERNAL_ID": external_id,
    }
    return Integration(
        name=dataset.integration_name(stack.account, stack.region),
        marker=Marker(owner=Owner.of(stack, dataset), alias=dataset.alias),
        fixed={key: value for key, value in fixed.items() if value is not None},
        refresh_interval_seconds=settings.refresh_interval_seconds,
    )


def wanted_database(stack: StackId, dataset: Identity, settings: SnowflakeSettings) -> Database | None:
    if settings.database_name is None:
        return None
    return Database(
        name=settings.database_name,
        marker=Marker(
            owner=Owner.of(stack, dataset),
            alias=dataset.alias,
            readers=tuple(sorted(set(settings.reader_roles))),
            writers=tuple(sorted(set(settings.writer_roles))),
            cached=settings.metadata_cache_seconds is not None,
            cached_tables=tuple(sorted(settings.table_cache_seconds)),
        ),
        integration=dataset.integration_name(stack.account, stack.region),
        sync_interval_seconds=settings.refresh_interval_seconds,
        writable=settings.writable,
        allowed_namespaces=(dataset.namespace,),
    )


def own_databases(listing: Iterable[Listed], owner: Owner) -> list[Listed]:
    """The marker decides, whatever the name is now. A standard database holds data, so it is never a dataset's."""
    return [database for database in listing if database.linked and owned_by(database.marker, owner)]
