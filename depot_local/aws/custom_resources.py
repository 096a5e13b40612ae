"""CloudFormation's side of the custom resource protocol."""

import json
import uuid

from ministack.services import lambda_svc
from ministack.services.cloudformation import custom_resource as upstream

from depot_local.aws.common import Json, logs


class Failed(Exception):
    """The function was asked, and did not succeed."""

    def __init__(self, reason: str, physical_id: str) -> None:
        super().__init__(reason)
        self.physical_id = physical_id


def is_custom(record: Json) -> bool:
    return record["ResourceType"].startswith(("Custom::", "AWS::CloudFormation::CustomResource"))


def invented_id(stack: Json, record: Json) -> str:
    return f"{stack['StackName']}-{record['LogicalResourceId']}-{uuid.uuid4().hex[:12].upper()}"


def send(request_type: str, stack: Json, record: Json, old: Json | None = None) -> tuple[str, Json]:
    """Sends one request and waits for the answer: the physical id and the attributes."""
    properties = upstream._normalise_resource_properties(record["Properties"])
    if old and old["Properties"]["ServiceToken"] != properties["ServiceToken"]:
        raise ValueError("Modifying service token is not allowed.")
    function, config, _ = lambda_svc._get_func_record_for_ref(properties["ServiceToken"])
    if function is None:
        raise ValueError(f"Function not found: {properties['ServiceToken']}")
    request_id = str(uuid.uuid4())
    event = {
        "RequestType": request_type,
        "RequestId": request_id,
        "ServiceToken": properties["ServiceToken"],
        "StackId": stack["StackId"],
        "ResponseURL": upstream._response_url(request_id),
        "ResourceType": record["ResourceType"],
        "LogicalResourceId": record["LogicalResourceId"],
        "ResourceProperties": properties,
    }
    if request_type != "Create":
        event["PhysicalResourceId"] = record["PhysicalResourceId"]
    if old:
        event["OldResourceProperties"] = upstream._normalise_resource_properties(old["Properties"])
    logs["custom_requests"].append({**event, "StackStatus": stack["StackStatus"]})

    answered = upstream.register_token(request_id)
    result = lambda_svc._execute_function_with_config_scope({**function, "config": config}, event)
    # CloudFormation would wait for an hour, but a function that has returned in silence will never answer.
    answered.wait(2)
    response = upstream._pending.pop(request_id)["result"]
    fallback_id = event.get("PhysicalResourceId") or invented_id(stack, record)
    if response is None:
        raise Failed(f"CloudFormation did not receive a response from your Custom Resource: {result}", fallback_id)
    physical_id = response.get("PhysicalResourceId")
    if len(json.dumps(response, separators=(",", ":"), ensure_ascii=False).encode()) > 4096:
        raise Failed("Response object is too long.", fallback_id)
    if not physical_id or len(physical_id.encode()) > 1024:
        raise Failed("Invalid PhysicalResourceId", fallback_id)
    if response["Status"] != "SUCCESS":
        reason = f"Received response status [FAILED] from custom resource. Message returned: {response.get('Reason')}"
        raise Failed(reason, physical_id)
    return physical_id, upstream._normalise_resource_properties(response.get("Data") or {})
