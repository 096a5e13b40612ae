"""What differs between the kinds of place that a dataset can live in. S3 Tables is the only kind."""

from depot_core.locations.s3tables import TableBucket, made_by, namespaces_in
from depot_core.stored.properties import Identity
from depot_core.stored.records import StackId

__all__ = ["arn_beside", "made_by", "namespaces_in", "of"]


def arn_beside(stack: StackId, bucket: str) -> str:
    return TableBucket.beside(stack, bucket).arn


def of(dataset: Identity) -> TableBucket:
    return TableBucket(dataset.bucket_arn)
