"""How the `depot` command observes Snowflake: its question to the transaction function, and the answer.

The command and the function may be of different releases, so both are stored formats (see `codec`).
"""

from dataclasses import dataclass, field
from typing import ClassVar

from depot_core.snowflake.model import Account, Actual, Listed
from depot_core.stored.marker import Marker
from depot_core.stored.properties import Identity, SnowflakeSettings

KEY = "survey"
"""The one key of a request that holds a `Question`, and of its answer."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    dataset: Identity
    settings: SnowflakeSettings
    """They say which grants and cache settings are worth reading."""


@dataclass(frozen=True, kw_only=True)
class Question:
    FORMAT: ClassVar[int] = 1

    subjects: tuple[Subject, ...]
    probe: bool = False
    """Also try each dataset's access, discovery and refresh."""


@dataclass(frozen=True)
class Finding:
    link: str
    problem: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class Seen:
    actual: Actual | None = None
    """Without its listing, which the answer holds once. None if it could not be read."""
    findings: tuple[Finding, ...] = ()
    """What the probes found, or why the dataset could not be read."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    FORMAT: ClassVar[int] = 1

    role: str
    account: Account
    roles: tuple[str, ...]
    """Those among the datasets' reader and writer roles that the executor's role can see."""
    listing: tuple[Listed, ...]
    """The databases that have a marker, or a name that one of the datasets wants."""
    integrations: dict[str, Marker]
    volumes: dict[str, Marker] = field(default_factory=dict)
    datasets: dict[str, Seen] = field(default_factory=dict)
    """By dataset id. When time or room runs out the rest are missing, and the command asks again for those."""
