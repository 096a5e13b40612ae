"""What Snowflake does in the background: it discovers a linked database's tables, and polls for their snapshots."""

from datetime import UTC, datetime

from depot_local.snowflake import errors, state
from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.session import Session

NOT_INITIALIZED = "ICEBERG_TABLE_NOT_INITIALIZED"


def require_enabled(integration):
    if not integration.enabled:
        raise errors.catalog_refused(integration.name, "the catalog integration is not enabled.")


def require_usable(account, database):
    """A linked database works only while its owner may use its integration."""
    if database.link:
        Session(account, database.owner).require(database.link.integration, "USAGE")
        require_enabled(database.link.integration)


def load(account, integration, namespace, name):
    """A table's latest state. Reading it takes vended credentials."""
    require_enabled(integration)
    remote = account.catalog.load(integration, namespace, name)
    vended = integration.rest_config["ACCESS_DELEGATION_MODE"] == "VENDED_CREDENTIALS"
    if account.vending_broken or not vended or not account.catalog.vends(integration, namespace, name):
        raise errors.not_vended(name)
    return remote


def refresh(account, table, *, automatic=False):
    require_usable(account, table.parent.parent)
    remote = load(account, table.integration, table.namespace, table.remote_name)
    if remote.uuid != table.remote.uuid:
        raise errors.catalog_refused(table.integration.name, f"the UUID of table {table.name} has changed.")
    # Automatic refresh carries a schema change only together with a data change.
    if remote.snapshot_id != table.remote.snapshot_id if automatic else remote != table.remote:
        table.remote, table.refreshed_on = remote, datetime.now(UTC)


def poll(account):
    for table in account.tables:
        if table.auto_refresh and table.execution_state not in ("STOPPED", NOT_INITIALIZED):
            try:
                refresh(account, table, automatic=True)
                table.execution_state, table.state_reason = "RUNNING", ""
            except SqlError as error:
                table.execution_state, table.state_reason = "STALLED", error.message


def initialize(account, table):
    """Snowflake tries to read a table when it lists it, and again only when a person turns automatic refresh on."""
    try:
        refresh(account, table)
        table.execution_state, table.state_reason = "RUNNING", ""
    except SqlError as error:
        table.execution_state, table.state_reason = NOT_INITIALIZED, error.message


def schedule(account, link):
    if link.countdown is None:
        link.countdown = account.discovery_delay


def before_statement(account):
    for database in account.databases.values():
        if database.link and database.link.countdown is not None:
            database.link.countdown -= 1
            if database.link.countdown < 0:
                discover(account, database)


def discover(account, database):
    link = database.link
    link.countdown = None
    if link.suspended:
        return
    link.failure, link.failure_details = None, []
    try:
        require_usable(account, database)
        namespaces = [name for name in account.catalog.namespaces(link.integration) if _allowed(link, name)]
        listing = {name: account.catalog.tables(link.integration, name) for name in namespaces}
    except SqlError as error:
        link.failure = error
        return
    database.schemas = {name: _schema(account, database, name) for name in listing}
    for namespace, names in listing.items():
        schema = database.schemas[namespace]
        schema.tables = {name: table for name, table in schema.tables.items() if name in names}
        for name in names:
            try:
                register(account, database, namespace, name)
            except SqlError as error:
                link.failure_details.append(
                    {
                        "qualifiedEntityName": f"{namespace}.{name}",
                        "entityDomain": "TABLE",
                        "operation": "CREATE",
                        "errorCode": f"{94120 if error.code == 4174 else error.code:06}",
                        "errorMessage": error.message,
                    }
                )


def discover_on_demand(account, database, namespace, name):
    """A query finds a table that discovery has not yet reached."""
    link = database.link
    if not link or not _allowed(link, namespace) or (database.name, namespace, name) in _paths(database):
        return
    require_usable(account, database)
    catalog = account.catalog
    if namespace in catalog.namespaces(link.integration) and name in catalog.tables(link.integration, namespace):
        register(account, database, namespace, name)


def register(account, database, namespace, name):
    integration = database.link.integration
    lists_anyway = account.lists_unreadable
    remote = (
        account.catalog.load(integration, namespace, name)
        if lists_anyway
        else load(account, integration, namespace, name)
    )
    schema = database.schemas[namespace] = _schema(account, database, namespace)
    if name not in schema.tables or schema.tables[name].remote.uuid != remote.uuid:
        table = state.Table(
            name=name, parent=schema, integration=integration, namespace=namespace, remote_name=name, remote=remote
        )
        schema.tables[name] = _welcome(account, database, table)
        if lists_anyway:
            initialize(account, table)


def _paths(database):
    return {table.path for table in database.tables}


def _allowed(link, namespace):
    allowed = link.options["ALLOWED_NAMESPACES"]
    return namespace not in link.options["BLOCKED_NAMESPACES"] and (not allowed or namespace in allowed)


def _schema(account, database, name):
    return database.schemas.get(name) or _welcome(account, database, state.Schema(name=name, parent=database))


def _welcome(account, database, item):
    """Gives a discovered object its owner and its FUTURE grants. A schema's FUTURE grants cancel the database's."""
    item.owner = database.owner
    for holder in item.lineage[1:] if account.future_grants_work else []:
        if grants := {(privilege, role) for kind, privilege, role in holder.future_grants if kind == item.kind}:
            item.grants |= grants
            break
    return item
