"""What a `Dataset` asks of its location, whatever the kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from aws_cdk import CfnResource, RemovalPolicy
from constructs import Construct, IConstruct

from depot_constructs._cdk.site import Site
from depot_constructs.environment.state import EnvironmentState
from depot_core.errors import DepotError
from depot_core.locations.statements import BucketRights
from depot_core.stored.properties import Identity, Removal


class Storage(Protocol):
    """The namespace that Depot creates for a dataset."""

    @property
    def resource(self) -> CfnResource: ...

    def effective_removal(self) -> Removal:
        """Ask at the end of synthesis, because an Aspect may change the removal policy."""


class Bucket(Protocol):
    """Holds namespaces. Several locations may share one."""

    @property
    def noun(self) -> str:
        """What a message calls it."""

    @property
    def table_type(self) -> str:
        """The resource type by which `Tags.of` includes or excludes its tables."""

    @property
    def name(self) -> str: ...

    @property
    def arn(self) -> str: ...

    @property
    def rights(self) -> BucketRights: ...

    def rights_in(self, site: Site) -> BucketRights:
        """As `rights`, for a stack that must not import the keys."""

    @property
    def key_arn(self) -> str | None: ...

    @property
    def previous_key_arns(self) -> tuple[str, ...]: ...

    @property
    def ready(self) -> Sequence[CfnResource]:
        """What to wait for before using the bucket. A bucket made elsewhere has nothing."""

    @property
    def inputs(self) -> Sequence[IConstruct]:
        """The constructs that a stack with a dataset in this bucket waits for or refers to."""

    def is_retained(self) -> bool:
        """Ask at the end of synthesis. It is true of a bucket made elsewhere."""

    def namespace_name(self, given: object, alias: str, path: str) -> str:
        """The given name once it is checked, or else the one that is derived from the alias."""

    def bind(
        self, scope: Construct, path: str, dataset: Identity, removal: RemovalPolicy, after: Sequence[CfnResource]
    ) -> Storage:
        """Creates the dataset's namespace, which waits for the bucket and for `after`."""


@dataclass(frozen=True, kw_only=True)
class Location:
    """What lies behind a public location construct. It is kept apart, so that it is no part of the public API."""

    name: str
    path: str
    site: Site
    environment: EnvironmentState
    bucket: Bucket

    def register(self, construct: Construct) -> None:
        _LOCATIONS[construct] = self

    @staticmethod
    def of(construct: object, path: str) -> "Location":
        if not isinstance(construct, Construct) or construct not in _LOCATIONS:
            raise DepotError(path, f"location is {construct!r}", fix="pass a depot.S3TablesLocation")
        return _LOCATIONS[construct]


_LOCATIONS: dict[Construct, Location] = {}
