"""Finds the namespace that the user wants to import."""

from dataclasses import dataclass

from depot_adapters import aws
from depot_cli import choice, deployed
from depot_core import names, validate
from depot_core.errors import DepotError
from depot_core.locations.s3tables import TableBucket
from depot_core.stored.records import Record


@dataclass(frozen=True)
class Origin:
    bucket: TableBucket
    namespace: str
    record: Record | None = None
    """Set if the user named a deployed dataset."""


def find(alias: str | None, environment: str | None, bucket: str | None, namespace: str | None) -> Origin:
    if alias is not None and bucket is None and namespace is None:
        records = deployed.choose(deployed.scan(environment), alias)
        record = choice.one(records, alias, deployed.where(), _options)
        dataset = record.declaration.dataset
        return Origin(TableBucket(dataset.bucket_arn), dataset.namespace, record)
    if alias is not None or environment is not None or bucket is None or namespace is None:
        fix = "pass both --bucket and --namespace, or else a deployed dataset's alias and, if needed, --environment"
        raise DepotError("depot import", "these arguments do not name one namespace", fix=fix)
    validate.valid_name(namespace, "--namespace", names.namespace_problems)
    return Origin(_bucket(bucket), namespace)


def _options(record: Record) -> str:
    dataset = record.declaration.dataset
    return f"--environment {dataset.environment} (or use --bucket {dataset.bucket} --namespace {dataset.namespace})"


def _bucket(given: str) -> TableBucket:
    """Depot can use only a bucket of the stack's own account and region, so an ARN must name the caller's."""
    name = validate.valid_name(given.rpartition(":bucket/")[2], "--bucket", names.bucket_problems)
    sts = aws.client("sts")
    caller, region = aws.retry(sts.get_caller_identity), aws.client("s3tables").meta.region_name
    bucket = TableBucket.at(sts.meta.partition, region, caller["Account"], name)
    if given not in (name, bucket.arn):
        problem = f"{given} is not a table bucket of the account {caller['Account']} in {region}"
        raise DepotError("--bucket", problem, fix="pass that bucket's --region, and a --profile of its account")
    return bucket
