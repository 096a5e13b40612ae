"""What Depot keeps in SSM Parameter Store: pins and records. Both are stored formats (see `codec`)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from depot_core import names
from depot_core.stored.properties import Declaration

ROOT = "/depot"
VALUE_LIMIT = 8192


@dataclass(frozen=True)
class StackId:
    """A stack's ARN, taken apart."""

    arn: str

    @property
    def partition(self) -> str:
        return self._part(1)

    @property
    def region(self) -> str:
        return self._part(3)

    @property
    def account(self) -> str:
        return self._part(4)

    @property
    def name(self) -> str:
        return self._part(5).removeprefix("stack/").partition("/")[0]

    @property
    def is_placed(self) -> bool:
        """False if a word in angle brackets stands for the account or the region."""
        return "<" not in self.account + self.region

    def beside(self, name: str) -> "StackId":
        """Stands for the stack of that name in the same account and region."""
        return StackId(f"{self.arn.partition(':stack/')[0]}:stack/{name}/")

    def _part(self, index: int) -> str:
        return (self.arn.split(":", 5) + [""] * 5)[index]


@dataclass(frozen=True, kw_only=True)
class Holder:
    stack_id: str
    logical_id: str


@dataclass(frozen=True, kw_only=True)
class Pin:
    """Ties an alias to a namespace for as long as a guard holds it."""

    FORMAT: ClassVar[int] = 1

    alias: str
    bucket: str
    namespace: str
    holders: tuple[Holder, ...]
    made_by: Holder | None = field(default=None, compare=False)
    """The guard whose Create found no namespace. If that deploy rolls back, the namespace is its own to remove."""
    freed_by: Holder | None = None
    """The guard that handed the dataset over. The pin then outlasts its holders, and waits for a claim."""


@dataclass(frozen=True, kw_only=True)
class Deletion:
    """When a rollback removed a bucket, in seconds since the epoch."""

    FORMAT: ClassVar[int] = 1

    at: int


@dataclass(frozen=True, kw_only=True)
class Record:
    """Tells the `depot` command and the scheduled jobs what is deployed."""

    FORMAT: ClassVar[int] = 1

    stack_id: str
    declaration: Declaration
    upgraded_in: str | None = None
    """When the deploy began that wrote it, if that deploy upgraded the dataset from release 1."""
    freed_in: str | None = None
    """Likewise, if that deploy handed the dataset over."""
    earlier: "Record | None" = None
    """Only under `lender_name`: the record of a stack that had the dataset before this one, and still declares it."""

    @property
    def stack(self) -> StackId:
        return StackId(self.stack_id)


def chain(lenders: Sequence[Record]) -> Record | None:
    """What to keep under `lender_name` for these records, the latest first."""
    return replace(lenders[0], earlier=chain(lenders[1:])) if lenders else None


def unchain(kept: Record | None) -> list[Record]:
    return [replace(kept, earlier=None), *unchain(kept.earlier)] if kept else []


def delete_command(name: str) -> str:
    return f"`aws ssm delete-parameter --name {name}`"


def pin_name(environment: str, alias: str) -> str:
    return f"{ROOT}/{environment}/pins/{names.alias_key(alias)}"


def record_name(environment: str, dataset_id: str) -> str:
    return f"{ROOT}/{environment}/datasets/{dataset_id}"


def undo_name(environment: str, logical_id: str, page: int) -> str:
    """Where a resource notes what its deploy overwrites."""
    return f"{ROOT}/{environment}/undo/{logical_id}-{page}"


def lender_name(environment: str, dataset_id: str) -> str:
    """Where a claim keeps the record that it replaces, for as long as that other stack declares the dataset."""
    return f"{ROOT}/{environment}/undo/lender-{dataset_id}"


def deletion_name(bucket: str) -> str:
    return f"{ROOT}/_buckets/{bucket}"


def cursor_name(environment: str, dataset_id: str) -> str:
    """Where `refresh_on_commit` notes how far it has come."""
    return f"{ROOT}/{environment}/cursors/{dataset_id}"
