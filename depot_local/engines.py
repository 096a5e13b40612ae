"""PyIceberg, connected to a table bucket of the local AWS, or to its Glue catalog."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog


def iceberg_catalog(url: str, bucket_arn: str, credentials: Mapping[str, str], service: str) -> "Catalog":
    """`bucket_arn` may also be the ARN of the Glue catalog."""
    from pyiceberg.catalog.rest import RestCatalog

    _, _, _, region, account, resource = bucket_arn.split(":")
    warehouse = f"{account}:s3tablescatalog/{resource.removeprefix('bucket/')}" if service == "glue" else bucket_arn
    if resource == "catalog":
        warehouse, service = account, "glue"
    properties = {
        "uri": f"{url}/iceberg",
        "warehouse": warehouse,
        "s3.endpoint": url,
        "rest.sigv4-enabled": "true",
        "rest.signing-name": service,
        "rest.signing-region": region,
        "client.region": region,
        "client.access-key-id": credentials["aws_access_key_id"],
        "client.secret-access-key": credentials["aws_secret_access_key"],
        "client.session-token": credentials.get("aws_session_token"),
    }
    return RestCatalog("lake", **{name: value for name, value in properties.items() if value})
