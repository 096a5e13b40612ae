"""Turns an app into a lock, and a lock back into the `previous` side of a plan."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace

from depot_core import locations, names, observed, plan
from depot_core.access import grants
from depot_core.access.lake_setup import Migrate
from depot_core.declared import ACCOUNT, REGION, Declared, Deployment, Stack
from depot_core.planned import Planned
from depot_core.snowflake import model, views
from depot_core.steps import UNKNOWN, Risk
from depot_core.stored import codec
from depot_core.stored.lock import Entry, Lock, LockedTable, Loss, Settings
from depot_core.stored.properties import (
    ALL_TABLES,
    RELEASE,
    Access,
    Declaration,
    Folder,
    Identity,
    StoredQuery,
    TablesProperties,
)
from depot_core.tables.maintenance import Maintenance
from depot_core.tables.spec import TableSpec

_MIGRATION = Loss(
    stack="", environment="", bucket="", namespace="", kind="migrate", object="Lake Formation", loss="IAM mode"
)
"""It concerns a whole account, whichever dataset it is shown under."""


def lock_of(app: Deployment, accepted: Iterable[Loss] = ()) -> Lock:
    return Lock(in_order(map(_entry, app.datasets)), tuple(sorted(set(accepted))) or None)


def in_order(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda e: (e.stage, e.environment, e.bucket, e.namespace, e.stack)))


def is_current(lock: Lock, app: Deployment) -> bool:
    """Settings that the lock does not have are left out of the comparison."""
    now = lock_of(app).datasets
    pairs = zip(lock.datasets, now, strict=False)
    return len(now) == len(lock.datasets) and all(
        a == (b if a.settings else replace(b, settings=None)) for a, b in pairs
    )


def findings(lock: Lock, app: Deployment, stacks: Sequence[Stack]) -> list[Planned]:
    """The risky and refused steps from the lock to the app, whose stacks are all of `stacks`."""
    return _findings(app, _previous(lock, app, stacks))


def taken_back(lock: Lock, app: Deployment, stacks: Sequence[Stack]) -> list[Loss]:
    """The accepted losses whose change the app has undone. Left in the lock, they would approve it a second time."""
    undone = {_subject(loss(each)) for each in _findings(_previous(lock, app, stacks), app)}
    if not any(dataset.migrates for dataset in app.datasets):
        undone.add(_subject(_MIGRATION))
    return [each for each in lock.accepted or () if _subject(each) in undone]


def accepts(lock: Lock, planned: Planned, *, switched_off: bool = False) -> bool:
    """`switched_off` says that a false condition removes the dataset. `check` can only show that condition."""
    wanted = loss(planned)
    if switched_off:
        wanted = replace(wanted, kind="removal", object=wanted.namespace, part="")
        return any(_subject(each) == _subject(wanted) for each in lock.accepted or ())
    # A stage that lags takes several accepted changes in one deploy, such as 8760 to 100 and then 100 to 24.
    steps = [each for each in lock.accepted or () if _subject(each) == _subject(wanted) and each.kind == wanted.kind]
    reached = {wanted.before}
    for _ in steps:
        reached |= {each.loss for each in steps if each.before in reached}
    return wanted.loss in reached


def loss(planned: Planned) -> Loss:
    dataset, said = planned.dataset.identity, planned.said
    if isinstance(planned.step, Migrate):
        return _MIGRATION
    return Loss(
        stack=planned.dataset.stack.path,
        environment=dataset.environment,
        bucket=dataset.bucket,
        namespace=dataset.namespace,
        kind=said.kind,
        object=said.object,
        part=said.part,
        before=said.before,
        loss=said.loss,
    )


def _subject(of: Loss) -> Loss:
    """What a loss is about. A rename and a move each remove the old dataset."""
    return replace(of, kind="removal" if of.kind in ("rename", "move") else of.kind, before="", loss="")


def specs(entry: Entry) -> list[TableSpec]:
    orders, found = (entry.settings and entry.settings.sort_by) or {}, []
    for name, table in sorted(entry.tables.items()):
        settings = asdict(table) | {"name": name, "sort_by": orders.get(name), "format_version": table.iceberg_version}
        del settings["iceberg_version"]
        found.append(TableSpec.declare(settings))
    return found


def _findings(desired: Deployment, previous: Deployment) -> list[Planned]:
    planned = plan.plan(desired, previous, observed.assume(desired, previous))
    return [each for each in planned if each.said.risk is not Risk.SAFE]


def _entry(dataset: Declared) -> Entry:
    declaration, identity = dataset.declaration, dataset.identity
    return Entry(
        alias=identity.alias,
        environment=identity.environment,
        bucket=identity.bucket,
        namespace=identity.namespace,
        stage=dataset.stack.stage,
        stack=dataset.stack.path,
        stack_name=dataset.stack.name,
        path=declaration.path,
        management=declaration.management,
        removal=declaration.removal,
        auto_delete_tables=declaration.auto_delete_tables,
        tables={
            spec.name: LockedTable(
                columns={column.name: column.declaration for column in spec.columns},
                partition_by=tuple(map(str, spec.partition_by)),
                iceberg_version=spec.format_version,
                identifier_fields=spec.identifier_fields or None,
                renamed_from=spec.renamed_from,
                renamed_columns=dict(spec.renamed_columns) or None,
                dropped_columns=spec.dropped_columns or None,
                base_location=spec.base_location,
            )
            for spec in dataset.kept_tables
        },
        retired=tuple(dataset.contents.retired) or None,
        released=declaration.released,
        hand_over=declaration.hand_over,
        integration=identity.integration,
        folder=_respelt(identity.folder, {dataset.stack.account: ACCOUNT, dataset.stack.region: REGION}),
        settings=_settings(dataset),
    )


def _respelt(folder: Folder | None, words: Mapping[str, str]) -> Folder | None:
    for old, new in words.items():
        folder = folder and replace(folder, bucket=folder.bucket.replace(old, new))
    return folder


def _settings(dataset: Declared) -> Settings:
    compaction = {"compact": None, "target_file_size_mb": None, "compaction_strategy": None}
    retention = {spec.name: replace(spec.maintenance, **compaction) for spec in dataset.kept_tables}
    return Settings(
        retention={name: settings for name, settings in retention.items() if settings != Maintenance()},
        snowflake=dataset.integration.settings if dataset.integration else None,
        grantees=grants.levels(dataset.grantees),
        sort_by={spec.name: tuple(map(str, spec.sort_by)) for spec in dataset.kept_tables if spec.sort_by} or None,
        lake_grantees=grants.levels(dataset.lake_grantees) or None,
        table_grantees=grants.table_levels(dataset.grantees) or None,
        lake_table_grantees=grants.table_levels(dataset.lake_grantees) or None,
        migrates=dataset.migrates,
        storage=dataset.storage,
        condition=dataset.condition,
        queries=tuple(sorted(views.declared(dataset.integration))) or None if dataset.integration else None,
    )


def _previous(lock: Lock, app: Deployment, stacks: Sequence[Stack]) -> Deployment:
    locked = {Stack(stage=entry.stage, path=entry.stack, name=entry.stack_name) for entry in lock.datasets}
    # A stack whose construct path has changed is still the same stack, as long as it keeps CloudFormation's name. But
    # two stacks for two accounts may share that name, so one is followed only from a path that has gone to a new one.
    present, new_paths = {stack: stack for stack in stacks}, defaultdict[str, list[Stack]](list)
    for stack in stacks:
        if stack not in locked:
            new_paths[stack.name].append(stack)
    for stack in sorted(locked - present.keys(), key=lambda each: each.path):
        candidates = new_paths[stack.name]
        present[stack] = next(iter([each for each in candidates if each.stage == stack.stage] or candidates), stack)
        new_paths[stack.name] = [each for each in candidates if each != present[stack]]
    now, datasets = {dataset.key: dataset for dataset in app.datasets}, []
    for entry in lock.datasets:
        stack = present[Stack(stage=entry.stage, path=entry.stack, name=entry.stack_name)]
        same = now.get((stack, names.dataset_id(entry.environment, entry.bucket, entry.namespace)))
        datasets.append(_declared(entry, stack, same))
    return Deployment(tuple(datasets), app.buckets)


def _declared(entry: Entry, stack: Stack, same: Declared | None) -> Declared:
    """What the lock does not say is taken from the `same` dataset in the app."""
    settings = entry.settings or (_settings(same) if same else Settings())
    identity = Identity(
        environment=entry.environment,
        alias=entry.alias,
        bucket=entry.bucket,
        bucket_arn=same.identity.bucket_arn if same else locations.arn_beside(stack.id, entry.bucket),
        namespace=entry.namespace,
        integration=entry.integration,
        folder=_respelt(entry.folder, {ACCOUNT: stack.account, REGION: stack.region}),
    )
    declaration = Declaration(
        dataset=identity,
        path=entry.path,
        management=entry.management,
        removal=entry.removal,
        auto_delete_tables=entry.auto_delete_tables,
        snowflake=settings.snowflake,
        release=RELEASE,  # A lock does not know which release is deployed.
        released=entry.released,
        hand_over=entry.hand_over,
    )
    tables = (replace(spec, maintenance=settings.retention.get(spec.name, Maintenance())) for spec in specs(entry))
    queries = tuple(codec.dumps(StoredQuery(name=name, sql=UNKNOWN)) for name in settings.queries or ())
    integration = model.recorded(declaration, settings.snowflake) if settings.snowflake else None
    return Declared(
        stack=stack,
        properties=TablesProperties(
            declaration=declaration, tables=tuple(spec.to_json() for spec in tables), retired=entry.retired
        ),
        integration=integration and replace(integration, queries=queries or None),
        grantees=_grantees(settings.grantees, settings.table_grantees),
        lake_grantees=_grantees(settings.lake_grantees or {}, settings.lake_table_grantees),
        migrates=settings.migrates,
        storage=settings.storage,
        condition=settings.condition,
    )


def _grantees(whole: dict[str, Access], by_table: Mapping[str, dict[str, Access]] | None) -> tuple[grants.Grantee, ...]:
    return tuple(
        grants.Grantee(label=label, access=access, table=table)
        for table, levels in {ALL_TABLES: whole, **(by_table or {})}.items()
        for label, access in levels.items()
    )
