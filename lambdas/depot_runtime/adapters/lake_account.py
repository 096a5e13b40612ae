"""Reads the account-wide state of Lake Formation and Glue."""

from typing import Any

from depot_runtime.adapters import aws
from depot_runtime.core import lake_setup, names

_GONE = "EntityNotFoundException"


def read(lake_formation: Any, glue: Any, bucket_arn: str) -> lake_setup.Account:
    """`bucket_arn` may end in `*`. A bucket's own registration counts when there is none for all buckets."""
    return lake_setup.Account(
        settings=aws.retry(lake_formation.get_data_lake_settings)["DataLakeSettings"],
        registration=_registration(lake_formation, bucket_arn.rpartition("/")[0] + "/*")
        or _registration(lake_formation, bucket_arn),
        catalog=(aws.unless_missing(lambda: glue.get_catalog(CatalogId=names.GLUE_CATALOG), _GONE) or {}).get(
            "Catalog"
        ),
    )


def _registration(lake_formation: Any, arn: str) -> dict[str, Any] | None:
    answer = aws.unless_missing(lambda: lake_formation.describe_resource(ResourceArn=arn), _GONE)
    return dict(answer["ResourceInfo"]) if answer else None
