"""The Lake Formation set-up, on the accounts that it may meet."""

import pytest

from tests.faults import cloud as harness
from tests.faults import permissions
from tests.faults.cloud import REFUSED
from tests.faults.permissions import account, role, setup
from tests.faults.stack import INVENTED_ID

clock, cloud = harness.clock, harness.cloud


def prepared(cloud, prepare=permissions.untouched):
    prepare(cloud.rig)
    return cloud.stack(), account(cloud.rig)


def test_it_supplies_every_prerequisite_and_keeps_other_admins_and_settings(cloud):
    stack, before = prepared(cloud)

    assert stack.deploy(setup()) is None

    now = account(cloud.rig)
    assert (now["admins"], now["settings"]) == ({"owner", "admin"}, before["settings"])
    assert (now["open"], now["vends"], now["role"]) == (True, "True", "registration")
    assert now["registration"]["WithFederation"]


def test_a_duplicate_event_changes_nothing(cloud):
    stack, _ = prepared(cloud)
    stack.deploy(setup())
    before = account(cloud.rig)

    stack.send("Create", "Setup", setup()["Setup"])

    assert account(cloud.rig) == before


def test_it_adopts_a_registration_and_a_catalog(cloud):
    stack, before = prepared(cloud, permissions.registered)

    assert stack.deploy(setup()) is None
    assert account(cloud.rig) == before | {"admins": {"owner", "admin"}, "open": True, "vends": "True"}


def test_it_keeps_an_admin_who_is_added_while_it_works(cloud):
    stack, _ = prepared(cloud)
    lake = cloud.rig.client("lakeformation")

    def add_admin():
        settings = lake.get_data_lake_settings()["DataLakeSettings"]
        settings["DataLakeAdmins"].append({"DataLakePrincipalIdentifier": role("admin2")})
        lake.put_data_lake_settings(DataLakeSettings=settings)

    cloud.strike("glue:CreateCatalog", add_admin)
    stack.deploy(setup())

    assert account(cloud.rig)["admins"] == {"owner", "admin", "admin2"}


def test_iam_mode_is_refused_and_left_as_it_is(cloud):
    stack, before = prepared(cloud, permissions.in_iam_mode)

    assert "migrate_from_iam_mode=True" in stack.deploy(setup())
    assert account(cloud.rig) == before


def test_iam_mode_is_left_when_it_is_told_to(cloud):
    stack, _ = prepared(cloud, permissions.in_iam_mode)

    assert stack.deploy(setup(migrate_from_iam_mode=True)) is None

    now = account(cloud.rig)
    assert (now["role"], now["catalog"]["Description"]) == ("registration", "Made by hand")
    assert now["catalog"]["CreateTableDefaultPermissions"] == now["catalog"]["CreateDatabaseDefaultPermissions"] == []


def test_a_migration_that_fails_gives_iam_mode_back(cloud):
    stack, before = prepared(cloud, permissions.in_iam_mode)
    cloud.strike("glue:UpdateCatalog", harness.FAILED_LATE)

    assert stack.deploy(setup(migrate_from_iam_mode=True))
    assert account(cloud.rig) == before


def test_a_registration_whose_role_is_gone_is_mended(cloud):
    stack, before = prepared(cloud, permissions.registered_to_a_deleted_role)

    assert stack.deploy(setup()) is None
    assert (account(cloud.rig)["role"], account(cloud.rig)["registration"]) == ("registration", before["registration"])


def test_a_delete_keeps_the_registration_and_leaves_no_dead_admin(cloud):
    stack, _ = prepared(cloud)
    stack.deploy(setup())
    before = account(cloud.rig)

    assert stack.destroy() is None
    assert account(cloud.rig) == before | {"admins": {"owner"}}


def test_a_rollback_takes_back_all_that_a_first_deploy_made(cloud):
    stack, before = prepared(cloud)
    stack.deploy(setup(), then_fail=True)

    assert account(cloud.rig) == before


def test_a_delete_ignores_an_id_that_it_did_not_issue(cloud):
    stack, _ = prepared(cloud)
    stack.deploy(setup())
    stack.send("Delete", "Setup", setup()["Setup"], id=INVENTED_ID)

    assert "admin" in account(cloud.rig)["admins"]


def test_someone_elses_dead_admin_is_named_and_not_removed(cloud):
    stack, before = prepared(cloud)
    cloud.rig.client("iam").delete_role(RoleName="owner")

    reason = stack.deploy(setup())

    assert reason.startswith("Fix: remove any deleted role")
    assert role("owner") in reason
    assert account(cloud.rig) == before


def test_the_rollback_of_a_cancelled_create_leaves_no_dead_admin(cloud):
    stack, _ = prepared(cloud)
    cloud.strike("glue:CreateCatalog", harness.KILLED)

    assert stack.deploy(setup()) == "cancelled"
    assert account(cloud.rig)["admins"] == {"owner"}


def test_a_create_that_cannot_give_up_being_an_admin_does_so_when_it_undoes(cloud):
    stack, _ = prepared(cloud, permissions.registered)
    cloud.strike("glue:UpdateCatalog", lambda: cloud.strike("lakeformation:PutDataLakeSettings", REFUSED))

    assert stack.deploy(setup())
    assert account(cloud.rig)["admins"] == {"owner"}


def test_a_new_admin_role_takes_the_place_of_the_old(cloud):
    stack, _ = prepared(cloud)
    stack.deploy(setup())

    assert stack.deploy(setup("admin2")) is None
    assert account(cloud.rig)["admins"] == {"owner", "admin2"}


@pytest.mark.parametrize("fails", ["itself", "later"])
def test_a_rollback_keeps_a_registration_that_was_only_mended(cloud, fails):
    stack, before = prepared(cloud, permissions.registered_to_a_deleted_role)
    if fails == "itself":
        cloud.strike("glue:CreateCatalog", REFUSED)

    assert stack.deploy(setup(), then_fail=True)
    assert account(cloud.rig) == before | {"role": "registration"}
