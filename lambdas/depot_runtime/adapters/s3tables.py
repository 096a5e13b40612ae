"""One namespace, through the S3 Tables API."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from botocore.exceptions import ClientError

from depot_runtime.adapters import aws
from depot_runtime.core import tags as tag_rules

_GONE = "NotFoundException"


@dataclass(frozen=True, kw_only=True)
class TableSummary:
    name: str
    arn: str
    modified_at: datetime
    """A commit moves it, and so does a tag write."""


@dataclass(frozen=True)
class Namespace:
    bucket_arn: str
    name: str

    def exists(self) -> bool:
        return self._call("get_namespace") is not None

    def tables(self) -> list[TableSummary]:
        """Raises botocore's NotFoundException when the namespace is missing."""
        call = aws.client("s3tables").list_tables
        found = aws.pages(
            call, "tables", token="continuationToken", tableBucketARN=self.bucket_arn, namespace=self.name
        )
        return [TableSummary(name=t["name"], arn=t["tableARN"], modified_at=t["modifiedAt"]) for t in found]

    def describe(self, table: str) -> dict[str, Any] | None:
        """GetTable's answer, or None when the table is gone."""
        return self._call("get_table", name=table)

    def drop(self, table: str) -> None:
        self._call("delete_table", name=table)

    def drop_unchanged(self, table: str, version_token: str) -> bool:
        """Whether the table is gone. It stays if it has had a commit since the token was read."""
        try:
            self._call("delete_table", name=table, versionToken=version_token)
        except ClientError as error:
            if aws.error_code(error) != "ConflictException":
                raise
            return False
        return True

    def set_maintenance(self, table: str, kind: str, value: Mapping[str, Any]) -> None:
        self._call("put_table_maintenance_configuration", name=table, type=kind, value=value)

    def _call(self, operation: str, **arguments: Any) -> dict[str, Any] | None:
        call = getattr(aws.client("s3tables"), operation)
        return aws.unless_missing(lambda: call(tableBucketARN=self.bucket_arn, namespace=self.name, **arguments), _GONE)


def read_tags(table_arn: str) -> dict[str, str] | None:
    """None when the table is gone."""
    answer = aws.unless_missing(lambda: aws.client("s3tables").list_tags_for_resource(resourceArn=table_arn), _GONE)
    return None if answer is None else dict(answer.get("tags", {}))


def change_tags(table_arn: str, change: tag_rules.Change) -> None:
    client = aws.client("s3tables")
    if change.remove:
        aws.unless_missing(lambda: client.untag_resource(resourceArn=table_arn, tagKeys=list(change.remove)), _GONE)
    if change.put:
        aws.unless_missing(lambda: client.tag_resource(resourceArn=table_arn, tags=change.put), _GONE)
