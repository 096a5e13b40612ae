"""Custom::DepotSnowflakeIntegration: a dataset's Lake Formation grants, catalog integration and linked database."""

from collections.abc import Mapping
from typing import Any

from depot_core.stored.properties import IntegrationProperties
from depot_runtime.handlers import resource
from depot_runtime.handlers.integration import converge, removal
from depot_runtime.handlers.integration.event import integration_name


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return resource.serve(
        event,
        context,
        IntegrationProperties,
        apply=converge.apply,
        delete=removal.delete,
        attributes=lambda request, physical_id: {"IntegrationName": integration_name(request)},
    )
