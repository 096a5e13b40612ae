"""The account-wide prerequisites of the Glue route, and which of them are missing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from depot_runtime.core.names import GLUE_CATALOG
from depot_runtime.core.payloads import PreflightCheck

DEFAULT_PERMISSIONS = ("CreateDatabaseDefaultPermissions", "CreateTableDefaultPermissions")


@dataclass(frozen=True, kw_only=True)
class Account:
    """As GetDataLakeSettings, DescribeResource and GetCatalog give them."""

    settings: Mapping[str, Any]
    registration: Mapping[str, Any] | None
    catalog: Mapping[str, Any] | None

    @property
    def admins(self) -> list[str]:
        return [admin["DataLakePrincipalIdentifier"] for admin in self.settings.get("DataLakeAdmins", [])]

    @property
    def in_iam_mode(self) -> bool:
        """Whether people reach S3 Tables through the catalog by IAM alone, which registering would end."""
        return self.registration is None and any((self.catalog or {}).get(key) for key in DEFAULT_PERMISSIONS)


def problems(account: Account, admin_arn: str | None, skip: Collection[PreflightCheck] = ()) -> list[str]:
    """What stands between this account and vended credentials. `LakeFormationSetup` mends each."""
    found = []
    if admin_arn is not None and admin_arn not in account.admins:
        found.append(f"{admin_arn} is not a data lake admin")
    if account.catalog is None:
        found.append(f"the Glue catalog {GLUE_CATALOG} does not exist")
    if PreflightCheck.LAKE_FORMATION_MODE not in skip:
        if account.in_iam_mode:
            found.append("the account uses S3 Tables in IAM mode, which vends no credentials")
        elif account.registration is None:
            found.append("table buckets are not registered with Lake Formation")
        elif not account.registration.get("WithFederation"):
            found.append("table buckets are registered without federation")
    if PreflightCheck.FULL_TABLE_ACCESS not in skip:
        if not account.settings.get("AllowFullTableExternalDataAccess"):
            found.append("the data lake setting AllowFullTableExternalDataAccess is off")
        if account.catalog is not None and account.catalog.get("AllowFullTableExternalDataAccess") != "True":
            found.append(f"AllowFullTableExternalDataAccess is off on the catalog {GLUE_CATALOG}")
    return found
