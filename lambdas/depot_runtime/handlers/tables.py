"""Custom::DepotTables: checks the namespace, keeps the package's tables, tags every table, and keeps the record."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from depot_runtime.adapters import aws, cloudformation, s3tables, ssm
from depot_runtime.adapters.iceberg import Catalog
from depot_runtime.adapters.log import log
from depot_runtime.adapters.s3tables import Namespace
from depot_runtime.core import lifecycle, recovery, state, tags
from depot_runtime.core.lifecycle import Drop
from depot_runtime.core.payloads import Declaration, Identity, NamespaceManagement, TablesProperties
from depot_runtime.core.state import Record
from depot_runtime.core.tables.maintenance import maintenance_calls
from depot_runtime.core.tables.spec import TableSpec
from depot_runtime.handlers.resource import Request, Undo, explain, serve, undo_on_failure

TablesRequest = Request[TablesProperties]


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return serve(event, context, TablesProperties, apply=_apply, delete=_delete)


def _apply(request: TablesRequest) -> str:
    declared, creating = request.properties.declaration, request.physical_id is None
    try:
        with undo_on_failure() as undo:
            _converge(request, undo if creating else lambda step: None)  # A failed Update is undone by its rollback.
    except Exception as error:
        raise recovery.with_retry_advice(explain(error, declared.dataset.label)) from error
    return lifecycle.physical_id(declared.dataset)


def _converge(request: TablesRequest, undo: Undo) -> None:
    declared = request.properties.declaration
    dataset = declared.dataset
    lifecycle.check_bucket(dataset, request.stack)
    record = _claimable_record(request)
    earlier = [record.declaration] if record and record.stack == request.stack else []
    earlier += [request.previous.declaration] if request.previous else []
    if request.rolling_back:
        record = _write_record(request, record, undo)  # First, since it says what a Delete may drop.
    elif declared.management is NamespaceManagement.EXTERNAL:
        lifecycle.check_switch(request.properties, [*earlier, *_other_deployed(request)])

    namespace = Namespace(dataset.bucket_arn, dataset.namespace)
    # The policy that names the bucket may be seconds old.
    if not aws.retry(namespace.exists, settling=("AccessDeniedException", "ForbiddenException")):
        raise lifecycle.namespace_missing(declared)
    if record is None or record.stack != request.stack:
        record = _write_record(request, record, undo)  # Now, so that the loser of a race has touched no table.
    _keep_tables(request, namespace, undo)
    _tag_tables(namespace, declared, earlier, undo)
    _write_record(request, record, undo)  # Last, so that a replay still knows which tags to remove.


def _claimable_record(request: TablesRequest) -> Record | None:
    dataset = request.properties.declaration.dataset
    record = ssm.read(Record, _record_name(dataset))
    if record and record.stack != request.stack and cloudformation.stack_exists(record.stack_id):
        raise lifecycle.owned_elsewhere(dataset, record)
    return record


def _other_deployed(request: TablesRequest) -> list[Declaration]:
    """A switch that changes the namespace or the environment's name arrives as the Create of another dataset.

    If the stack has that other dataset already, it arrives as an Update that gives it a new alias or path.
    """
    new, old = request.properties.declaration, request.previous.declaration if request.previous else None
    if old and (old.dataset.alias, old.path) == (new.dataset.alias, new.path):
        return []
    if cloudformation.is_new(request.stack.arn):
        return []
    return [record.declaration for record in ssm.stack_records(None, request.stack.arn)]


def _keep_tables(request: TablesRequest, namespace: Namespace, undo: Undo) -> None:
    dataset = request.properties.declaration.dataset
    catalog = Catalog(dataset.bucket_arn, dataset.namespace)
    specs = [TableSpec.from_json(text) for text in request.properties.tables]
    if not request.properties.manage_tables:
        catalog.check(specs)
        return
    old_specs = map(TableSpec.from_json, request.previous.tables if request.previous else ())
    old_maintenance = {spec.name: spec.maintenance for spec in old_specs}
    for plan in catalog.plan(specs):
        if plan.creates:
            undo(partial(_drop_if_unused, catalog, namespace, dataset, plan.name))
        catalog.apply(plan, dataset.dataset_id)
        for job, value in maintenance_calls(plan.spec.maintenance, old_maintenance.get(plan.name)).items():
            namespace.set_maintenance(plan.name, job, value)


def _tag_tables(namespace: Namespace, declared: Declaration, earlier: Sequence[Declaration], undo: Undo) -> None:
    for table in namespace.tables():
        if aws.seconds_left() < 0:
            log("out of time: the hourly job tags the remaining tables", level="WARN")
            return
        have = s3tables.read_tags(table.arn)
        if have is not None and (change := tags.plan(declared, have, earlier)):
            undo(partial(s3tables.change_tags, table.arn, tags.undo(change, have)))
            s3tables.change_tags(table.arn, change)


def _write_record(request: TablesRequest, have: Record | None, undo: Undo) -> Record:
    want = Record(stack_id=request.stack.arn, declaration=request.properties.declaration)
    if have is None or have.stack != request.stack:
        undo(partial(_delete_record, request))
    while want != have and not ssm.write(_record_name(want.declaration.dataset), want, overwrite=have is not None):
        have = _claimable_record(request)
    return want


def _delete(request: TablesRequest) -> None:
    declared = request.properties.declaration
    dataset = declared.dataset
    issued = request.physical_id == lifecycle.physical_id(dataset)
    if not issued and not request.undoes_cancelled_create:
        return
    record = ssm.read(Record, _record_name(dataset))
    if record and record.stack != request.stack:
        return
    drop = lifecycle.to_drop(declared, record if issued else None, rolling_back=request.rolling_back)
    namespace = Namespace(dataset.bucket_arn, dataset.namespace)
    if drop is Drop.EVERYTHING and namespace.exists():
        # The record goes after this, so that a second attempt still finds the consent in it.
        for table in namespace.tables():
            namespace.drop(table.name)
    # In an update's cleanup CloudFormation ignores a failure, so the record goes before a table can refuse.
    _delete_record(request)
    if drop is Drop.UNUSED and namespace.exists():
        catalog = Catalog(dataset.bucket_arn, dataset.namespace)
        kept = [t.name for t in namespace.tables() if not _drop_if_unused(catalog, namespace, dataset, t.name)]
        if kept:
            raise lifecycle.not_empty(dataset, kept)


def _delete_record(request: TablesRequest) -> None:
    dataset = request.properties.declaration.dataset
    record = ssm.read(Record, _record_name(dataset))
    if record and record.stack == request.stack:
        if record.declaration.snowflake:
            ssm.delete(state.cursor_name(dataset.environment, dataset.dataset_id))
        ssm.delete(_record_name(dataset))


def _drop_if_unused(catalog: Catalog, namespace: Namespace, dataset: Identity, table: str) -> bool:
    """Whether the table is gone. The token is read first, so that a write after the check stops the drop."""
    described = namespace.describe(table)
    if described is None:
        return True
    return catalog.is_unused(table, dataset.dataset_id) and namespace.drop_unchanged(table, described["versionToken"])


def _record_name(dataset: Identity) -> str:
    return state.record_name(dataset.environment, dataset.dataset_id)
