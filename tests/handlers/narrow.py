"""A dataset with queries, limited readers and masks, for the Snowflake function's events."""

from contextlib import suppress
from dataclasses import replace

from depot_core.stored import codec
from depot_core.stored.properties import StoredQuery
from depot_local.snowflake import SqlError
from tests.handlers.snowflake_stack import dataset

MASK, OTHER_MASK = "GOVERNANCE.PUBLIC.HIDE", "GOVERNANCE.PUBLIC.BLANK"


def prepare(snowflake):
    """What an administrator does first."""
    script = ["CREATE ROLE INTERN", "CREATE WAREHOUSE WH", "CREATE DATABASE GOVERNANCE"]
    rights = ["USAGE ON WAREHOUSE WH", "USAGE ON DATABASE GOVERNANCE", "USAGE ON SCHEMA GOVERNANCE.PUBLIC"]
    for policy, shown in {MASK: "***", OTHER_MASK: ""}.items():
        script.append(f"CREATE MASKING POLICY {policy} AS (v STRING) RETURNS STRING -> '{shown}'")
        rights.append(f"APPLY ON MASKING POLICY {policy}")
    snowflake.sql(";".join([*script, *(f"GRANT {right} TO ROLE {snowflake.role}" for right in rights)]))


def with_queries(queries, *, tables=("customers", "orders"), **settings):
    """Each query is the columns to select from `orders`."""
    base = dataset(tables=tables, **settings)
    source = f'"{base.settings.database_name}"."{base.dataset.namespace}"."orders"'
    stored = (
        codec.dumps(StoredQuery(name=name, sql=f"SELECT {columns} FROM {source}")) for name, columns in queries.items()
    )
    return replace(base, queries=tuple(stored) or None)


def reads(snowflake, role, name, column="id", database="SALES"):
    """The column's values, or None if the role is refused."""
    with suppress(SqlError):
        return [row[column] for row in snowflake.sql(f'SELECT "{column}" FROM {database}."sales"."{name}"', role=role)]
    return None
