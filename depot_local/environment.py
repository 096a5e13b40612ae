"""The settings that keep the tests and the demo on loopback and away from the caller's AWS account."""

import os

ACCOUNT = "123456789012"
REGION = "us-east-1"

_CALLERS_PREFIXES = ("AWS_", "CDK_DEFAULT_", "PYICEBERG_", "SNOWFLAKE_")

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


def isolated(environment) -> dict[str, str]:
    kept = {name: value for name, value in environment.items() if not name.startswith(_CALLERS_PREFIXES)}
    # CDK's validator takes most of a small synth's time.
    return {"CDK_VALIDATION": "false", **kept, **SETTINGS}


def isolate() -> None:
    """Applies the settings to this process. Call it before importing an SDK: some read them only once."""
    environment = isolated(os.environ)
    os.environ.clear()
    os.environ.update(environment)
