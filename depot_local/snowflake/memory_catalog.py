"""A catalog for tests that need no AWS. It trusts every role, and each commit adds one row."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from depot_local.snowflake import errors
from depot_local.snowflake.state import Remote


class MemoryCatalog:
    def __init__(self):
        self.contents = {}
        """Each table's latest state, by namespace and name."""
        self.unreadable = set()
        """The names of the tables for which no credentials are vended."""

    def commit(self, namespace, name):
        """Makes the table if need be, and returns the new snapshot's id."""
        tables = self.contents.setdefault(namespace, {})
        before = tables.get(name) or Remote(uuid=str(uuid.uuid4()), metadata_file="", snapshot_id=0)
        snapshot_id = before.snapshot_id + 1
        tables[name] = Remote(
            uuid=before.uuid,
            metadata_file=f"s3://{before.uuid}/metadata/{snapshot_id:05}.metadata.json",
            snapshot_id=snapshot_id,
            snapshot_time=datetime.now(UTC),
            schema_id=before.schema_id,
        )
        return snapshot_id

    def change_columns(self, namespace, name):
        """A commit with no data."""
        before = self.contents[namespace][name]
        self.contents[namespace][name] = replace(before, schema_id=before.schema_id + 1)

    def assume(self, integration):
        pass

    def verify(self, integration):
        pass

    def namespaces(self, integration):
        return sorted({*self.contents, integration.namespace} - {""})

    def tables(self, integration, namespace):
        return sorted(self.contents.get(namespace, {}))

    def load(self, integration, namespace, name):
        if name not in self.tables(integration, namespace):
            raise errors.catalog_refused(integration.name, f"Table does not exist: {namespace}.{name}")
        return self.contents[namespace][name]

    def vends(self, integration, namespace, name):
        return name not in self.unreadable

    def accepts_commits(self, integration, namespace, name):
        return True

    def scan(self, integration, namespace, name, remote):
        return ["id"], [[number + 1] for number in range(remote.snapshot_id)]
