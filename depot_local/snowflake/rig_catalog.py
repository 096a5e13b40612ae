"""The catalog as Snowflake would find it in the local AWS, with only the rights of the integration's role."""

from datetime import UTC, datetime
from functools import cache

# Loaded now and not by the first statement that needs them, whose client may have a short timeout.
import pyiceberg.catalog.rest  # noqa: F401
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan

from depot_local.environment import REGION
from depot_local.snowflake import errors
from depot_local.snowflake.routes import AssumedRole, DirectRoute, GlueRoute, unless_missing
from depot_local.snowflake.state import Remote

_ROUTES = {"AWS_GLUE": GlueRoute, "AWS_S3TABLES": DirectRoute}


class RigCatalog:
    def __init__(self, rig):
        self._client, self._iceberg = rig.client, cache(rig.iceberg)
        for service in ("glue", "iam", "lakeformation", "s3tables"):
            rig.client(service)

    def _route(self, integration):
        config = integration.rest_config
        route = _ROUTES.get(config["CATALOG_API_TYPE"].replace("PRIVATE_", ""))
        if not route or config["CATALOG_URI"] != f"https://{route.service}.{REGION}.amazonaws.com/iceberg":
            raise errors.catalog_refused(integration.name, f"no catalog answers at {config['CATALOG_URI']}")
        if integration.signing_region != REGION:
            raise errors.catalog_refused(integration.name, "Credential should be scoped to a valid region.")
        if not (named := route.catalog_name.fullmatch(config["CATALOG_NAME"] or "")):
            raise errors.catalog_refused(integration.name, f"Catalog not found: {config['CATALOG_NAME']}")
        opened = route(self._client, integration, named[1])
        if not unless_missing(self._client("s3tables").get_table_bucket, tableBucketARN=opened.bucket_arn):
            raise errors.catalog_refused(integration.name, "The specified bucket does not exist.")
        return opened

    def _list(self, operation, key, route, **arguments):
        pages = self._client("s3tables").get_paginator(operation).paginate(tableBucketARN=route.bucket_arn, **arguments)
        return [item for page in pages for item in page[key]]

    def _table(self, integration, namespace, name):
        route = self._route(integration)
        get = self._client("s3tables").get_table
        if not (table := unless_missing(get, tableBucketARN=route.bucket_arn, namespace=namespace, name=name)):
            raise errors.catalog_refused(integration.name, f"Table does not exist: {namespace}.{name}")
        return route, table

    def assume(self, integration):
        AssumedRole(self._client("iam"), integration)

    def verify(self, integration):
        """Never asks for credentials, so it passes when vending is broken."""
        self._route(integration).list_namespaces()
        if integration.namespace:
            self.tables(integration, integration.namespace)

    def namespaces(self, integration):
        route = self._route(integration)
        route.list_namespaces()
        names = [item["namespace"][0] for item in self._list("list_namespaces", "namespaces", route)]
        return sorted(filter(route.shows, names))

    def tables(self, integration, namespace):
        route = self._route(integration)
        route.list_tables(namespace)
        get = self._client("s3tables").get_namespace
        if not unless_missing(get, tableBucketARN=route.bucket_arn, namespace=namespace):
            raise errors.catalog_refused(integration.name, f"Namespace does not exist: {namespace}")
        return sorted(item["name"] for item in self._list("list_tables", "tables", route, namespace=namespace))

    def load(self, integration, namespace, name):
        route, found = self._table(integration, namespace, name)
        route.load(namespace, found)
        table = self._iceberg(route.bucket_arn).load_table((namespace, name))
        snapshot = table.current_snapshot()
        return Remote(
            uuid=str(table.metadata.table_uuid),
            metadata_file=table.metadata_location,
            schema_id=table.metadata.current_schema_id,
            snapshot_id=snapshot and snapshot.snapshot_id,
            snapshot_time=snapshot and datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC),
        )

    def vends(self, integration, namespace, name):
        route, table = self._table(integration, namespace, name)
        return route.vends(namespace, table)

    def accepts_commits(self, integration, namespace, name):
        route, table = self._table(integration, namespace, name)
        return route.accepts_commits(namespace, table)

    def scan(self, integration, namespace, name, remote):
        """The snapshot and the columns are those that Snowflake loaded last."""
        table = self._iceberg(self._route(integration).bucket_arn).load_table((namespace, name))
        files = () if remote.snapshot_id is None else table.scan(snapshot_id=remote.snapshot_id).plan_files()
        data = ArrowScan(table.metadata, table.io, table.schemas()[remote.schema_id], AlwaysTrue()).to_table(files)
        return data.column_names, [list(row.values()) for row in data.to_pylist()]
