"""A dataset's settings for S3 Tables and Snowflake, and their checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from depot_constructs import config
from depot_constructs.executor import snowflake_name
from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import NamespaceManagement


@dataclass(frozen=True, kw_only=True)
class SnowflakeConfig:
    """How Snowflake sees a dataset. An environment without Snowflake checks these settings and ignores them."""

    refresh_interval_seconds: int = 3600
    """How often Snowflake polls for new snapshots and tables: 30 to 86400. Under 300 draws a warning."""
    metadata_cache_seconds: int | None = None
    """Just-in-time refresh on reads, a Snowflake preview: -1 (off) to 86400. Left out, Depot does not set it."""
    refresh_on_commit: bool = False
    """Refresh a table about a minute after another engine commits to it."""
    linked_database: bool = True
    """False makes the catalog integration alone."""
    database_name: str | None = None
    """Left out, `<ENVIRONMENT>_<NAMESPACE>`. A new name renames the database."""
    writable: bool = False
    """Whether Snowflake may write rows and create tables. It can never drop one."""
    reader_roles: Sequence[str] = ()
    """Snowflake roles that may query every table."""
    writer_roles: Sequence[str] = ()
    """Snowflake roles that may also change rows. Needs `writable`."""


@dataclass(frozen=True, kw_only=True)
class S3TablesConfig:
    """A dataset's namespace."""

    namespace_management: NamespaceManagement = NamespaceManagement.MANAGED
    """Whether Depot creates and guards the namespace, or uses one that exists."""
    namespace_name: str | None = None
    """Left out, it is derived from the alias: my.dataset becomes my_dataset. EXTERNAL needs one."""
    manage_tables: bool | None = None
    """Lets an EXTERNAL dataset create and evolve its package's tables. Left out, they are only checked."""
    snowflake: SnowflakeConfig | Mapping[str, Any] | None = None
    """Left out, `SnowflakeConfig`'s defaults."""


def checked(value: object, where: str) -> tuple[S3TablesConfig, SnowflakeConfig]:
    given = config.coerce(S3TablesConfig, {} if value is None else value, where)
    management = config.member(NamespaceManagement, given.namespace_management, "namespace_management", where)
    if management is NamespaceManagement.MANAGED:
        config.refuse_unused(where, "on a MANAGED dataset, which always does", manage_tables=given.manage_tables)
    elif given.manage_tables is not None:
        config.flag(given.manage_tables, "manage_tables", where)
    snowflake = _snowflake({} if given.snowflake is None else given.snowflake, where)
    return replace(given, namespace_management=management), snowflake


def namespace_name(s3tables: S3TablesConfig, alias: str, where: str) -> str:
    if s3tables.namespace_name is not None:
        return config.valid_name(s3tables.namespace_name, "namespace_name", where, names.namespace_problems)
    fix = 'set namespace_name: s3tables=S3TablesConfig(namespace_name="...")'
    if s3tables.namespace_management is NamespaceManagement.EXTERNAL:
        raise DepotError(where, "an EXTERNAL dataset needs the name of its existing namespace", fix=fix)
    name = names.derive_namespace(alias)
    if problems := names.namespace_problems(name):
        problem = f'Cannot derive a valid S3 Tables Namespace name from alias "{shorten(alias, 1000)}": '
        raise DepotError(where, f'{problem}"{shorten(name)}" {"; ".join(problems)}', fix=fix)
    return name


def _snowflake(value: object, where: str) -> SnowflakeConfig:
    given = config.coerce(SnowflakeConfig, value, where)
    config.integer(given.refresh_interval_seconds, "refresh_interval_seconds", where, 30, 86400)
    if given.metadata_cache_seconds is not None:
        config.integer(given.metadata_cache_seconds, "metadata_cache_seconds", where, -1, 86400)
    for name in ("refresh_on_commit", "linked_database", "writable"):
        config.flag(getattr(given, name), name, where)
    readers = _roles(given.reader_roles, "reader_roles", where)
    writers = _roles(given.writer_roles, "writer_roles", where)
    if writers and not given.writable:
        raise DepotError(where, "writer_roles would have no effect on a read-only database", fix="set writable=True")
    if not given.linked_database:
        config.refuse_unused(
            where,
            "with linked_database=False",
            database_name=given.database_name,
            metadata_cache_seconds=given.metadata_cache_seconds,
            refresh_on_commit=given.refresh_on_commit or None,
            reader_roles=readers or None,
            writer_roles=writers or None,
        )
    database = given.database_name
    if database is not None:
        database = names.snowflake_name(config.literal(database, "database_name", where))
        config.valid_name(database, "database_name", where, names.database_problems)
    return replace(given, database_name=database, reader_roles=readers, writer_roles=writers)


def _roles(value: object, what: str, where: str) -> tuple[str, ...]:
    given = config.sequence(value, what, where)
    return tuple(sorted({snowflake_name(role, f"a role in {what}", where) for role in given}))
