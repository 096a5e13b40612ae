"""The account-wide state of Lake Formation and Glue."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from botocore.exceptions import ClientError

from depot_adapters import aws
from depot_core import locations
from depot_core.access import lake_setup
from depot_core.errors import Code, DepotError
from depot_core.locations.statements import GLUE_CATALOG

_GONE = "EntityNotFoundException"
_NEW_ROLE = ("InvalidInputException", "AccessDeniedException")
"""What Lake Formation and Glue answer until a new role, or a new admin, has reached them."""


def read(lake_formation: Any, glue: Any, bucket_arn: str) -> lake_setup.Account:
    """`bucket_arn` may end in `*`. A bucket's own registration counts when there is none for all buckets."""
    settings = aws.retry(lake_formation.get_data_lake_settings)["DataLakeSettings"]
    if not locations.at(bucket_arn).is_federated:
        return lake_setup.Account(settings=settings, registration=None, catalog=None, federated=False)
    return lake_setup.Account(
        settings=settings,
        registration=_registration(lake_formation, bucket_arn.rpartition("/")[0] + "/*")
        or _registration(lake_formation, bucket_arn),
        catalog=(aws.unless_missing(lambda: glue.get_catalog(CatalogId=GLUE_CATALOG), _GONE) or {}).get("Catalog"),
    )


def change_settings(
    *, add: Collection[str] = (), remove: Collection[str] = (), full_table_access: bool | None = None
) -> None:
    """Adds and removes admins. The call replaces all settings, so each attempt starts from a fresh read."""
    client = aws.client("lakeformation")

    def attempt() -> None:
        have = client.get_data_lake_settings()["DataLakeSettings"]
        admins = [admin["DataLakePrincipalIdentifier"] for admin in have.get("DataLakeAdmins", [])]
        kept = [{"DataLakePrincipalIdentifier": arn} for arn in dict.fromkeys([*admins, *add]) if arn not in remove]
        want = {**have, "DataLakeAdmins": kept}
        if full_table_access is not None:
            want["AllowFullTableExternalDataAccess"] = full_table_access
        if want != {"DataLakeAdmins": [], **have}:
            client.put_data_lake_settings(DataLakeSettings=want)

    try:
        aws.retry(attempt, settling=_NEW_ROLE)
    except ClientError as error:
        if aws.error_code(error) != "InvalidInputException":
            raise
        fix = "remove any deleted role from Lake Formation's administrators, and leave room for two more among the 30"
        raise DepotError("LakeFormationSetup", str(error), fix=fix, code=Code.SERVICE) from error


def put_registration(arguments: Mapping[str, Any], *, exists: bool) -> None:
    client = aws.client("lakeformation")
    if exists:
        aws.retry(lambda: client.update_resource(**arguments), settling=_NEW_ROLE)
    else:
        _create(lambda: client.register_resource(**arguments, WithPrivilegedAccess=True))


def put_catalog(catalog: Mapping[str, Any], *, exists: bool) -> None:
    glue = aws.client("glue")
    if exists:
        aws.retry(lambda: glue.update_catalog(CatalogId=GLUE_CATALOG, CatalogInput=catalog), settling=_NEW_ROLE)
    else:
        _create(lambda: glue.create_catalog(Name=GLUE_CATALOG, CatalogInput=catalog))


def deregister(buckets_arn: str) -> None:
    aws.unless_missing(lambda: aws.client("lakeformation").deregister_resource(ResourceArn=buckets_arn), _GONE)


def delete_catalog() -> None:
    aws.unless_missing(lambda: aws.client("glue").delete_catalog(CatalogId=GLUE_CATALOG), _GONE)


def is_gone(role_arn: str) -> bool:
    name = role_arn.rpartition("/")[2]
    return aws.unless_missing(lambda: aws.client("iam").get_role(RoleName=name), "NoSuchEntity") is None


def _create(call: Callable[[], object]) -> None:
    # It already exists when an earlier attempt took effect and its answer was lost.
    aws.unless_missing(lambda: aws.retry(call, settling=_NEW_ROLE), "AlreadyExistsException")


def _registration(lake_formation: Any, arn: str) -> dict[str, Any] | None:
    answer = aws.unless_missing(lambda: lake_formation.describe_resource(ResourceArn=arn), _GONE)
    return dict(answer["ResourceInfo"]) if answer else None
