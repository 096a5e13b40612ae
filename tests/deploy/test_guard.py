"""The rename guard, through the real cdk command. Comments give rows of the table in docs/reference/namespaces.md."""

from constructs import Construct

from tests.deploy.apps import (
    BUCKET,
    DESTROY,
    Platform,
    buckets,
    count_rows,
    deployed,
    namespaces,
    one_dataset,
    package,
    parameters,
    refused,
    tables,
    write_row,
)


def create_namespace(rig, name):
    rig.client("s3tables").create_namespace(tableBucketARN=BUCKET, namespace=[name])


def test_no_kind_of_rename_gets_through(rig):
    deployed(rig, one_dataset())
    pins = parameters(rig, "pins")

    # 1, with a new dataset beside it: the refusal must not leave that one's namespace retained.
    both = Platform()
    both.dataset("Added", "added")
    both.dataset(namespace="renamed")
    refused(rig, both.app, 'Fix: keep the namespace_name "orders"', "EXTERNAL", '"orders" to "renamed"', "retained")
    refused(rig, one_dataset(name="sales"), '"orders" to "sales"')  # 2
    refused(rig, one_dataset(platform={"table_bucket_name": "other"}), '"depot-prod-data" to "other"')  # 4
    refused(rig, one_dataset(platform={"environment": "live"}), '"prod" to "live"')  # 4
    refused(rig, one_dataset("Moved", namespace="renamed"), '"orders" to "renamed"')  # 6
    other_app = one_dataset(namespace="renamed", platform={"stack": "Other", "table_bucket_arn": BUCKET})
    refused(rig, other_app, "stack Lake holds this alias")  # 9
    assert parameters(rig, "pins") == pins

    rig.client("ssm").delete_parameter(Name=next(iter(pins)))
    refused(rig, one_dataset(namespace="renamed"), '"orders" to "renamed"')  # 8
    assert parameters(rig, "pins") == pins
    assert (buckets(rig), namespaces(rig)) == (["depot-prod-data"], ["orders"])


def test_a_new_alias_or_construct_path_replaces_nothing_and_stays_guarded(rig):
    def moved(**options):
        platform = Platform()
        dataset = platform.dataset("Sales", "sales", scope=Construct(platform.stack, "Team"), **options)
        return platform, dataset

    def state():
        return {r.logical_id: r.physical_id for r in rig.resources("Lake") if "RenameGuard" not in r.type}

    deployed(rig, one_dataset())
    pins, before = parameters(rig, "pins"), state()
    refused(rig, one_dataset(name="sales", namespace="orders", fail=True))  # 7, after 3
    assert parameters(rig, "pins") == pins
    refused(rig, one_dataset("Moved", fail=True))  # 7, after 5
    assert parameters(rig, "pins") == pins

    deployed(rig, one_dataset(name="sales", namespace="orders"))  # 3
    assert [pin["Alias"] for pin in parameters(rig, "pins").values()] == ["sales"]
    deployed(rig, moved(namespace="orders")[0].app)  # 5
    assert [len(pin["Holders"]) for pin in parameters(rig, "pins").values()] == [1]
    assert state() == before
    refused(rig, moved()[0].app, '"orders" to "sales"')

    assert rig.destroy(one_dataset()).ok  # 12
    assert (parameters(rig, "pins"), parameters(rig, "datasets"), namespaces(rig)) == ({}, {}, ["orders"])


def test_a_switch_to_external_never_loses_a_table(rig):
    deployed(rig, one_dataset(removal_policy=DESTROY, auto_delete_tables=True))
    write_row(rig, "orders.lines")
    create_namespace(rig, "legacy")

    refused(rig, one_dataset(external=True, namespace="legacy"), "without auto_delete_tables")  # 10
    refused(rig, one_dataset(external=True, namespace="orders"), "RETAIN first")  # 11
    renamed = {"environment": "live", "table_bucket_arn": BUCKET}
    refused(rig, one_dataset(external=True, namespace="orders", platform=renamed), "RETAIN first")  # 11

    deployed(rig, one_dataset())
    before = rig.client("s3tables").list_tables(tableBucketARN=BUCKET)["tables"]
    deployed(rig, one_dataset(external=True, namespace="orders"))  # 11
    assert rig.client("s3tables").list_tables(tableBucketARN=BUCKET)["tables"] == before
    assert (count_rows(rig, "orders.lines"), parameters(rig, "pins")) == (1, {})


def test_a_destroyed_stack_comes_back_as_its_refusal_says_and_is_guarded_again(rig):
    lines = package(lines={"id": "long"})
    deployed(rig, one_dataset(package=lines))
    write_row(rig, "orders.lines")
    assert rig.destroy(one_dataset()).ok

    refused(rig, one_dataset(package=lines), 'namespace_management="ADOPTED"', f'table_bucket_arn="{BUCKET}"')
    adopted = {"s3tables": {"namespace_management": "ADOPTED"}, "platform": {"table_bucket_arn": BUCKET}}
    deployed(rig, one_dataset(package=package(lines={"id": "long"}, returns={"id": "long"}), **adopted))
    refused(rig, one_dataset(name="sales", **adopted), '"orders" to "sales"')

    assert (tables(rig, "orders"), count_rows(rig, "orders.lines")) == (["lines", "returns"], 1)


def test_an_old_namespace_follows_its_deployed_policy_when_its_dataset_leaves_it(rig):
    before = Platform()
    before.dataset("Kept", "kept")
    before.dataset("Empty", "empty", removal_policy=DESTROY, package=package(unused={"id": "long"}))
    before.dataset("Written", "written", removal_policy=DESTROY, package=package(lines={"id": "long"}))
    before.dataset("Removed", "removed")
    deployed(rig, before.app)
    write_row(rig, "written.lines")

    after = Platform()
    for name in ("kept", "empty", "written"):
        create_namespace(rig, f"new_{name}")
        after.dataset(name.title(), name, external=True, namespace=f"new_{name}")  # 10, and 12 for the fourth
    deployed(rig, after.app)

    assert namespaces(rig) == ["kept", "new_empty", "new_kept", "new_written", "removed", "written"]
    assert (tables(rig, "written"), count_rows(rig, "written.lines")) == (["lines"], 1)
    assert parameters(rig, "pins") == {}
    records = parameters(rig, "datasets").values()
    assert {record["Declaration"]["Management"] for record in records} == {"EXTERNAL"}
