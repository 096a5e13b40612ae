"""An app as plain values, the random edits that a team makes to it, and the template that it gives."""

import json
from dataclasses import dataclass, field, replace

from depot_constructs.snowflake.integration import schemas
from depot_core.stored import codec
from depot_core.stored.properties import (
    Access,
    CatalogApi,
    GrantProperties,
    IntegrationProperties,
    PreflightDataset,
    PreflightProperties,
    Removal,
    SnowflakeSettings,
    StorageAccess,
    StoredQuery,
)
from depot_core.tables.spec import TableSpec
from tests.faults import lake
from tests.faults.permissions import role
from tests.handlers.snowflake_stack import ADMIN_ARN

EXTERNAL_ID = "depot-external-id"
MASKS = ("GOVERNANCE.PUBLIC.ZERO", "GOVERNANCE.PUBLIC.ALSO_ZERO")


@dataclass(frozen=True)
class Dataset:
    base: lake.Dataset
    tables: dict = field(default_factory=dict)
    """By name, the arguments of a Table."""
    snowflake: dict = field(default_factory=dict)
    grantees: dict = field(default_factory=dict)
    retired: dict = field(default_factory=dict)
    """As `tables`."""
    queries: dict = field(default_factory=dict)
    """By name, the number that it selects from `orders`."""

    @property
    def in_glue(self):
        return self.base.bucket == lake.GLUE

    def but(self, **changes):
        return replace(self, base=replace(self.base, **changes))

    def with_snowflake(self, **changes):
        return replace(self, snowflake=self.snowflake | changes)

    def with_table(self, name, **changes):
        table = {key: value for key, value in (self.tables.get(name, {}) | changes).items() if value is not None}
        return replace(self, tables=self.tables | {name: table})


@dataclass(frozen=True)
class App:
    datasets: tuple
    route: CatalogApi = CatalogApi.AWS_GLUE

    def template(self):
        bases = [replace(d.base, tables=tuple(lake.table(n, **t) for n, t in d.tables.items())) for d in self.datasets]
        found, admin = lake.template(*bases), ADMIN_ARN if self.route is CatalogApi.AWS_GLUE else None
        served = []
        for dataset in self.datasets:
            identity, wishes = dataset.base.identity, self._settings(dataset)
            tables = found[name := f"DepotTables{identity.dataset_id}"]
            source = f'"{wishes.database_name}"."{identity.namespace}"."orders"'
            queries = tuple(
                codec.dumps(StoredQuery(name=query, sql=f'SELECT {number} AS "n" FROM {source}'))
                for query, number in (dataset.queries.items() if wishes.database_name else ())
            )
            functions = {"transaction_function": "transaction", "query_function": "query" if queries else None}
            declaration = replace(tables.declaration, snowflake=wishes, **functions)
            found[name] = replace(tables, declaration=declaration, retired=tuple(dataset.retired) or None)
            found[f"DepotSnowflakeIntegration{identity.dataset_id}"] = IntegrationProperties(
                dataset=identity,
                executor="account/user/role",
                settings=wishes,
                role_arn=role(f"snowflake_{identity.namespace}"),
                external_id=EXTERNAL_ID,
                tables=tuple(sorted(dataset.tables)),
                lake_formation_admin=None if dataset.in_glue else admin,
                access=Access.WRITE if wishes.writable else Access.READ,
                schemas=schemas(map(TableSpec.from_json, tables.tables)) if wishes.database_name else None,
                queries=queries or None,
            )
            served.append(
                PreflightDataset(
                    dataset=replace(identity, folder=None),
                    database_name=wishes.database_name,
                    storage_access=wishes.storage_access,
                )
            )
        found["DepotPreflight"] = PreflightProperties(
            environment="prod", executor="", catalog_api=self.route, datasets=tuple(served), lake_formation_admin=admin
        )
        for name in sorted({name for dataset in self.datasets for name in dataset.grantees}):
            held = {d.base.namespace: d.grantees[name] for d in self.datasets if name in d.grantees}
            found[f"DepotGrant{name}"] = GrantProperties(
                principal_arn=role(name), bucket="lake", lake_formation_admin=ADMIN_ARN, namespaces=held
            )
        return found

    def _settings(self, dataset):
        given = {"refresh_interval_seconds": 3600, "database_name": dataset.base.namespace.upper()} | dataset.snowflake
        if given["database_name"] is None:
            given = {
                key: given[key] for key in ("refresh_interval_seconds", "database_name", "writable") if key in given
            }
        if masks := given.get("masking_policies"):  # In the catalog in memory, every table has that one column.
            given["masking_policies"] = {f"{table}.id": "" for table in dataset.tables} | masks
        if dataset.in_glue:
            return SnowflakeSettings(
                catalog_api=CatalogApi.AWS_GLUE, storage_access=StorageAccess.EXTERNAL_VOLUME, **given
            )
        return SnowflakeSettings(catalog_api=self.route, **given)


def new_dataset(name, bucket):
    tables = {"orders": {"columns": {"id": "long!", "units": "int", "at": "date"}}}
    tables["spare"] = {"columns": {"a": "int", "b": "int", "c": "int"}}
    return Dataset(lake.Dataset(name.title(), name, name, bucket), tables, {"reader_roles": ("ANALYST",)})


def edits(random, fresh):
    """Each takes a dataset and gives it changed. `fresh` is a name that has never been used."""

    def columns(dataset, **changes):
        return dataset.with_table("orders", columns=dataset.tables["orders"]["columns"] | changes)

    def pick(*values):
        return random.choice(values)

    def roles(dataset):
        writers = pick((), ("LOADER",), ("ANALYST",))
        readers = pick((), ("ANALYST",), ("ANALYST", "LOADER"))
        return dataset.with_snowflake(reader_roles=readers, writer_roles=writers, writable=bool(writers))

    def retention(dataset):
        if pick(True, False, False):
            return dataset.with_table("orders", expire_snapshots=False, max_snapshot_age_hours=None)
        return dataset.with_table("orders", expire_snapshots=None, max_snapshot_age_hours=pick(None, 24, 8760))

    def grantees(dataset):
        levels = {name: pick(None, Access.READ, Access.WRITE) for name in ("etl", "bi")}
        return replace(dataset, grantees={name: access for name, access in levels.items() if access})

    def spare(dataset):
        """Renames, drops, retires or restores, always on the table that began as "spare"."""
        if dataset.retired:
            return replace(dataset, tables=dataset.tables | dataset.retired, retired={})
        name = next(name for name in dataset.tables if name.startswith("spare"))
        others = {other: held for other, held in dataset.tables.items() if other != name}
        first, *rest = dataset.tables[name]["columns"]
        same, fewer = {"columns": dataset.tables[name]["columns"]}, dict.fromkeys(rest, "int")
        renamed = {"columns": fewer | {fresh: "int"}, "renamed_columns": {first: fresh}}
        return pick(
            replace(dataset, tables=others | {f"spare_{fresh}": same | {"renamed_from": name}}),
            replace(dataset, tables=others | {name: renamed}),
            replace(
                dataset, tables=others | {name: {"columns": fewer, "dropped_columns": [first]} if rest else renamed}
            ),
            replace(dataset, tables=others, retired={name: same}),
        )

    return {
        "spare": spare,
        "column": lambda d: columns(d, **{fresh: "string"}),
        "required column": lambda d: columns(d, **{fresh: "string!"}),
        "type": lambda d: columns(d, units=pick("long", "int", "string")),
        "table": lambda d: d.with_table(fresh, columns={fresh: "int"}, max_snapshot_age_hours=pick(None, 48)),
        "partitioning": lambda d: d.with_table("orders", partition_by=pick(None, ["day(at)"], ["id"])),
        "format": lambda d: d.with_table("orders", format_version=3),
        "retention": retention,
        "compaction": lambda d: d.with_table("orders", target_file_size_mb=pick(None, 64)),
        "tags": lambda d: d.but(tags=pick((), (("team", "a"),), (("team", "b"),))),
        "interval": lambda d: d.with_snowflake(refresh_interval_seconds=pick(60, 3600)),
        "database": lambda d: d.with_snowflake(database_name=pick(None, fresh.upper())),
        "cache": lambda d: d.with_snowflake(
            metadata_cache_seconds=(seconds := pick(None, 0, 60)),
            cache_on_schema=None if seconds is None else pick(None, True),
            table_cache_seconds=pick({}, {"orders": 5}),
        ),
        "limited readers": lambda d: d.with_snowflake(limited_readers=pick(None, {"INTERN": ("orders",)})),
        "masks": lambda d: d.with_snowflake(masking_policies=pick(None, *({"orders.id": each} for each in MASKS))),
        "queries": lambda d: replace(d, queries={name: pick(1, 2) for name in pick("", "p", "pq")}),
        "roles": roles,
        "grantees": grantees,
        "alias or path": lambda d: d.but(**{pick("alias", "path"): fresh}),
        "namespace": lambda d: d.but(namespace=fresh, **pick({}, {"path": fresh})) if not d.base.external else d,
        "policy": lambda d: d.but(**pick(lake.CONSENT, {"removal": Removal.RETAIN, "auto_delete": False})),
        "mode": lambda d: d.but(external=not d.base.external),
    }


def edit(random, app, fresh):
    """A changed app, and what was changed."""
    datasets, index = list(app.datasets), random.randrange(len(app.datasets))
    roll = random.random()
    if roll < 0.06:
        return replace(app, route=next(route for route in CatalogApi if route is not app.route)), "route"
    if roll < 0.14 and len(datasets) > 1:
        del datasets[index]
        return replace(app, datasets=tuple(datasets)), "removal"
    if roll < 0.22 and len(datasets) < 3:
        return replace(app, datasets=(*datasets, new_dataset(fresh, datasets[0].base.bucket))), "addition"
    known = edits(random, fresh)
    if datasets[index].in_glue:  # Glue has no target size, and there a grant is IAM's alone.
        known = {name: each for name, each in known.items() if name not in ("compaction", "grantees")}
    # A refused edit hides the others of its deploy, so those that are often refused are drawn less.
    weights = [1 if name in ("required column", "namespace", "mode", "type") else 4 for name in known]
    weights[0] = 12  # The first has five kinds of edit in it.
    chosen = sorted(set(random.choices(list(known), weights, k=3)))
    for name in chosen:
        datasets[index] = known[name](datasets[index])
    return replace(app, datasets=tuple(datasets)), json.dumps(chosen)
