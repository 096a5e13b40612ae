"""Makes what an administrator would have made for an app: its user, its roles, its warehouse and its policies."""

from collections.abc import Iterable

from depot_local.snowflake import login
from depot_local.snowflake.grammar import Path
from depot_local.snowflake.session import S
from depot_local.snowflake.state import (
    IAM_USER_ARN,
    Account,
    Column,
    Database,
    MaskingPolicy,
    Role,
    Schema,
    User,
    Warehouse,
)

_ADMIN = "ACCOUNTADMIN"
_PRIVILEGES = ("CREATE INTEGRATION", "CREATE DATABASE", "CREATE EXTERNAL VOLUME", "APPLY MASKING POLICY")


def _is_new(account: Account, *subject: object) -> bool:
    new = subject not in account.welcomed
    account.welcomed.add(subject)
    return new


def _ensure(account: Account, kind: type[S], name: str) -> S:
    found: S = account.named(kind).setdefault(name, kind(name=name, parent=account, owner=_ADMIN))
    return found


def executor(account: Account, key: bytes, *, identifier: str, user: str, role: str, warehouse: str | None) -> None:
    account.identifiers.setdefault(login.identifier(identifier), IAM_USER_ARN)
    if not _is_new(account, user, role, warehouse):
        return
    _ensure(account, Role, role).grants.add(("USAGE", "SYSADMIN"))  # So that an administrator can read what it owns.
    account.grants |= {(privilege, role) for privilege in _PRIVILEGES}
    made = _ensure(account, User, user)
    made.roles.add(role)
    if key not in made.public_keys:
        made.key_pairs["LOCAL"] = key
    if warehouse:
        _ensure(account, Warehouse, warehouse).grants.add(("USAGE", role))


def roles(account: Account, names: Iterable[str]) -> None:
    for name in names:
        if _is_new(account, Role.kind, name):
            _ensure(account, Role, name)


def masking_policies(account: Account, paths: Iterable[Path]) -> None:
    """The app does not say what its policies do, so each shows NULL to every role."""
    for path in paths:
        if _is_new(account, MaskingPolicy.kind, path):
            database = _ensure(account, Database, path[0])
            schema = database.schemas.setdefault(path[1], Schema(name=path[1], parent=database, owner=_ADMIN))
            policy = MaskingPolicy(name=path[2], parent=schema, owner=_ADMIN, argument=Column("VAL", ""), body="NULL")
            schema.policies.setdefault(path[2], policy)
