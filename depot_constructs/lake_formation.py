"""The account-wide state that the Glue route needs, and the catalog that Athena needs without it."""

from collections.abc import Sequence

from aws_cdk import CfnResource, RemovalPolicy
from aws_cdk import aws_iam as iam
from constructs import Construct, DependencyGroup

from depot_constructs import config, nag, policies, resources
from depot_constructs.checks import Checks
from depot_constructs.lambda_function import Function, Hosting
from depot_constructs.policies import Statement, allow
from depot_constructs.registry import Site
from depot_runtime.core import lake_setup, names
from depot_runtime.core.errors import DepotError
from depot_runtime.core.names import GLUE_CATALOG
from depot_runtime.core.payloads import LAKE_FORMATION_TYPE, LakeFormationProperties

_DATA_ACTIONS = [
    f"s3tables:{action}"
    for action in (
        *("CreateTableBucket", "GetTableBucket", "DeleteTableBucket"),
        *("CreateNamespace", "GetNamespace", "ListNamespaces", "DeleteNamespace"),
        *("CreateTable", "GetTable", "ListTables", "RenameTable", "DeleteTable"),
        *("GetTableMetadataLocation", "UpdateTableMetadataLocation", "GetTableData", "PutTableData"),
    )
]
_READ_SETTINGS = ["lakeformation:GetDataLakeSettings", "lakeformation:DescribeResource"]
_GRANT = ["lakeformation:GrantPermissions", "lakeformation:RevokePermissions", "lakeformation:ListPermissions"]
_CHANGE_SETTINGS = [
    "lakeformation:PutDataLakeSettings",
    "lakeformation:RegisterResource",
    "lakeformation:RegisterResourceWithPrivilegedAccess",
    "lakeformation:UpdateResource",
    "lakeformation:DeregisterResource",
]


class LakeFormationSetup(Construct):
    """Sets up Lake Formation for S3 Tables, once for each account and region. It adopts whatever already exists.

    Args:
        trusted_principal_arns: The roles that may assume `admin_role`; `*` is a wildcard. Left out, every role whose
            path is /depot/deploy/, which is where Depot's custom resource functions are.
        migrate_from_iam_mode: Go ahead in an account that uses S3 Tables in IAM mode. Everyone who reaches tables
            through Glue then needs Lake Formation grants, and no rollback undoes that.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        trusted_principal_arns: Sequence[str] | None = None,
        migrate_from_iam_mode: bool = False,
    ) -> None:
        super().__init__(scope, id)
        path, site = self.node.path, Site.of(self)
        _claim_catalog(site, path, "LakeFormationSetup")
        migrate = config.flag(migrate_from_iam_mode, "migrate_from_iam_mode", path)
        trusted = [site.arn("iam", f"role{names.DEPLOY_ROLE_PATH}*")]
        if trusted_principal_arns is not None:
            trusted = list(config.sequence(trusted_principal_arns, "trusted_principal_arns", path))
            if not trusted:
                raise DepotError(path, "trusted_principal_arns is empty", fix="name a role, or leave it out")

        catalogs = [site.arn("glue", "catalog"), site.arn("glue", f"catalog/{GLUE_CATALOG}")]
        below = [site.arn("glue", f"{kind}/{GLUE_CATALOG}/*") for kind in ("catalog", "database", "table")]
        self._admin_role = self._role(
            site,
            "Admin",
            iam.AccountRootPrincipal().with_conditions({"ArnLike": {"aws:PrincipalArn": trusted}}),
            [
                allow(_READ_SETTINGS + _GRANT, ["*"]),
                allow(["glue:GetCatalog", "glue:GetDatabase", "glue:GetTable", "glue:GetTables"], catalogs + below),
            ],
            deletion="Delete",
            name=names.LAKE_FORMATION_ADMIN_PREFIX + site.region,
        )
        buckets = site.arn("s3tables", "bucket/*")
        service = iam.ServicePrincipal(
            "lakeformation.amazonaws.com", conditions={"StringEquals": {"aws:SourceAccount": site.account}}
        )
        registration_role = self._role(
            site,
            "Registration",
            service,
            [
                allow(["s3tables:ListTableBuckets"], ["*"]),
                allow(_DATA_ACTIONS, [buckets]),
                allow(
                    ["kms:Decrypt", "kms:GenerateDataKey"],
                    [site.arn("kms", "key/*")],
                    {"StringLike": {"kms:EncryptionContext:aws:s3:arn": buckets}},
                ),
            ],
            # The registration outlives the stack, and so must its role. Only a rollback undoes it.
            deletion="Retain" if migrate else "RetainExceptOnCreate",
        )
        if registration_role.assume_role_policy:
            session = iam.PolicyStatement(principals=[service], actions=["sts:SetContext", "sts:SetSourceIdentity"])
            registration_role.assume_role_policy.add_statements(session)
        function = Function(
            site,
            "DepotLakeFormationFunction",
            handler="lake_formation",
            hosting=Hosting(),
            statements=[
                policies.describe_stacks(site),
                allow(_READ_SETTINGS + _CHANGE_SETTINGS, ["*"]),
                allow([f"glue:{verb}Catalog" for verb in ("Get", "Create", "Update", "Delete")], catalogs),
                allow(["glue:PassConnection"], [*catalogs, site.arn("glue", "connection/aws:s3tables")]),
                allow(["iam:GetRole"], [site.arn("iam", "role/*")]),
                # Mending an adopted registration passes its role again.
                allow(
                    ["iam:PassRole"],
                    [site.arn("iam", "role/*")],
                    {"StringEquals": {"iam:PassedToService": "lakeformation.amazonaws.com"}},
                ),
            ],
        )
        resource = resources.custom_resource(
            site,
            "DepotLakeFormationSetup",
            at=(self, "Resource"),
            type=LAKE_FORMATION_TYPE,
            token=function.service_token(),
            properties=LakeFormationProperties(
                admin_role_arn=self._admin_role.role_arn,
                registration_role_arn=registration_role.role_arn,
                function_role_arn=function.role.role_arn,
                migrate_from_iam_mode=migrate,
            ),
        )
        Checks.of(site).all.add(resource)
        _setup(site).add(resource)
        site.place.once("lake formation site", lambda: site)

    @property
    def admin_role(self) -> iam.IRole:
        """`depot-lake-formation-admin-<region>`: it can grant and read settings, but not change them."""
        return self._admin_role

    def _role(
        self,
        site: Site,
        id: str,
        trusted: iam.IPrincipal,
        statements: list[Statement],
        *,
        deletion: str,
        name: str | None = None,
    ) -> iam.Role:
        role = iam.Role(
            self,
            f"{id}Role",
            role_name=name,
            assumed_by=trusted,
            inline_policies={"Depot": iam.PolicyDocument.from_json(policies.document(statements))},
        )
        resource = resources.default_child(role)
        resource.override_logical_id(f"DepotLakeFormation{id}Role")
        resource.add_override("DeletionPolicy", deletion)
        resource.add_override("UpdateReplacePolicy", "Delete" if deletion == "Delete" else "Retain")
        nag.acknowledge_wildcards(role, site, statements)
        return role


class GlueCatalog(Construct):
    """The Glue catalog `s3tablescatalog` in IAM mode, through which Athena finds S3 Tables without Lake Formation.

    One serves the whole account and region, so it stays when the construct is removed.
    """

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        site = Site.of(self)
        _claim_catalog(site, self.node.path, "GlueCatalog")
        everyone = [{"Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}, "Permissions": ["ALL"]}]
        catalog = CfnResource(
            self,
            "Resource",
            type="AWS::Glue::Catalog",
            properties={
                "Name": GLUE_CATALOG,
                "FederatedCatalog": lake_setup.federation(site.arn("s3tables", "bucket/*")),
                **dict.fromkeys(lake_setup.DEFAULT_PERMISSIONS, everyone),
            },
        )
        catalog.override_logical_id("DepotGlueCatalog")
        catalog.apply_removal_policy(RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE)


def default_admin_arn(site: Site) -> str:
    return site.arn("iam", f"role/{names.LAKE_FORMATION_ADMIN_PREFIX}{site.region}")


def wait_for_setup(site: Site, resource: CfnResource) -> None:
    """Waits for the stage's LakeFormationSetup, if it has one, whether that is declared earlier or later."""
    resource.node.add_dependency(_setup(site))


def _setup(site: Site) -> DependencyGroup:
    return site.place.once("lake formation", DependencyGroup)


def _claim_catalog(site: Site, path: str, what: str) -> None:
    fix = "keep one LakeFormationSetup or one GlueCatalog for each account and region"
    site.place.claim("catalog", path, f"the Glue catalog of {what}", fix=fix)
