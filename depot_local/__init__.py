"""A local AWS and a local Snowflake, on loopback. They need the `local` extra, Node and the cdk command."""

from depot_local.cloud import LocalCloud
from depot_local.errors import DeployFailed, LocalError, SqlFailed

__all__ = ["DeployFailed", "LocalCloud", "LocalError", "SqlFailed"]
