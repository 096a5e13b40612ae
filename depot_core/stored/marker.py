"""The ownership marker in an object's COMMENT. It is a stored format (see `codec`)."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from depot_core.errors import Code, DepotError
from depot_core.stored import codec
from depot_core.stored.properties import Access, Identity, SnowflakeSettings
from depot_core.stored.records import StackId

PREFIX = "depot:"


@dataclass(frozen=True, kw_only=True)
class Owner:
    """Whose an object is. The stack goes by name, so a stack that is made again finds what it once abandoned."""

    account: str
    region: str
    stack: str
    dataset_id: str
    integration: str | None = None
    """The one that the dataset adopts. For one deploy, a dataset may have both that and an integration of Depot's."""

    @classmethod
    def of(cls, stack: StackId, dataset: Identity) -> "Owner":
        place = {"account": stack.account, "region": stack.region, "stack": stack.name}
        return cls(**place, dataset_id=dataset.dataset_id, integration=dataset.integration)

    def same_stack(self, other: "Owner") -> bool:
        return (self.account, self.region, self.stack) == (other.account, other.region, other.stack)


LATER_RELEASE = Owner(account="", region="", stack="", dataset_id="")
"""Stands for the owner in a marker that this release cannot read."""


@dataclass(frozen=True, kw_only=True)
class Found:
    """How an object was before Depot adopted it."""

    comment: str = ""
    lender: "Marker | None" = None
    """The marker of the stack that handed it over. What that notes is left out of `grants`."""
    settings: dict[str, str] = field(default_factory=dict)
    grants: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    """See `snowflake.found`."""
    lake: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The Lake Formation permissions of an integration's role."""
    caches: dict[str, int] = field(default_factory=dict)
    all_namespaces: bool = False


@dataclass(frozen=True, kw_only=True)
class Marker:
    """Beside the owner it notes what Depot has set, so that Depot later takes back that and nothing else."""

    FORMAT: ClassVar[int] = 1

    owner: Owner
    alias: str | None = None
    """For people. It decides nothing."""
    generation: int = 0
    """That of the physical id which the object belongs to (see `ids.IntegrationId`)."""
    lake_access: Access | None = None
    """What Lake Formation grants the dataset's role in that generation."""
    readers: tuple[str, ...] = ()
    writers: tuple[str, ...] = ()
    cached: bool = False
    """Whether Depot set the database's metadata cache."""
    cached_tables: tuple[str, ...] = ()
    free: bool | None = None
    """Whether its stack has handed it over."""
    found: Found | None = None
    """Set on an adopted object."""
    cached_schema: bool | None = None
    limited_readers: dict[str, tuple[str, ...]] | None = None
    query_readers: dict[str, tuple[str, ...]] | None = None
    masks: dict[str, str] | None = None
    """These three are as in `SnowflakeSettings`."""

    @property
    def lender(self) -> "Marker | None":
        return self.found.lender if self.found else None

    @property
    def lenders(self) -> "tuple[Marker, ...]":
        """The markers of all the stacks that have handed it over, the latest first."""
        return (self.lender, *self.lender.lenders) if self.lender else ()

    def is_lent_by(self, owner: Owner) -> bool:
        return self.owner != owner and any(each.owner == owner for each in self.lenders)

    def noting(self, wishes: SnowflakeSettings) -> "Marker":
        """With the grants, masks and cache settings that a dataset asks for."""
        return replace(
            self,
            readers=tuple(sorted(set(wishes.reader_roles))),
            writers=tuple(sorted(set(wishes.writer_roles))),
            cached=wishes.metadata_cache_seconds is not None and not wishes.cache_on_schema,
            cached_schema=wishes.cache_on_schema,
            limited_readers=wishes.limited_readers,
            query_readers=wishes.query_readers,
            masks=wishes.masking_policies,
            cached_tables=tuple(sorted(wishes.table_cache_seconds)),
        )

    @property
    def comment(self) -> str:
        return PREFIX + codec.dumps(self)

    @classmethod
    def parse(cls, comment: str | None) -> "Marker | None":
        """None for a comment that Depot did not write. A later release's marker has the owner `LATER_RELEASE`."""
        if not comment or not comment.startswith(PREFIX):
            return None
        try:
            return codec.loads(cls, comment.removeprefix(PREFIX), "a comment")
        except DepotError as error:
            return cls(owner=LATER_RELEASE) if error.code is Code.NEWER_FORMAT else None


def owned_by(marker: Marker | None, owner: Owner) -> bool:
    return marker is not None and marker.owner == owner
