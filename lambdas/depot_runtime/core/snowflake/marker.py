"""The ownership marker in an object's COMMENT. It is a stored format (see `codec`)."""

from dataclasses import dataclass

from depot_runtime.core import codec
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import Access, Identity
from depot_runtime.core.state import StackId

PREFIX = "depot:"


@dataclass(frozen=True, kw_only=True)
class Owner:
    """Whose an object is. The stack goes by name, so a stack that is made again finds what it once abandoned."""

    account: str
    region: str
    stack: str
    dataset_id: str

    @classmethod
    def of(cls, stack: StackId, dataset: Identity) -> "Owner":
        return cls(account=stack.account, region=stack.region, stack=stack.name, dataset_id=dataset.dataset_id)

    def same_stack(self, other: "Owner") -> bool:
        return (self.account, self.region, self.stack) == (other.account, other.region, other.stack)


@dataclass(frozen=True, kw_only=True)
class Marker:
    """Beside the owner it notes what Depot has set, so that Depot later takes back that and nothing else."""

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

    @property
    def comment(self) -> str:
        return PREFIX + codec.dumps(self)

    @classmethod
    def parse(cls, comment: str | None) -> "Marker | None":
        """None for any comment that this release did not write, so such an object is never Depot's to change."""
        if not comment or not comment.startswith(PREFIX):
            return None
        try:
            return codec.loads(cls, comment.removeprefix(PREFIX), "a comment")
        except DepotError:
            return None


def owned_by(marker: Marker | None, owner: Owner) -> bool:
    return marker is not None and marker.owner == owner
