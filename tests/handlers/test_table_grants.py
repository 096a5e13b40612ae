"""The grant resource, for grants on single tables."""

import pyarrow
import pytest

from depot_constructs.access.lake_formation_grants import LIMIT
from depot_core.stored import codec, records
from depot_core.stored.claims import Claim
from depot_core.stored.properties import Access
from tests.faults import cloud as harness
from tests.faults.lake import bucket_arn, parameters
from tests.faults.permissions import grant, grants, ready_for_grants

clock, cloud = harness.clock, harness.cloud
SEES, READS = {"reader sales": ["DESCRIBE"]}, ["DESCRIBE", "SELECT"]


def on(**tables):
    return grant(tables={"sales": tables})


@pytest.fixture
def stack(cloud):
    ready_for_grants(cloud.rig, "sales")
    for name in ("orders", "people"):
        cloud.rig.iceberg(bucket_arn("lake")).create_table(("sales", name), pyarrow.schema([("id", pyarrow.int64())]))
    return cloud.stack()


def test_narrowing_to_a_table_revokes_the_wildcard_and_a_rollback_brings_it_back(cloud, stack):
    stack.deploy(grant(sales=Access.WRITE))
    before = grants(cloud.rig)

    stack.deploy(on(orders=Access.WRITE), then_fail=True)
    assert grants(cloud.rig) == before

    assert stack.deploy(on(orders=Access.WRITE)) is None
    assert grants(cloud.rig) == SEES | {"reader sales.orders": ["ALL"]}


def test_a_stack_that_stops_leaves_what_another_grants_on_the_same_namespace(cloud, stack):
    other = cloud.stack("Other")
    stack.deploy(on(orders=Access.READ))
    other.deploy(on(orders=Access.READ, people=Access.READ))

    other.destroy()
    assert grants(cloud.rig) == SEES | {"reader sales.orders": READS}

    other.deploy(on(people=Access.READ))
    stack.destroy()
    assert grants(cloud.rig) == SEES | {"reader sales.people": READS}
    assert (other.destroy(), grants(cloud.rig), parameters(cloud.rig)) == (None, {}, {})


def test_a_table_that_another_stack_grants_during_a_revoke_stays(cloud, stack):
    stack.deploy(on(orders=Access.READ))
    both = on(orders=Access.READ, people=Access.READ)
    cloud.strike("lakeformation:RevokePermissions", lambda: cloud.stack("Other").deploy(both))

    assert stack.destroy() is None

    assert grants(cloud.rig) == SEES | {"reader sales.orders": READS, "reader sales.people": READS}


def test_a_missing_table_fails_with_its_name_and_leaves_nothing(cloud, stack):
    assert 'declare the table "typo"' in stack.deploy(on(orders=Access.READ, typo=Access.READ))
    assert grants(cloud.rig) == {}


def test_as_many_grants_as_synth_allows_fit_their_parameter():
    (most,) = on(**{f"t{n}": Access.WRITE for n in range(LIMIT - 1)}).values()

    assert len(codec.dumps(Claim.of("x" * 256, most))) <= records.VALUE_LIMIT
