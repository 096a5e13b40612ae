"""Iceberg tables: listing, altering and refreshing any, and making one."""

import json
import secrets
from datetime import datetime

from depot_local.snowflake import datatypes, errors, linking, listings, masking, parameters, results
from depot_local.snowflake.grammar import Cursor, Reader
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.schemas import refuse_if_linked
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Column, Database, Integration, Link, Schema, Table

_COLUMNS = """created_on name database_name schema_name owner external_volume_name catalog_name iceberg_table_type
    catalog_table_name catalog_namespace base_location can_write_metadata comment name_mapping owner_role_type
    catalog_sync_name auto_refresh_status partition_specs current_partition_spec_id"""
_PROPERTIES: dict[str, Reader] = {
    "CATALOG": Cursor.name_or_string,
    "CATALOG_TABLE_NAME": Cursor.string,
    "CATALOG_NAMESPACE": Cursor.string,
    "AUTO_REFRESH": Cursor.boolean,
    "COMMENT": Cursor.string,
}


def create(session: Session, cursor: Cursor) -> Result:
    path = session.complete(cursor.path(), 3)
    database = session.find(Database, path[:1])
    if (
        database.link
        and not database.read_only
        and (database.link.integration.rest_config["CATALOG_NAME"] or "").isdecimal()
    ):
        return _create_in_glue(session, cursor, database, database.link, path[1:])
    refuse_if_linked(database, "CREATE TABLE")
    given = cursor.properties("TABLE", _PROPERTIES, required=["CATALOG", "CATALOG_TABLE_NAME"])
    cursor.end()
    schema, name = session.place(Table, path)
    session.claim(schema, Table, name)
    integration = session.require(session.find(Integration, (given["CATALOG"],)), "USAGE")
    namespace = given.get("CATALOG_NAMESPACE", integration.namespace)
    remote = linking.load(session.account, integration, namespace, given["CATALOG_TABLE_NAME"])
    schema.tables[name] = table = Table(
        name=name,
        parent=schema,
        owner=session.role,
        comment=given.get("COMMENT", ""),
        integration=integration,
        namespace=namespace,
        remote_name=given["CATALOG_TABLE_NAME"],
        remote=remote,
        columns=remote.columns,
        checked_at=session.account.now,
        auto_refresh=given.get("AUTO_REFRESH", False),
    )
    table.take_future_grants()
    return results.created(table)


def _create_in_glue(session: Session, cursor: Cursor, database: Database, link: Link, path: tuple[str, ...]) -> Result:
    columns = cursor.bracketed(lambda each: Column(each.name(), datatypes.read(each)))
    given = cursor.properties("TABLE", {"BASE_LOCATION": Cursor.string}).get("BASE_LOCATION", "").rstrip("/")
    cursor.end()
    (namespace, name), account = path, session.account
    session.require(session.find(Schema, (database.name, namespace)), "CREATE ICEBERG TABLE")
    session.require_warehouse()
    unique = f".{secrets.token_hex(4)}"
    if link.volume and not linking.is_vended(link.integration):
        prefix, base = parameters.effective(database, parameters.PREFIX)[0].strip("/"), link.volume.base_url
        inner = (
            given + unique if given else f"{prefix}/{name}{unique}" if prefix else f"{database.name}/{namespace}/{name}"
        )
        folder = inner if "://" in inner else base + inner
        linking.require_in_volume(account, link.volume, "s3:PutObject", f"{folder}/")
    elif "://" in given:
        folder = given + unique
    else:
        raise errors.catalog_refused(link.integration.name, "Location information cannot be null")
    account.catalog.create(link.integration, namespace, name, columns, folder)
    linking.discover_on_demand(session, database, namespace, name)
    table = database.schemas[namespace].tables[name]
    table.owner = session.role
    return results.created(table)


def alter(session: Session, cursor: Cursor) -> Result:
    """Unlike a query, this does not register a table that discovery has yet to find."""
    optional = bool(cursor.take("IF EXISTS"))
    path = cursor.path()
    verb = cursor.take("REFRESH", "MODIFY", "ALTER")
    masks = masking.read_changes(session, cursor) if verb in ("MODIFY", "ALTER") else None
    change = None if verb else parameters.read_change(session, cursor, "TABLE")
    cursor.end()
    if not (table := session.find(Table, path, optional=optional)):
        return results.status()
    if masks:
        masks(table)
        return results.status()
    session.require(table, "OWNERSHIP")
    if not change:
        return _refresh(session, table)
    change(table)
    if table.execution_state == linking.NOT_INITIALIZED:
        linking.initialize(session.account, table)
    elif not table.auto_refresh:
        table.execution_state, table.state_reason = "RUNNING", ""
    return results.status()


def _refresh(session: Session, table: Table) -> Result:
    session.require(table.integration, "USAGE")
    before = table.remote
    linking.refresh(session.account, table)
    if table.remote == before:
        return results.status(f"Table '{table.name}' has already been refreshed to snapshot '{before.snapshot_id}'.")
    return results.status()


def _timestamp(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if moment else None


def refresh_status(table: Table, *, brief: bool = False) -> str:
    """Only the function is documented to give the schema's id, so the column of SHOW is `brief`."""
    reason = {"invalidExecutionStateReason": table.state_reason} if table.state_reason else {}
    return json.dumps(
        {
            "executionState": table.execution_state,
            **reason,
            "pendingSnapshotCount": 0,
            "currentSnapshotId": table.remote.snapshot_id,
            "lastSnapshotTime": _timestamp(table.remote.snapshot_time),
            "lastUpdatedTime": _timestamp(table.refreshed_on),
            "currentMetadataFile": table.remote.metadata_file,
            **({} if brief else {"currentSchemaId": table.remote.schema_id}),
        }
    )


def show(session: Session, cursor: Cursor) -> Result:
    records = [
        results.common(table)
        | {
            "catalog_name": table.integration.name,
            "external_volume_name": table.volume and table.volume.name,
            "iceberg_table_type": "UNMANAGED",
            "catalog_table_name": table.remote_name,
            "catalog_namespace": table.namespace,
            "can_write_metadata": "N",
            "auto_refresh_status": refresh_status(table, brief=True) if table.auto_refresh else "",
        }
        for table in listings.listed(session, cursor, Table)
    ]
    return Result.of(_COLUMNS, records)


STATEMENTS: dict[str, Handler] = {
    "CREATE ICEBERG TABLE": create,
    "ALTER ICEBERG TABLE": alter,
    "SHOW ICEBERG TABLES": show,
}
