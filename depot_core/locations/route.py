"""How Snowflake reaches a catalog."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Route:
    """What a catalog integration must be told."""

    uri: str
    catalog_name: str
    region: str

    @classmethod
    def to(cls, service: str, catalog_name: str, arn: str) -> "Route":
        """To the service's Iceberg endpoint, in the region of the ARN."""
        _, partition, _, region = arn.split(":")[:4]
        domain = "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com"
        return cls(f"https://{service}.{region}.{domain}/iceberg", catalog_name, region)
