"""A deploy that fails late leaves nothing that would stop the same code next time."""

import pytest

from depot_core.stored.properties import BucketProperties
from tests.faults import cloud as harness
from tests.faults.lake import Bucket, Dataset, bucket_arn, parameters, table, template

clock, cloud = harness.clock, harness.cloud
SALES = template(Dataset(tables=(table("orders"),)))
LAKE = {"Bucket": BucketProperties(bucket="lake", bucket_arn=bucket_arn())}


def buckets(cloud):
    return [each["name"] for each in cloud.rig.client("s3tables").list_table_buckets()["tableBuckets"]]


def test_a_rollback_removes_the_namespace_that_its_deploy_made(cloud):
    bucket, stack = Bucket(cloud.rig), cloud.stack()

    assert stack.deploy(SALES, then_fail=True)

    assert (bucket.namespaces(), parameters(cloud.rig), cloud.warnings) == (set(), {}, [])
    assert stack.deploy(SALES) is None


def test_a_namespace_that_was_written_to_meanwhile_stays(cloud):
    bucket = Bucket(cloud.rig)
    cloud.strike("s3tables:ListTagsForResource", lambda: bucket.write("sales", "orders"))

    assert cloud.stack().deploy(SALES, then_fail=True)

    assert list(bucket.tables()) == ["sales.orders"]


def test_an_empty_namespace_that_was_there_before_stays(cloud):
    bucket = Bucket(cloud.rig)
    bucket.make_namespace("sales")

    assert "already exists" in cloud.stack().deploy(SALES)

    assert bucket.namespaces() == {"sales"}


@pytest.mark.parametrize("change", [{"path": "Moved"}, {"alias": "revenue"}, {"tags": (("team", "a"),)}])
def test_no_later_rollback_removes_it(cloud, change):
    bucket, stack = Bucket(cloud.rig), cloud.stack()
    assert stack.deploy(template(Dataset())) is None

    assert stack.deploy(template(Dataset(**change)), then_fail=True)
    assert stack.destroy() is None

    assert bucket.namespaces() == {"sales"}


@pytest.mark.parametrize(
    ("existed", "namespaces", "stays"), [(False, [], False), (False, ["theirs"], True), (True, [], True)]
)
def test_a_rollback_removes_only_an_empty_bucket_that_its_deploy_made(cloud, existed, namespaces, stays):
    stack, bucket = cloud.stack(), existed and Bucket(cloud.rig)
    physical_id = stack.send("Create", "Bucket", LAKE["Bucket"])
    bucket = bucket or Bucket(cloud.rig)
    for name in namespaces:
        bucket.make_namespace(name)
    stack.send("Delete", "Bucket", LAKE["Bucket"], id=physical_id)
    assert buckets(cloud) == ["lake"]

    stack.status = "ROLLBACK_IN_PROGRESS"
    stack.send("Delete", "Bucket", LAKE["Bucket"], id=physical_id)

    assert buckets(cloud) == ["lake"] * stays
    assert cloud.stack("Retry").deploy(LAKE) is None
    assert (sum(cloud.clock.pauses) > 600, parameters(cloud.rig)) == (not stays, {})
