"""GRANT, REVOKE and SHOW GRANTS."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

from depot_local.snowflake import errors, results
from depot_local.snowflake.grammar import Cursor, Path, T, display
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import (
    Database,
    Integration,
    MaskingPolicy,
    Relation,
    Role,
    Schema,
    Securable,
    Table,
    User,
    View,
    Volume,
    Warehouse,
)

_ON_TABLES = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES")
_PRIVILEGES: dict[str, tuple[str, ...]] = {
    "ACCOUNT": (
        "APPLY MASKING POLICY",
        "MANAGE GRANTS",
        *(f"CREATE {kind}" for kind in ("DATABASE", "EXTERNAL VOLUME", "INTEGRATION", "ROLE", "USER", "WAREHOUSE")),
    ),
    "WAREHOUSE": ("USAGE", "OPERATE", "MONITOR", "MODIFY"),
    "INTEGRATION": ("USAGE",),
    "EXTERNAL VOLUME": ("USAGE",),
    "DATABASE": ("USAGE", "MONITOR", "MODIFY", "CREATE SCHEMA"),
    "SCHEMA": (
        "USAGE",
        "MONITOR",
        "MODIFY",
        *(f"CREATE {kind}" for kind in ("ICEBERG TABLE", "MASKING POLICY", "TABLE", "VIEW")),
    ),
    "ICEBERG TABLE": _ON_TABLES,
    "TABLE": _ON_TABLES,
    "VIEW": ("SELECT", "REFERENCES"),
    "MASKING POLICY": ("APPLY",),
}
_KINDS: dict[str, type[Securable]] = {
    kind.kind: kind
    for kind in (Database, Integration, MaskingPolicy, Relation, Role, Schema, Table, View, Volume, Warehouse)
}
# In reverse order, so that APPLY MASKING POLICY is tried before APPLY.
_ALL_PRIVILEGES = sorted({"OWNERSHIP", *(name for names in _PRIVILEGES.values() for name in names)}, reverse=True)


@dataclass(frozen=True)
class _Target:
    """What follows ON. For ALL and FUTURE, `path` names the database or schema in `holder_kind`."""

    kind: str
    path: Path = ()
    bulk: str | None = None
    holder_kind: str = ""

    @classmethod
    def read(cls, cursor: Cursor, *, in_bulk: bool = True) -> Self:
        if in_bulk and (bulk := cursor.take("ALL", "FUTURE")):
            kind = cursor.expect("SCHEMAS", "ICEBERG TABLES", "TABLES", "VIEWS")[:-1]
            cursor.expect("IN")
            holder_kind = cursor.expect("DATABASE") if kind == "SCHEMA" else cursor.expect("DATABASE", "SCHEMA")
            return cls(kind, cursor.path(), bulk, holder_kind)
        kind = cursor.expect(*_PRIVILEGES)
        return cls(kind, () if kind == "ACCOUNT" else cursor.path())

    def objects(self, session: Session) -> list[Securable]:
        if self.kind == "ACCOUNT":
            return [session.account]
        if not self.bulk:
            return [session.find(_KINDS[self.kind], self.path)]
        holder = session.find(_KINDS[self.holder_kind], self.path)
        # Iceberg tables are a type of their own, which ALL TABLES passes over.
        return [item for item in holder.contents if item.kind == self.kind]


def _grantee(session: Session, name: str) -> str:
    # Granting to a role takes no privilege on it.
    if name not in session.account.roles:
        raise errors.missing("ROLE", display(name))
    return name


def _may_grant(session: Session, item: Securable) -> bool:
    return item.owner in session.roles or session.manages_grants


def _grantable(session: Session, target: _Target) -> list[Securable]:
    """A grant on ALL silently skips the objects that the role may not grant."""
    items = target.objects(session)
    if not target.bulk and not _may_grant(session, items[0]):
        raise errors.denied(items[0].kind, items[0].name)
    return [item for item in items if _may_grant(session, item)]


def _affected(target: _Target, items: list[Securable]) -> Result:
    if target.bulk:
        return results.status(f"Statement executed successfully. {len(items)} objects affected.")
    return results.status()


def _apply(held: set[T], grants: Iterable[T], granting: bool) -> None:
    (held.update if granting else held.difference_update)(grants)


def change_privileges(session: Session, cursor: Cursor, granting: bool) -> Result:
    everything = cursor.take("ALL PRIVILEGES", "ALL")
    privileges = [] if everything else cursor.several(lambda cursor: cursor.expect(*_ALL_PRIVILEGES))
    cursor.expect("ON")
    target = _Target.read(cursor)
    cursor.expect("TO" if granting else "FROM")
    to_user = cursor.take("ROLE", "USER") == "USER"
    role = cursor.name()
    if not granting:
        cursor.take("RESTRICT", "CASCADE")
    cursor.end()
    for privilege in set(privileges) - set(_PRIVILEGES[target.kind]):
        raise errors.compilation(3008, "42601", f"Invalid object type '{target.kind}' for privilege '{privilege}'.")
    privileges = privileges or list(_PRIVILEGES[target.kind])
    if to_user:
        if target.bulk == "FUTURE":
            raise errors.not_modelled("FUTURE grants to a user")
        user = session.account.users.get(role)
        if user is None:
            raise errors.missing("USER", display(role))
        for item in _grantable(session, target):
            _apply(item.user_grants, {(privilege, user.name) for privilege in privileges}, granting)
        return results.status()
    grants = {(privilege, _grantee(session, role)) for privilege in privileges}
    if target.bulk == "FUTURE":
        holder = session.find(_KINDS[target.holder_kind], target.path)
        if not session.manages_grants:
            raise errors.denied(holder.kind, holder.name)
        _apply(holder.future_grants, {(target.kind, *grant) for grant in grants}, granting)
        return results.status()
    items = _grantable(session, target)
    for item in items:
        _apply(item.grants, grants, granting)
    return _affected(target, items)


def grant_ownership(session: Session, cursor: Cursor) -> Result:
    if cursor.sees("FUTURE") or cursor.sees("ACCOUNT"):
        raise cursor.unexpected()
    target = _Target.read(cursor)
    cursor.expect("TO ROLE")
    role = cursor.name()
    current = cursor.take("COPY CURRENT GRANTS", "REVOKE CURRENT GRANTS")
    cursor.end()
    _grantee(session, role)
    items = _grantable(session, target)
    if current == "COPY CURRENT GRANTS" and not (session.manages_grants or role in session.roles):
        raise errors.denied("ROLE", role)
    if not current and any(item.grants for item in items):
        message = "Dependent grant of privilege exists. It must be revoked first, or use COPY CURRENT GRANTS."
        raise errors.SqlError(3036, "23001", f"SQL execution error: {message}")
    for item in items:
        item.owner = role
        if current == "REVOKE CURRENT GRANTS":
            item.grants.clear()
    return _affected(target, items)


def change_role(session: Session, cursor: Cursor, granting: bool) -> Result:
    name = cursor.name()
    cursor.expect("TO" if granting else "FROM")
    kind, holder = cursor.expect("ROLE", "USER"), cursor.name()
    cursor.end()
    role = session.find(Role, (name,))
    if not _may_grant(session, role):
        raise errors.denied("ROLE", name)
    if kind == "ROLE":
        _apply(role.grants, {("USAGE", _grantee(session, holder))}, granting)
    else:
        _apply(session.find(User, (holder,)).roles, {name}, granting)
    return results.status()


def _records(item: Securable) -> list[dict[str, object]]:
    ownership = [("OWNERSHIP", item.owner)] if item.owner else []
    return [
        {
            "created_on": item.created_on,
            "privilege": privilege,
            "granted_on": item.kind.replace(" ", "_"),
            "name": item.full_name,
            "granted_to": kind,
            "grantee_name": role,
            "grant_option": str(privilege == "OWNERSHIP").lower(),
            "granted_by": item.owner or "ACCOUNTADMIN",
            "granted_by_role_type": "ROLE",
        }
        for kind, held in (("ROLE", ownership + sorted(item.grants)), ("USER", sorted(item.user_grants)))
        for privilege, role in held
    ]


_COLUMNS = "created_on privilege granted_on name granted_to grantee_name grant_option granted_by"


def show_on(session: Session, cursor: Cursor) -> Result:
    target = _Target.read(cursor, in_bulk=False)
    cursor.end()
    return Result.of(_COLUMNS + " granted_by_role_type", _records(target.objects(session)[0]))


def show_to_role(session: Session, cursor: Cursor) -> Result:
    """Lists only what the role was granted itself, and not what it inherits."""
    name = cursor.name()
    cursor.end()
    session.find(Role, (name,))
    held = (i for i in session.account.objects if i.owner == name or any(role == name for _, role in i.grants))
    records = [record for item in held if session.sees(item) for record in _records(item)]
    return Result.of(_COLUMNS, [record for record in records if record["grantee_name"] == name])


def show_future(session: Session, cursor: Cursor) -> Result:
    kind = cursor.expect("IN DATABASE", "IN SCHEMA", "TO ROLE").split()[1]
    path = cursor.path()
    cursor.end()
    subject = session.find(_KINDS[kind], path)
    everywhere: list[Securable] = [*session.account.databases.values(), *session.account.schemas]
    holders = filter(session.sees, everywhere) if kind == "ROLE" else [subject]
    records = [
        {
            "created_on": holder.created_on,
            "privilege": privilege,
            "grant_on": on.replace(" ", "_"),
            "name": f"{holder.full_name}.<{on.replace(' ', '_')}>",
            "grant_to": "ROLE",
            "grantee_name": role,
            "grant_option": "false",
        }
        for holder in holders
        for on, privilege, role in sorted(holder.future_grants)
        if kind != "ROLE" or role == subject.name
    ]
    return Result.of("created_on privilege grant_on name grant_to grantee_name grant_option", records)


STATEMENTS: dict[str, Handler] = {
    "GRANT": partial(change_privileges, granting=True),
    "REVOKE": partial(change_privileges, granting=False),
    "GRANT OWNERSHIP ON": grant_ownership,
    "GRANT ROLE": partial(change_role, granting=True),
    "REVOKE ROLE": partial(change_role, granting=False),
    "SHOW GRANTS ON": show_on,
    "SHOW GRANTS TO ROLE": show_to_role,
    "SHOW FUTURE GRANTS": show_future,
}
