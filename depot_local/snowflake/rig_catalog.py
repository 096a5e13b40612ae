"""The catalog as Snowflake would find it in the local AWS, with only the rights of the integration's role."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow

# Loaded now and not by the first statement that needs them, whose client may have a short timeout.
import pyiceberg.catalog.rest  # noqa: F401
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.table import Table

from depot_local import engines
from depot_local.rig import Rig, root_of
from depot_local.snowflake import arrow, errors
from depot_local.snowflake.routes import AssumedRole, DirectRoute, GlueRoute, TableSummary, unless_missing
from depot_local.snowflake.state import Integration, Remote

T = TypeVar("T")
Route = DirectRoute | GlueRoute
_ROUTES: dict[str, type[Route]] = {"AWS_GLUE": GlueRoute, "AWS_S3TABLES": DirectRoute}


class RigCatalog:
    def __init__(self, rig: Rig) -> None:
        self._client = cache(
            lambda account, region, service: rig.client(service, region=region, credentials=root_of(account))
        )
        self._iceberg = cache(lambda arn: engines.iceberg_catalog(rig.url, arn, root_of(arn.split(":")[4]), "s3tables"))
        self._seen: dict[object, Any] = {}
        """What this visit has read."""
        self._visits = 0
        self._loaded: dict[str, tuple[datetime, Remote]] = {}
        """By the table's ARN: when it was last changed, and its state then."""
        for service in ("glue", "iam", "lakeformation", "s3tables"):
            self._client(rig.account, rig.region, service)

    @contextmanager
    def visit(self) -> Iterator[None]:
        self._visits += 1
        try:
            yield
        finally:
            self._visits -= 1
            if not self._visits:
                self._seen.clear()

    def _once(self, key: object, read: Callable[[], T]) -> T:
        if key not in self._seen:
            self._seen[key] = read()
        found: T = self._seen[key]
        return found

    def _route(self, integration: Integration) -> Route:
        return self._once(integration, partial(self._open, integration))

    def _open(self, integration: Integration) -> Route:
        config, region = integration.rest_config, integration.signing_region
        route = _ROUTES.get(config["CATALOG_API_TYPE"].replace("PRIVATE_", ""))
        if not route or not config["CATALOG_URI"].startswith(f"https://{route.service}."):
            raise errors.catalog_refused(integration.name, f"no catalog answers at {config['CATALOG_URI']}")
        if config["CATALOG_URI"] != f"https://{route.service}.{region}.amazonaws.com/iceberg":
            raise errors.catalog_refused(integration.name, "Credential should be scoped to a valid region.")
        named = route.catalog_name.fullmatch(config["CATALOG_NAME"] or "")
        if not named or named.groupdict().get("region", region) != region:
            raise errors.catalog_refused(integration.name, f"Catalog not found: {config['CATALOG_NAME']}")
        bucket_arn = f"arn:aws:s3tables:{region}:{named['account']}:bucket/{named['bucket']}"
        opened = route(partial(self._client, named["account"], region), integration, bucket_arn)
        if not unless_missing(opened.client("s3tables").get_table_bucket, tableBucketARN=bucket_arn):
            raise errors.catalog_refused(integration.name, "The specified bucket does not exist.")
        return opened

    def _list(self, operation: str, key: str, route: Route, **arguments: str) -> list[Any]:
        pages = route.client("s3tables").get_paginator(operation).paginate(tableBucketARN=route.bucket_arn, **arguments)
        return [item for page in pages for item in page[key]]

    def _find(self, route: Route, namespace: str, name: str) -> TableSummary | None:
        get = partial(unless_missing, route.client("s3tables").get_table, tableBucketARN=route.bucket_arn)
        found: TableSummary | None = self._once(
            (route.bucket_arn, namespace, name), lambda: get(namespace=namespace, name=name)
        )
        return found

    def _table(self, integration: Integration, namespace: str, name: str) -> tuple[Route, TableSummary]:
        route = self._route(integration)
        if not (table := self._find(route, namespace, name)):
            raise errors.catalog_refused(integration.name, f"Table does not exist: {namespace}.{name}")
        return route, table

    def _iceberg_table(self, integration: Integration, namespace: str, name: str) -> Table:
        return self._iceberg(self._route(integration).bucket_arn).load_table((namespace, name))

    def assume(self, integration: Integration) -> None:
        AssumedRole(self._client(integration.role_arn.split(":")[4], integration.signing_region, "iam"), integration)

    def verify(self, integration: Integration) -> None:
        self._route(integration).list_namespaces()
        if integration.namespace:
            self.tables(integration, integration.namespace)

    def namespaces(self, integration: Integration) -> list[str]:
        route = self._route(integration)
        route.list_namespaces()
        names = [item["namespace"][0] for item in self._list("list_namespaces", "namespaces", route)]
        return sorted(filter(route.shows, names))

    def tables(self, integration: Integration, namespace: str) -> list[str]:
        route = self._route(integration)
        route.list_tables(namespace)
        get = route.client("s3tables").get_namespace
        if not unless_missing(get, tableBucketARN=route.bucket_arn, namespace=namespace):
            raise errors.catalog_refused(integration.name, f"Namespace does not exist: {namespace}")
        listed = self._list("list_tables", "tables", route, namespace=namespace)
        self._seen |= {(route.bucket_arn, namespace, item["name"]): item for item in listed}
        return sorted(item["name"] for item in listed)

    def has(self, integration: Integration, namespace: str, name: str) -> bool:
        return self._find(self._route(integration), namespace, name) is not None

    def uuid(self, integration: Integration, namespace: str, name: str) -> str:
        route, found = self._table(integration, namespace, name)
        route.load(namespace, found)
        return str(found["tableARN"])

    def load(self, integration: Integration, namespace: str, name: str) -> Remote:
        arn, changed = (
            self.uuid(integration, namespace, name),
            self._table(integration, namespace, name)[1]["modifiedAt"],
        )
        if arn not in self._loaded or self._loaded[arn][0] != changed:
            table = self._iceberg_table(integration, namespace, name)
            snapshot = table.current_snapshot()
            self._loaded[arn] = (
                changed,
                Remote(
                    uuid=arn,
                    metadata_file=table.metadata_location,
                    schema_id=table.metadata.current_schema_id,
                    snapshot_id=snapshot.snapshot_id if snapshot else None,
                    snapshot_time=datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC) if snapshot else None,
                    columns=arrow.columns(schema_to_pyarrow(table.schema())),
                ),
            )
        return self._loaded[arn][1]

    def vends(self, integration: Integration, namespace: str, name: str) -> bool:
        route, table = self._table(integration, namespace, name)
        return route.vends(namespace, table)

    def accepts_commits(self, integration: Integration, namespace: str, name: str) -> bool:
        route, table = self._table(integration, namespace, name)
        return route.accepts_commits(namespace, table)

    def scan(self, integration: Integration, namespace: str, name: str, remote: Remote) -> pyarrow.Table:
        table = self._iceberg_table(integration, namespace, name)
        if remote.snapshot_id is not None and table.snapshot_by_id(remote.snapshot_id) is None:
            raise errors.catalog_refused(integration.name, f"snapshot {remote.snapshot_id} of {name} has expired.")
        files = () if remote.snapshot_id is None else table.scan(snapshot_id=remote.snapshot_id).plan_files()
        return ArrowScan(table.metadata, table.io, table.schemas()[remote.schema_id], AlwaysTrue()).to_table(files)

    def append(self, integration: Integration, namespace: str, name: str, rows: list[dict[str, Any]]) -> None:
        if not self.accepts_commits(integration, namespace, name):
            raise errors.commit_failed(name, f"{integration.role_arn} is not authorized to change the table.")
        table = self._iceberg_table(integration, namespace, name)
        if table.format_version > 2:
            raise errors.not_modelled("INSERT into a table of format 3")
        try:
            data = pyarrow.Table.from_pylist(rows, table.schema().as_arrow())
        except (pyarrow.ArrowException, OverflowError) as error:
            raise errors.SqlError(100038, "22018", f"A value does not fit its column: {error}") from None
        table.append(data)
        self._seen.clear()
