"""DuckDB with its Iceberg extension, connected to the rig. The extension's wheel is a third party's, for tests only."""

from importlib import resources

from depot_local.environment import REGION


def _quoted(text):
    return "'" + str(text).replace("'", "''") + "'"


def duckdb_on(rig, bucket_arn, role=None):
    """The bucket's tables are lake.<namespace>.<table>."""
    import duckdb

    url, credentials, folder = rig.url, rig.credentials(role), rig.folder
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
