"""AWS CDK constructs for guarded Apache Iceberg datasets in S3 Tables or Glue, reachable from Snowflake."""

from depot_constructs.account.lake_formation import LakeFormationSetup
from depot_constructs.dataset.config import GlueConfig, S3TablesConfig
from depot_constructs.dataset.construct import Dataset
from depot_constructs.environment.construct import Environment
from depot_constructs.environment.executor import SnowflakeAuth, SnowflakeExecutor
from depot_constructs.locations.glue_catalog import GlueCatalog
from depot_constructs.locations.s3 import S3Location
from depot_constructs.locations.s3tables import S3TablesLocation, StorageClass
from depot_constructs.packages.package import Package, Query, Table
from depot_constructs.snowflake.config import SnowflakeConfig
from depot_constructs.snowflake.integration import DatasetSnowflake
from depot_core.errors import DepotError
from depot_core.stored.properties import CatalogApi, NamespaceManagement, PreflightCheck, StorageAccess

__all__ = [
    "CatalogApi",
    "Dataset",
    "DatasetSnowflake",
    "DepotError",
    "Environment",
    "GlueCatalog",
    "GlueConfig",
    "LakeFormationSetup",
    "NamespaceManagement",
    "Package",
    "PreflightCheck",
    "Query",
    "S3Location",
    "S3TablesConfig",
    "S3TablesLocation",
    "SnowflakeAuth",
    "SnowflakeConfig",
    "SnowflakeExecutor",
    "StorageAccess",
    "StorageClass",
    "Table",
]
