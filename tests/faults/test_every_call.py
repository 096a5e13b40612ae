"""Whichever outside call fails, a deploy ends as it was declared or as it was before, and a retry then works.

For every change in the Glue catalog and on an external volume: DEPOT_HISTORIES=1 pytest <this file>
"""

import os
from dataclasses import replace
from functools import cache

import pytest

from depot_adapters.aws import cloudformation
from depot_adapters.snowflake import key
from depot_core.stored.properties import Access, CatalogApi, PreflightDataset, PreflightProperties, StorageAccess
from depot_core.tables import retired
from depot_local.snowflake import SnowflakeDouble
from tests.faults import packages, permissions
from tests.faults.lake import CONSENT, DESTROY, ON_GLUE, Bucket, Dataset, GlueCatalog, parameters, table, template
from tests.faults.packages import lake, package
from tests.faults.permissions import grant, setup
from tests.faults.sweep import Change, Sweep
from tests.handlers import narrow, snowflake_stack


def each(changes, *, in_long_runs=()):
    if "DEPOT_HISTORIES" not in os.environ:
        changes = {name: change for name, change in changes.items() if name not in in_long_runs}
    return pytest.mark.parametrize("change", changes.values(), ids=changes)


@pytest.fixture
def sweep(cloud, record_property):
    def run(change, look):
        struck = Sweep(cloud, change, look).run()
        record_property("failures", struck.total())
        return struck

    return run


SALES = Dataset().identity


@each(
    {
        "create": Change({}, {"Guard": SALES}),
        "new alias": Change({"Guard": SALES}, {"Guard": replace(SALES, alias="revenue")}),
        "same alias, spelt anew": Change({"G": replace(SALES, alias="\xe9")}, {"G": replace(SALES, alias="e\u0301")}),
        "move": Change({"Guard": SALES}, {"Moved": SALES}),
        "delete": Change({"Guard": SALES}, {}),
    }
)
def test_the_guard_survives_any_failure(cloud, sweep, change):
    assert sweep(change, lambda _: parameters(cloud.rig))["ssm"]


def unguarded(**options):
    return {name: held for name, held in template(Dataset(**options)).items() if "Guard" not in name}


def someone_elses(rig):
    bucket = Bucket(rig)
    bucket.make_namespace("sales")
    bucket.make_table("sales", "theirs")
    bucket.write("sales", "theirs")
    return bucket


def write_orders(bucket):
    bucket.write("sales", "orders")


def keep_a_year(bucket):
    bucket.keep_snapshots("sales", "orders", 8760)


ORDERS = (table("orders"),)
WIDER = (table("orders", {"id": "long", "note": "string"}),)


@each(
    {
        "create": Change({}, unguarded(tables=WIDER, **DESTROY), Bucket),
        "adopt": Change({}, unguarded(external=True), someone_elses, stays=("sales.theirs tags",)),
        "update": Change(
            unguarded(tables=ORDERS, tags=(("team", "a"),)),
            unguarded(tables=(table("orders", compact=False),), tags=(("cost", "b"),), **CONSENT),
            Bucket,
            write_orders,
        ),
        "evolve": Change(unguarded(tables=ORDERS), unguarded(tables=WIDER), Bucket, stays=("sales.orders columns",)),
        "overwrite what was set by hand": Change(
            unguarded(tables=ORDERS),
            unguarded(tables=(table("orders", max_snapshot_age_hours=48),)),
            Bucket,
            keep_a_year,
        ),
        "replace": Change(unguarded(external=True), unguarded(external=True, environment="live"), someone_elses),
        "delete, retained": Change(unguarded(tables=ORDERS), {}, Bucket, write_orders),
        "delete, unused": Change(unguarded(tables=ORDERS, **DESTROY), {}, Bucket),
        "delete, with consent": Change(unguarded(tables=ORDERS, **CONSENT), {}, Bucket, write_orders),
    }
)
def test_the_tables_resource_survives_any_failure(cloud, sweep, change):
    assert sweep(change, lambda bucket: bucket.contents() | parameters(cloud.rig))["ssm"]


def declared(**held):
    return {name: each for name, each in lake(DESTROY, **held).items() if "Guard" not in name}


def retire_a_table(bucket):
    namespace = retired.namespace(SALES.dataset_id)
    bucket.make_namespace(namespace)
    bucket.make_table(namespace, "t_r1")
    bucket.write(namespace, "t_r1")


def write_a_row(bucket):
    bucket.write("sales", "t")


NOTES, RETIRES = package(packages.table("t", {"id": "long", "note": "string"})), package(retired=["t"])
RENAMES = packages.table(
    "u", {"key": "long"}, renamed_from="t", renamed_columns={"id": "key"}, dropped_columns=["note"]
)
TAKES = package(packages.table("t", {"id": "long", "note": "string"}, renamed_from="sales.t"))


@each(
    {
        "rename and drop": Change(declared(sales=NOTES), declared(sales=package(RENAMES)), Bucket, write_a_row),
        "retire": Change(declared(sales=NOTES), declared(sales=RETIRES), Bucket, write_a_row),
        "split": Change(
            declared(sales=NOTES), declared(sales=package(released=["t"]), care=TAKES), Bucket, write_a_row
        ),
        "restore": Change(
            declared(sales=RETIRES),
            declared(sales=package(packages.table("t", {"id": "long"}))),
            Bucket,
            retire_a_table,
        ),
    }
)
def test_a_declared_change_survives_any_failure(cloud, sweep, change):
    assert sweep(change, lambda bucket: bucket.contents() | parameters(cloud.rig))["s3tables"]


def in_glue(**held):
    return {name: each for name, each in lake(DESTROY | ON_GLUE, **held).items() if "Guard" not in name}


@each(
    {
        "create": Change(unguarded(**ON_GLUE), unguarded(tables=ORDERS, **ON_GLUE), GlueCatalog),
        "update": Change(
            unguarded(tables=ORDERS, tags=(("team", "a"),), **ON_GLUE),
            unguarded(tables=(table("orders", max_snapshot_age_hours=48),), tags=(("cost", "b"),), **ON_GLUE),
            GlueCatalog,
            keep_a_year,
        ),
        "delete, unused": Change(unguarded(tables=ORDERS, **DESTROY, **ON_GLUE), {}, GlueCatalog),
        "delete, with consent": Change(unguarded(tables=ORDERS, **CONSENT, **ON_GLUE), {}, GlueCatalog, write_orders),
        "rename": Change(in_glue(sales=NOTES), in_glue(sales=package(RENAMES)), GlueCatalog, write_a_row),
        "retire": Change(in_glue(sales=NOTES), in_glue(sales=RETIRES), GlueCatalog, write_a_row),
        "restore": Change(
            in_glue(sales=RETIRES),
            in_glue(sales=package(packages.table("t", {"id": "long"}))),
            GlueCatalog,
            retire_a_table,
        ),
    },
    in_long_runs=("create", "update", "delete, unused", "retire", "restore"),
)
def test_a_dataset_in_the_glue_catalog_survives_any_failure(cloud, sweep, change):
    assert sweep(change, lambda catalog: catalog.contents() | parameters(cloud.rig))["glue"]


def with_grants_by_hand(rig):
    permissions.ready_for_grants(rig, "sales", "stock")
    permissions.grant_by_hand(rig, "reader", "sales", "ALTER")


READS = grant(sales=Access.READ)


@each(
    {
        "create": Change({}, grant(sales=Access.READ, stock=Access.WRITE), with_grants_by_hand),
        "update": Change(grant(stock=Access.READ), grant(sales=Access.READ, stock=Access.WRITE), with_grants_by_hand),
        "replace": Change(READS, grant("other", sales=Access.READ), with_grants_by_hand),
        "delete": Change(READS, {}, with_grants_by_hand),
    }
)
def test_a_grant_survives_any_failure(cloud, sweep, change):
    assert sweep(change, lambda _: permissions.grants(cloud.rig))["lakeformation"]


# Only the id of a Create that answered tells a rollback what it made. A migration is never taken back once it is done.
ALL_BUT_ADMINS = ("open", "catalog", "vends", "registration", "role")


@each(
    {
        "create": Change({}, setup(), permissions.untouched, stays_if_cut_short=ALL_BUT_ADMINS),
        "adopt": Change({}, setup(), permissions.registered, stays=("vends",), stays_if_cut_short=("open",)),
        "mend": Change(
            {}, setup(), permissions.registered_to_a_deleted_role, stays=("role",), stays_if_cut_short=ALL_BUT_ADMINS
        ),
        "migrate": Change({}, setup(migrate_from_iam_mode=True), permissions.in_iam_mode, stays=ALL_BUT_ADMINS),
        "update": Change(setup(), setup("admin2"), permissions.untouched),
        "delete": Change(setup(), {}, permissions.untouched),
    }
)
def test_the_lake_formation_setup_survives_any_failure(cloud, sweep, change):
    assert sweep(change, lambda _: permissions.account(cloud.rig))["lakeformation"]


def preflight(database, executor="old", **settings):
    datasets = (PreflightDataset(dataset=SALES, database_name=database),)
    wanted = {"environment": "prod", "executor": executor, "catalog_api": CatalogApi.AWS_S3TABLES} | settings
    return {"P": PreflightProperties(datasets=datasets, **wanted)}


GLUE = {"catalog_api": CatalogApi.AWS_GLUE, "lake_formation_admin": snowflake_stack.ADMIN_ARN}


ON_VOLUME = PreflightDataset(
    dataset=replace(snowflake_stack.IN_GLUE, folder=None),
    database_name=None,
    storage_access=StorageAccess.EXTERNAL_VOLUME,
)
VOLUME_PREFLIGHT = {"P": replace(preflight(None)["P"], datasets=(ON_VOLUME,))}


def integration(**settings):
    return {"I": snowflake_stack.dataset(**settings)}


@each(
    {
        "preflight, create": Change(
            {}, preflight("SALES", roles=("ANALYST",), **GLUE), stays_if_cut_short=("DEPOT_PREFLIGHT_", "SALES")
        ),
        "preflight, update": Change(preflight(None), preflight(None, executor="new")),
        "create": Change({}, integration(glue=True, reader_roles=("ANALYST",))),
        "update": Change(integration(), integration(database_name="REVENUE", writable=True)),
        "replace": Change(integration(), integration(database_name=None)),
        "delete": Change(integration(glue=True), {}),
        "volume, create": Change({}, {"I": snowflake_stack.with_volume()}),
        "volume, update": Change(
            {"I": snowflake_stack.with_volume()}, {"I": snowflake_stack.with_volume(writable=True)}
        ),
        "volume, delete": Change({"I": snowflake_stack.with_volume()}, {}),
        "volume, preflight": Change(
            {}, VOLUME_PREFLIGHT, stays_if_cut_short=("DEPOT_PREFLIGHT_", "SALES", "volume DEPOT_PREFLIGHT_")
        ),
        "queries and masks": Change(
            {"I": narrow.with_queries({"old": '"id"'}, reader_roles=("ANALYST",))},
            {
                "I": narrow.with_queries(
                    {"new": '"id"'},
                    limited_readers={"INTERN": ("customers",)},
                    masking_policies={"customers.email": narrow.MASK},
                )
            },
        ),
    },
    in_long_runs=("volume, update",),
)
def test_the_snowflake_resources_survive_any_failure(cloud, sweep, change, monkeypatch):
    operation = cloudformation.operation
    monkeypatch.setattr(key, "parse", cache(key.parse))
    cloud.intercept_snowflake()

    def prepare(rig):
        snowflake.state = SnowflakeDouble(discovery_delay=1).state
        snowflake.catalog.folders["sales"] = snowflake_stack.IN_GLUE.folder.url
        snowflake.catalog.commit("sales", "orders")
        snowflake.sql(f"CREATE DATABASE THEIRS; GRANT CREATE EXTERNAL VOLUME ON ACCOUNT TO ROLE {snowflake.role}")
        account = snowflake_stack.Account(rig, snowflake, monkeypatch)
        if any(getattr(each, "queries", None) for each in change.after.values()):
            snowflake.catalog.commit("sales", "customers", ["email"])
            narrow.prepare(snowflake)
            account.configure(warehouse="WH")
        if any(each.lake_formation_admin for each in (change.before | change.after).values()):
            account.set_up_lake()
        monkeypatch.setattr(cloudformation, "operation", operation)
        return account

    with SnowflakeDouble() as snowflake:
        struck = sweep(replace(change, prepare=prepare), lambda it: it.contents() | permissions.grants(cloud.rig))
    assert struck["snowflake"]
