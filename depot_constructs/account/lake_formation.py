"""The account-wide state that the Glue route needs."""

from collections.abc import Sequence

from aws_cdk import aws_iam as iam
from constructs import Construct

from depot_constructs._cdk import nag, resources
from depot_constructs._cdk.site import Site
from depot_constructs.functions.function import Function, Hosting, describe_stacks, read_own_events
from depot_core import names, validate
from depot_core.errors import DepotError
from depot_core.locations.statements import CatalogRights, Statement, allow, document
from depot_core.stored.properties import LAKE_FORMATION_TYPE, LakeFormationProperties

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
        claim_catalog(site, path, "LakeFormationSetup")
        migrate = validate.flag(migrate_from_iam_mode, f"{path}, migrate_from_iam_mode")
        trusted = [site.arn("iam", f"role{names.DEPLOY_ROLE_PATH}*")]
        if trusted_principal_arns is not None:
            trusted = list(validate.sequence(trusted_principal_arns, f"{path}, trusted_principal_arns"))
            if not trusted:
                raise DepotError(path, "trusted_principal_arns is empty", fix="name a role, or leave it out")

        catalog = CatalogRights(site.arn)
        self._admin_role = self._role(
            site,
            "Admin",
            iam.AccountRootPrincipal().with_conditions({"ArnLike": {"aws:PrincipalArn": trusted}}),
            [
                allow(_READ_SETTINGS + _GRANT, ["*"]),
                *catalog.to_read(),
            ],
            deletion="Delete",
            name=names.LAKE_FORMATION_ADMIN_PREFIX + site.region,
        )
        service = iam.ServicePrincipal(
            "lakeformation.amazonaws.com", conditions={"StringEquals": {"aws:SourceAccount": site.account}}
        )
        registration_role = self._role(
            site,
            "Registration",
            service,
            catalog.to_vend(),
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
                describe_stacks(site),
                read_own_events(),
                allow(_READ_SETTINGS + _CHANGE_SETTINGS, ["*"]),
                *catalog.to_manage(),
                allow(["iam:GetRole"], [site.arn("iam", "role/*")]),
                # Mending an adopted registration passes its role again.
                allow(
                    ["iam:PassRole"],
                    [site.arn("iam", "role/*")],
                    {"StringEquals": {"iam:PassedToService": ["lakeformation.amazonaws.com", "glue.amazonaws.com"]}},
                ),
            ],
        )
        resource = resources.custom_resource(
            site,
            "DepotLakeFormationSetup",
            at=(self, "Resource"),
            type=LAKE_FORMATION_TYPE,
            repair=site.repair.everything,
            token=function.service_token,
            properties=LakeFormationProperties(
                admin_role_arn=self._admin_role.role_arn,
                registration_role_arn=registration_role.role_arn,
                function_role_arn=function.role.role_arn,
                migrate_from_iam_mode=migrate,
            ),
        )
        site.checks.resources.insert(0, resource)
        site.place.lake_formation.add(resource)
        site.place.lake_formation_site = site
        site.place.admin_role = resources.role_resource(self._admin_role)
        site.place.admin_trusts_by_path = trusted_principal_arns is None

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
            inline_policies={"Depot": iam.PolicyDocument.from_json(document(statements))},
        )
        if (resource := resources.role_resource(role)) is None:
            raise DepotError(
                self.node.path,
                "iam.Role.customize_roles stops CDK from creating the set-up's roles",
                fix="call customize_roles only on stacks that have no LakeFormationSetup, or set up Lake Formation "
                "yourself and pass your admin role as Environment(lake_formation_admin=...)",
            )
        resource.override_logical_id(f"DepotLakeFormation{id}Role")
        resource.add_override("DeletionPolicy", deletion)
        resource.add_override("UpdateReplacePolicy", "Delete" if deletion == "Delete" else "Retain")
        nag.acknowledge_wildcards(role, site, statements)
        return role


def default_admin_arn(site: Site) -> str:
    return site.arn("iam", f"role/{names.LAKE_FORMATION_ADMIN_PREFIX}{site.region}")


def require_paths(site: Site, function: Function, admin_arn: str) -> None:
    """Fails synth if an Aspect moves a role so that the function can no longer assume the set-up's admin role."""

    def check() -> None:
        if (admin := site.place.admin_role) and admin.path not in (None, "/"):
            fix = "pass the moved role as Environment(lake_formation_admin=iam.Role.from_role_arn(...))"
            raise _moved(admin, "/", "Depot computes this role's ARN", fix)
        role = resources.role_resource(function.role)
        if site.place.admin_trusts_by_path and role and role.path != names.DEPLOY_ROLE_PATH:
            fix = "name the moved roles in LakeFormationSetup(trusted_principal_arns=...)"
            raise _moved(role, names.DEPLOY_ROLE_PATH, "the Lake Formation admin role trusts only that path", fix)

    if admin_arn == default_admin_arn(site):
        site.finishing.add(check)


def _moved(role: iam.CfnRole, path: str, why: str, fix: str) -> DepotError:
    problem = f'an Aspect changes the role\'s path from "{path}" to "{role.path}", but {why}'
    return DepotError(role.node.path, problem, fix=f"make the Aspect skip this role, or {fix}")


def claim_catalog(site: Site, path: str, what: str) -> None:
    fix = "keep one LakeFormationSetup or one GlueCatalog for each account and region"
    site.place.glue_catalogs.claim(site.target, path, f"the Glue catalog of {what}", fix=fix)
