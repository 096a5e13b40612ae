"""The physical ids of a dataset's resources. Deployed stacks hold them, so each is a stored format."""

import re
from dataclasses import dataclass

from depot_core import names
from depot_core.stored.properties import GrantProperties, Identity

_GUARD = "depot-guard:1:"


@dataclass(frozen=True)
class Home:
    """Where a dataset's data is. The guard does not let it change."""

    environment: str
    bucket: str
    namespace: str

    @classmethod
    def of(cls, dataset: Identity) -> "Home":
        return cls(dataset.environment, dataset.bucket, dataset.namespace)

    @classmethod
    def parse(cls, guard_id: str | None) -> "Home | None":
        if guard_id and guard_id.startswith(_GUARD) and guard_id.count("/") == 3:
            return cls(*guard_id.removeprefix(_GUARD).split("/")[:3])
        return None

    @property
    def dataset_id(self) -> str:
        return names.dataset_id(self.environment, self.bucket, self.namespace)


def guards_logical_id(path: str) -> str:
    """It follows the construct path, from the stack down, so that a new name arrives as an update of the same guard."""
    return f"DepotGuard{names.digest(f'/{path}')}"


def of_guard(dataset: Identity) -> str:
    """It holds the home, so that an update is checked even when the pin is gone, and a rollback always passes."""
    return f"{_GUARD}{dataset.environment}/{dataset.bucket}/{dataset.namespace}/{names.alias_key(dataset.alias)}"


def of_bucket(name: str, *, new: bool) -> str:
    """A rollback's Delete has only the id from which to learn that the bucket did not exist before."""
    return f"depot-bucket:1:{name}{':new' * new}"


def of_tables(dataset: Identity) -> str:
    return f"depot-tables:1:{dataset.dataset_id}"


def of_grant(grant: GrantProperties) -> str:
    return f"depot-grant:1:{grant.bucket}:{grant.principal_arn}"


@dataclass(frozen=True)
class PreflightId:
    account: str
    """As Snowflake reports it."""
    iam_user_arn: str
    volume_user_arn: str = ""
    """The IAM user of the account's external volumes, once a dataset has needed one."""

    def __str__(self) -> str:
        return f"depot-preflight/1/{self.account}/{self.iam_user_arn}|{self.volume_user_arn}".rstrip("|")

    @classmethod
    def parse(cls, text: str | None) -> "PreflightId | None":
        match = re.fullmatch(r"depot-preflight/1/([^/]+)/([^|]+)\|?(.*)", text or "")
        return cls(*match.groups()) if match else None


@dataclass(frozen=True)
class IntegrationId:
    account: str
    """As Snowflake reports it."""
    dataset_id: str
    generation: int = 0
    """Goes up when the linked database is given up.

    No rollback could bring back a dropped database's grants and policies. A new id makes CloudFormation send the old
    one a Delete once the whole deploy has succeeded, and that Delete drops the database.
    """
    adopted: str = ""
    """A digest of an adopted integration's name. So adopting one replaces the resource, and so does giving it up."""

    @classmethod
    def first(cls, account: str, dataset: Identity) -> "IntegrationId":
        return cls(account, dataset.dataset_id, 0, names.digest(dataset.integration) if dataset.integration else "")

    def __str__(self) -> str:
        return f"depot-integration/1/{self.account}/{self.dataset_id}/{self.generation}/{self.adopted}".rstrip("/")

    @classmethod
    def parse(cls, text: str | None) -> "IntegrationId | None":
        match = re.fullmatch(r"depot-integration/1/([^/]+)/([0-9a-f]{12})/([0-9]{1,9})(?:/(\w+))?", text or "")
        return cls(match[1], match[2], int(match[3]), match[4] or "") if match else None
