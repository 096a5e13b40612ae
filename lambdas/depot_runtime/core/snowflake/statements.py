"""The statements that make and remove a dataset's objects."""

from depot_runtime.core.snowflake.marker import Marker
from depot_runtime.core.snowflake.model import CACHE_PARAMETER, Database, Integration
from depot_runtime.core.snowflake.sql import identifier, literal, qualified


def create_integration(want: Integration) -> str:
    def text(*keys: str) -> str:
        return " ".join(f"{key} = {literal(want.fixed[key])}" for key in keys)

    return (
        f"CREATE CATALOG INTEGRATION {identifier(want.name)} CATALOG_SOURCE = ICEBERG_REST TABLE_FORMAT = ICEBERG "
        f"{text('CATALOG_NAMESPACE')} REST_CONFIG = ({text('CATALOG_URI', 'CATALOG_NAME')} "
        f"CATALOG_API_TYPE = {want.fixed['CATALOG_API_TYPE']} ACCESS_DELEGATION_MODE = VENDED_CREDENTIALS) "
        f"REST_AUTHENTICATION = (TYPE = SIGV4 {text('SIGV4_IAM_ROLE', 'SIGV4_SIGNING_REGION', 'SIGV4_EXTERNAL_ID')}) "
        f"ENABLED = TRUE REFRESH_INTERVAL_SECONDS = {want.refresh_interval_seconds} {comment(want.marker)}"
    )


def alter_integration(name: str, setting: str) -> str:
    return f"ALTER CATALOG INTEGRATION {identifier(name)} SET {setting}"


def drop_integration(name: str) -> str:
    return f"DROP CATALOG INTEGRATION IF EXISTS {identifier(name)}"


def create_database(want: Database) -> str:
    return (
        f"CREATE DATABASE {identifier(want.name)} LINKED_CATALOG = (CATALOG = {literal(want.integration)} "
        f"ALLOWED_NAMESPACES = ({', '.join(map(literal, want.allowed_namespaces))}) {writes(want.writable)} "
        f"SYNC_INTERVAL_SECONDS = {want.sync_interval_seconds}) {comment(want.marker)}"
    )


def alter_database(name: str, action: str) -> str:
    return f"ALTER DATABASE {identifier(name)} {action}"


def update_link(name: str, action: str) -> str:
    return alter_database(name, f"UPDATE LINKED_CATALOG {action}")


def rename_database(name: str, to: str) -> str:
    return alter_database(name, f"RENAME TO {identifier(to)}")


def drop_database(name: str) -> list[str]:
    """Snowflake does not say that dropping a writable linked database spares the catalog, so writes go off first."""
    return [update_link(name, f"SET {writes(False)}"), f"DROP DATABASE IF EXISTS {identifier(name)}"]


def database_cache(name: str, seconds: int | None) -> str:
    return alter_database(name, _cache(seconds))


def table_cache(database: str, namespace: str, table: str, seconds: int | None) -> str:
    return f"ALTER ICEBERG TABLE IF EXISTS {qualified(database, namespace, table)} {_cache(seconds)}"


def comment(marker: Marker | None) -> str:
    return f"COMMENT = {literal(marker.comment if marker else '')}"


def writes(allowed: bool) -> str:
    return f"ALLOWED_WRITE_OPERATIONS = {'ALL' if allowed else 'NONE'}"


def _cache(seconds: int | None) -> str:
    return f"UNSET {CACHE_PARAMETER}" if seconds is None else f"SET {CACHE_PARAMETER} = {seconds}"
