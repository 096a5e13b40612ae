"""The grant resource, in the situations that a deploy on the rig cannot stage."""

import json

import pytest

from depot_core.stored.properties import Access
from tests.faults import cloud as harness
from tests.faults.cloud import KILLED
from tests.faults.lake import parameters
from tests.faults.permissions import grant, grant_by_hand, grants, ready_for_grants, role
from tests.faults.stack import INVENTED_ID

clock, cloud = harness.clock, harness.cloud
READS = grant(sales=Access.READ)
HELD = {"reader sales": ["DESCRIBE"], "reader sales.*": ["DESCRIBE", "SELECT"]}


@pytest.fixture
def stack(cloud):
    ready_for_grants(cloud.rig, "sales", "stock")
    return cloud.stack()


def test_a_duplicate_event_gives_the_same_id_and_the_same_grants(cloud, stack):
    ids = {stack.send("Create", "Grant", READS["Grant"]) for _ in range(2)}

    assert (ids, grants(cloud.rig)) == ({f"depot-grant:1:lake:{role('reader')}"}, HELD)


def test_less_access_revokes_the_rest_and_spares_other_permissions(cloud, stack):
    grant_by_hand(cloud.rig, "reader", "stock", "ALTER")
    stack.deploy(grant(sales=Access.WRITE, stock=Access.READ))

    assert stack.deploy(READS) is None
    assert grants(cloud.rig) == HELD | {"reader stock.*": ["ALTER"]}


def test_a_delete_ignores_an_id_that_it_did_not_issue(cloud, stack):
    stack.deploy(READS)
    stack.send("Delete", "Grant", READS["Grant"], id=INVENTED_ID)

    assert grants(cloud.rig) == HELD


def test_a_delete_succeeds_when_the_grantee_is_gone(cloud, stack):
    stack.deploy(READS)
    cloud.rig.client("iam").delete_role(RoleName="reader")

    assert stack.destroy() is None


def test_grants_that_crowd_each_other_are_tried_again(cloud, stack):
    cloud.rig.fail("lakeformation:GrantPermissions", "ConcurrentModificationException", times=12)

    assert stack.deploy(READS) is None
    assert grants(cloud.rig) == HELD


def test_a_namespace_that_never_appears_fails_the_create_and_leaves_nothing(cloud, stack):
    assert "Fix: deploy depot.LakeFormationSetup" in stack.deploy(grant(sales=Access.READ, typo=Access.READ))
    assert grants(cloud.rig) == {}


def test_without_an_admin_the_reason_says_how_to_get_one(cloud):
    assert "Fix: add depot.LakeFormationSetup" in cloud.stack().deploy(READS)


def test_the_rollback_of_a_cancelled_create_revokes(cloud, stack):
    cloud.strike("lakeformation:GrantPermissions", KILLED)

    assert stack.deploy(READS) == "cancelled"
    assert grants(cloud.rig) == {}


def test_a_new_grantee_keeps_nothing_when_its_update_never_answers(cloud, stack):
    stack.deploy(READS)
    cloud.strike("lakeformation:GrantPermissions", KILLED)

    assert stack.deploy(grant("other", sales=Access.READ)) == "cancelled"
    assert grants(cloud.rig) == HELD


def test_a_grant_that_moves_to_a_new_resource_is_not_revoked_by_the_old_one(cloud, stack):
    stack.deploy(READS)

    assert stack.deploy({"Moved": READS["Grant"]}) is None

    assert grants(cloud.rig) == HELD


@pytest.mark.parametrize("ending", ["destroyed", "narrowed", "rolled back"])
def test_of_two_stacks_that_grant_the_same_the_last_one_revokes(cloud, stack, ending):
    other, more = cloud.stack("Other"), grant(sales=Access.WRITE, stock=Access.READ)
    stack.deploy(READS)

    other.deploy(more, then_fail=ending == "rolled back")
    if ending == "narrowed":
        other.deploy(grant())
    elif ending == "destroyed":
        other.destroy()

    assert grants(cloud.rig) == HELD
    assert (stack.destroy(), grants(cloud.rig), parameters(cloud.rig)) == (None, {}, {})


def test_a_grant_that_another_stack_makes_during_a_revoke_stays(cloud, stack):
    stack.deploy(READS)
    cloud.strike("lakeformation:RevokePermissions", lambda: cloud.stack("Other").deploy(READS))

    assert stack.destroy() is None

    assert grants(cloud.rig) == HELD


@pytest.mark.parametrize("gone", ["the role", "its rank"])
def test_a_delete_succeeds_once_the_set_up_is_gone(cloud, stack, gone):
    stack.deploy(READS)
    cloud.rig.client("lakeformation").put_data_lake_settings(DataLakeSettings={"DataLakeAdmins": []})
    if gone == "the role":
        cloud.rig.client("iam").delete_role_policy(RoleName="admin", PolicyName="own")
        cloud.rig.client("iam").delete_role(RoleName="admin")

    assert (stack.destroy(), parameters(cloud.rig)) == (None, {})
    assert cloud.warnings


def test_a_role_that_was_imported_by_name_is_granted_under_its_real_path(cloud, stack):
    trust = {
        "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "glue.amazonaws.com"}}]
    }
    cloud.rig.client("iam").create_role(
        RoleName="glue", Path="/service-role/", AssumeRolePolicyDocument=json.dumps(trust)
    )

    assert stack.deploy(grant("glue", sales=Access.READ)) is None

    assert grants(cloud.rig) == {who.replace("reader", "glue"): held for who, held in HELD.items()}
    assert (stack.destroy(), grants(cloud.rig)) == (None, {})
