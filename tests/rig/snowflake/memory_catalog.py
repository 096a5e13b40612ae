"""A catalog for tests that need no AWS. It trusts every role, and each commit adds one row."""

import uuid
from datetime import UTC, datetime

from tests.rig.snowflake import errors
from tests.rig.snowflake.state import Remote


class MemoryCatalog:
    def __init__(self):
        self.contents = {}
        """Each table's latest state, by namespace and name."""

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
        )
        return snapshot_id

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
        return True

    def accepts_commits(self, integration, namespace, name):
        return True

    def scan(self, integration, namespace, name, snapshot_id):
        return ["id"], [[number + 1] for number in range(snapshot_id)]
