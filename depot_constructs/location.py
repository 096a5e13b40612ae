"""Where datasets live: a named place in a table bucket."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import TYPE_CHECKING

from aws_cdk import RemovalPolicy
from constructs import Construct

from depot_constructs import bucket, config, resources
from depot_constructs.bucket import Bucket, BucketSettings
from depot_constructs.environment import Environment, site_for
from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten

if TYPE_CHECKING:
    from aws_cdk import aws_kms as kms

_PART = r"(\$\{Token\[[^\]]*\]\}|[^:]*)"
_ARN = re.compile(rf"arn:{_PART}:s3tables:{_PART}:{_PART}:bucket/(.*)")
_DAYS_LIMIT = 2**31 - 1


class StorageClass(StrEnum):
    """How a bucket stores its new tables."""

    STANDARD = "STANDARD"
    """One price, however seldom a file is read."""
    INTELLIGENT_TIERING = "INTELLIGENT_TIERING"
    """Files that nobody reads move to cheaper tiers."""


class S3TablesLocation(Construct):
    """A named place for datasets. Locations that name the same bucket share it, and must agree on its settings.

    Args:
        environment: The environment that it belongs to.
        name: Shown in the cost tags.
        table_bucket_name: A bucket to create. Left out, the environment's `depot-<environment>-data`.
        table_bucket_arn: A bucket made elsewhere, in this account and region. Depot leaves its settings alone.
        encryption_key: The bucket's KMS key. With `table_bucket_arn`, the key that the bucket already uses, so that
            grants cover it. Left out, S3's own keys.
        removal_policy: Of a named bucket. Left out, RETAIN.
        storage_class: Left out, STANDARD.
        unreferenced_file_removal: Whether S3 Tables deletes files that no snapshot refers to. Left out, it does.
        unreferenced_days: How old such a file must be to become noncurrent. Left out, AWS's default.
        noncurrent_days: How long a noncurrent file is kept. Left out, AWS's default.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        environment: Environment,
        name: str,
        table_bucket_name: str | None = None,
        table_bucket_arn: str | None = None,
        encryption_key: kms.IKey | None = None,
        removal_policy: RemovalPolicy | None = None,
        storage_class: StorageClass | None = None,
        unreferenced_file_removal: bool | None = None,
        unreferenced_days: int | None = None,
        noncurrent_days: int | None = None,
    ) -> None:
        super().__init__(scope, id)
        path = self._path = self.node.path
        self._site = site_for(self, environment, path)
        self._environment = environment
        self._name = config.valid_name(name, "name", path, names.label_problems)
        if encryption_key is not None and not hasattr(encryption_key, "key_arn"):
            raise DepotError(path, f"encryption_key is {encryption_key!r}", fix="pass a kms.Key or an imported key")
        if hasattr(encryption_key, "alias_name"):
            problem = "encryption_key is an alias, on which IAM cannot grant anything"
            raise DepotError(path, problem, fix="pass the key itself, for example with kms.Key.from_key_arn")

        if table_bucket_arn is not None:
            config.refuse_unused(
                path,
                "on a bucket made elsewhere (table_bucket_arn)",
                table_bucket_name=table_bucket_name,
                removal_policy=removal_policy,
                storage_class=storage_class,
                unreferenced_file_removal=unreferenced_file_removal,
                unreferenced_days=unreferenced_days,
                noncurrent_days=noncurrent_days,
            )
            self._bucket = self._existing(table_bucket_arn, encryption_key)
            return

        if table_bucket_name is None and removal_policy is not None:
            problem = "removal_policy has no effect on the default bucket, which belongs to the environment"
            raise DepotError(path, problem, fix="set it on the Environment, or pass table_bucket_name")
        if unreferenced_file_removal is not None and not config.flag(
            unreferenced_file_removal, "unreferenced_file_removal", path
        ):
            why = "while unreferenced_file_removal is off"
            config.refuse_unused(path, why, unreferenced_days=unreferenced_days, noncurrent_days=noncurrent_days)
        policy = environment._removal_policy if table_bucket_name is None else removal_policy
        settings = BucketSettings(
            encryption_key=encryption_key,
            removal_policy=resources.removal_policy(policy, path) or RemovalPolicy.RETAIN,
            storage_class=None
            if storage_class is None
            else config.member(StorageClass, storage_class, "storage_class", path).value,
            unreferenced_file_removal=unreferenced_file_removal,
            unreferenced_days=_days(unreferenced_days, "unreferenced_days", path),
            noncurrent_days=_days(noncurrent_days, "noncurrent_days", path),
        )
        if table_bucket_name is None:
            environment._uses_default_bucket = True
            self._bucket = self._shared(environment, names.default_bucket(environment.name), settings)
        else:
            bucket_name = config.valid_name(table_bucket_name, "table_bucket_name", path, names.bucket_problems)
            self._bucket = self._shared(self, bucket_name, settings)

    @property
    def name(self) -> str:
        """The name that was given."""
        return self._name

    @property
    def location_id(self) -> str:
        """12 hex digits, from the environment's name and the location's."""
        return names.location_id(self._environment.name, self._name)

    @property
    def table_bucket_name(self) -> str:
        """Always a literal."""
        return self._bucket.name

    @property
    def table_bucket_arn(self) -> str:
        """Computed from the name, so another stack can use it without an export."""
        return self._bucket.arn

    def _shared(self, owner: Environment | S3TablesLocation, name: str, settings: BucketSettings) -> Bucket:
        if existing := self._site.place.find(("existing bucket", name)):
            problem = f'it creates table bucket "{name}", which {existing[1]} takes for one made elsewhere'
            raise DepotError(self._path, problem, fix="declare this location first, so that the other waits for it")
        shared, first, first_settings = self._site.place.once(
            ("bucket", name), lambda: (bucket.create(owner, name, settings), self, settings)
        )
        if shared.site is not owner._site:
            raise DepotError(
                self._path,
                f'table bucket "{name}" is already created in another stack, for {first._path}',
                fix="pass that location to the datasets, or refer to its bucket with table_bucket_arn",
            )
        if differences := settings.differences(first_settings):
            problem = f'it shares table bucket "{name}" with {first._path}, but differs in {", ".join(differences)}'
            raise DepotError(self._path, problem, fix="give both the same settings, or another table_bucket_name")
        return shared

    def _existing(self, arn: object, key: kms.IKey | None) -> Bucket:
        if not isinstance(arn, str) or not (match := _ARN.fullmatch(arn)):
            raise DepotError(
                self._path,
                f"table_bucket_arn {shorten(repr(arn), 200)} is not a table bucket's ARN with a literal name (a token "
                "hides the name)",
                fix="pass arn:aws:s3tables:<region>:<account>:bucket/<name>",
            )
        _, region, account, name = match.groups()
        config.valid_name(name, "the bucket name in table_bucket_arn", self._path, names.bucket_problems)
        for given, own in ((region, self._site.region), (account, self._site.account)):
            if not given or (given != own and not config.is_token(given) and not config.is_token(own)):
                problem = f'table_bucket_arn "{arn}" must be in the stack\'s account and region, {self._site.target}'
                raise DepotError(self._path, problem, fix="deploy this stack where the bucket is")
        place, given = self._site.place, Bucket(name=name, arn=arn, key=key)
        first = place.find(("bucket", name)) or place.once(("existing bucket", name), lambda: (given, self._path))
        known: Bucket = first[0]
        # Functions get their rights on a bucket once, with the key that its first location names.
        if key and known.key_arn != key.key_arn:
            problem = f'it gives table bucket "{name}" another encryption_key than an earlier location does'
            raise DepotError(self._path, problem, fix="give every location of the bucket the same key")
        return known


def _days(value: object, what: str, path: str) -> int | None:
    return None if value is None else config.integer(value, what, path, 1, _DAYS_LIMIT)
