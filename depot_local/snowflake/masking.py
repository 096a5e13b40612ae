"""Masking policies: making one, and setting it on a column. The query engine applies them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from depot_local.snowflake import datatypes, errors, results
from depot_local.snowflake.grammar import Cursor, Path, display
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Account, Column, MaskingPolicy, Securable, Table

_EVERYWHERE = "APPLY MASKING POLICY"


def create(session: Session, cursor: Cursor, replace: bool = False) -> Result:
    from depot_local.snowflake.engine import Engine

    if_not_exists = not replace and bool(cursor.take("IF NOT EXISTS"))
    path = cursor.path()
    cursor.expect("AS")
    argument, *others = cursor.bracketed(lambda each: Column(each.name(), datatypes.read(each)))
    cursor.expect("RETURNS")
    returns = datatypes.read(cursor)
    cursor.expect("->")
    body = cursor.rest(until="COMMENT =")
    comment = cursor.string() if cursor.take("COMMENT =") else ""
    cursor.end()
    if others:
        raise errors.not_modelled("a masking policy with more than one argument")
    schema, name = session.place(MaskingPolicy, path)
    if not session.claim(schema, MaskingPolicy, name, if_not_exists=if_not_exists, replace=replace):
        return results.already_exists(name)
    if name in schema.policies:
        require_unused(session.account, schema.policies[name])
    policy = MaskingPolicy(name=name, parent=schema, owner=session.role, comment=comment, argument=argument, body=body)
    with Engine(session, reads_rows=False) as engine:
        if datatypes.family(returns) != argument.family or not engine.keeps_type(policy):
            raise errors.compilation(3531, "42601", "Masking policy function argument and return type mismatch.")
    schema.policies[name] = policy
    return results.created(policy)


def require_unused(account: Account, doomed: Securable) -> None:
    """Refuses to drop a policy, or a schema or database that holds one, while a table elsewhere uses the policy."""
    if not any(isinstance(item, MaskingPolicy) for item in (doomed, *doomed.contents)):
        return
    for table in account.tables:
        for policy in table.masks.values():
            if doomed in policy.lineage and doomed not in table.lineage:
                reason = "cannot be dropped/replaced as it is associated with one or more entities."
                raise errors.compilation(3531, "23001", f"Policy {policy.name} {reason}")


def drop(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    path = cursor.path()
    cursor.end()
    if policy := session.find(MaskingPolicy, path, optional=optional):
        require_unused(session.account, session.require(policy, "OWNERSHIP"))
        del policy.parent.policies[policy.name]
    return results.dropped(path[-1], policy)


def _find(session: Session, path: Path) -> MaskingPolicy:
    """The account's privilege reaches every policy, even in a database that the role cannot see."""
    if session.holds(_EVERYWHERE, session.account):
        session = Session(session.account, "ACCOUNTADMIN", namespace=session.namespace)
    return session.find(MaskingPolicy, path)


def describe(session: Session, cursor: Cursor) -> Result:
    path = cursor.path()
    cursor.end()
    policy = _find(session, path)
    signature = f"({display(policy.argument.name)} {policy.argument.type.partition('(')[0]})"
    return Result(
        ["name", "signature", "return_type", "body"], [[policy.name, signature, policy.argument.type, policy.body]]
    )


@dataclass(frozen=True)
class _Change:
    column: str
    policy: Path | None
    force: bool = False


def _read_change(cursor: Cursor) -> _Change:
    cursor.take("COLUMN")
    column = cursor.name()
    if cursor.expect("SET MASKING POLICY", "UNSET MASKING POLICY").startswith("UNSET"):
        return _Change(column, None)
    path = cursor.path()
    if cursor.sees("USING"):
        raise errors.not_modelled("USING, for a masking policy with more than one argument")
    return _Change(column, path, bool(cursor.take("FORCE")))


def read_changes(session: Session, cursor: Cursor) -> Callable[[Table], None]:
    """Reads what follows MODIFY in ALTER ICEBERG TABLE, and returns a function that applies all of it or none."""
    return partial(_apply, session, cursor.several(_read_change))


def _apply(session: Session, changes: list[_Change], table: Table) -> None:
    everywhere = session.holds(_EVERYWHERE, session.account)
    if not everywhere:
        session.require(table, "OWNERSHIP")
    if session.account.masks_need_writes and table.parent.parent.read_only:
        raise errors.unsupported("ALTER TABLE")
    masks, types = dict(table.masks), {column.name: column.type for column in table.columns}
    for change in changes:
        if change.column not in types:
            raise errors.invalid_identifier(display(change.column))
        old, new = masks.pop(change.column, None), _find(session, change.policy) if change.policy else None
        if old and new and old is not new and not change.force:
            message = "Specified column already attached to another masking policy."
            raise errors.SqlError(3549, "23505", f"{message} A column cannot be attached to multiple masking policies.")
        for policy in (old, new):
            if policy and not everywhere:
                session.require(policy, "APPLY")
        if new:
            written, wanted = types[change.column], new.argument.family
            if (wanted and datatypes.family(written) != wanted) or datatypes.is_structured(written):
                message = f"COLUMN data type {written} does not match with masking policy data type {wanted}."
                raise errors.compilation(3530, "42601", message)
            masks[change.column] = new
    table.masks = masks


STATEMENTS: dict[str, Handler] = {
    "CREATE MASKING POLICY": create,
    "CREATE OR REPLACE MASKING POLICY": partial(create, replace=True),
    "DROP MASKING POLICY": drop,
    "DESC MASKING POLICY": describe,
    "DESCRIBE MASKING POLICY": describe,
}
