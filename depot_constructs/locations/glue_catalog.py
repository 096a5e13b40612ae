"""The catalog that Athena needs in an account without Lake Formation."""

from aws_cdk import CfnResource, RemovalPolicy
from constructs import Construct

from depot_constructs._cdk.site import Site
from depot_constructs.account.lake_formation import claim_catalog
from depot_core.access import lake_setup
from depot_core.locations.statements import GLUE_CATALOG, CatalogRights


class GlueCatalog(Construct):
    """The Glue catalog `s3tablescatalog` in IAM mode, through which Athena finds S3 Tables without Lake Formation.

    One serves the whole account and region, so it stays when the construct is removed.
    """

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        site = Site.of(self)
        claim_catalog(site, self.node.path, "GlueCatalog")
        everyone = [{"Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}, "Permissions": ["ALL"]}]
        catalog = CfnResource(
            self,
            "Resource",
            type="AWS::Glue::Catalog",
            properties={
                "Name": GLUE_CATALOG,
                "FederatedCatalog": lake_setup.federation(CatalogRights(site.arn).buckets),
                **dict.fromkeys(lake_setup.DEFAULT_PERMISSIONS, everyone),
            },
        )
        catalog.override_logical_id("DepotGlueCatalog")
        catalog.apply_removal_policy(RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE)
