"""Reads what an IAM role, user or group may do."""

from functools import partial
from typing import Any

from depot_adapters import aws
from depot_core.access.iam import Policy, Trust, listed


def real_arn(arn: str, *, patient: bool = True) -> str:
    """CDK makes up the ARN of a role or user that is imported by name, and so leaves its path out."""
    resource, *path, name = arn.split("/")
    kind, client = resource.rpartition(":")[2], aws.client("iam")
    if path:
        return arn
    call = partial(getattr(client, f"get_{kind}"), **{f"{kind.title()}Name": name})
    # A function's right to ask may be seconds old. A boundary may deny it for good, and then the ARN is taken as it is.
    answer = aws.unless_missing(
        partial(aws.retry, call, settling=("AccessDenied",) * patient), "NoSuchEntity", "AccessDenied"
    )
    found = answer[kind.title()]["Arn"] if answer else arn
    return str(found) if found.startswith(resource) else arn


def trust(role: str) -> Trust:
    answer = aws.unless_missing(lambda: aws.client("iam").get_role(RoleName=role), "NoSuchEntity")
    return Trust(listed(answer["Role"]["AssumeRolePolicyDocument"].get("Statement")) if answer else None)


def statements(kind: str, name: str, *, attached: bool) -> Policy | None:
    """Of its inline policies, and if `attached` of its managed ones too. None if it does not exist."""
    client, principal = aws.client("iam"), {f"{kind.title()}Name": name}

    def call(operation: str, **arguments: str) -> Any:
        return aws.retry(lambda: getattr(client, operation)(**arguments))

    def listing(operation: str, key: str) -> list[Any]:
        return list(aws.pages(getattr(client, operation), key, token="Marker", settling=(), **principal))

    def read() -> Policy:
        inline = listing(f"list_{kind}_policies", "PolicyNames")
        documents = [call(f"get_{kind}_policy", PolicyName=each, **principal)["PolicyDocument"] for each in inline]
        for policy in listing(f"list_attached_{kind}_policies", "AttachedPolicies") if attached else ():
            arn = policy["PolicyArn"]
            version = call("get_policy", PolicyArn=arn)["Policy"]["DefaultVersionId"]
            documents.append(call("get_policy_version", PolicyArn=arn, VersionId=version)["PolicyVersion"]["Document"])
        return [statement for document in documents for statement in listed(document.get("Statement"))]

    return aws.unless_missing(read, "NoSuchEntity")
