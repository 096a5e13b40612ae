"""A dataset's settings for Snowflake, and their checks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from depot_constructs import arguments
from depot_constructs.environment.executor import snowflake_name
from depot_constructs.snowflake import narrowing
from depot_core import names, validate
from depot_core.errors import DepotError
from depot_core.stored.properties import StorageAccess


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
    """Left out, `<ENVIRONMENT>_<NAMESPACE>`, or just the name of a Glue database that starts with the environment's.
    A new name renames the database."""
    writable: bool = False
    """Whether Snowflake may write rows and create tables. It can never drop one."""
    reader_roles: Sequence[str] = ()
    """Snowflake roles that may read every table and every query."""
    writer_roles: Sequence[str] = ()
    """Snowflake roles that may also change rows. Needs `writable`."""
    adopt: Mapping[str, str] | None = None
    """The `integration_name` and `role_arn` of a catalog integration that exists, made by hand or handed over. Depot
    takes it over with the linked database `database_name`, never drops either, and does not edit the role. An external
    volume that is not named like the integration goes in `volume_name`."""
    limited_readers: Mapping[str, Sequence[str]] | None = None
    """Snowflake roles that may read only the queries and tables that are listed: `{"INTERN": ["countries"]}`."""
    masking_policies: Mapping[str, str | None] | None = None
    """Policies that exist in Snowflake, by column: `{"customers.email": "GOVERNANCE.POLICIES.MASK_EMAIL"}`. Depot
    grants a table only once its masks are in place. They bind Snowflake's readers, and no other engine."""
    metadata_cache_level: Literal["database", "schema"] = "database"
    """Where `metadata_cache_seconds` is set."""
    storage_access: StorageAccess | None = None
    """How Snowflake reads the files. Left out, an external volume on an `S3Location`, and else vended credentials."""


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
    limited = narrowing.readers(
        {} if given.limited_readers is None else given.limited_readers, f"{where}, limited_readers"
    )
    masks = narrowing.policies(
        {} if given.masking_policies is None else given.masking_policies, f"{where}, masking_policies"
    )
    if both := sorted(limited.keys() & {*readers, *writers}):
        problem = f"the role {both[0]} is in limited_readers, but reader_roles or writer_roles gives it every table"
        raise DepotError(where, problem, fix="keep it in only one of them")
    levels = ("database", "schema")
    on_schema = validate.choice(given.metadata_cache_level, f"{where}, metadata_cache_level", levels) == "schema"
    if given.metadata_cache_seconds is None:
        validate.refuse_unused(where, "without metadata_cache_seconds", metadata_cache_level=on_schema or None)
    if not given.linked_database:
        validate.refuse_unused(
            where,
            "with linked_database=False",
            database_name=given.database_name,
            metadata_cache_seconds=given.metadata_cache_seconds,
            refresh_on_commit=given.refresh_on_commit or None,
            reader_roles=readers or None,
            writer_roles=writers or None,
            limited_readers=limited or None,
            masking_policies=masks or None,
        )
    database, access = given.database_name, given.storage_access
    if database is not None:
        database = names.snowflake_name(arguments.literal(database, f"{where}, database_name"))
        validate.valid_name(database, f"{where}, database_name", names.database_problems)
    adopt = None if given.adopt is None else _adopt(given.adopt, f"{where}, adopt")
    return replace(
        given,
        database_name=database,
        reader_roles=readers,
        writer_roles=writers,
        adopt=adopt,
        storage_access=None if access is None else validate.member(StorageAccess, access, f"{where}, storage_access"),
        limited_readers=limited,
        masking_policies=masks,
        metadata_cache_level="schema" if on_schema else "database",
    )


def _adopt(value: object, where: str) -> dict[str, str]:
    keys = ("integration_name", "role_arn")
    given = validate.settings(value, where, (*keys, "volume_name"), required=keys)
    arn = validate.text(given["role_arn"], f"{where}, role_arn")
    if not (arguments.is_token(arn) or re.fullmatch(r"arn:aws[a-z-]*:iam::\d{12}:role/[!-~]+", arn)):
        fix = "pass the SIGV4_IAM_ROLE that DESC CATALOG INTEGRATION shows"
        raise DepotError(where, f"role_arn {validate.show(arn)} is not the ARN of an IAM role", fix=fix)
    named = {key: snowflake_name(name, f"{where}, {key}") for key, name in given.items() if key != "role_arn"}
    return {**named, "role_arn": arn}


def _roles(value: object, where: str) -> tuple[str, ...]:
    return tuple(sorted({snowflake_name(role, where) for role in validate.sequence(value, where)}))
