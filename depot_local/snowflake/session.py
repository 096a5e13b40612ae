"""What a role may see and do."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from depot_local.snowflake import errors
from depot_local.snowflake.grammar import Path, display
from depot_local.snowflake.state import IAM_USER_ARN, Account, Database, Role, Schema, Securable

S = TypeVar("S", bound=Securable)
TIMEOUT = "STATEMENT_TIMEOUT_IN_SECONDS"


def inherited(account: Account, roles: Iterable[str]) -> set[str]:
    """Returns the roles, and every role granted to them at any depth."""
    found = {"PUBLIC", *roles}
    while more := {
        name
        for name, role in account.roles.items()
        if name not in found and any(holder in found for _, holder in role.grants)
    }:
        found |= more
    return found


@dataclass
class Session:
    account: Account
    role: str
    user: str | None = None
    """None if nobody logged in. Such a session may take any role, and needs no warehouse."""
    warehouse: str | None = None
    namespace: Path = ()
    """The current database and schema, as far as they are set."""
    iam_user_arn: str = IAM_USER_ARN
    parameters: dict[str, Any] = field(default_factory=dict)
    bindings: list[dict[str, object]] = field(default_factory=lambda: [{}])
    """The values bound to the running statement, by number. An INSERT may be given several sets."""
    timeout: float = 0
    """The seconds that the running statement may take, or 0 for no limit."""

    @property
    def roles(self) -> set[str]:
        return inherited(self.account, [self.role])

    @property
    def available_roles(self) -> set[str]:
        return inherited(self.account, self.account.users[self.user].roles if self.user else self.account.roles)

    @property
    def usable_warehouses(self) -> set[str]:
        return {name for name, warehouse in self.account.warehouses.items() if self.holds("USAGE", warehouse)}

    @property
    def manages_grants(self) -> bool:
        return self.holds("MANAGE GRANTS", self.account)

    def holds(self, privilege: str, item: Securable) -> bool:
        roles = self.roles
        return item.owner in roles or any((privilege, role) in item.grants for role in roles)

    def require(self, item: S, *any_of: str) -> S:
        if not any(self.holds(privilege, item) for privilege in any_of):
            raise errors.denied(item.kind, item.name)
        return item

    def require_warehouse(self) -> None:
        if self.user and self.warehouse not in self.usable_warehouses:
            raise errors.no_warehouse()

    def sees(self, item: Securable) -> bool:
        roles = self.roles
        if isinstance(item, Role):
            return self.account.lists_all_roles or item.name in roles or item.owner in roles or self.manages_grants
        return (
            all(each.owner in roles or any(role in roles for _, role in each.grants) for each in item.lineage[:-1])
            or self.manages_grants
        )

    def complete(self, path: Path, depth: int) -> Path:
        """Puts the current database and schema in front of a name that leaves them out."""
        lacking = depth - len(path)
        if lacking < 0:
            raise errors.impossible()
        if lacking > len(self.namespace):
            what = "schema" if self.namespace else "database"
            message = f"This session does not have a current {what}. Call 'USE {what.upper()}', or use a full name."
            raise errors.SqlError(90106 if self.namespace else 90105, "22000", message)
        return (*self.namespace[:lacking], *path)

    @overload
    def find(self, kind: type[S], path: Path) -> S: ...

    @overload
    def find(self, kind: type[S], path: Path, *, optional: bool) -> S | None: ...

    def find(self, kind: type[S], path: Path, *, optional: bool = False) -> S | None:
        """Returns the object with this name. One that the role cannot see counts as missing."""
        path = self.complete(path, kind.depth)
        holder: Securable = self.account
        if kind.depth > 1:
            holder = self.find(Schema, path[:-1]) if kind.depth == 3 else self.find(Database, path[:-1])
        item = holder.members(kind).get(path[-1])
        if isinstance(item, kind) and self.sees(item):
            return item
        if optional:
            return None
        raise errors.missing(kind.kind.removeprefix("ICEBERG "), display(*path))

    def place(self, kind: type[Securable], path: Path) -> tuple[Schema, str]:
        """Returns the schema and the name for a new object, if the role may create one there."""
        path = self.complete(path, 3)
        schema = self.require(self.find(Schema, path[:2]), f"CREATE {kind.kind}")
        if schema.parent.link:
            raise errors.unsupported(f"CREATE {kind.kind}")
        return schema, path[2]

    def claim(
        self, holder: Securable, kind: type[Securable], name: str, *, if_not_exists: bool = False, replace: bool = False
    ) -> bool:
        """Says whether a CREATE should go ahead."""
        if (existing := holder.members(kind).get(name)) is None:
            return True
        if not (if_not_exists or replace) or not isinstance(existing, kind):
            raise errors.exists(name)
        if not self.sees(existing):
            message = f"Object '{name}' already exists, but current role has no privileges on it."
            raise errors.compilation(3041, "42710", message)
        if replace:
            self.require(existing, "OWNERSHIP")
        return replace
