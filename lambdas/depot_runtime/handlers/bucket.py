"""Custom::DepotBucketGuard: lets a deploy that made a bucket, and then rolled back, be tried again as it is.

The template retains the bucket, so CloudFormation would leave it behind, and the retry would find its name taken.
It also refuses a deploy that takes away a key which one of the bucket's tables needs.
"""

import time
from collections.abc import Mapping
from typing import Any

from depot_adapters import aws, waiting
from depot_adapters.aws import cloudformation, ssm
from depot_adapters.catalogs.namespace import DENIED
from depot_adapters.catalogs.s3tables import Bucket
from depot_adapters.log import log
from depot_core import storage
from depot_core.ownership import recovery
from depot_core.steps import raise_refusals
from depot_core.stored import ids
from depot_core.stored.properties import BucketProperties
from depot_core.stored.records import Deletion, deletion_name
from depot_runtime.handlers.resource import Request, serve


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return serve(event, context, BucketProperties, apply=_apply, delete=_delete)


def _apply(request: Request[BucketProperties]) -> str:
    name, bucket = request.properties.bucket, Bucket(request.properties.bucket_arn)
    if request.physical_id:
        _check_keys(request)
        return request.physical_id
    # The policy that names the bucket may be seconds old.
    if aws.retry(bucket.exists, settling=DENIED):
        return ids.of_bucket(name, new=False)
    if deletion := ssm.read(Deletion, deletion_name(name)):
        if seconds := recovery.seconds_until_free(deletion, time.time()):
            log(
                "waiting, since AWS blocks a bucket's name for ten minutes after a rollback removed it", seconds=seconds
            )
            waiting.pause(seconds)
        ssm.delete(deletion_name(name))
    return ids.of_bucket(name, new=True)


def _check_keys(request: Request[BucketProperties]) -> None:
    """The tables of every namespace count, since their datasets may be in stacks that this deploy never reaches."""
    lost = {*((request.previous and request.previous.keys) or ())} - {*(request.properties.keys or ())}
    if lost and not request.rolling_back:
        needy = {name: key for name, key in Bucket(request.properties.bucket_arn).keys().items() if key in lost}
        name = request.properties.bucket
        raise_refusals(storage.check_keys(f'table bucket "{name}"', name, (), needy))


def _delete(request: Request[BucketProperties]) -> None:
    name, bucket = request.properties.bucket, Bucket(request.properties.bucket_arn)
    if request.physical_id != ids.of_bucket(name, new=True) or not request.rolling_back:
        return
    # Under another removal policy CloudFormation has deleted the bucket itself, if the deploy got as far as making it.
    if bucket.exists() or cloudformation.has_deleted(request.stack.arn, bucket.arn, since=request.logical_id):
        ssm.write(deletion_name(name), Deletion(at=int(time.time())))  # First: a delete can take effect and still fail.
        if not bucket.delete_if_empty():
            log("kept, since it is not empty", level="WARN", bucket=name)
            ssm.delete(deletion_name(name))
