"""The variables that keep a process on loopback and away from the caller's AWS and Snowflake accounts."""

import os
from collections.abc import Mapping

ACCOUNT = "123456789012"
SNOWFLAKE_USER_ARN = "arn:aws:iam::444455556666:user/abcd1000-s"
REGION = "us-east-1"

_CALLERS_PREFIXES = ("AWS_", "CDK_DEFAULT_", "CDK_PROFILE", "PYICEBERG_", "SNOWFLAKE_")
_NO_PROXY = ("NO_PROXY", "no_proxy")

SETTINGS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_REGION": REGION,
    "AWS_DEFAULT_REGION": REGION,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    # At login the connector asks every cloud's metadata address where it is running.
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "SNOWFLAKE_PLATFORM_DETECTION_TIMEOUT_MS": "0",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "18,20,22",
    "JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION": "1",
    "NO_PROXY": "127.0.0.1,localhost",
    "no_proxy": "127.0.0.1,localhost",
}


def isolated(environment: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in environment.items() if not name.startswith(_CALLERS_PREFIXES)}
    # Packages are still fetched through the caller's proxy, so its other exceptions stay.
    direct = {
        name: ",".join(dict.fromkeys(f"{SETTINGS[name]},{kept.get(name, '')}".strip(",").split(",")))
        for name in _NO_PROXY
    }
    return {**kept, **SETTINGS, **direct}


def isolate() -> None:
    """Applies the settings to this process. Call it before importing an SDK: some read them only once."""
    environment = isolated(os.environ)
    os.environ.clear()
    os.environ.update(environment)
