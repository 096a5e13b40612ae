"""For your own tests: synthesize stacks that use Depot with no network, and snapshot them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from aws_cdk import App, Stack
from aws_cdk.assertions import Template

from depot_constructs.functions.function import NOT_BUNDLED_RULE

__all__ = ["app", "snapshot"]

_CODE = {"AWS::Lambda::Function": "Code", "AWS::Lambda::LayerVersion": "Content"}


def app(context: Mapping[str, Any] | None = None, **options: Any) -> App:
    """An App that skips bundling, so no layer is built. It cannot be deployed. `options` are those of an App."""
    return App(context={"aws:cdk:bundling-stacks": [], **(context or {})}, **options)


def snapshot(stack: Stack) -> dict[str, Any]:
    """The stack's template, without the hashes that change when only the code of Depot's functions does."""
    template = dict(Template.from_stack(stack).to_json())
    if template.get("Rules", {}).pop(NOT_BUNDLED_RULE, None) and not template["Rules"]:
        del template["Rules"]
    for logical_id, resource in template.get("Resources", {}).items():
        if (key := _CODE.get(resource["Type"])) and _is_depots(logical_id, resource):
            resource["Properties"][key]["S3Key"] = "<code>"
        if resource["Type"] == "AWS::CloudFormation::Stack":
            # A nested template's hash covers that code too. Snapshot the nested stack itself to see inside it.
            url = json.dumps(resource["Properties"]["TemplateURL"])
            resource["Properties"]["TemplateURL"] = json.loads(re.sub(r"[0-9a-f]{64}", "<template>", url))
    return template


def _is_depots(logical_id: str, resource: Mapping[str, Any]) -> bool:
    """A team's own function may have an id that starts with Depot too. CDK describes its providers itself."""
    described = str(resource["Properties"].get("Description")).startswith("Depot: ")
    return logical_id.startswith("Depot") and (described or logical_id.endswith("Provider"))
