"""A deploy stays under the account's Lambda quota, in whatever order CloudFormation works."""

import graphlib

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs

import depot_constructs as depot
from tests.constructs.builders import Lake, resources


def most_at_once(found):
    """The most custom resources of which none waits for another. By Dilworth's theorem, a matching counts them."""
    earlier = {}
    for id in graphlib.TopologicalSorter({id: each.get("DependsOn", []) for id, each in found.items()}).static_order():
        direct = set(found[id].get("DependsOn", []))
        earlier[id] = direct.union(*(earlier[other] for other in direct))
    custom, follower = {id for id, each in found.items() if each["Type"].startswith("Custom::")}, {}

    def chain(id, tried):
        for other in (earlier[id] & custom) - tried:
            tried.add(other)
            if other not in follower or chain(follower[other], tried):
                follower[other] = id
                return True
        return False

    return len(custom) - sum(chain(id, set()) for id in custom)


@pytest.mark.parametrize(("options", "count", "most"), [({}, 24, 20), ({"lambda_concurrency_quota": 10}, 9, 4)])
def test_checks_datasets_and_grants_share_the_quota(options, count, most):
    lake = Lake(snowflake={}, **options)
    for number in range(count):
        external = {"namespace_management": "EXTERNAL", "namespace_name": f"n{number}"} if number % 9 == 1 else None
        dataset = lake.dataset(f"D{number}", f"d{number}", s3tables=external)
        dataset.grant_read(iam.Role.from_role_name(lake.stack, f"R{number}", f"r{number}"))
    depot.LakeFormationSetup(lake.stack, "Setup")

    assert most_at_once(lake.resources()) == most


def test_a_dataset_may_wait_for_one_that_is_declared_later():
    lake = Lake(snowflake={}, lambda_concurrency_quota=5)
    own = lake.location("Own", table_bucket_name="own")
    datasets = [lake.dataset(f"D{n}", f"d{n}", location=own if n == 2 else lake.lake) for n in range(9)]
    queue = sqs.Queue(lake.stack, "Queue")
    queue.node.add_dependency(datasets[7])
    datasets[0].node.add_dependency(datasets[4])
    datasets[1].node.add_dependency(queue)
    own.node.add_dependency(datasets[8])

    assert most_at_once(lake.resources()) == 2


def test_a_stack_that_has_only_grants_is_bounded_too():
    lake = Lake(snowflake={}, lambda_concurrency_quota=5)
    dataset, jobs = lake.dataset(), cdk.Stack(lake.app, "Jobs")
    for number in range(4):
        dataset.grant_read(iam.Role(jobs, f"R{number}", assumed_by=iam.AccountRootPrincipal()))

    assert most_at_once(resources(jobs)) == 2
