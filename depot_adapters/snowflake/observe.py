"""Reads as much of a dataset's side in Snowflake as its planner needs. It changes nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from depot_adapters.aws import cloudformation
from depot_adapters.snowflake import read
from depot_adapters.snowflake.session import Session, StatementFailed
from depot_core.snowflake import found, model, settings, shares, sql
from depot_core.snowflake.model import WHOLE_DATABASE, Account, Actual, Database, Grant, Listed, Offer, Shares
from depot_core.stored.marker import Marker, Owner, owned_by
from depot_core.stored.properties import Identity, SnowflakeSettings
from depot_core.stored.records import StackId
from depot_core.tables import retired

DETAILED_TABLES = 500
"""A table's grants take a statement, so they are read for this many tables at most."""


def objects(session: Session, stack: StackId, dataset: Identity, listing: Sequence[Listed] | None = None) -> Actual:
    """All but the shares. A caller that observes many datasets passes the `listing` of databases."""
    owner, name = Owner.of(stack, dataset), dataset.integration_name(stack.account, stack.region)
    try:
        integration = read.integration(session, name)
    except StatementFailed as error:
        if not (error.denied and dataset.integration):
            raise
        integration = None  # The planner then says how to give it to the executor's role.
    listing = read.databases(session) if listing is None else listing
    own = next(iter(model.own_databases(listing, owner)), None)
    held, by_hand = None, []
    if integration and owned_by(integration.marker, owner):
        held = read.grants_on(session, "INTEGRATION", name)
        integration = replace(integration, users=tuple(grant for grant in held if grant.privilege == "USAGE"))
        by_hand = [each.name for each in listing if each.linked and not each.marker and _uses(session, each.name, name)]
    foreign = unowned(session, name, held, own)
    claimant = model.claimant(integration.marker, owner) if integration else None
    return Actual(
        role=session.login.role,
        integration=integration,
        database=read.database(session, own) if own and not foreign else None,
        listing=tuple(listing),
        unowned=foreign,
        linked_by_hand=tuple(by_hand),
        abandoned=claimant is not None and not cloudformation.stack_exists(claimant),
    )


def offer(
    session: Session, stack: StackId, dataset: Identity, wishes: SnowflakeSettings, have: Actual, *, with_grants: bool
) -> Actual:
    """Adds what the dataset could adopt, if it has `adopt`. The grants take a statement for each table."""

    def is_open(marker: Marker | None) -> bool:
        return marker is None or bool(marker.free) or have.abandoned

    if dataset.integration is None or have.integration is None:
        return have
    named = (each for each in have.listing if each.linked and each.name == wishes.database_name)
    listed = next((each for each in named if is_open(each.marker)), None)
    if not (listed or is_open(have.integration.marker)):
        return have
    name, namespace = dataset.integration, dataset.namespace
    others = (each.name for each in have.listing if each.linked and each is not listed)
    offered = Offer(users=tuple(each for each in others if _uses(session, each, name)))
    foreign = have.unowned or unowned(session, name, read.grants_on(session, "INTEGRATION", name), listed)
    marked = listed and replace(listed, marker=listed.marker or Marker(owner=Owner.of(stack, dataset)))
    database = read.database(session, marked) if marked and not foreign else None
    if database is None:
        return replace(have, offer=offered, unowned=foreign)
    shown = [] if database.allowed_namespaces else read.namespaces(session, name)
    shown = [
        each for each in shown if each not in (*database.blocked_namespaces, retired.namespace(dataset.dataset_id))
    ]
    held = sharing(session, database, namespace, wishes)
    if listed and not listed.marker:
        foreign = _unowned_contents(session, database.name, namespace)
    if with_grants and not foreign:
        held = replace(held, held=_found(session, database.name, namespace, held.tables))
    return replace(
        have, offer=replace(offered, database=database, namespaces=tuple(shown), shares=held), unowned=foreign
    )


def unowned(session: Session, integration: str, held: Sequence[Grant] | None, own: Listed | None) -> tuple[str, ...]:
    """`held` are the grants on the dataset's integration, or None if it has none."""
    owners = {f"database {own.name}": own.owner_role} if own else {}
    if held is not None:
        owners[f"catalog integration {integration}"] = next((g.role for g in held if g.privilege == "OWNERSHIP"), "")
    return tuple(what for what, role in owners.items() if not read.acts_as(session, role))


def sharing(
    session: Session, database: Database, namespace: str, wishes: SnowflakeSettings, *, with_grants: bool = False
) -> Shares:
    """Of grants and caches, only what the dataset asks for, or what the marker notes, is read."""
    cached, noted = {*model.wanted_caches(wishes), *model.noted_caches(database.marker)}, shares.noted(database.marker)
    with_grants = with_grants and bool(wishes.reader_roles or wishes.writer_roles)
    tables = tuple(sorted(read.tables(session, database.name, namespace)))
    caches = {}
    for table in sorted(cached & {WHOLE_DATABASE, *tables}):
        kind, *name = ("TABLE", database.name, namespace, table) if table else ("DATABASE", database.name)
        if (cache := read.cache_seconds(session, kind, *name)) and cache[1] == kind:
            caches[table] = cache[0]
    loses = noted != shares.noted(database.marker.noting(wishes)) and noted
    return Shares(
        tables=tables,
        caches=caches,
        held=_held(session, database.name, namespace, tables[:DETAILED_TABLES]) if with_grants else None,
        future_roles=tuple(sorted({grant.role for grant in read.future_grants(session, database.name)}))
        if loses
        else (),
    )


def account(session: Session, privileges: Collection[str], *, cache: bool) -> Account:
    """Looks only for the given privileges, and for the preview only if `cache`."""
    held = set[str]()
    for grant in read.own_grants(session):
        if grant.on == "ACCOUNT" and grant.privilege in privileges:
            held.add(grant.privilege)
        if held >= set(privileges):
            break
    return Account(
        privileges=tuple(sorted(held)), has_cache=cache and read.cache_seconds(session, "ACCOUNT") is not None
    )


def _held(
    session: Session, database: str, namespace: str, tables: Sequence[str], *, with_schema: bool = False
) -> dict[str, dict[str, tuple[str, ...]]]:
    paths = [("DATABASE", database), *([("SCHEMA", database, namespace)] if tables or with_schema else [])]
    return {
        f"{kind.split()[-1].lower()} {name[-1]}": _by_role(read.grants_on(session, kind, *name))
        for kind, *name in [*paths, *(("ICEBERG TABLE", database, namespace, table) for table in tables)]
    }


def _found(
    session: Session, database: str, namespace: str, tables: Sequence[str]
) -> dict[str, dict[str, tuple[str, ...]]]:
    held = _held(session, database, namespace, tables, with_schema=True)
    held[found.DATABASE], held[found.SCHEMA] = held.pop(f"database {database}"), held.pop(f"schema {namespace}")
    future = read.future_grants(session, database)
    in_schema = read.future_grants(session, database, namespace) if tables else []
    held[found.FUTURE_SCHEMAS] = _by_role(grant for grant in future if grant.on == "SCHEMA")
    held[found.FUTURE_TABLES] = _by_role(grant for grant in future if grant.on == "ICEBERG TABLE")
    held[found.OTHER_TABLES] = _by_role(grant for grant in in_schema if grant.on == "ICEBERG TABLE")
    return held


def _by_role(grants: Iterable[Grant]) -> dict[str, tuple[str, ...]]:
    """Only the privileges that Depot grants."""
    by_role = defaultdict[str, tuple[str, ...]](tuple)
    for grant in grants:
        if grant.to == "ROLE" and grant.privilege in (*shares.WRITE, "USAGE"):
            by_role[grant.role] += (grant.privilege,)
    return dict(by_role)


def _unowned_contents(session: Session, database: str, namespace: str) -> tuple[str, ...]:
    """A database changes hands without its schemas and tables, and GRANT ON ALL passes over another role's silently."""
    grants = read.grants_on(session, "SCHEMA", database, namespace)
    owners = {f"table {name}": row["owner"] for name, row in read.tables(session, database, namespace).items()}
    schema = f"the schema {namespace} in {database}" + ", or Snowflake has not discovered it yet" * (not grants)
    owners[schema] = next((grant.role for grant in grants if grant.privilege == "OWNERSHIP"), "")
    own = {role for role in set(owners.values()) if read.acts_as(session, sql.stored(role or ""))}
    return tuple(what for what, role in owners.items() if role not in own)


def _uses(session: Session, database: str, integration: str) -> bool:
    try:
        return settings.read([settings.CATALOG], read.link(session, database)).get(settings.CATALOG.name) == integration
    except StatementFailed:
        # Seeing another's database does not give the right to read its configuration.
        return False
