"""What CloudFormation says of a stack."""

from typing import Any

from botocore.exceptions import ClientError

from depot_runtime.adapters import aws


def stack_exists(stack_id: str) -> bool:
    stack = _describe(stack_id)
    # A stack whose first deploy rolled back holds nothing, and can only be deleted.
    return stack is not None and stack["StackStatus"] not in ("DELETE_COMPLETE", "ROLLBACK_COMPLETE")


def is_new(stack_id: str) -> bool:
    stack = _describe(stack_id)
    return stack is not None and stack["StackStatus"] == "CREATE_IN_PROGRESS"


def is_rolling_back(stack_id: str) -> bool:
    stack = _describe(stack_id)
    if stack is None:
        return False
    status = stack["StackStatus"]
    if "ROLLBACK" in status and status.endswith("IN_PROGRESS"):
        return True
    # A nested stack that its parent's rollback deletes reports only the deletion.
    return status == "DELETE_IN_PROGRESS" and "ParentId" in stack and is_rolling_back(stack["ParentId"])


def _describe(stack_id: str) -> Any:
    try:
        return aws.retry(lambda: aws.client("cloudformation").describe_stacks(StackName=stack_id))["Stacks"][0]
    except ClientError as error:
        if aws.error_code(error) == "ValidationError" and "does not exist" in str(error):
            return None
        raise
