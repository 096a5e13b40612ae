"""PyIceberg and DuckDB, connected to a table bucket of the local AWS."""

from importlib import resources
from pathlib import Path

from depot_local.environment import ACCOUNT, REGION


def _warehouse(bucket_arn, service):
    return f"{ACCOUNT}:s3tablescatalog/{bucket_arn.rsplit('/', 1)[1]}" if service == "glue" else bucket_arn


def iceberg_catalog(url, bucket_arn, credentials, service):
    from pyiceberg.catalog.rest import RestCatalog

    properties = {
        "uri": f"{url}/iceberg",
        "warehouse": _warehouse(bucket_arn, service),
        "rest.sigv4-enabled": "true",
        "rest.signing-name": service,
        "rest.signing-region": REGION,
        "client.region": REGION,
        "client.access-key-id": credentials["aws_access_key_id"],
        "client.secret-access-key": credentials["aws_secret_access_key"],
        "client.session-token": credentials.get("aws_session_token"),
    }
    return RestCatalog("lake", **{name: value for name, value in properties.items() if value})


def _quoted(text):
    return "'" + str(text).replace("'", "''") + "'"


def duckdb_connection(url, bucket_arn, credentials, folder: Path):
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "extension_directory": str(folder / "duckdb"),
            "secret_directory": str(folder / "duckdb"),
        }
    )
    for name in ("httpfs", "avro", "iceberg"):
        extensions = resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.execute(f"LOAD {_quoted(extensions / f'{name}.duckdb_extension')}")
    connection.execute(
        f"""CREATE SECRET aws (
            TYPE s3, REGION {_quoted(REGION)}, ENDPOINT {_quoted(url.removeprefix("http://"))},
            URL_STYLE 'path', USE_SSL false,
            KEY_ID {_quoted(credentials["aws_access_key_id"])},
            SECRET {_quoted(credentials["aws_secret_access_key"])},
            SESSION_TOKEN {_quoted(credentials.get("aws_session_token", ""))})"""
    )
    connection.execute(
        f"""ATTACH {_quoted(bucket_arn)} AS lake (
            TYPE iceberg, ENDPOINT {_quoted(url + "/iceberg")}, AUTHORIZATION_TYPE 'sigv4', SECRET 'aws',
            SIGV4_SERVICE 's3tables', SIGV4_REGION {_quoted(REGION)},
            STAGE_CREATE_TABLES false, PURGE_REQUESTED true)"""
    )
    return connection
