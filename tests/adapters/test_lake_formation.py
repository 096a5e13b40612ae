"""Grants against the rig, since moto's Lake Formation cannot revoke what was granted twice."""

from itertools import permutations

import pytest
from botocore.exceptions import ClientError

from depot_adapters.aws.lake_formation import LakeFormation
from depot_core.access.lake import Target, permissions, plan
from depot_core.errors import DepotError
from depot_core.stored.properties import Access
from tests.faults import cloud as harness
from tests.faults.permissions import BUCKETS, ready_for_grants, role

clock, cloud = harness.clock, harness.cloud
TARGET = Target(role("reader"), "lake", "sales")


@pytest.fixture
def lake(cloud):
    ready_for_grants(cloud.rig, "sales", "stock")
    return LakeFormation(role("admin"))


def test_any_access_becomes_any_other_exactly_and_on_one_namespace(lake):
    for before, want in permutations([None, *Access], 2):
        lake.apply(plan(TARGET, want=before))
        for _ in range(2):
            lake.apply(plan(TARGET, want=want, before=before))

        assert lake.held(TARGET) == permissions(want)
        assert lake.held(Target(role("reader"), "lake", "stock")) == permissions(None)
        lake.apply(plan(TARGET, want=None, before=want))


def test_reading_gets_nothing_that_writes():
    assert permissions(Access.READ) == {"Database": {"DESCRIBE"}, "Table": {"DESCRIBE", "SELECT"}}


def test_a_role_that_is_no_admin_is_named(cloud, lake):
    cloud.rig.client("lakeformation").put_data_lake_settings(DataLakeSettings={"DataLakeAdmins": []})

    with pytest.raises(DepotError, match=f"make {role('admin')} a data lake admin"):
        lake.apply(plan(TARGET, want=Access.READ))


def test_a_buckets_own_registration_counts_for_that_bucket_alone(cloud, lake):
    own = BUCKETS.replace("*", "lake")
    cloud.rig.client("lakeformation").register_resource(ResourceArn=own, RoleArn=role("other"))

    assert LakeFormation(None).account(own).registration["RoleArn"] == role("other")
    assert LakeFormation(None).account(f"{own}-2").registration is None


def test_an_outage_is_not_taken_for_a_missing_admin(cloud, monkeypatch):
    def assume_role(**_):
        raise harness.client_error("ServiceUnavailable", 503)

    monkeypatch.setattr(cloud.rig.client("sts"), "assume_role", assume_role)

    with pytest.raises(ClientError):
        LakeFormation(role("admin"))
