"""What a role may see and do."""

from dataclasses import dataclass

from depot_local.snowflake import errors
from depot_local.snowflake.grammar import display
from depot_local.snowflake.state import Account


def inherited(account, roles):
    """The roles, and every role granted to them at any depth."""
    found = {"PUBLIC", *roles}
    while more := {
        name
        for name, role in account.roles.items()
        if name not in found and any(("USAGE", holder) in role.grants for holder in found)
    }:
        found |= more
    return found


@dataclass
class Session:
    account: Account
    role: str
    user: str | None = None
    """None in the test's own process, where any role can be taken."""
    warehouse: str | None = None

    @property
    def roles(self):
        return inherited(self.account, [self.role])

    @property
    def available_roles(self):
        return inherited(self.account, self.account.users[self.user].roles if self.user else self.account.roles)

    @property
    def manages_grants(self):
        return self.holds("MANAGE GRANTS", self.account)

    def holds(self, privilege, item):
        roles = self.roles
        return item.owner in roles or any((privilege, role) in item.grants for role in roles)

    def require(self, item, *any_of):
        if not any(self.holds(privilege, item) for privilege in any_of):
            raise errors.denied(item.kind, item.name)
        return item

    def sees(self, item):
        roles = self.roles
        if item.kind == "ROLE":
            return self.account.lists_all_roles or item.name in roles or item.owner in roles or self.manages_grants
        return self.manages_grants or all(
            each.owner in roles or any(role in roles for _, role in each.grants) for each in item.lineage[:-1]
        )

    def find(self, kind, path, *, optional=False):
        """The object with this qualified name. One that the role cannot see is as good as missing."""
        levels = {"SCHEMA": ["DATABASE"], "TABLE": ["DATABASE", "SCHEMA"]}.get(kind, []) + [kind]  # noqa: RUF005
        if len(path) < len(levels):
            raise errors.SqlError(90105, "22000", "This session does not have a current database.")
        if len(path) > len(levels):
            raise errors.compilation(2043, "02000", "Object does not exist, or operation cannot be performed.")
        item = self.account
        for depth, (level, name) in enumerate(zip(levels, path, strict=True), start=1):
            item = getattr(item, level.lower() + "s").get(name)
            if item is None or not self.sees(item):
                if optional and depth == len(levels):
                    return None
                raise errors.missing(level, display(*path[:depth]))
        return item

    def claim(self, siblings, name, *, if_not_exists=False, replace=False):
        """Whether a CREATE should go ahead."""
        if (existing := siblings.get(name)) is None:
            return True
        if not (if_not_exists or replace):
            raise errors.exists(name)
        if not self.sees(existing):
            message = f"Object '{name}' already exists, but current role has no privileges on it."
            raise errors.compilation(3041, "42710", message)
        if replace:
            self.require(existing, "OWNERSHIP")
        return replace
