"""Roles, users and warehouses: what an administrator's set-up script needs."""

import base64
from functools import partial

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from depot_local.snowflake import errors, results
from depot_local.snowflake.grammar import Cursor, Reader, between, group, matching, one_of
from depot_local.snowflake.results import Handler, Page, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Role, Securable, User, Warehouse


def _public_key(cursor: Cursor) -> bytes:
    body = "".join(line for line in cursor.string().splitlines() if not line.startswith("-----"))
    try:
        key = load_der_public_key(base64.b64decode(body, validate=True))
    except ValueError:
        message = "SQL execution error:\nNew public key rejected by current policy. Reason: 'Invalid Public key'"
        raise errors.SqlError(3065, "42601", message) from None
    return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


_IDENTITY: dict[str, Reader] = {
    "TYPE": one_of("AWS"),
    "ARN": matching(r"arn:aws[a-z-]*:(iam|sts)::\d{12}:\S+"),
    "ISSUER": Cursor.string,
}
_USER: dict[str, Reader] = {
    "TYPE": one_of("PERSON", "SERVICE"),
    "RSA_PUBLIC_KEY": _public_key,
    "RSA_PUBLIC_KEY_2": _public_key,
    "WORKLOAD_IDENTITY": group("USER", _IDENTITY, required=["TYPE", "ARN"]),
    "DEFAULT_ROLE": Cursor.name_or_string,
    "DEFAULT_WAREHOUSE": Cursor.name_or_string,
    "DISABLED": Cursor.boolean,
}
_WAREHOUSE: dict[str, Reader] = {
    "WAREHOUSE_SIZE": Cursor.name_or_string,
    "AUTO_SUSPEND": between(0, 86400),
    "AUTO_RESUME": Cursor.boolean,
    "INITIALLY_SUSPENDED": Cursor.boolean,
}


def create(session: Session, cursor: Cursor, kind: type[Securable], readers: dict[str, Reader]) -> Result:
    if_not_exists = bool(cursor.take("IF NOT EXISTS"))
    name = cursor.name()
    given = cursor.properties(kind.kind, readers | {"COMMENT": Cursor.string})
    cursor.end()
    account = session.require(session.account, f"CREATE {kind.kind}")
    if not session.claim(account, kind, name, if_not_exists=if_not_exists):
        return results.already_exists(name)
    item = kind(name=name, parent=account, owner=session.role, comment=given.get("COMMENT", ""))
    account.named(kind)[name] = item
    if isinstance(item, User):
        item.properties = given
    return results.created(item)


def alter_user(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    verb = cursor.expect("SET", "UNSET", "ADD KEY PAIR", "REMOVE KEY PAIR")
    changes = cursor.changes("USER", _USER | {"COMMENT": Cursor.string}) if verb == "SET" else {}
    subject = "" if verb == "SET" else cursor.expect(*_USER) if verb == "UNSET" else cursor.name()
    if verb == "ADD KEY PAIR":
        changes = cursor.changes("KEY PAIR", {"PUBLIC_KEY": _public_key})
    cursor.end()
    if not (user := session.find(User, (name,), optional=optional)):
        return results.status()
    session.require(user, "OWNERSHIP")
    if verb == "SET":
        user.properties.update(changes)
    elif verb == "UNSET":
        user.properties.pop(subject, None)
    elif verb == "ADD KEY PAIR":
        _add_key_pair(user, subject, changes["PUBLIC_KEY"])
    elif user.key_pairs.pop(subject, None) is None:
        raise errors.missing("KEY PAIR", subject)
    return results.status()


def _add_key_pair(user: User, name: str, key: bytes) -> None:
    if name in user.key_pairs or key in user.public_keys:
        raise errors.exists(name)
    if len(user.key_pairs) == 10:
        raise errors.compilation(2, "0A000", "A user can have at most 10 key pairs.")
    user.key_pairs[name] = key


def show_key_pairs(session: Session, cursor: Cursor) -> Result:
    name = cursor.name()
    cursor.end()
    user = session.require(session.find(User, (name,)), "OWNERSHIP")
    return Result(["name", "user_name"], [[pair, name] for pair in sorted(user.key_pairs)])


def drop_role(session: Session, cursor: Cursor) -> Result:
    """What the role owned passes to the role that drops it."""
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    cursor.end()
    if role := session.find(Role, (name,), optional=optional):
        session.require(role, "OWNERSHIP")
        del session.account.roles[name]
        for item in session.account.objects:
            item.owner = session.role if item.owner == name else item.owner
            item.grants = {grant for grant in item.grants if grant[-1] != name}
            item.future_grants = {grant for grant in item.future_grants if grant[-1] != name}
        for user in session.account.users.values():
            user.roles.discard(name)
    return results.dropped(name, role)


def drop(session: Session, cursor: Cursor, kind: type[Securable]) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    cursor.end()
    if item := session.find(kind, (name,), optional=optional):
        session.require(item, "OWNERSHIP")
        del session.account.named(kind)[name]
        for each in session.account.objects if kind is User else []:
            each.user_grants = {grant for grant in each.user_grants if grant[-1] != name}
    return results.dropped(name, item)


def _use(session: Session, cursor: Cursor, attribute: str, usable: set[str]) -> Result:
    name = cursor.name()
    cursor.end()
    if name not in usable:
        raise errors.impossible()
    setattr(session, attribute, name)
    return results.status()


def show_roles(session: Session, cursor: Cursor) -> Result:
    pattern = results.read_like(cursor)
    records = [
        results.common(role)
        | {"is_default": "N", "is_current": "NY"[role.name == session.role]}
        | {"is_inherited": "NY"[role.name in session.roles - {session.role}]}
        for role in Page.read(cursor, pattern).cut(session, session.account.roles.values())
    ]
    return Result.of("created_on name is_default is_current is_inherited owner comment", records)


def show_warehouses(session: Session, cursor: Cursor) -> Result:
    page = Page(results.read_like(cursor))
    cursor.end()
    warehouses = page.cut(session, session.account.warehouses.values())
    return Result.of("name created_on owner comment", map(results.common, warehouses))


STATEMENTS: dict[str, Handler] = {
    "CREATE ROLE": partial(create, kind=Role, readers={}),
    "CREATE USER": partial(create, kind=User, readers=_USER),
    "CREATE WAREHOUSE": partial(create, kind=Warehouse, readers=_WAREHOUSE),
    "ALTER USER": alter_user,
    "DROP ROLE": drop_role,
    "DROP USER": partial(drop, kind=User),
    "DROP WAREHOUSE": partial(drop, kind=Warehouse),
    "USE ROLE": lambda session, cursor: _use(session, cursor, "role", session.available_roles),
    "USE WAREHOUSE": lambda session, cursor: _use(session, cursor, "warehouse", session.usable_warehouses),
    "SHOW USER KEY PAIRS FOR USER": show_key_pairs,
    "SHOW ROLES": show_roles,
    "SHOW WAREHOUSES": show_warehouses,
}
