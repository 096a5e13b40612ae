"""DuckDB with its Iceberg extension, connected to the rig. The extension's wheel is a third party's, for tests only."""

from importlib import resources

from duckdb import __version__, connect

from depot_local.environment import REGION


def _quoted(text):
    return "'" + str(text).replace("'", "''") + "'"


def with_extensions(folder):
    """They are loaded from their packages, since DuckDB would otherwise download them."""
    folders = dict.fromkeys(("extension_directory", "secret_directory"), str(folder))
    connection = connect(config={"autoinstall_known_extensions": False, **folders})
    for name in ("httpfs", "aws", "avro", "iceberg"):
        extensions = resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{__version__}"
        connection.load_extension(str(extensions / f"{name}.duckdb_extension"))
    return connection


def duckdb_on(rig, bucket_arn, role=None):
    """The bucket's tables are lake.<namespace>.<table>."""
    url, credentials, connection = rig.url, rig.credentials(role), with_extensions(rig.folder / "duckdb")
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
