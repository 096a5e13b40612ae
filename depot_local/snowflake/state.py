"""The objects of an account."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from depot_local.snowflake.grammar import display

ORGANIZATION, ACCOUNT_NAME, LOCATOR = "MYORG", "MYACCOUNT", "XY12345"
# Not the rig's region, so that an integration which leaves its signing region out fails.
REGION = "eu-west-3"
IAM_USER_ARN = "arn:aws:iam::444455556666:user/abcd1000-s"


@dataclass(eq=False, kw_only=True)
class Securable:
    name: str
    owner: str = ""
    comment: str = ""
    parent: "Securable | None" = field(default=None, repr=False)
    created_on: datetime = field(default_factory=lambda: datetime.now(UTC))
    grants: set = field(default_factory=set)
    """Pairs of privilege and role. A role inherits the roles on which it has USAGE."""
    user_grants: set = field(default_factory=set)
    """Pairs of privilege and user."""
    future_grants: set = field(default_factory=set)
    """Triples of kind, privilege and role."""
    parameters: dict = field(default_factory=dict)

    @property
    def lineage(self):
        """This object, then each that holds it, up to the account."""
        return [self, *(self.parent.lineage if self.parent else [])]

    @property
    def path(self):
        return tuple(item.name for item in reversed(self.lineage) if not isinstance(item, Account))

    @property
    def full_name(self):
        return display(*self.path or [self.name])


@dataclass(eq=False, kw_only=True)
class Role(Securable):
    kind = "ROLE"


@dataclass(eq=False, kw_only=True)
class Warehouse(Securable):
    kind = "WAREHOUSE"


@dataclass(eq=False, kw_only=True)
class User(Securable):
    kind = "USER"
    properties: dict = field(default_factory=dict)
    roles: set = field(default_factory=set)


@dataclass(eq=False, kw_only=True)
class Integration(Securable):
    kind = "INTEGRATION"
    enabled: bool
    namespace: str
    refresh_interval_seconds: int
    rest_config: dict
    role_arn: str
    signing_region: str
    external_id: str


@dataclass(frozen=True, kw_only=True)
class Remote:
    """A table as its catalog had it at one moment."""

    uuid: str
    metadata_file: str
    snapshot_id: int | None = None
    snapshot_time: datetime | None = None
    schema_id: int = 0


@dataclass(eq=False, kw_only=True)
class Table(Securable):
    kind = "ICEBERG TABLE"
    integration: Integration = field(repr=False)
    namespace: str
    remote_name: str
    remote: Remote
    refreshed_on: datetime = field(default_factory=lambda: datetime.now(UTC))
    auto_refresh: bool = True
    execution_state: str = "RUNNING"
    state_reason: str = ""


@dataclass(eq=False, kw_only=True)
class Schema(Securable):
    kind = "SCHEMA"
    tables: dict = field(default_factory=dict)


@dataclass(kw_only=True)
class Link:
    integration: Integration = field(repr=False)
    options: dict
    """The members of LINKED_CATALOG, defaults included."""
    suspended: bool = False
    countdown: int | None = None
    """The statements still to come before the next discovery."""
    failure: Exception | None = None
    failure_details: list = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Database(Securable):
    kind = "DATABASE"
    link: Link | None = None
    schemas: dict = field(default_factory=dict)

    @property
    def tables(self):
        return [table for schema in self.schemas.values() for table in schema.tables.values()]


@dataclass(eq=False, kw_only=True)
class Account(Securable):
    kind = "ACCOUNT"
    catalog: object
    roles: dict = field(default_factory=dict)
    users: dict = field(default_factory=dict)
    warehouses: dict = field(default_factory=dict)
    integrations: dict = field(default_factory=dict)
    databases: dict = field(default_factory=dict)

    # The package's docstring explains these.
    preview: bool = False
    create_validates: bool = False
    lists_all_roles: bool = True
    future_grants_work: bool = True
    discovery_delay: int | None = 3
    verify_failures: float = 0
    vending_broken: bool = False
    lists_unreadable: bool = False

    def __post_init__(self):
        above = {"SYSADMIN": "ACCOUNTADMIN", "SECURITYADMIN": "ACCOUNTADMIN", "USERADMIN": "SECURITYADMIN"}
        for name in ("ACCOUNTADMIN", "PUBLIC", *above):
            self.roles[name] = Role(name=name, parent=self, grants={("USAGE", above[name])} if name in above else set())
        self.grants |= {
            ("CREATE INTEGRATION", "ACCOUNTADMIN"),
            ("MANAGE GRANTS", "SECURITYADMIN"),
            ("CREATE DATABASE", "SYSADMIN"),
            ("CREATE WAREHOUSE", "SYSADMIN"),
            ("CREATE ROLE", "USERADMIN"),
            ("CREATE USER", "USERADMIN"),
        }

    @property
    def schemas(self):
        return [schema for database in self.databases.values() for schema in database.schemas.values()]

    @property
    def tables(self):
        return [table for database in self.databases.values() for table in database.tables]

    @property
    def objects(self):
        named = (self.roles, self.users, self.warehouses, self.integrations, self.databases)
        return [self, *(item for items in named for item in items.values()), *self.schemas, *self.tables]
