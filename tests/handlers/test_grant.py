"""The grant resource, in the situations that a deploy on the rig cannot stage."""

import pytest

from depot_runtime.core.payloads import Access
from tests.faults import cloud as harness
from tests.faults.cloud import KILLED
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
