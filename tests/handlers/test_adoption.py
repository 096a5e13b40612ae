"""An ADOPTED dataset: what it keeps, what it guards, and the switches to and from it."""

from dataclasses import replace

import pytest

from tests.faults import cloud as harness
from tests.faults.lake import CONSENT, DESTROY, Bucket, Dataset, parameters, table, template

clock, cloud = harness.clock, harness.cloud
ADOPTED = Dataset(adopted=True, tables=(table("orders"),))
MANAGED = replace(ADOPTED, adopted=False)


@pytest.fixture
def bucket(cloud):
    """With an empty namespace, which nothing but Depot's rules keeps from being deleted."""
    made = Bucket(cloud.rig)
    made.make_namespace("sales")
    return made


def test_it_gets_its_tables_and_they_outlive_it(cloud, bucket):
    stack = cloud.stack()

    assert stack.deploy(template(ADOPTED)) is None
    assert parameters(cloud.rig).keys() == {ADOPTED.pin_name, ADOPTED.record_name}
    assert stack.destroy() is None

    assert (list(bucket.tables()), parameters(cloud.rig)) == (["sales.orders"], {})


def test_a_rollback_leaves_even_an_empty_namespace(cloud, bucket):
    assert cloud.stack().deploy(template(Dataset(adopted=True)), then_fail=True)

    assert (bucket.namespaces(), parameters(cloud.rig)) == ({"sales"}, {})


def test_its_namespace_must_exist(cloud, bucket):
    assert "correct namespace_name" in cloud.stack().deploy(template(replace(ADOPTED, namespace="slaes")))


@pytest.mark.parametrize("also", [{}, {"path": "Moved"}])
def test_it_cannot_be_pointed_at_another_namespace(cloud, bucket, also):
    bucket.make_namespace("other")
    stack = cloud.stack()
    stack.deploy(template(ADOPTED))

    assert "leave its tables behind" in stack.deploy(template(replace(ADOPTED, namespace="other", **also)))


@pytest.mark.parametrize("before", [MANAGED, replace(MANAGED, external=True)], ids=["managed", "external"])
def test_a_switch_takes_one_deploy_and_rolls_back(cloud, before):
    bucket, stack = Bucket(cloud.rig), cloud.stack()
    if before.external:
        bucket.make_namespace("sales")
    stack.deploy(template(before))
    tables, stored = bucket.tables(), parameters(cloud.rig)

    assert stack.deploy(template(ADOPTED), then_fail=True) == "a later resource failed"
    assert (parameters(cloud.rig), cloud.warnings) == (stored, [])
    assert stack.deploy(template(ADOPTED)) is None

    assert parameters(cloud.rig)[ADOPTED.record_name]["Declaration"]["Management"] == "ADOPTED"
    assert (bucket.tables(), ADOPTED.pin_name in parameters(cloud.rig)) == (tables, True)


@pytest.mark.parametrize("policy", [DESTROY, CONSENT])
def test_a_switch_under_destroy_is_refused(cloud, policy):
    bucket, stack = Bucket(cloud.rig), cloud.stack()
    stack.deploy(template(replace(MANAGED, **policy)))

    assert "the switch to ADOPTED would delete it" in stack.deploy(template(ADOPTED))
    assert list(bucket.tables()) == ["sales.orders"]


@pytest.mark.parametrize("path", ["Sales", "Moved"])
@pytest.mark.parametrize("before", [[], [ADOPTED], [Dataset(external=True)]], ids=["new", "adopted", "external"])
def test_the_guard_refuses_to_manage_a_namespace_that_its_stack_did_not_make(cloud, bucket, before, path):
    stack = cloud.stack()
    stack.deploy(template(*before))
    stored = parameters(cloud.rig)

    assert 'set namespace_management="ADOPTED"' in stack.deploy(template(replace(MANAGED, path=path)))
    assert parameters(cloud.rig) == stored


@pytest.mark.parametrize("adopts", ["stock", "sales"], ids=["the upgraded dataset", "a new one"])
def test_an_adoption_waits_for_the_upgrade_from_release_1(cloud, bucket, adopts):
    stack, old = cloud.stack(), Dataset("Stock", "stock", "stock", release=None)
    stack.deploy(template(old))
    stored, upgraded = parameters(cloud.rig), replace(old, release=ADOPTED.release)
    both = template(upgraded, ADOPTED) if adopts == "sales" else template(replace(upgraded, adopted=True))

    assert "deploy the upgrade alone first" in stack.deploy(both)
    assert parameters(cloud.rig) == stored
    assert stack.deploy(template(upgraded)) is None
    assert stack.deploy(both) is None
