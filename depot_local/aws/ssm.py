"""Parameter Store's rules for names, values and tiers."""

import re

from ministack.core.responses import error_response_json
from ministack.services import ssm

from depot_local.aws import iam
from depot_local.aws.common import Json, Response, arn

_put_parameter = ssm._put_parameter


def install() -> None:
    ssm._put_parameter = put_parameter


def put_parameter(request: Json) -> Response:
    name, value = request.get("Name", ""), request.get("Value", "")
    resource = arn("ssm", f"parameter/{name.lstrip('/')}")
    if request.get("Tags") and iam.enforce(iam.access_key.get(), "ssm:AddTagsToResource", "ssm", "", resource):
        return error_response_json("AccessDeniedException", f"Not authorized: ssm:AddTagsToResource on {resource}")
    if problem := _problem(request, name, value, resource):
        return error_response_json("ValidationException", problem)
    if request.get("Tier") == "Intelligent-Tiering":
        was_advanced = ssm._parameters.get(name, {}).get("Tier") == "Advanced"
        request = {**request, "Tier": "Advanced" if was_advanced or len(value.encode()) > 4096 else "Standard"}
    return _put_parameter(request)


def _problem(request: Json, name: str, value: str, resource: str) -> str | None:
    existing = ssm._parameters.get(name)
    tier = request.get("Tier") or ssm._default_tier(request, value, existing)
    if not re.fullmatch(r"[\w.-]+|(/[\w.-]+){1,15}", name, re.ASCII) or len(resource) > 1011:
        return f"Parameter name {name} is not valid."
    if not value:
        return "Parameter value must have length greater than or equal to 1."
    if re.search(r"\{\{.*\}\}", value, re.DOTALL):
        return 'Parameter value can\'t nest another parameter. Do not use "{{}}" in the value.'
    if len(value.encode()) > (limit := 4096 if tier == "Standard" else 8192):
        return f"{tier} tier parameters support a maximum parameter value of {limit} characters."
    if existing and existing["Tier"] == "Advanced" and tier == "Standard":
        return "This parameter uses the advanced-parameter tier. You can't downgrade it to the standard-parameter tier."
    return None
