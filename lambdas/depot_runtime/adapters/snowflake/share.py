"""Gives a linked database's tables to its roles, and their cache settings to its tables; and takes both back."""

from depot_runtime.adapters.snowflake import read
from depot_runtime.adapters.snowflake.session import Session, StatementFailed
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import Identity, SnowflakeSettings
from depot_runtime.core.snowflake import grants, refusals, statements
from depot_runtime.core.snowflake.marker import Marker, Owner
from depot_runtime.core.snowflake.model import CACHE_PARAMETER, Database, own_databases
from depot_runtime.core.state import StackId


def needed(settings: SnowflakeSettings) -> bool:
    """Whether `present_tables` has anything to do, so that a caller can spare the login."""
    wishes = settings.reader_roles or settings.writer_roles or settings.table_cache_seconds
    return settings.database_name is not None and bool(wishes)


def present_tables(session: Session, stack: StackId, dataset: Identity, settings: SnowflakeSettings) -> None:
    """Grants the tables discovered so far to the reader and writer roles, and applies `table_cache_seconds` to them.

    Safe to repeat. It raises, and changes nothing, unless the database carries this dataset's marker. It sets only
    what that marker notes too, so that settings read in the middle of a deploy leave nothing that no deploy takes back.
    One role that fails does not keep the others from their tables: the first failure is raised at the end.
    """
    if settings.database_name is None or not needed(settings):
        return
    name = settings.database_name
    own = own_databases(read.databases(session, name), Owner.of(stack, dataset))
    if not own or (marker := own[0].marker) is None:
        raise refusals.database_gone(dataset, name)
    failures = []
    wanted = grants.privileges(settings.reader_roles, settings.writer_roles)
    for role, held in grants.common(wanted, grants.noted(marker)).items():
        try:
            grant_to(session, role, grants.grant(name, role, held))
        except refusals.NoSuchRole as error:
            failures.append(error)
    if cached := settings.table_cache_seconds.keys() & set(marker.cached_tables):
        for table in sorted(cached & read.tables(session, name, dataset.namespace).keys()):
            seconds = settings.table_cache_seconds[table]
            set_cache(session, statements.table_cache(name, dataset.namespace, table, seconds))
    if failures:
        raise failures[0]


def future_tables(session: Session, database: Database) -> None:
    """Adds FUTURE grants if the role may: they take MANAGE GRANTS, which is optional."""
    try:
        for role, held in grants.noted(database.marker).items():
            grant_to(session, role, grants.grant(database.name, role, held, future=True))
    except StatementFailed as error:
        if not error.denied:
            raise


def withdraw(session: Session, have: Database, namespace: str, want: Marker) -> None:
    """Takes back the grants and cache settings that the database's marker notes and `want` does not."""
    kept = grants.noted(want)
    losers = {role: held for role, held in grants.noted(have.marker).items() if set(held) - set(kept.get(role, ()))}
    with_future = {grant.role for grant in read.future_grants(session, have.name)} if losers else set()
    undo = [
        statement
        for role, held in losers.items()
        # FUTURE goes first, or a table discovered in between would keep its grant.
        for future in ((True, False) if role in with_future else (False,))
        for statement in grants.revoke(have.name, role, held, kept.get(role, ()), future=future)
    ]
    if have.marker.cached and not want.cached:
        undo.append(statements.database_cache(have.name, None))
    for table in sorted(set(have.marker.cached_tables) - set(want.cached_tables)):
        undo.append(statements.table_cache(have.name, namespace, table, None))
    for statement in undo:
        try:
            session.query(statement)
        except StatementFailed as error:
            if error.denied and " FUTURE " in statement:
                role = session.login.role
                fix = f"give role {role} MANAGE GRANTS again, or as SECURITYADMIN run {statement}"
                raise DepotError("Snowflake", f"role {role} cannot revoke a FUTURE grant", fix=fix) from error
            # A role or table that is gone holds nothing, and an account without the preview has no such setting.
            if not (error.missing or _lacks_preview(error)):
                raise


def set_cache(session: Session, statement: str) -> None:
    try:
        session.query(statement)
    except StatementFailed as error:
        if _lacks_preview(error):
            raise refusals.no_preview() from error
        raise


def grant_to(session: Session, role: str, steps: list[str]) -> None:
    try:
        for statement in steps:
            session.query(statement)
    except StatementFailed as error:
        if error.missing and "Role '" in error.message:
            raise refusals.NoSuchRole(role) from error
        raise


def _lacks_preview(error: StatementFailed) -> bool:
    return error.errno in (1006, 1420) and CACHE_PARAMETER in error.message.upper()
