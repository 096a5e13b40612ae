"""Lake Formation grants on a namespace, made as a data lake admin."""

from collections.abc import Mapping
from typing import Any

from botocore.exceptions import ClientError

from depot_runtime.adapters import aws, lake_account
from depot_runtime.core import lake_setup, names
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import Access

_ON_DATABASE = {Access.WRITE: ("CREATE_TABLE", "DESCRIBE"), Access.DROP: ("CREATE_TABLE", "DESCRIBE")}
# Lake Formation vends credentials for writing only under ALL. IAM then decides whether tables can be dropped.
_ON_TABLES = {Access.READ: ("DESCRIBE", "SELECT")}


def permissions(access: Access | None) -> dict[str, frozenset[str]]:
    """What an access level needs on the namespace ("Database") and on all its tables ("Table")."""
    if access is None:
        return {"Database": frozenset(), "Table": frozenset()}
    return {
        "Database": frozenset(_ON_DATABASE.get(access, ("DESCRIBE",))),
        "Table": frozenset(_ON_TABLES.get(access, ("ALL",))),
    }


class LakeFormation:
    def __init__(self, admin_role_arn: str | None) -> None:
        """With None, it acts as the caller."""
        self._admin = admin_role_arn
        if admin_role_arn is None:
            self._client, self._glue = aws.client("lakeformation"), aws.client("glue")
            return
        try:
            self._client, self._glue = aws.client_as(admin_role_arn, "lakeformation", "glue")
        except ClientError as error:
            if aws.error_code(error) != "AccessDenied":  # STS says this of a missing role too.
                raise
            raise DepotError(
                "Lake Formation",
                f"Depot cannot assume the admin role {admin_role_arn} ({aws.error_code(error)})",
                fix="add depot.LakeFormationSetup to this account and region, or pass as lake_formation_admin a "
                f"data lake admin that trusts roles under {names.DEPLOY_ROLE_PATH}",
            ) from error

    def account(self, bucket_arn: str) -> lake_setup.Account:
        """The account-wide state on which the Glue route to this bucket rests."""
        return lake_account.read(self._client, self._glue, bucket_arn)

    def held(self, principal_arn: str, bucket: str, namespace: str) -> dict[str, frozenset[str]]:
        """What the principal holds, in the shape of `permissions`."""
        return {
            kind: self._held(principal_arn, resource)
            for kind, resource in _resources(principal_arn, bucket, namespace).items()
        }

    def change(
        self, principal_arn: str, bucket: str, namespace: str, *, want: Access | None, before: Access | None = None
    ) -> None:
        """Grants what `want` needs, and revokes what only `before` needed. Safe to repeat."""
        for kind, resource in _resources(principal_arn, bucket, namespace).items():
            needed = permissions(want)[kind]
            target = {"Principal": {"DataLakePrincipalIdentifier": principal_arn}, "Resource": resource}
            for surplus in sorted(permissions(before)[kind] - needed):
                self._revoke({**target, "Permissions": [surplus]})
            if needed:
                self._grant({**target, "Permissions": sorted(needed)})

    def _held(self, principal_arn: str, resource: Mapping[str, Any]) -> frozenset[str]:
        principal = {"DataLakePrincipalIdentifier": principal_arn}
        listing = aws.pages(
            self._client.list_permissions, "PrincipalResourcePermissions", Principal=principal, Resource=resource
        )
        return frozenset(permission for entry in listing for permission in entry["Permissions"])

    def _grant(self, arguments: Mapping[str, Any]) -> None:
        # A new namespace, a new role and a new admin each take a moment to reach Lake Formation.
        settling = ("EntityNotFoundException", "InvalidInputException", "AccessDeniedException")
        try:
            aws.retry(lambda: self._client.grant_permissions(**arguments), settling=settling)
        except ClientError as error:
            if aws.error_code(error) not in settling:
                raise
            raise DepotError(
                "Lake Formation",
                str(error),
                fix=f"deploy depot.LakeFormationSetup, or make {self._admin} a data lake admin and register S3 Tables",
            ) from error

    def _revoke(self, arguments: Mapping[str, Any]) -> None:
        # InvalidInputException is the answer when the permission, the namespace or the principal is already gone.
        aws.unless_missing(
            lambda: self._client.revoke_permissions(**arguments), "EntityNotFoundException", "InvalidInputException"
        )


def _resources(principal_arn: str, bucket: str, namespace: str) -> dict[str, dict[str, Any]]:
    catalog = names.glue_catalog_id(principal_arn.split(":")[4], bucket)
    return {
        "Database": {"Database": {"CatalogId": catalog, "Name": namespace}},
        "Table": {"Table": {"CatalogId": catalog, "DatabaseName": namespace, "TableWildcard": {}}},
    }
