"""`cdk deploy --no-rollback` and `--express` leave a failed stack as it is, and every way on from there works."""

from aws_cdk import aws_iam as iam

from tests.deploy.apps import Platform, buckets, count_rows, namespaces, package, write_row
from tests.deploy.snowflake_app import ORDERS, Project, everything


def deploy(rig, app, *options):
    """Through a change set, as the command does by default."""
    return rig.cdk("deploy", "--app", app.synth().directory, "--require-approval", "never", *options)


def lake(name="orders", *, id_type="long", added=False, fail=False):
    built = Platform()
    dataset = built.dataset(name=name, package=package(t={"id": id_type}))
    dataset.grant_read(iam.Role(built.stack, "Reader", role_name="reader", assumed_by=iam.AccountRootPrincipal()))
    if added:
        dataset = built.dataset("Added", "added", package=package(t={"id": "long"}))
    if fail:
        built.fail_after(dataset)
    return built.app


def test_in_express_mode_a_failure_loses_nothing_and_blocks_no_retry(rig):
    rig.configure(skip_sleeps=True)
    assert deploy(rig, lake(fail=True), "--express").status == "CREATE_FAILED"
    assert (rig.destroy(lake(), "--express").status, buckets(rig)) == ("DELETE_COMPLETE", [])
    assert deploy(rig, lake(fail=True), "--express").status == "CREATE_FAILED"
    assert deploy(rig, lake(), "--express").status == "UPDATE_COMPLETE"
    write_row(rig, "orders.t")

    assert "keep the namespace_name" in deploy(rig, lake("renamed"), "--express").reason
    assert count_rows(rig, "orders.t", f"arn:aws:iam::{rig.account}:role/reader") == 1

    refused = deploy(rig, lake(id_type="string", added=True), "--express")
    assert "cannot change from long to string" in refused.reason
    assert (refused.status, namespaces(rig)) == ("UPDATE_FAILED", ["added", "orders"])
    assert (rig.deploy(lake(), "--express").status, namespaces(rig)) == ("UPDATE_COMPLETE", ["orders"])
    assert count_rows(rig, "orders.t") == 1


def test_a_first_deploy_goes_on_after_an_outage_and_one_rollback_undoes_two_failed_updates(rig, snowflake):
    project = Project(rig, snowflake, config={"reader_roles": ["ANALYST"]})
    snowflake.go_unreachable(at="LINKED_CATALOG")
    assert deploy(rig, project.app(), "--no-rollback").status == "CREATE_FAILED"
    snowflake.heal()
    assert deploy(rig, project.app(), "--no-rollback").status == "UPDATE_COMPLETE"
    before = everything(rig, snowflake)

    changed = project.with_config(reader_roles=["LOADER"], database_name="REVENUE").but(fails_last=True)
    assert deploy(rig, changed.app(), "--no-rollback").status == "UPDATE_FAILED"
    snowflake.go_unreachable(at="^GRANT")
    assert (
        "cannot be reached" in deploy(rig, changed.with_config(reader_roles=["PUBLIC"]).app(), "--no-rollback").reason
    )
    snowflake.heal()

    assert rig.cdk("rollback", "--app", project.app().synth().directory).status == "UPDATE_ROLLBACK_COMPLETE"
    assert (snowflake.readable("ANALYST"), snowflake.readable("LOADER")) == ({ORDERS}, set())
    assert everything(rig, snowflake) == before
