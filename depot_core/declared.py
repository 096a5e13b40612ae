"""An app's datasets as a set of templates declares them: those that `cdk synth` wrote, or those that are deployed."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from depot_core.access.grants import Grantee
from depot_core.access.iam import Policy
from depot_core.stored.lock import Storage
from depot_core.stored.properties import (
    Declaration,
    GrantProperties,
    Identity,
    IntegrationProperties,
    NamespaceManagement,
    PreflightProperties,
    TablesProperties,
)
from depot_core.stored.records import StackId
from depot_core.tables.moves import Contents
from depot_core.tables.spec import TableSpec

ACCOUNT, REGION = "<ACCOUNT>", "<REGION>"
"""What stands for them in a stack that names neither."""


@dataclass(frozen=True, kw_only=True)
class Stack:
    stage: str = ""
    """Empty outside any stage."""
    path: str
    name: str
    """CloudFormation's name. A nested stack has its parent's, a slash and its logical id."""
    account: str = field(default=ACCOUNT, compare=False)
    region: str = field(default=REGION, compare=False)
    arn: str | None = field(default=None, compare=False)
    """None unless it is known to be deployed."""
    after: frozenset[str] = field(default=frozenset(), compare=False)
    """The paths of the app's stacks that `cdk deploy` deploys before this one."""

    @property
    def id(self) -> StackId:
        made_up = f"arn:{partition(self.region)}:cloudformation:{self.region}:{self.account}:stack/{self.name}/"
        return StackId(self.arn or made_up + self.path)

    def deploys_with(self, other: "Stack") -> bool:
        """Whether the two are one stack, or are nested in one."""
        return self.top == other.top

    @property
    def top(self) -> tuple[str, str]:
        """The path and name of the stack that is not nested."""
        return self.path.rsplit("/", self.name.count("/"))[0], self.name.partition("/")[0]


class Resource(Enum):
    """What carries a step out."""

    GUARD = auto()
    TABLES = auto()
    PREFLIGHT = auto()
    INTEGRATION = auto()
    GRANT = auto()
    SETUP = auto()
    NATIVE = auto()
    """CloudFormation itself."""
    NOBODY = auto()


@dataclass(frozen=True, kw_only=True)
class Declared:
    stack: Stack
    properties: TablesProperties
    integration: IntegrationProperties | None = None
    preflight: PreflightProperties | None = None
    role_policy: Policy | None = None
    """Of the role that Snowflake assumes."""
    grantees: tuple[Grantee, ...] = ()
    lake_grants: tuple[GrantProperties, ...] = ()
    lake_grantees: tuple[Grantee, ...] = ()
    """The same grants, under names that are equal on every machine."""
    granting: frozenset[Stack] = frozenset()
    """The stacks that hold its grants."""
    migrates: bool | None = None
    """The `migrate_from_iam_mode` of the app's LakeFormationSetup, if it has one for the dataset's account."""
    storage: Storage = field(default_factory=Storage)
    condition: str | None = None
    """A digest of a CloudFormation condition that decides whether it exists, if only a deploy can evaluate that."""
    queries: tuple[str, ...] = ()
    """Each is a `StoredQuery` as JSON, whether or not Snowflake has it."""
    versions: dict[tuple[Resource, str], str] = field(default_factory=dict)
    """The properties of each custom resource as text. CloudFormation sends an event only when they change."""

    @property
    def declaration(self) -> Declaration:
        return self.properties.declaration

    @property
    def identity(self) -> Identity:
        return self.declaration.dataset

    @property
    def managed(self) -> bool:
        return self.declaration.management is NamespaceManagement.MANAGED

    @property
    def guarded(self) -> bool:
        return self.declaration.management is not NamespaceManagement.EXTERNAL

    @cached_property
    def key(self) -> tuple[Stack, str]:
        """Equal for two declarations that CloudFormation takes for the same resources."""
        return self.stack, self.identity.dataset_id

    @property
    def place(self) -> tuple[str, str]:
        return self.identity.bucket, self.identity.namespace

    @cached_property
    def tables(self) -> tuple[TableSpec, ...]:
        return tuple(map(TableSpec.from_json, self.properties.tables))

    @cached_property
    def contents(self) -> Contents:
        return Contents.of(self.properties, self.tables)

    @property
    def kept_tables(self) -> tuple[TableSpec, ...]:
        """Those that Depot makes and changes."""
        return self.tables if self.properties.manage_tables else ()


@dataclass(frozen=True)
class Deployment:
    datasets: tuple[Declared, ...] = ()
    buckets: frozenset[tuple[Stack, str]] = frozenset()
    """The buckets that the stacks make, by name."""
    switched_off: frozenset[tuple[Stack, str]] = frozenset()
    """The keys of datasets that the app declares under a condition which is false in this account."""


def partition(region: str) -> str:
    return "aws-cn" if region.startswith("cn-") else "aws-us-gov" if region.startswith("us-gov-") else "aws"
