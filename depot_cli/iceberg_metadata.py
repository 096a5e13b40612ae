"""Reads Iceberg metadata that any engine may have written, for `depot convert` and `depot import`."""

from collections.abc import Mapping
from typing import Any

from depot_core.errors import DepotError
from depot_core.tables import metadata, name_mapping
from depot_core.tables.deployed import Deployed


def read(name: str, document: dict[str, Any], where: str) -> Deployed:
    # Format 1 may have a single schema and partition spec, no sort order and no id.
    older = {
        "schemas": [{**schema, "schema-id": 0}] if isinstance(schema := document.get("schema"), dict) else [],
        "partition-specs": [{"spec-id": 0, "fields": document.get("partition-spec", [])}],
        "sort-orders": [],
        "table-uuid": "",
        **dict.fromkeys(("current-schema-id", "default-spec-id", "default-sort-order-id"), 0),
    }
    try:
        if document["format-version"] not in (1, 2, 3):
            raise ValueError(f"format {document['format-version']}")
        return metadata.read(name, older | document | {"properties": dict(document.get("properties") or {})})
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        problem = f"it is not Iceberg metadata that Depot can read ({type(error).__name__}: {error})"
        raise DepotError(where, problem, fix="use metadata of format 1, 2 or 3, as its engine wrote it") from None


def own_properties(properties: Mapping[str, str]) -> dict[str, str]:
    """Less the description, and those that Depot keeps up itself."""
    return {
        key: value
        for key, value in properties.items()
        if key not in ("comment", name_mapping.PROPERTY) and not key.startswith("depot.")
    }
