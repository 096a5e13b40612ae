"""Makes and evolves tables through the Iceberg REST endpoint of S3 Tables. It never drops one."""

import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import requests
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io import FileIO
from pyiceberg.io.fsspec import FsspecFileIO
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest, Table
from pyiceberg.table.sorting import SortOrder

from depot_runtime.adapters import aws
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.tables import evolution, metadata
from depot_runtime.core.tables.evolution import Plan
from depot_runtime.core.tables.spec import MADE_BY, TableSpec

T = TypeVar("T")

TIMEOUT_SECONDS = (5, 30)
"""To connect, and to read."""

_THROTTLED_SECONDS = 600
_UNREADABLE = (exceptions.ValidationError, ValueError)

# For each kind of failure: how many seconds to keep trying, and the fix if it lasts. The first match counts.
_FAILURES: list[tuple[tuple[type[Exception], ...], float, str]] = [
    ((exceptions.TooManyRequestsError,), _THROTTLED_SECONDS, "try again when S3 Tables is less busy"),
    ((exceptions.CommitFailedException,), 60, "pause the table's writers, and deploy again"),
    (
        (exceptions.TableAlreadyExistsError,),
        10,
        "a table of that name has no Iceberg metadata; give it some with an engine, or declare another name",
    ),
    # A function's new policy takes a while to reach every part of AWS.
    ((exceptions.ForbiddenError,), 30, "check that no bucket, table, key or organization policy denies the access"),
    (
        (exceptions.ServerError, exceptions.ServiceUnavailableError, exceptions.CommitStateUnknownException),
        20,
        "try again, which is safe",
    ),
    ((requests.RequestException,), 45, "check that S3 Tables can be reached (a VPC needs an endpoint or NAT)"),
    ((exceptions.NoSuchNamespaceError,), 0, "create the namespace, or correct its name"),
    (
        (exceptions.RESTError, NotImplementedError),
        0,
        "check the bucket and the table's declaration against that answer",
    ),
    (_UNREADABLE, 0, "remove the table from the package, since it uses something that PyIceberg cannot read"),
]


class _Rest(RestCatalog):
    def _create_session(self) -> requests.Session:
        # PyIceberg has no setting for timeouts, and does not read the CA bundle that the AWS SDKs do.
        session = super()._create_session()
        verify = os.environ.get("AWS_CA_BUNDLE") or True
        session.request = partial(session.request, timeout=TIMEOUT_SECONDS, verify=verify)  # type: ignore[method-assign]
        return session

    def _load_file_io(self, properties: Any = None, location: str | None = None) -> FileIO:
        # No file is ever opened. Left alone, PyIceberg imports whatever class the table's py-io-impl property names.
        return FsspecFileIO({})


class Catalog:
    """The tables of one namespace."""

    def __init__(self, bucket_arn: str, namespace: str) -> None:
        self._bucket_arn = bucket_arn
        self._namespace = namespace

    def plan(self, specs: Sequence[TableSpec]) -> list[Plan]:
        """Read every declared table, and raise if any change is refused. Nothing is touched."""
        plans = self._plans(specs)
        evolution.raise_any([refusal for plan in plans for refusal in plan.refusals])
        return plans

    def check(self, specs: Sequence[TableSpec]) -> None:
        """For a dataset that changes no tables: raise if a table or column is missing, or a type does not fit."""
        evolution.raise_any([mismatch for plan in self._plans(specs) for mismatch in plan.mismatches])

    def apply(self, plan: Plan, made_by: str) -> None:
        """Create or evolve the table in one commit.

        Each attempt plans again from the table as it is then, so a replay, a lost answer and a race all end the same.
        """
        if plan.changes:
            self._retry(plan.name, lambda: self._converge(plan.spec, made_by))

    def is_unused(self, name: str, made_by: str) -> bool:
        """Whether Depot made the table for this dataset, and nothing was ever written to it."""

        def unused() -> bool:
            _ = self._rest  # A failure to connect says nothing about the table, so it stays outside the try.
            try:
                table = self._load(name)
            except (exceptions.BadRequestError, *_UNREADABLE):
                return False
            if table is None or table.properties.get(MADE_BY) != made_by:
                return False
            # The sequence number remembers writes whose snapshots have expired.
            return not table.metadata.snapshots and not _json(table).get("last-sequence-number")

        return self._retry(name, unused)

    def _plans(self, specs: Sequence[TableSpec]) -> list[Plan]:
        return [_plan(spec, self._retry(spec.name, partial(self._load, spec.name))) for spec in specs]

    def _converge(self, spec: TableSpec, made_by: str) -> None:
        table = self._load(spec.name)
        if table is None:
            schema, partitioning, order = metadata.creation(spec)
            self._rest.create_table(
                (self._namespace, spec.name),
                Schema.model_validate(schema),
                partition_spec=PartitionSpec.model_validate(partitioning),
                sort_order=SortOrder.model_validate(order),
                properties={**spec.iceberg_properties, "format-version": str(spec.format_version), MADE_BY: made_by},
            )
            return
        plan = _plan(spec, table)
        evolution.raise_any(plan.refusals)
        if plan.changes:
            identifier = {"namespace": [self._namespace], "name": spec.name}
            commit = CommitTableRequest.model_validate(
                {"identifier": identifier, **metadata.commit(plan, _json(table))}
            )
            self._rest.commit_table(table, commit.requirements, commit.updates)

    def _load(self, name: str) -> Table | None:
        try:
            table: Table = self._rest.load_table((self._namespace, name))
        except exceptions.NoSuchTableError:
            return None
        return table

    @cached_property
    def _rest(self) -> RestCatalog:
        service = aws.client("s3tables").meta
        properties = {
            "uri": service.endpoint_url.rstrip("/") + "/iceberg",
            "warehouse": self._bucket_arn,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "s3tables",
            "rest.signing-region": service.region_name,
            "rest.sigv4.max-retries": "0",
        }
        return _Rest("depot", **properties)

    def _retry(self, table: str, call: Callable[[], T]) -> T:
        since, patience = time.monotonic(), 0.0
        for _ in aws.attempts(_THROTTLED_SECONDS):
            try:
                return call()
            except Exception as error:
                known = next((failure for failure in _FAILURES if isinstance(error, failure[0])), None)
                if known is None:
                    raise
                if known[1] != patience:
                    since = time.monotonic()  # Another kind of failure has begun.
                last, patience, fix = error, known[1], known[2]
                if time.monotonic() - since >= patience:
                    break
        problem = f"the Iceberg catalog failed with {type(last).__name__}: {shorten(str(last), 400)}"
        raise DepotError(f'Table "{self._namespace}.{table}"', problem, fix=fix) from last


def _plan(spec: TableSpec, table: Table | None) -> Plan:
    return evolution.plan(spec, None if table is None else metadata.read(spec.name, _json(table)))


def _json(table: Table) -> dict[str, Any]:
    return table.metadata.model_dump(mode="json", exclude={"snapshots", "snapshot_log", "metadata_log"})
