"""A dataset's objects in Snowflake. The same classes describe what is wanted and what is there.

The transaction function sends them to the `depot` command, so their field names are part of a stored format.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from depot_core import names
from depot_core.snowflake import settings
from depot_core.steps import UNKNOWN
from depot_core.stored.marker import Found, Marker, Owner, owned_by
from depot_core.stored.properties import Access, Declaration, Identity, IntegrationProperties, SnowflakeSettings
from depot_core.stored.records import StackId

CACHE_PARAMETER = "ICEBERG_METADATA_CACHE_SECONDS"
WHOLE_DATABASE = ""
"""Stands for the database itself among the names of its tables."""
WHOLE_SCHEMA = "."

Held = dict[str, dict[str, tuple[str, ...]]]
"""By object, such as "table orders", each role's privileges."""


@dataclass(frozen=True, kw_only=True)
class Grant:
    privilege: str
    on: str
    """The kind of object, with spaces: DATABASE, ICEBERG TABLE, ROLE, ACCOUNT."""
    name: str
    role: str
    """The grantee's name."""
    to: str = "ROLE"
    """The kind of grantee, with spaces: ROLE, USER, APPLICATION, APPLICATION ROLE."""


@dataclass(frozen=True, kw_only=True)
class Integration:
    name: str
    marker: Marker | None = None
    settings: dict[str, str]
    iam_user_arn: str | None = None
    """Who assumes the role. Only Snowflake knows it."""
    users: tuple[Grant, ...] = ()
    """The USAGE that people granted on it."""
    comment: str | None = None
    """Unless it is a marker."""


@dataclass(frozen=True, kw_only=True)
class Volume:
    name: str
    marker: Marker | None = None
    settings: dict[str, str]
    iam_user_arn: str | None = None


@dataclass(frozen=True, kw_only=True)
class Listed:
    """A database as SHOW DATABASES gives it."""

    name: str
    marker: Marker | None = None
    owner_role: str
    linked: bool
    comment: str | None = None
    """Unless it is a marker."""


@dataclass(frozen=True, kw_only=True)
class Database:
    """A catalog-linked database."""

    name: str
    marker: Marker
    settings: dict[str, str]
    allowed_namespaces: tuple[str, ...]
    """Empty means all."""
    blocked_namespaces: tuple[str, ...] = ()
    suspended: bool = False
    base_location_prefix: str | None = None
    """Read only if it has an external volume."""


@dataclass(frozen=True, kw_only=True)
class Shares:
    """Who may use a linked database, and its cache settings. Only what the dataset could change is read."""

    tables: tuple[str, ...] = ()
    """Those discovered so far."""
    caches: dict[str, int] = field(default_factory=dict)
    """What is set on a table, the WHOLE_SCHEMA or the WHOLE_DATABASE, and is not merely inherited."""
    held: Held | None = None
    """None when the grants were not read."""
    future_roles: tuple[str, ...] = ()
    future_readers: tuple[str, ...] = ()
    """Those of the `future_roles` whose FUTURE grant is on tables."""
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """By table and column, the masking policy, or empty text. Read only for a dataset with masks."""


@dataclass(frozen=True, kw_only=True)
class Views:
    """The standard database that holds a dataset's queries."""

    name: str
    marker: Marker
    digests: dict[str, str] = field(default_factory=dict)
    """By view, the digest of its query. It is empty for a view that Depot did not make."""
    held: Held = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What a dataset would adopt. It is read only while an object is unmarked, or free to claim."""

    users: tuple[str, ...] = ()
    """The other databases on the integration."""
    lake: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The Lake Formation permissions of its role."""
    database: Database | None = None
    namespaces: tuple[str, ...] = ()
    """Those that the database shows because it has no list of allowed ones."""
    shares: Shares = field(default_factory=Shares)
    """Its `held` names objects as `found` does."""


@dataclass(frozen=True, kw_only=True)
class Actual:
    """All that the planner needs to know of a dataset's side in Snowflake."""

    role: str = ""
    """The executor's."""
    integration: Integration | None = None
    """Whatever has the dataset's integration's name."""
    database: Database | None = None
    """The dataset's own, under any name."""
    listing: tuple[Listed, ...] = ()
    unowned: tuple[str, ...] = ()
    """Objects with the dataset's marker that the executor's role could not alter."""
    linked_by_hand: tuple[str, ...] = ()
    """Databases that people made on the dataset's integration."""
    shares: Shares = field(default_factory=Shares)
    offer: Offer | None = None
    abandoned: bool = False
    """Whether another stack claimed the integration, and is gone."""
    views: Views | None = None
    volume: Volume | None = None
    """Whatever has the name of the dataset's external volume."""


@dataclass(frozen=True, kw_only=True)
class Account:
    """What the executor's role may do."""

    privileges: tuple[str, ...]
    has_cache: bool
    """Whether the account has the just-in-time refresh preview."""
    cache_seconds: int | None = None
    """None unless it is set on the account."""


def recorded(declaration: Declaration, wishes: SnowflakeSettings) -> IntegrationProperties:
    """As much of the integration's properties as a record or a lock can tell."""
    return replace(partly_known(declaration.dataset, wishes), hand_over=declaration.hand_over)


def partly_known(dataset: Identity, wishes: SnowflakeSettings, role_arn: str | None = None) -> IntegrationProperties:
    return IntegrationProperties(
        dataset=dataset,
        executor=UNKNOWN,
        settings=wishes,
        role_arn=role_arn or UNKNOWN,
        external_id=UNKNOWN,
        access=Access.WRITE if wishes.writable else Access.READ,
    )


def lake_access(properties: IntegrationProperties) -> Access | None:
    return properties.access if properties.lake_formation_admin else None


def wanted_integration(
    stack: StackId, properties: IntegrationProperties, generation: int = 0, found: Found | None = None
) -> Integration:
    dataset = properties.dataset
    rows = settings.ADOPTED_INTEGRATION if dataset.integration else settings.INTEGRATION
    return Integration(
        name=dataset.integration_name(stack.account, stack.region),
        marker=_marker(stack, properties, generation, found),
        settings=settings.wanted(rows, settings.Source(stack, properties)),
    )


def wanted_volume(stack: StackId, properties: IntegrationProperties) -> Volume | None:
    source = settings.Source(stack, properties)
    if source.volume is None:
        return None
    marker = Marker(
        owner=Owner.of(stack, properties.dataset), alias=properties.dataset.alias, free=properties.hand_over
    )
    return Volume(name=source.volume, marker=marker, settings=settings.wanted(settings.EXTERNAL_VOLUME, source))


def wanted_database(
    stack: StackId, properties: IntegrationProperties, generation: int = 0, found: Found | None = None
) -> Database | None:
    dataset, wishes = properties.dataset, properties.settings
    if wishes.database_name is None:
        return None
    return Database(
        name=wishes.database_name,
        marker=_marker(stack, properties, generation, found).noting(wishes),
        settings=settings.wanted(settings.DATABASE, settings.Source(stack, properties)),
        allowed_namespaces=(dataset.namespace,),
        base_location_prefix=names.SNOWFLAKE_FOLDER if wishes.has_volume else None,
    )


def _marker(stack: StackId, properties: IntegrationProperties, generation: int, found: Found | None) -> Marker:
    return Marker(
        owner=Owner.of(stack, properties.dataset),
        alias=properties.dataset.alias,
        generation=generation,
        lake_access=lake_access(properties),
        free=properties.hand_over,
        found=found,
    )


def wanted_caches(wishes: SnowflakeSettings) -> dict[str, int]:
    level = WHOLE_SCHEMA if wishes.cache_on_schema else WHOLE_DATABASE
    whole = {} if wishes.metadata_cache_seconds is None else {level: wishes.metadata_cache_seconds}
    return whole | wishes.table_cache_seconds


def noted_caches(marker: Marker) -> list[str]:
    """Where Depot has set a cache."""
    return [*[WHOLE_DATABASE] * marker.cached, *[WHOLE_SCHEMA] * bool(marker.cached_schema), *marker.cached_tables]


def aside(name: str, marker: Marker) -> str:
    """The name under which a database waits while another dataset takes its own."""
    return f"{name[:230]}_DEPOT_{marker.owner.dataset_id[-12:].upper()}"


def claimant(marker: Marker | None, owner: Owner) -> str | None:
    """The name of the other stack, in the same account and region, that has claimed an object of this dataset."""
    if marker is None or marker.lender is None or marker.owner.same_stack(owner):
        return None
    is_alike = replace(marker.owner, stack=owner.stack, integration=owner.integration) == owner
    return marker.owner.stack if is_alike else None


def own_databases(listing: Iterable[Listed], owner: Owner) -> list[Listed]:
    """The marker decides, whatever the name is now. A standard database holds data, so it is never a dataset's."""
    return [database for database in listing if database.linked and owned_by(database.marker, owner)]
