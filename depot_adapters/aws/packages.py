"""Reads a package that travels as an asset."""

import json

from depot_adapters import aws


def read(address: str, *, missing_ok: bool = False) -> tuple[str, ...]:
    """Each table as JSON, from an s3:// address.

    The file of a deployed package may have been cleaned out of the asset bucket. With `missing_ok` it then counts as
    empty, so Depot takes nothing back that only that package declared.
    """
    bucket, _, key = address.removeprefix("s3://").partition("/")

    def get() -> tuple[str, ...]:
        return tuple(json.load(aws.client("s3").get_object(Bucket=bucket, Key=key)["Body"]))

    return (aws.unless_missing(get, "NoSuchKey") or ()) if missing_ok else aws.retry(get)
