"""Deploys that must leave an account as they found it."""

import aws_cdk as cdk
import pytest

from depot_constructs import testing
from tests.deploy.apps import Platform, deployed, refused


def test_an_assembly_that_skipped_bundling_fails_before_it_changes_anything(rig):
    def lake(app):
        platform = Platform(app=app)
        platform.dataset()
        return app

    deployed(rig, lake(cdk.App()))

    result = rig.deploy(lake(testing.app()))

    assert (result.ok, result.events) == (False, ()), result
    assert "cdk synth" in result.output


def test_a_first_deploy_that_rolls_back_removes_the_catalog_and_the_registration(rig):
    platform = Platform(lake_formation=True)
    platform.fail_after(platform.stack.node.find_child("LakeFormation"))

    refused(rig, platform.app)

    assert rig.client("lakeformation").list_resources()["ResourceInfoList"] == []
    with pytest.raises(rig.client("glue").exceptions.EntityNotFoundException):
        rig.client("glue").get_catalog(CatalogId="s3tablescatalog")
