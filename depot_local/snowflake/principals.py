"""Roles, users and warehouses: what an administrator's set-up script needs."""

import base64
from functools import partial

from cryptography.hazmat.primitives.serialization import load_der_public_key

from depot_local.snowflake import errors, results, state
from depot_local.snowflake.grammar import Cursor, between, group, matching, one_of
from depot_local.snowflake.results import Page, Result


def _public_key(cursor):
    body = "".join(line for line in cursor.string().splitlines() if not line.startswith("-----"))
    try:
        return load_der_public_key(base64.b64decode(body, validate=True))
    except ValueError:
        message = "SQL execution error:\nNew public key rejected by current policy. Reason: 'Invalid Public key'"
        raise errors.SqlError(3065, "42601", message) from None


_IDENTITY = {"TYPE": one_of("AWS"), "ARN": matching(r"arn:aws[a-z-]*:(iam|sts)::\d{12}:\S+"), "ISSUER": Cursor.string}
_USER = {
    "TYPE": one_of("PERSON", "SERVICE"),
    "RSA_PUBLIC_KEY": _public_key,
    "RSA_PUBLIC_KEY_2": _public_key,
    "WORKLOAD_IDENTITY": group("USER", _IDENTITY, required=["TYPE", "ARN"]),
    "DEFAULT_ROLE": Cursor.name_or_string,
    "DEFAULT_WAREHOUSE": Cursor.name_or_string,
    "DISABLED": Cursor.boolean,
}
_WAREHOUSE = {
    "WAREHOUSE_SIZE": Cursor.name_or_string,
    "AUTO_SUSPEND": between(0, 86400),
    "AUTO_RESUME": Cursor.boolean,
    "INITIALLY_SUSPENDED": Cursor.boolean,
}


def create(session, cursor, kind, readers):
    if_not_exists = cursor.take("IF NOT EXISTS")
    name = cursor.name()
    given = cursor.properties(kind.kind, readers | {"COMMENT": Cursor.string})
    cursor.end()
    account = session.require(session.account, f"CREATE {kind.kind}")
    siblings = getattr(account, kind.kind.lower() + "s")
    if not session.claim(siblings, name, if_not_exists=if_not_exists):
        return results.already_exists(name)
    siblings[name] = item = kind(name=name, parent=account, owner=session.role, comment=given.get("COMMENT", ""))
    if kind is state.User:
        item.properties = given
    return results.created(item)


def alter_user(session, cursor):
    optional = cursor.take("IF EXISTS")
    name = cursor.name()
    cursor.expect("SET")
    changes = cursor.changes("USER", _USER | {"COMMENT": Cursor.string})
    if user := session.find("USER", [name], optional=optional):
        session.require(user, "OWNERSHIP").properties.update(changes)
    return results.status()


def drop_role(session, cursor):
    """What the role owned passes to the role that drops it."""
    optional = cursor.take("IF EXISTS")
    name = cursor.name()
    cursor.end()
    if role := session.find("ROLE", [name], optional=optional):
        session.require(role, "OWNERSHIP")
        del session.account.roles[name]
        for item in session.account.objects:
            item.owner = session.role if item.owner == name else item.owner
            item.grants = {grant for grant in item.grants if grant[-1] != name}
            item.future_grants = {grant for grant in item.future_grants if grant[-1] != name}
        for user in session.account.users.values():
            user.roles.discard(name)
    return results.dropped(name, existed=role)


def _use(session, cursor, attribute, usable):
    name = cursor.name()
    cursor.end()
    if name not in usable:
        raise errors.compilation(2043, "02000", "Object does not exist, or operation cannot be performed.")
    setattr(session, attribute, name)
    return results.status()


def usable_warehouses(session):
    return {name for name, warehouse in session.account.warehouses.items() if session.holds("USAGE", warehouse)}


def show_roles(session, cursor):
    pattern = results.read_like(cursor)
    records = [
        results.common(role)
        | {"is_default": "N", "is_current": "NY"[role.name == session.role]}
        | {"is_inherited": "NY"[role.name in session.roles - {session.role}]}
        for role in Page.read(cursor).cut(results.visible(session, session.account.roles.values(), pattern))
    ]
    return Result.of("created_on name is_default is_current is_inherited owner comment", records)


STATEMENTS = {
    "CREATE ROLE": partial(create, kind=state.Role, readers={}),
    "CREATE USER": partial(create, kind=state.User, readers=_USER),
    "CREATE WAREHOUSE": partial(create, kind=state.Warehouse, readers=_WAREHOUSE),
    "ALTER USER": alter_user,
    "DROP ROLE": drop_role,
    "USE ROLE": lambda session, cursor: _use(session, cursor, "role", session.available_roles),
    "USE WAREHOUSE": lambda session, cursor: _use(session, cursor, "warehouse", usable_warehouses(session)),
    "SHOW ROLES": show_roles,
}
