"""What Depot keeps in SSM Parameter Store: pins and records. Both are stored formats (see `codec`)."""

from dataclasses import dataclass

from depot_runtime.core import names
from depot_runtime.core.payloads import Declaration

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

    def _part(self, index: int) -> str:
        return (self.arn.split(":", 5) + [""] * 5)[index]


@dataclass(frozen=True, kw_only=True)
class Holder:
    stack_id: str
    logical_id: str


@dataclass(frozen=True, kw_only=True)
class Pin:
    """Ties an alias to a namespace for as long as a guard holds it."""

    alias: str
    bucket: str
    namespace: str
    holders: tuple[Holder, ...]


@dataclass(frozen=True, kw_only=True)
class Record:
    """Tells the `depot` command and the scheduled jobs what is deployed."""

    stack_id: str
    declaration: Declaration

    @property
    def stack(self) -> StackId:
        return StackId(self.stack_id)


def delete_command(name: str) -> str:
    return f"`aws ssm delete-parameter --name {name}`"


def pin_name(environment: str, alias: str) -> str:
    return f"{ROOT}/{environment}/pins/{names.alias_key(alias)}"


def record_name(environment: str, dataset_id: str) -> str:
    return f"{ROOT}/{environment}/datasets/{dataset_id}"


def cursor_name(environment: str, dataset_id: str) -> str:
    """Where `refresh_on_commit` notes how far it has come."""
    return f"{ROOT}/{environment}/cursors/{dataset_id}"
