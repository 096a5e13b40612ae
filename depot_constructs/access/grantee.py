"""The IAM role, user or group that a grant is for."""

from typing import Any

from depot_constructs._cdk.site import Site


class Grantee:
    def __init__(self, principal: Any) -> None:
        self.principal = principal
        self.site = Site.of(principal)
        self.path: str = principal.node.path
        self.kind = next(kind for kind in ("role", "user", "group") if hasattr(principal, f"{kind}_name"))
        self.name: str = getattr(principal, f"{self.kind}_name")
        self.arn: str = getattr(principal, f"{self.kind}_arn")
