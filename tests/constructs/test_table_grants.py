"""`tables=` on a grant, as synth and `depot check` see it."""

import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam

import depot_constructs as depot
from depot_constructs import DepotError, testing
from tests.cli.apps import package, run, run_json
from tests.constructs.builders import Lake, actions, resources

ID = {"id": "long"}
SALES = package(orders=ID, refunds=ID)
RENAMED = depot.Package(
    name="sales",
    version="2",
    tables=[depot.Table(name="orders", columns=ID), depot.Table(name="returns", renamed_from="refunds", columns=ID)],
)


def lake(package=SALES, **options):
    stack = cdk.Stack(testing.app(**options), "Lake")
    made = Lake(stack, lake_formation_admin=iam.Role.from_role_name(stack, "Admin", "admin"))
    role = iam.Role(stack, "Etl", role_name="etl", assumed_by=iam.AccountRootPrincipal())
    return made, made.dataset(package=package), role


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([], "the list is empty"),
        ("orders", "is not a list"),
        (["order"], 'declares no table "order".*orders, refunds'),
        (["*"], "tables"),
        ([cdk.Aws.REGION], "token"),
    ],
)
def test_tables_that_would_grant_nothing_or_too_much_are_refused(tables, message):
    _, dataset, role = lake()

    with pytest.raises(DepotError, match=message):
        dataset.grant_read(role, tables=tables)


def test_a_writer_of_one_table_cannot_create_another():
    made, dataset, role = lake(package=None)
    dataset.grant_write(role, tables=["made_by_spark"])

    allowed = actions(made.only("AWS::IAM::ManagedPolicy"))

    assert {"s3tables:PutTableData", "glue:UpdateTable"} <= allowed
    assert not any(action.endswith(("CreateTable", "DeleteTable")) for action in allowed)
    assert made.only("Custom::DepotGrant")["Properties"]["Tables"] == {"sales_orders": {"made_by_spark": "WRITE"}}


def test_many_tables_are_spread_over_policies():
    made, dataset, role = lake(package=None)
    names = [f"table_{n:03}" for n in range(90)]
    dataset.grant_read(role, tables=names)

    policies = [json.dumps(each) for each in resources(made.stack, "AWS::IAM::ManagedPolicy").values()]

    assert len(policies) > 1
    assert all(sum(f'"{name}"' in policy for policy in policies) == 1 for name in names)


@pytest.mark.parametrize(
    ("before", "after", "package", "lost"),
    [
        (None, ["orders"], SALES, ["it can no longer read the tables other than orders through IAM"]),
        (["orders", "refunds"], ["orders"], SALES, ['it can no longer read the table "refunds" through IAM']),
        (["orders"], None, SALES, []),
        (["refunds"], ["refunds"], RENAMED, []),
        (["refunds"], ["returns"], RENAMED, []),
    ],
)
def test_check_shows_just_the_tables_that_a_grantee_loses(before, after, package, lost, tmp_path, monkeypatch):
    def app(name, tables, package):
        made, dataset, role = lake(package, outdir=str(tmp_path / name))
        dataset.grant_read(role, tables=tables)
        return made.app.synth().directory

    monkeypatch.chdir(tmp_path)
    run("check", "--app", app("before", before, SALES), "--accept")

    _, answer = run_json("check", "--app", app("after", after, package))

    assert [finding["problem"] for finding in answer["findings"]] == [f"etl: {each}" for each in lost]
