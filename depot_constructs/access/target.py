"""The dataset, or the one table of it, that a grant is about."""

from dataclasses import dataclass

from aws_cdk import CfnResource

from depot_constructs._cdk.site import Site
from depot_constructs.environment.state import EnvironmentState
from depot_constructs.locations.location import Bucket
from depot_core.stored.properties import ALL_TABLES, Identity


@dataclass(frozen=True, kw_only=True)
class Target:
    path: str
    site: Site
    environment: EnvironmentState
    bucket: Bucket
    dataset: Identity
    ready: CfnResource
    """Once this is deployed, the namespace is known to exist."""
    guard: CfnResource | None = None
    """The rename guard of a MANAGED or ADOPTED dataset."""
    table: str = ALL_TABLES
    base_location: str | None = None
    """Of that table."""

    @property
    def admin_arn(self) -> str | None:
        """The Lake Formation admin, if a grantee needs its grants."""
        return self.environment.admin_arn if self.bucket.grants_in_lake_formation else None
