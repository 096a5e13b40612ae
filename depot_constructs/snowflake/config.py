"""A dataset's settings for Snowflake, and their checks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from depot_constructs import arguments
from depot_constructs.environment.executor import snowflake_name
from depot_core import names, validate
from depot_core.errors import DepotError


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
    adopt: Mapping[str, str] | None = None
    """The `integration_name` and `role_arn` of a catalog integration that exists, made by hand or handed over. Depot
    takes it over with the linked database `database_name`, never drops either, and does not edit the role."""


def checked(value: object, where: str) -> SnowflakeConfig:
    given = validate.build(SnowflakeConfig, value, f"{where}, snowflake")
    validate.integer(given.refresh_interval_seconds, f"{where}, refresh_interval_seconds", 30, 86400)
    if given.metadata_cache_seconds is not None:
        validate.integer(given.metadata_cache_seconds, f"{where}, metadata_cache_seconds", -1, 86400)
    for name in ("refresh_on_commit", "linked_database", "writable"):
        validate.flag(getattr(given, name), f"{where}, {name}")
    readers = _roles(given.reader_roles, f"{where}, reader_roles")
    writers = _roles(given.writer_roles, f"{where}, writer_roles")
    if writers and not given.writable:
        raise DepotError(where, "writer_roles would have no effect on a read-only database", fix="set writable=True")
    if not given.linked_database:
        validate.refuse_unused(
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
        database = names.snowflake_name(arguments.literal(database, f"{where}, database_name"))
        validate.valid_name(database, f"{where}, database_name", names.database_problems)
    adopt = None if given.adopt is None else _adopt(given.adopt, f"{where}, adopt")
    return replace(given, database_name=database, reader_roles=readers, writer_roles=writers, adopt=adopt)


def _adopt(value: object, where: str) -> dict[str, str]:
    keys = ("integration_name", "role_arn")
    given = validate.settings(value, where, keys, required=keys)
    arn = validate.text(given["role_arn"], f"{where}, role_arn")
    if not (arguments.is_token(arn) or re.fullmatch(r"arn:aws[a-z-]*:iam::\d{12}:role/[!-~]+", arn)):
        fix = "pass the SIGV4_IAM_ROLE that DESC CATALOG INTEGRATION shows"
        raise DepotError(where, f"role_arn {validate.show(arn)} is not the ARN of an IAM role", fix=fix)
    return {
        "integration_name": snowflake_name(given["integration_name"], f"{where}, integration_name"),
        "role_arn": arn,
    }


def _roles(value: object, where: str) -> tuple[str, ...]:
    return tuple(sorted({snowflake_name(role, where) for role in validate.sequence(value, where)}))
