import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam

import depot_constructs as depot
from depot_constructs import DepotError, testing
from depot_core import names
from tests.constructs.builders import Lake, resources


def build(value, aliases=("orders", "clicks")):
    """The first two datasets are granted to a role each, from another stack."""
    app = testing.app({} if value is None else {"depot:repair": value})
    stack, jobs = cdk.Stack(app, "Lake"), cdk.Stack(app, "Jobs")
    lake = Lake(stack, snowflake={}, lake_formation_admin=depot.LakeFormationSetup(stack, "Setup").admin_role)
    for number, alias in enumerate(aliases):
        dataset = lake.dataset(f"Dataset{number}", alias, s3tables={"namespace_name": f"n{number}"})
        dataset.grant_read(iam.Role(jobs, f"Role{number}", assumed_by=iam.AccountRootPrincipal()))
    return {f"{each.node.id}/{id}": resource for each in (stack, jobs) for id, resource in resources(each).items()}


def take_marks(found):
    return {
        id: each["Properties"].pop("Repair") for id, each in found.items() if "Repair" in each.get("Properties", {})
    }


def repaired_namespaces(found):
    tables = [found[id]["Properties"] for id in take_marks(found) if found[id]["Type"] == "Custom::DepotTables"]
    return sorted(each["Declaration"]["Dataset"]["Namespace"] for each in tables)


def test_all_gives_every_custom_resource_one_fresh_value_and_changes_nothing_else():
    plain, first, second = build(None), build("all"), build("all")

    marks, later = take_marks(first), take_marks(second)

    custom = {id for id, resource in plain.items() if resource["Type"].startswith("Custom::Depot")}
    assert marks.keys() == {id for id in custom if "WaitForBucketName" not in id}  # That one has nothing to mend.
    assert len({*marks.values()}) == 1
    assert {*marks.values()} != {*later.values()}
    assert first == plain


def test_an_alias_repairs_that_dataset_its_grants_and_the_preflight():
    found = build("orders")

    marked = [found[id] for id in take_marks(found)]

    kinds = ["Grant", "RenameGuard", "SnowflakeIntegration", "SnowflakePreflight", "Tables"]
    assert sorted(resource["Type"] for resource in marked) == [f"Custom::Depot{kind}" for kind in kinds]
    assert all("n0" in str(resource["Properties"]) for resource in marked)


def test_a_list_takes_ids_spaces_and_either_encoding_of_an_accent():
    id = names.dataset_id("prod", "depot-prod-data", "n0")

    assert repaired_namespaces(build(f" {id} , cafe\u0301,", ("a,b", "caf\u00e9", "all"))) == ["n0", "n1"]


def test_a_name_may_belong_to_any_stage_and_an_unknown_one_gets_the_nearest_alias():
    def synth(value):
        app = testing.app({"depot:repair": value})
        for alias in ("orders", "clicks"):
            stage = cdk.Stage(app, alias)
            Lake(cdk.Stack(stage, "Lake")).dataset(name=alias)
            stage.synth()  # As a pipeline does, before the next stage exists.
        return app.synth()

    assert synth("clicks")
    with pytest.raises(RuntimeError, match=r'no dataset .* "klicks". Fix: did you mean "clicks"'):
        synth("orders,klicks")


@pytest.mark.parametrize("value", ["", " , ", True, 7, ["orders"]])
def test_a_value_that_names_nothing_is_refused(value):
    with pytest.raises(DepotError, match="depot:repair=all"):
        build(value)
