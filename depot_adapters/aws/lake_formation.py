"""Lake Formation grants on a namespace, made as a data lake admin."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from depot_adapters import aws
from depot_adapters.aws import lake_account
from depot_adapters.log import log
from depot_core import locations, names
from depot_core.access import lake_setup
from depot_core.access.lake import Given, GrantInLake, Held, RevokeInLake, Target, permissions, table_of
from depot_core.errors import Code, DepotError

_DENIED = "AccessDeniedException"


class LakeFormation:
    def __init__(self, admin_role_arn: str | None) -> None:
        """With None, it acts as the caller."""
        self._admin = admin_role_arn
        self._denials: tuple[str, ...] = (_DENIED,) if admin_role_arn else ()
        """What is waited out, since a new admin takes a moment to count."""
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
                f"data lake admin that trusts roles under {names.DEPLOY_ROLE_PATH}. "
                "If it has a path, import it by its ARN. If an Aspect moves Depot's roles, name them in "
                "trusted_principal_arns",
                code=Code.NOT_SET_UP,
            ) from error

    def account(self, bucket_arn: str) -> lake_setup.Account:
        """The account-wide state on which the Glue route to this bucket rests."""
        return aws.retry(partial(lake_account.read, self._client, self._glue, bucket_arn), settling=self._denials)

    def require_sight(self, account: lake_setup.Account) -> None:
        """Lake Formation lists only the grants that the caller may see, so only an admin can tell that one is gone."""
        caller = aws.retry(aws.client("sts").get_caller_identity)["Arn"]
        readers = (each["DataLakePrincipalIdentifier"] for each in account.settings.get("ReadOnlyAdmins", []))
        # A session's ARN has its role's name, and not its path.
        role = caller.split("/")[1] if ":assumed-role/" in caller else None
        if not any(
            arn == caller or (":role/" in arn and arn.rpartition("/")[2] == role) for arn in (*account.admins, *readers)
        ):
            problem = f"the grants are missing or hidden from {caller}, which is no data lake admin"
            fix = "run this as a data lake admin; a read-only one is enough"
            raise DepotError("Lake Formation", problem, fix=fix, code=Code.DENIED)

    def held(self, target: Target, given: Given = None) -> Held:
        """On the namespace, on all its tables, and on each single table that is `given`."""
        return {on: self._held(target, on) for on in permissions(given)}

    def apply(self, steps: Iterable[GrantInLake | RevokeInLake]) -> None:
        for step in steps:
            principal = {"DataLakePrincipalIdentifier": step.target.principal_arn}
            on = {"Principal": principal, "Resource": _resource(step.target, step.on)}
            if isinstance(step, GrantInLake):
                self._grant({**on, "Permissions": list(step.permissions)})
                if not _location(step.target).is_federated:
                    self._opt_in(on)
            else:
                # One at a time, since a permission that is gone already would fail the call for all of them.
                for permission in step.permissions:
                    self._revoke({**on, "Permissions": [permission]})

    def _held(self, target: Target, on: str) -> frozenset[str]:
        principal, resource = {"DataLakePrincipalIdentifier": target.principal_arn}, _resource(target, on)
        try:
            listing = aws.pages(
                self._client.list_permissions, "PrincipalResourcePermissions", Principal=principal, Resource=resource
            )
            return frozenset(permission for entry in listing for permission in entry["Permissions"])
        except ClientError as error:
            if table_of(on) and aws.error_code(error) == "EntityNotFoundException":
                return frozenset()
            raise

    def _grant(self, arguments: Mapping[str, Any]) -> None:
        # A new namespace, a new role and a new admin each take a moment to reach Lake Formation.
        settling = ("EntityNotFoundException", "InvalidInputException", "AccessDeniedException")
        try:
            aws.retry(lambda: self._client.grant_permissions(**arguments), settling=settling)
        except ClientError as error:
            if aws.error_code(error) not in settling:
                raise
            fix = f"deploy depot.LakeFormationSetup, or make {self._admin} a data lake admin and register S3 Tables"
            if aws.error_code(error) == "InvalidInputException":
                principal = arguments["Principal"]["DataLakePrincipalIdentifier"]
                fix = f"check that {principal} exists, and import it by its ARN if it has a path. If it is right, {fix}"
            table = arguments["Resource"].get("Table", {}).get("Name")
            if table and aws.error_code(error) == "EntityNotFoundException":
                fix = f'declare the table "{table}" in the dataset\'s package or create it, or take it out of tables='
            raise DepotError(
                "Lake Formation",
                str(error),
                fix=fix,
                code=Code.NOT_SET_UP,
            ) from error

    def _opt_in(self, on: Mapping[str, Any]) -> None:
        """A folder is registered in hybrid mode, where Lake Formation serves only the principals that opt in."""
        listing = self._client.list_lake_formation_opt_ins
        if not any(aws.pages(listing, "LakeFormationOptInsInfoList", settling=self._denials, **on)):
            aws.retry(partial(self._client.create_lake_formation_opt_in, **on), settling=self._denials)

    def _revoke(self, arguments: Mapping[str, Any]) -> None:
        call = partial(aws.retry, partial(self._client.revoke_permissions, **arguments), settling=self._denials)
        try:
            # InvalidInputException is the answer when the permission, the namespace or the principal is already gone.
            aws.unless_missing(call, "EntityNotFoundException", "InvalidInputException")
        except ClientError as error:
            # This is also said of a namespace or a catalog that is gone, and it is said to a role that is no longer an
            # admin. The principal loses its IAM rights in the same deploy, so what is left gives it nothing.
            if aws.error_code(error) != _DENIED:
                raise
            self._denials = ()  # It has not passed, so the next revoke need not wait for it.
            log("could not revoke a Lake Formation permission", level="WARN", revoke=arguments, reason=str(error))


def _location(target: Target) -> locations.Location:
    _, partition, _, _, account = target.principal_arn.split(":")[:5]
    return locations.named(target.bucket, partition, "", account)


def _resource(target: Target, on: str) -> dict[str, Any]:
    catalog, namespace = _location(target).glue_catalog_id, target.namespace
    if on == "Database":
        return {"Database": {"CatalogId": catalog, "Name": namespace}}
    which: dict[str, Any] = {"Name": table} if (table := table_of(on)) else {"TableWildcard": {}}
    return {"Table": {"CatalogId": catalog, "DatabaseName": namespace, **which}}
