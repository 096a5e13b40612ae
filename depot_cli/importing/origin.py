"""Finds the namespace that the user wants to import."""

from dataclasses import dataclass, replace

from depot_adapters import aws
from depot_adapters.catalogs import glue
from depot_cli import choice, deployed
from depot_core import locations, names, validate
from depot_core.errors import Code, DepotError
from depot_core.locations.glue import DataCatalog
from depot_core.locations.s3tables import TableBucket
from depot_core.stored.records import Record


@dataclass(frozen=True)
class Origin:
    bucket: locations.Location
    namespace: str
    record: Record | None = None
    """Set if the user named a deployed dataset."""


def find(
    alias: str | None, environment: str | None, bucket: str | None, namespace: str | None, database: str | None
) -> Origin:
    if database is not None and (alias, environment, bucket, namespace) == (None,) * 4:
        return _in_glue(validate.valid_name(database, "--glue-database", names.namespace_problems))
    if alias is not None and (bucket, namespace, database) == (None,) * 3:
        records = deployed.choose(deployed.scan(environment), alias)
        record = choice.one(records, alias, deployed.where(), _options)
        dataset = record.declaration.dataset
        return Origin(locations.of(dataset), dataset.namespace, record)
    if (alias, environment, database) != (None,) * 3 or bucket is None or namespace is None:
        fix = "pass both --bucket and --namespace, or --glue-database, or a deployed dataset's alias and --environment"
        raise DepotError("depot import", "these arguments do not name one namespace", fix=fix)
    validate.valid_name(namespace, "--namespace", names.namespace_problems)
    return Origin(_bucket(bucket), namespace)


def _options(record: Record) -> str:
    dataset = record.declaration.dataset
    by_place = "--glue-database" if dataset.folder else f"--bucket {dataset.bucket} --namespace"
    return f"--environment {dataset.environment} (or use {by_place} {dataset.namespace})"


def _in_glue(name: str) -> Origin:
    sts, region = aws.client("sts"), aws.client("glue").meta.region_name
    catalog = DataCatalog.at(sts.meta.partition, region, aws.retry(sts.get_caller_identity)["Account"])
    folder = glue.Database(catalog, name).folder()
    if folder is None or names.folder_problems(folder.prefix.rstrip("/")):
        problem = f'the database "{name}" is missing, or has no location in S3 that a dataset could have'
        fix = "check the name, the region and the profile. A folder's path may hold only letters, digits and _.=-/"
        raise DepotError("--glue-database", problem, fix=fix, code=Code.NOT_FOUND)
    return Origin(replace(catalog, folder=folder), name)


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
