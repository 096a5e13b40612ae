"""Makes and evolves tables through a location's Iceberg REST endpoint. It never drops one."""

import os
import secrets
from collections.abc import Callable, Iterable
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

from depot_adapters import aws, waiting
from depot_core import locations
from depot_core.errors import Code, DepotError, shorten
from depot_core.steps import raise_refusals
from depot_core.stored.properties import Folder
from depot_core.tables import folders, metadata
from depot_core.tables.deployed import Deployed, note_text
from depot_core.tables.evolution import Plan
from depot_core.tables.spec import MADE_BY, NAMES, NOTED

T = TypeVar("T")

TIMEOUT_SECONDS = (5, 30)
"""To connect, and to read."""

_THROTTLED_SECONDS = 600
_UNREADABLE = (exceptions.ValidationError, ValueError)

# For each kind of failure: how many seconds to keep trying, and the fix if it lasts. The first match counts.
_FAILURES: list[tuple[tuple[type[Exception], ...], float, str]] = [
    ((exceptions.TooManyRequestsError,), _THROTTLED_SECONDS, "try again when the catalog is less busy"),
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
    ((requests.RequestException,), 45, "check that the catalog can be reached (a VPC needs an endpoint or NAT)"),
    ((exceptions.NoSuchNamespaceError,), 0, "create the namespace, or correct its name"),
    (
        (exceptions.RESTError, NotImplementedError),
        0,
        "check the bucket and the table's declaration against that answer. AWS also refuses a table whose "
        "metadata has grown too large; then expire its snapshots",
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
    """The tables of one namespace. A table of another one in the bucket goes by "namespace.table"."""

    def __init__(self, bucket_arn: str, namespace: str, folder: Folder | None = None) -> None:
        self._location, self._folder = locations.at(bucket_arn), folder
        self._namespace = namespace

    def read(self, names: Iterable[str]) -> dict[str, Deployed]:
        """Those of the tables that exist."""
        tables = {name: self._retry(name, partial(self._load, name)) for name in names}
        return {name: metadata.read(name, _json(table)) for name, table in tables.items() if table}

    def apply(self, name: str, plan: Callable[[Deployed | None], Plan], made_by: str) -> None:
        """Creates or evolves a table in one commit.

        Each attempt plans from the table as it is then, so a replay, a lost answer and a race all end the same.
        """
        self._retry(name, lambda: self._converge(name, plan, made_by))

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

    def _converge(self, name: str, planner: Callable[[Deployed | None], Plan], made_by: str) -> None:
        table = self._load(name)
        plan = planner(metadata.read(name, _json(table)) if table else None)
        raise_refusals(plan.refusals)
        spec = plan.spec
        if table is None:
            schema, partitioning, order = metadata.creation(spec)
            own = {"format-version": str(spec.format_version), MADE_BY: made_by}
            own[NAMES] = " ".join(filter(None, (spec.renamed_from, spec.name)))
            self._rest.create_table(
                self._address(name),
                Schema.model_validate(schema),
                location=self._folder and folders.for_new_table(self._folder, spec, secrets.token_hex(4)),
                partition_spec=PartitionSpec.model_validate(partitioning),
                sort_order=SortOrder.model_validate(order),
                properties=spec.iceberg_properties | own | ({NOTED: note_text(spec.notes)} if spec.notes else {}),
            )
        elif plan.changes:
            identifier = {"namespace": self._address(name)[:1], "name": self._address(name)[1]}
            commit = CommitTableRequest.model_validate(
                {"identifier": identifier, **metadata.commit(plan, _json(table))}
            )
            self._rest.commit_table(table, commit.requirements, commit.updates)

    def _address(self, name: str) -> tuple[str, str]:
        namespace, _, table = name.rpartition(".")
        return namespace or self._namespace, table

    def _load(self, name: str) -> Table | None:
        try:
            table: Table = self._rest.load_table(self._address(name))
        except exceptions.NoSuchTableError:
            return None
        return table

    @cached_property
    def _rest(self) -> RestCatalog:
        service = aws.client(self._location.service).meta
        properties = {
            "uri": service.endpoint_url.rstrip("/") + "/iceberg",
            "warehouse": self._location.warehouse,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": self._location.service,
            "rest.signing-region": service.region_name,
            "rest.sigv4.max-retries": "0",
        }
        return _Rest("depot", **properties)

    def _retry(self, table: str, call: Callable[[], T]) -> T:
        try:
            return waiting.retry(call, lambda error: _failure(error)[0])
        except Exception as error:
            if (fix := _failure(error)[1]) is None:
                raise
            problem = f"the Iceberg catalog failed with {type(error).__name__}: {shorten(str(error), 400)}"
            raise DepotError(
                f'Table "{".".join(self._address(table))}"', problem, fix=fix, code=Code.SERVICE
            ) from error


def _failure(error: Exception) -> tuple[float, str | None]:
    return next(((seconds, fix) for kinds, seconds, fix in _FAILURES if isinstance(error, kinds)), (0, None))


def _json(table: Table) -> dict[str, Any]:
    return table.metadata.model_dump(mode="json", exclude={"snapshots", "snapshot_log", "metadata_log"})
