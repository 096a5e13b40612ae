"""The statements that make and remove a dataset's objects."""

from depot_core.snowflake import settings
from depot_core.snowflake.model import CACHE_PARAMETER, Database, Integration, Volume
from depot_core.snowflake.sql import identifier, literal, qualified
from depot_core.stored.marker import Marker


def create_integration(want: Integration) -> str:
    clauses = settings.clauses(settings.INTEGRATION, want.settings)
    return f"CREATE CATALOG INTEGRATION {identifier(want.name)} {clauses} {comment(want.marker)}"


def alter_integration(name: str, setting: str) -> str:
    return f"ALTER CATALOG INTEGRATION {identifier(name)} SET {setting}"


def drop_integration(name: str) -> str:
    return f"DROP CATALOG INTEGRATION IF EXISTS {identifier(name)}"


def create_volume(want: Volume) -> str:
    clauses = settings.clauses(settings.EXTERNAL_VOLUME, want.settings)
    return f"CREATE EXTERNAL VOLUME {identifier(want.name)} {clauses} {comment(want.marker)}"


def alter_volume(name: str, setting: str) -> str:
    return f"ALTER EXTERNAL VOLUME {identifier(name)} SET {setting}"


def drop_volume(name: str) -> str:
    return f"DROP EXTERNAL VOLUME IF EXISTS {identifier(name)}"


def create_database(want: Database) -> str:
    namespaces = f"ALLOWED_NAMESPACES = ({', '.join(map(literal, want.allowed_namespaces))})"
    clauses = settings.clauses(settings.DATABASE, want.settings, LINKED_CATALOG=namespaces)
    return f"CREATE DATABASE {identifier(want.name)} {clauses} {comment(want.marker)}"


def alter_database(name: str, action: str) -> str:
    return f"ALTER DATABASE {identifier(name)} {action}"


def update_link(name: str, action: str) -> str:
    return alter_database(name, f"UPDATE LINKED_CATALOG {action}")


def rename_database(name: str, to: str) -> str:
    return alter_database(name, f"RENAME TO {identifier(to)}")


def drop_database(name: str) -> list[str]:
    """Snowflake does not say that dropping a writable linked database spares the catalog, so writes go off first."""
    return [
        update_link(name, f"SET {settings.WRITES.assignment('NONE')}"),
        f"DROP DATABASE IF EXISTS {identifier(name)}",
    ]


def database_cache(name: str, seconds: int | None) -> str:
    return alter_database(name, _cache(seconds))


def schema_cache(database: str, namespace: str, seconds: int | None) -> str:
    return f"ALTER SCHEMA IF EXISTS {qualified(database, namespace)} {_cache(seconds)}"


def account_cache(seconds: int) -> str:
    return f"ALTER ACCOUNT {_cache(seconds)}"


def alter_table(database: str, namespace: str, table: str, action: str) -> str:
    return f"ALTER ICEBERG TABLE {qualified(database, namespace, table)} {action}"


def table_cache(database: str, namespace: str, table: str, seconds: int | None) -> str:
    return f"ALTER ICEBERG TABLE IF EXISTS {qualified(database, namespace, table)} {_cache(seconds)}"


def set_comment(link: str, name: str, text: str) -> str:
    """`link` is "database", "integration" or "volume"."""
    setting = f"COMMENT = {literal(text)}"
    if link == "database":
        return alter_database(name, f"SET {setting}")
    return (alter_volume if link == "volume" else alter_integration)(name, setting)


def comment(marker: Marker | None) -> str:
    return f"COMMENT = {literal(marker.comment if marker else '')}"


def _cache(seconds: int | None) -> str:
    return f"UNSET {CACHE_PARAMETER}" if seconds is None else f"SET {CACHE_PARAMETER} = {seconds}"
