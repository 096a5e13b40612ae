"""A dataset's Custom::DepotTables, whose properties hold its package and all that its record says."""

import json
from collections.abc import Sequence
from dataclasses import replace

from aws_cdk import CfnResource
from constructs import Construct

from depot_constructs import config, resources
from depot_constructs.checks import Checks
from depot_constructs.registry import Site
from depot_runtime.core import codec, names, state
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import TABLES_TYPE, Declaration, NamespaceManagement, Removal, TablesProperties
from depot_runtime.core.tables.spec import TableSpec

PACKAGE_LIMIT = 100_000
"""Characters of JSON. An update sends the old and the new package in one Lambda event, which holds 256 KB."""
_AMENDED = ("Removal", "AutoDeleteTables", "Tags")
_RECORD_SLACK = 400  # For the stack's id, and for tokens that resolve to longer text.


def create(
    scope: Construct,
    *,
    site: Site,
    path: str,
    token: str,
    declared: Declaration,
    tables: Sequence[TableSpec],
    manage: bool,
) -> CfnResource:
    dataset = declared.dataset
    schemas = tuple(table.to_json() for table in tables)
    if (size := len(json.dumps(schemas))) > PACKAGE_LIMIT:
        problem = f"its package takes {size:,} characters of JSON, and the limit is {PACKAGE_LIMIT:,}"
        raise DepotError(path, problem, fix="split the package over several datasets")
    Checks.of(site).add_dataset(size, snowflake=declared.snowflake is not None)

    namesakes: set[str] = site.once(("alias", names.alias_key(dataset.alias)), set)
    namesakes.add(dataset.dataset_id)
    late = {}
    if declared.management is NamespaceManagement.EXTERNAL:
        late["Namesakes"] = resources.late(lambda: sorted(namesakes - {dataset.dataset_id}))
    return resources.custom_resource(
        site,
        f"DepotTables{dataset.dataset_id}",
        at=(scope, "Tables"),
        type=TABLES_TYPE,
        token=token,
        properties=TablesProperties(declaration=declared, tables=schemas, manage_tables=manage),
        **late,
    )


def amend(
    resource: CfnResource, declared: Declaration, *, removal: Removal | None, tags: dict[str, str], path: str
) -> list[str]:
    """Writes in what Aspects have changed, and returns the tokens among it."""
    auto_delete = declared.auto_delete_tables and removal is Removal.DESTROY
    effective = replace(declared, removal=removal, auto_delete_tables=auto_delete, tags=tags)
    if len(codec.dumps(effective)) + _RECORD_SLACK > state.VALUE_LIMIT:
        problem = f"its tags, roles and table settings pass the {state.VALUE_LIMIT:,} characters of its SSM record"
        raise DepotError(path, problem, fix="give it fewer or shorter ones")
    if effective != declared:
        changed = {key: value for key, value in codec.encode(effective).items() if key in _AMENDED}
        resource.add_property_override("Declaration", changed)
    return [value for value in tags.values() if config.is_token(value)]
