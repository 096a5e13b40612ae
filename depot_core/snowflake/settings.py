"""Each setting of an integration, an external volume or a linked database, described once.

A row drives CREATE, reading, comparing, ALTER and the printed line. Values are text, as Snowflake spells them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from depot_core import locations
from depot_core.locations.route import Route
from depot_core.snowflake import sql
from depot_core.steps import UNKNOWN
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

    @property
    def volume(self) -> str | None:
        """The name of the dataset's external volume, if it has one."""
        wishes, integration = self.properties.settings, self.properties.dataset.integration_name
        return (wishes.volume_name or integration(self.stack.account, self.stack.region)) if wishes.has_volume else None


@dataclass(frozen=True)
class Setting:
    name: str
    wanted: Callable[[Source], object]
    """None leaves the setting out."""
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


def _delegation(source: Source) -> str:
    return "EXTERNAL_VOLUME_CREDENTIALS" if source.volume else "VENDED_CREDENTIALS"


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
    Setting("ACCESS_DELEGATION_MODE", _delegation, group=_CONFIG),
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
VOLUME = Setting("EXTERNAL_VOLUME", lambda s: s.volume, quoted=True, parse=sql.stored)
DATABASE = (CATALOG, WRITES, SYNC_INTERVAL, VOLUME)

_STORAGE = "STORAGE_LOCATIONS"
ALLOW_WRITES = Setting(
    "ALLOW_WRITES", lambda s: str(s.properties.settings.writable).upper(), Change.ALTER, parse=str.upper
)
EXTERNAL_VOLUME = (
    Setting("NAME", lambda s: "depot", Change.NEVER, group=_STORAGE, quoted=True),
    Setting("STORAGE_PROVIDER", lambda s: _provider(s), Change.NEVER, group=_STORAGE, quoted=True),
    Setting("STORAGE_BASE_URL", lambda s: _base_url(s), group=_STORAGE, quoted=True),
    Setting("STORAGE_AWS_ROLE_ARN", ROLE.wanted, group=_STORAGE, quoted=True),
    Setting("STORAGE_AWS_EXTERNAL_ID", EXTERNAL_ID.wanted, group=_STORAGE, quoted=True),
    ALLOW_WRITES,
)
"""It names no encryption, which could never be changed. The files then get the bucket's default."""


def _provider(source: Source) -> str:
    return {"aws-cn": "S3CHINA", "aws-us-gov": "S3GOV"}.get(source.stack.partition, "S3")


def _base_url(source: Source) -> str:
    folder = source.properties.dataset.folder
    return f"{_provider(source).lower()}://{folder.bucket}/{folder.prefix}" if folder else UNKNOWN


def wanted(rows: Sequence[Setting], source: Source) -> dict[str, str]:
    return {row.name: str(value) for row in rows if (value := row.wanted(source)) is not None}


def read(rows: Sequence[Setting], shown: Mapping[str, object]) -> dict[str, str]:
    """`shown` is what Snowflake says of an object, with any lists flattened."""
    values = {key.upper(): str(value) for key, value in shown.items() if value not in (None, "", "null")}
    found = ((row, key) for row in rows for key in (row.name, *row.shown_as) if key in values)
    return {row.name: row.parse(values[key]) for row, key in found}


def clauses(rows: Sequence[Setting], values: Mapping[str, str], **more: str) -> str:
    """The settings as CREATE takes them. `more` adds text to a group."""
    groups: dict[str, list[str]] = {}
    for row in (row for row in rows if row.name in values):
        groups.setdefault(row.group or row.name, []).append(row.assignment(values[row.name]))
    for group, text in more.items():
        groups[group].append(text)
    forms = {row.group: f"{row.group} = ({{}})" for row in rows} | {_STORAGE: f"{_STORAGE} = (({{}}))"}
    return " ".join(forms.get(key, "{}").format(" ".join(parts)) for key, parts in groups.items())
