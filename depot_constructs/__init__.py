"""AWS CDK constructs for guarded Apache Iceberg datasets in S3 Tables, reachable from Snowflake."""

from depot_constructs.dataset import Dataset
from depot_constructs.dataset_config import S3TablesConfig, SnowflakeConfig
from depot_constructs.environment import Environment
from depot_constructs.executor import SnowflakeAuth, SnowflakeExecutor
from depot_constructs.lake_formation import GlueCatalog, LakeFormationSetup
from depot_constructs.location import S3TablesLocation, StorageClass
from depot_constructs.package import Package, Table
from depot_constructs.snowflake import DatasetSnowflake
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import CatalogApi, NamespaceManagement, PreflightCheck

__all__ = [
    "CatalogApi",
    "Dataset",
    "DatasetSnowflake",
    "DepotError",
    "Environment",
    "GlueCatalog",
    "LakeFormationSetup",
    "NamespaceManagement",
    "Package",
    "PreflightCheck",
    "S3TablesConfig",
    "S3TablesLocation",
    "SnowflakeAuth",
    "SnowflakeConfig",
    "SnowflakeExecutor",
    "StorageClass",
    "Table",
]
