"""Each setting of an integration or a linked database, described once.

A row drives CREATE, reading, comparing, ALTER and the printed line. Values are text, as Snowflake spells them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from depot_core import locations
from depot_core.locations.s3tables import Route
from depot_core.snowflake import sql
from depot_core.stored.properties import IntegrationProperties
from depot_core.stored.records import StackId

# Snowflake's pages disagree about what DESC calls the two trust properties.
TRUST_PREFIXES = ("API_AWS_", "GLUE_AWS_", "AWS_")


class Change(Enum):
    ALTER = auto()
    REMAKE = auto()
    """ALTER cannot change it, so the object has to be made anew."""
    NEVER = auto()
    """It has only one possible value, so it is not compared."""


@dataclass(frozen=True)
class Source:
    """What the wanted values come from."""

    stack: StackId
    properties: IntegrationProperties

    @property
    def route(self) -> Route:
        return locations.of(self.properties.dataset).route(self.properties.settings.catalog_api)


@dataclass(frozen=True)
class Setting:
    name: str
    wanted: Callable[[Source], object]
    change: Change = Change.REMAKE
    group: str = ""
    """The bracketed list of CREATE that it goes in, if any."""
    quoted: bool = False
    shown_as: tuple[str, ...] = ()
    """Other names under which Snowflake may show it."""
    parse: Callable[[str], str] = str
    loses: tuple[str, str] | None = None
    """A value that takes something away, and what that is."""

    def assignment(self, value: str) -> str:
        return f"{self.name} = {sql.literal(value) if self.quoted else value}"


def _interval(source: Source) -> int:
    return source.properties.settings.refresh_interval_seconds


_CONFIG, _AUTH, _LINK = "REST_CONFIG", "REST_AUTHENTICATION", "LINKED_CATALOG"

REFRESH_INTERVAL = Setting("REFRESH_INTERVAL_SECONDS", _interval, Change.ALTER)
ROLE = Setting("SIGV4_IAM_ROLE", lambda s: s.properties.role_arn, group=_AUTH, quoted=True)
EXTERNAL_ID = Setting(
    "SIGV4_EXTERNAL_ID",
    lambda s: s.properties.external_id,
    group=_AUTH,
    quoted=True,
    shown_as=tuple(f"{prefix}EXTERNAL_ID" for prefix in TRUST_PREFIXES),
)
_NAMESPACE = Setting("CATALOG_NAMESPACE", lambda s: s.properties.dataset.namespace, quoted=True)
INTEGRATION = (
    Setting("CATALOG_SOURCE", lambda s: "ICEBERG_REST"),
    Setting("TABLE_FORMAT", lambda s: "ICEBERG", Change.NEVER),
    _NAMESPACE,
    Setting("CATALOG_API_TYPE", lambda s: s.properties.settings.catalog_api.value, group=_CONFIG),
    Setting("CATALOG_URI", lambda s: s.route.uri, group=_CONFIG, quoted=True),
    Setting("CATALOG_NAME", lambda s: s.route.catalog_name, group=_CONFIG, quoted=True),
    Setting("ACCESS_DELEGATION_MODE", lambda s: "VENDED_CREDENTIALS", group=_CONFIG),
    Setting("TYPE", lambda s: "SIGV4", Change.NEVER, group=_AUTH),
    ROLE,
    Setting("SIGV4_SIGNING_REGION", lambda s: s.route.region, group=_AUTH, quoted=True),
    EXTERNAL_ID,
    Setting("ENABLED", lambda s: "TRUE", Change.ALTER, parse=str.upper),
    REFRESH_INTERVAL,
)
ADOPTED_INTEGRATION = tuple(row for row in INTEGRATION if row not in (_NAMESPACE, EXTERNAL_ID))
"""It keeps its external id. Its default namespace does not matter, since Depot always names one."""

CATALOG = Setting(
    "CATALOG",
    lambda s: s.properties.dataset.integration_name(s.stack.account, s.stack.region),
    group=_LINK,
    quoted=True,
    shown_as=("CATALOG_INTEGRATION",),
    parse=sql.stored,
)
WRITES = Setting(
    "ALLOWED_WRITE_OPERATIONS",
    lambda s: "ALL" if s.properties.settings.writable else "NONE",
    Change.ALTER,
    group=_LINK,
    loses=("NONE", "Snowflake can no longer write to the tables"),
)
SYNC_INTERVAL = Setting("SYNC_INTERVAL_SECONDS", _interval, Change.ALTER, group=_LINK)
DATABASE = (CATALOG, WRITES, SYNC_INTERVAL)


def wanted(rows: Sequence[Setting], source: Source) -> dict[str, str]:
    return {row.name: str(row.wanted(source)) for row in rows}


def read(rows: Sequence[Setting], shown: Mapping[str, object]) -> dict[str, str]:
    """`shown` is what Snowflake says of an object, with any lists flattened."""
    values = {key.upper(): str(value) for key, value in shown.items() if value not in (None, "", "null")}
    found = ((row, key) for row in rows for key in (row.name, *row.shown_as) if key in values)
    return {row.name: row.parse(values[key]) for row, key in found}


def clauses(rows: Sequence[Setting], values: Mapping[str, str], **more: str) -> str:
    """The settings as CREATE takes them. `more` adds text to a group."""
    groups: dict[str, list[str]] = {}
    for row in rows:
        groups.setdefault(row.group or row.name, []).append(row.assignment(values[row.name]))
    for group, text in more.items():
        groups[group].append(text)
    bracketed = {row.group for row in rows}
    return " ".join(f"{key} = ({' '.join(parts)})" if key in bracketed else parts[0] for key, parts in groups.items())
