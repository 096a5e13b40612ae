"""The ways in which one account may differ from another, or in which Snowflake's behaviour is not established."""

from dataclasses import dataclass


@dataclass(eq=False, kw_only=True)
class Switches:
    preview: bool = False
    """The account has ICEBERG_METADATA_CACHE_SECONDS."""
    create_validates: bool = False
    """CREATE CATALOG INTEGRATION assumes the IAM role."""
    lists_all_roles: bool = True
    """SHOW ROLES also lists the roles that the caller does not hold."""
    future_grants_work: bool = True
    """FUTURE grants reach the tables that are discovered later."""
    lists_unreadable: bool = False
    """Discovery lists a table that it cannot read, in the state ICEBERG_TABLE_NOT_INITIALIZED."""
    ignores_case: bool = False
    """In a query, a name without quotes finds a lower-case name of a CASE_INSENSITIVE linked database."""
    views_need_warehouse: bool = True
    """CREATE VIEW needs a warehouse even when its tables have been discovered."""
    masks_follow_renames: bool = False
    """A column keeps its masking policy when another engine renames it."""
    masks_need_writes: bool = False
    """A linked database with ALLOWED_WRITE_OPERATIONS = NONE refuses masking policies, and not only commits."""
    alters_linked_schemas: bool = True
    """A parameter can be set on a schema of a linked database."""
    discovery_delay: int | None = 3
    """How many statements pass between CREATE DATABASE or RESUME DISCOVERY and the discovery. None waits for time."""
    verify_failures: float = 0
    """How many more checks of an integration fail, as they do while IAM is catching up."""
    vending_broken: bool = False
    """The catalog gives no credentials for any table."""
