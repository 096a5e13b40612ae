"""Iceberg tables: listing and refreshing any, and making one in an ordinary database."""

import json

from depot_local.snowflake import errors, linking, parameters, results, state
from depot_local.snowflake.grammar import Cursor
from depot_local.snowflake.results import Page, Result

_COLUMNS = """created_on name database_name schema_name owner external_volume_name catalog_name iceberg_table_type
    catalog_table_name catalog_namespace base_location can_write_metadata comment name_mapping owner_role_type
    catalog_sync_name auto_refresh_status partition_specs current_partition_spec_id"""
_PROPERTIES = {
    "CATALOG": Cursor.name_or_string,
    "CATALOG_TABLE_NAME": Cursor.string,
    "CATALOG_NAMESPACE": Cursor.string,
    "AUTO_REFRESH": Cursor.boolean,
    "COMMENT": Cursor.string,
}


def create(session, cursor):
    *path, name = cursor.path()
    given = cursor.properties("TABLE", _PROPERTIES, required=["CATALOG", "CATALOG_TABLE_NAME"])
    cursor.end()
    schema = session.require(session.find("SCHEMA", path), "CREATE ICEBERG TABLE")
    if schema.parent.link:
        raise errors.unsupported("CREATE TABLE")
    session.claim(schema.tables, name)
    integration = session.require(session.find("INTEGRATION", [given["CATALOG"]]), "USAGE")
    namespace = given.get("CATALOG_NAMESPACE", integration.namespace)
    schema.tables[name] = table = state.Table(
        name=name,
        parent=schema,
        owner=session.role,
        comment=given.get("COMMENT", ""),
        integration=integration,
        namespace=namespace,
        remote_name=given["CATALOG_TABLE_NAME"],
        remote=linking.load(session.account, integration, namespace, given["CATALOG_TABLE_NAME"]),
        auto_refresh=given.get("AUTO_REFRESH", False),
    )
    return results.created(table)


def drop(session, cursor):
    path = cursor.path()
    cursor.end()
    table = session.require(session.find("TABLE", path), "OWNERSHIP")
    if table.parent.parent.link:
        raise errors.unsupported("DROP TABLE")
    del table.parent.tables[table.name]
    return results.dropped(table.name, existed=True)


def alter(session, cursor):
    optional = cursor.take("IF EXISTS")
    path = cursor.path()
    change = None if cursor.take("REFRESH") else parameters.read_change(session, cursor, "TABLE")
    cursor.end()
    if not (table := session.find("TABLE", path, optional=optional)):
        return results.status()
    session.require(table, "OWNERSHIP")
    if change:
        change(table)
        if table.execution_state == linking.NOT_INITIALIZED:
            linking.initialize(session.account, table)
        elif not table.auto_refresh:
            table.execution_state, table.state_reason = "RUNNING", ""
        return results.status()
    session.require(table.integration, "USAGE")
    before = table.remote
    linking.refresh(session.account, table)
    if table.remote == before:
        return results.status(f"Table '{table.name}' has already been refreshed to snapshot '{before.snapshot_id}'.")
    return results.status()


def refresh_status(table, *, brief=False):
    """Only the function is documented to give the schema's id, so the column of SHOW is `brief`."""

    def timestamp(moment):
        return moment and moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    reason = {"invalidExecutionStateReason": table.state_reason} if table.state_reason else {}
    return json.dumps(
        {
            "executionState": table.execution_state,
            **reason,
            "pendingSnapshotCount": 0,
            "currentSnapshotId": table.remote.snapshot_id,
            "lastSnapshotTime": timestamp(table.remote.snapshot_time),
            "lastUpdatedTime": timestamp(table.refreshed_on),
            "currentMetadataFile": table.remote.metadata_file,
            **({} if brief else {"currentSchemaId": table.remote.schema_id}),
        }
    )


def show(session, cursor):
    pattern = results.read_like(cursor)
    kind = cursor.expect("ACCOUNT", "DATABASE", "SCHEMA") if cursor.take("IN") else "ACCOUNT"
    path = None if kind == "ACCOUNT" else cursor.path()
    page = Page.read(cursor)
    scope = session.find(kind, path) if path else session.account
    inside = [table for table in session.account.tables if scope in table.lineage]
    records = [
        results.common(table)
        | {
            "catalog_name": table.integration.name,
            "iceberg_table_type": "UNMANAGED",
            "catalog_table_name": table.remote_name,
            "catalog_namespace": table.namespace,
            "can_write_metadata": "N",
            "auto_refresh_status": refresh_status(table, brief=True) if table.auto_refresh else "",
        }
        for table in page.cut(results.visible(session, inside, pattern))
    ]
    return Result.of(_COLUMNS, records)


STATEMENTS = {
    "CREATE ICEBERG TABLE": create,
    "DROP ICEBERG TABLE": drop,
    "ALTER ICEBERG TABLE": alter,
    "SHOW ICEBERG TABLES": show,
}
