"""The entry point of the function that serves both Snowflake resources."""

from collections.abc import Mapping
from typing import Any

from depot_core.stored.properties import PREFLIGHT_TYPE
from depot_runtime.handlers import integration, preflight


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    resource = preflight if event["ResourceType"] == PREFLIGHT_TYPE else integration
    answer: dict[str, Any] = resource.handler(event, context)
    return answer
