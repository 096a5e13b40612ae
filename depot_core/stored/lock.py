"""depot.lock.json: the app as it was last accepted, and the losses that were accepted with it.

It holds no account, region or tag, since those can differ between two machines that synthesize the same commit.
"""

from dataclasses import dataclass, field
from typing import ClassVar

from depot_core.stored.properties import Access, Folder, NamespaceManagement, Removal, SnowflakeSettings
from depot_core.tables.maintenance import Maintenance


@dataclass(frozen=True, kw_only=True)
class LockedTable:
    columns: dict[str, str]
    partition_by: tuple[str, ...]
    iceberg_version: int
    identifier_fields: tuple[str, ...] | None = None
    renamed_from: str | None = None
    renamed_columns: dict[str, str] | None = None
    dropped_columns: tuple[str, ...] | None = None
    base_location: str | None = None


@dataclass(frozen=True, kw_only=True)
class Storage:
    """What a dataset's data depends on in its bucket."""

    key: str | None = None
    """The KMS key, named without its account and region."""
    previous_keys: tuple[str, ...] | None = None
    file_days: int | None = None
    """How long a file that no snapshot refers to is kept. None for ever, or if the app does not make the bucket."""
    made_here: bool = False


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What release 1 did not lock."""

    retention: dict[str, Maintenance] = field(default_factory=dict)
    """By table, the settings that decide which snapshots are kept."""
    snowflake: SnowflakeSettings | None = None
    grantees: dict[str, Access] = field(default_factory=dict)
    sort_by: dict[str, tuple[str, ...]] | None = None
    """By table."""
    lake_grantees: dict[str, Access] | None = None
    table_grantees: dict[str, dict[str, Access]] | None = None
    """Grants on single tables, by table and grantee."""
    lake_table_grantees: dict[str, dict[str, Access]] | None = None
    migrates: bool | None = None
    storage: Storage = field(default_factory=Storage)
    condition: str | None = None
    queries: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    alias: str
    environment: str
    bucket: str
    namespace: str
    stage: str
    stack: str
    stack_name: str
    path: str
    management: NamespaceManagement
    removal: Removal | None = None
    auto_delete_tables: bool
    tables: dict[str, LockedTable]
    """Only those that Depot makes and changes."""
    retired: tuple[str, ...] | None = None
    released: tuple[str, ...] | None = None
    hand_over: bool | None = None
    integration: str | None = None
    """The one that it adopts."""
    folder: Folder | None = None
    """The bucket's name has words in angle brackets in place of an account and a region."""
    settings: Settings | None = None
    """None in a lock of release 1. They are then unknown, and so never a change."""


@dataclass(frozen=True, order=True, kw_only=True)
class Loss:
    """One risky step that `depot check` showed."""

    stack: str
    environment: str
    bucket: str
    namespace: str
    kind: str
    object: str
    part: str = ""
    before: str = ""
    loss: str


@dataclass(frozen=True)
class Lock:
    FORMAT: ClassVar[int] = 1

    datasets: tuple[Entry, ...]
    accepted: tuple[Loss, ...] | None = None
