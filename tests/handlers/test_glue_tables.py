"""The guard and the tables resource in the Glue catalog, which by itself protects neither a table nor its files."""

from posixpath import normpath

import pytest

from tests.faults import cloud as harness
from tests.faults.cloud import KILLED
from tests.faults.lake import CONSENT, DESTROY, ON_GLUE, GlueCatalog, parameters
from tests.faults.packages import append, everything, lake, package, table
from tests.faults.stack import Killed

clock, cloud = harness.clock, harness.cloud
ROW, RENAMED = {"id": "1"}, table("u", renamed_from="t")


def sales(*tables, policy=DESTROY, **more):
    return lake(policy | ON_GLUE, sales=package(*tables, **more))


@pytest.fixture
def catalog(cloud):
    return GlueCatalog(cloud.rig)


@pytest.fixture
def stack(cloud, catalog):
    """It has the table `t`, with one row."""
    stack = cloud.stack()
    assert stack.deploy(sales(table("t"), policy=CONSENT)) is None
    append(catalog, "sales.t", ROW)
    return stack


def cut_off(cloud, stack, call, wanted):
    """The function dies after the call, and no rollback follows."""
    name = next(name for name in wanted if name.startswith("DepotTables"))
    old, stack.status = stack.resources[name], "UPDATE_IN_PROGRESS"
    stack.deploys += 1
    cloud.strike(call, KILLED)
    with pytest.raises(Killed):
        stack.send("Update", name, wanted[name], id=old.id, old=old.properties)


def test_a_first_deploy_that_fails_leaves_no_database_and_can_be_retried(cloud, catalog):
    assert cloud.stack().deploy(sales(table("t", base_location="t")), then_fail=True)

    assert (catalog.namespaces(), parameters(cloud.rig), cloud.warnings) == (set(), {}, [])
    assert cloud.stack().deploy(sales(table("t", base_location="t"))) is None


@pytest.mark.parametrize("call", ["glue:UpdateTable", "glue:CreateTable", "glue:CreateTableOptimizer"])
def test_the_next_deploy_settles_a_rename_that_was_cut_off(cloud, catalog, stack, call):
    upkeep = catalog.upkeep("sales.t")
    cut_off(cloud, stack, call, sales(RENAMED))
    assert "sales.t" not in catalog.tables()

    assert stack.deploy(sales(RENAMED)) is None

    assert (everything(catalog), [*catalog.entries()]) == ({"sales.u": [ROW]}, ["sales.u"])
    assert catalog.upkeep("sales.u") == upkeep


@pytest.mark.parametrize("call", ["glue:UpdateTable", "glue:CreateTable"])
def test_the_old_package_never_hides_the_rows_of_a_rename_that_was_cut_off(cloud, catalog, stack, call):
    cut_off(cloud, stack, call, sales(RENAMED))

    reason = stack.deploy(sales(table("t")))

    assert [*everything(catalog).values()] == [[ROW]], reason
    assert catalog.entries().keys() == catalog.tables().keys()


def test_a_move_to_another_kind_of_location_is_told_to_copy_the_rows(catalog, stack):
    assert "declare a second dataset" in stack.deploy(lake(sales=package(table("t"))))

    assert everything(catalog) == {"sales.t": [ROW]}


def test_a_rename_does_not_depend_on_the_role_of_an_optimizer(cloud, catalog, stack):
    cloud.rig.client("iam").delete_role(RoleName="maintenance")

    assert stack.deploy(sales(RENAMED)) is None

    assert (everything(catalog), [*catalog.entries()]) == ({"sales.u": [ROW]}, ["sales.u"])
    assert "an optimizer is lost" in str(cloud.warnings)


def test_a_retained_table_is_usable_although_its_rename_was_cut_off(cloud, catalog, stack):
    assert stack.deploy(sales(table("t"), policy={})) is None
    cut_off(cloud, stack, "glue:UpdateTable", sales(RENAMED, policy={}))

    assert stack.destroy() is None

    assert everything(catalog) == {"sales.t": [ROW]}


def test_a_commit_just_before_the_entry_is_closed_moves_with_the_table(cloud, catalog, stack):
    cloud.strike("glue:UpdateTable", lambda: append(catalog, "sales.t", {"id": "2"}))

    assert stack.deploy(sales(RENAMED)) is None

    assert everything(catalog) == {"sales.u": [ROW, {"id": "2"}]}


def test_a_rename_gives_way_to_a_table_that_takes_the_name_meanwhile(cloud, catalog, stack):
    cloud.strike("glue:CreateTable", lambda: catalog.make_table("sales", "u"))

    assert "another table has taken the name" in stack.deploy(sales(RENAMED))

    assert everything(catalog) == {"sales.t": [ROW], "sales.u": []}


def test_a_new_table_never_gets_the_folder_of_a_renamed_or_retired_one(cloud, catalog):
    stack = cloud.stack()
    assert stack.deploy(sales(table("t", base_location="t"), table("v"))) is None
    moved = table("u", renamed_from="t", base_location="t")
    assert stack.deploy(sales(moved, table("t"), retired=["v"])) is None
    assert len(set(catalog.tables().values())) == 3
    assert stack.deploy(sales(table("t"), retired=["u", "v"])) is None

    assert "overlaps the folder of" in stack.deploy(
        sales(table("t"), table("w", base_location="t/w"), retired=["u", "v"])
    )


def test_a_purge_takes_the_tables_files_and_then_the_databases(cloud, catalog, stack):
    assert stack.deploy(sales(table("v"), retired=["t"], policy=CONSENT)) is None
    append(catalog, "sales.v", ROW)

    assert stack.destroy() is None

    assert (catalog.namespaces(), catalog.files(), cloud.warnings) == (set(), set(), [])


@pytest.mark.parametrize("inside", ["", "/data", "/data/hive", "/.."])
def test_a_purge_spares_a_hive_table_its_files_and_its_database(catalog, stack, inside):
    folder = normpath(catalog.tables()["sales.t"].split("/", 3)[3] + inside)
    catalog.make_hive_table("sales", "hive", folder)
    before = catalog.entries()["sales.hive"]

    assert stack.destroy() is None

    assert catalog.entries() == {"sales.hive": before}
    assert f"{folder}/hive.csv" in catalog.files()


def test_a_purge_spares_the_files_outside_the_datasets_folder(catalog, stack):
    catalog.make_table("sales", "stray", "lake/sales_2/stray")
    theirs = {key for key in catalog.files() if "stray" in key}

    assert stack.destroy() is None

    assert catalog.files() == theirs != set()


def test_without_consent_a_table_with_rows_keeps_its_database(catalog, stack):
    assert stack.deploy(sales(table("t"), table("unused"))) is None

    assert stack.destroy()

    assert everything(catalog) == {"sales.t": [ROW]}


def test_a_table_that_comes_just_before_the_deletion_keeps_its_database(cloud, catalog, stack):
    cloud.strike("glue:DeleteTable", lambda: catalog.make_table("sales", "late"))

    stack.destroy()

    assert [*catalog.tables()] == ["sales.late"]


def test_a_rollback_keeps_a_new_database_that_has_got_a_hive_table(cloud, catalog):
    cloud.strike("glue:TagResource", lambda: catalog.make_hive_table("sales", "hive", "lake/sales/hive"))

    assert cloud.stack().deploy(sales(table("t")), then_fail=True)

    assert [*catalog.entries()] == ["sales.hive"]


@pytest.mark.parametrize("wanted", [table("hive"), table("v", renamed_from="hive"), table("hive", renamed_from="t")])
def test_a_package_cannot_claim_a_hive_table(catalog, stack, wanted):
    catalog.make_hive_table("sales", "hive", "lake/sales/hive")
    before = catalog.entries()

    assert "not Iceberg" in stack.deploy(sales(wanted))

    assert catalog.entries() == before


def test_retiring_the_name_of_a_hive_table_leaves_it_alone(catalog, stack):
    catalog.make_hive_table("sales", "hive", "lake/sales/hive")
    before = catalog.entries()

    stack.deploy(sales(table("t"), retired=["hive"]))

    assert catalog.entries() == before
