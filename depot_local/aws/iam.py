"""IAM: who is calling, what they may do, and which policies IAM refuses to store."""

import contextvars
import hashlib
import json
import re
from typing import Any

from ministack import app
from ministack.core import iam_actions, iam_evaluator, sigv4
from ministack.core.responses import get_account_id, get_region
from ministack.services import iam, sts
from ministack.services.cloudformation import handlers as cloudformation

from depot_local.aws.common import Json, Refusal, listed, settings
from depot_local.environment import SNOWFLAKE_USER_ARN

# None while CloudFormation is at work: its role is an administrator.
access_key: contextvars.ContextVar[str | None] = contextvars.ContextVar("access_key", default=None)
listed_prefix: contextvars.ContextVar[str | None] = contextvars.ContextVar("listed_prefix", default=None)
"""What a request to list a bucket asks for."""

_PRINCIPAL = re.compile(
    r"\*|\d{12}|arn:aws:iam::\d{12}:(root|(user|role)/[\w+=,.@/-]+)|arn:aws:sts::\d{12}:assumed-role/[\w+=,.@/-]+"
)
_enforce = iam_evaluator.enforce
_condition_value = iam_evaluator._resolve_condition_key
_resource_arn = iam_actions.extract_resource_arn
_signing_documents = sigv4.header_signing_documents
_trust_policy_problem = iam._trust_policy_not_principal_error


def install() -> None:
    iam_evaluator.enforce = enforce
    iam_evaluator._resolve_condition_key = condition_value
    iam_actions.extract_resource_arn = resource_arn
    iam._trust_policy_not_principal_error = trust_policy_problem
    sigv4.header_signing_documents = signing_documents
    # The bootstrap bucket's policy demands TLS. Loopback counts as secure, which spares every client a certificate.
    app.pin_request_origin = lambda address, _secure: iam_evaluator.pin_request_origin(address, True)


def signing_documents(
    signature: Any, method: str, path: str, query: Json, headers: Json, body: bytes, **options: Any
) -> tuple[str, str]:
    """Only S3 takes the body's hash from a header. Iceberg's Java signer sends that header in base64."""
    request, text = _signing_documents(signature, method, path, query, headers, body, **options)
    if signature.service == "s3":
        return request, text
    request = _with_last_line_hashing(request, body)
    return request, _with_last_line_hashing(text, request.encode())


def _with_last_line_hashing(document: str, content: bytes) -> str:
    return "\n".join([*document.split("\n")[:-1], hashlib.sha256(content).hexdigest()])


def enforce(key: str | None, *args: Any, **kwargs: Any) -> Any:
    denial = None if key is None else _enforce(key, *args, **kwargs)
    return denial if settings.enforce_iam or isinstance(denial, iam_evaluator.AuthError) else None


def require(action: str, *resources: str, context: Json | None = None) -> None:
    """Refuses the request unless its caller may do the action on every one of the resources."""
    for resource in resources or ["*"]:
        denial = enforce(access_key.get(), action, action.split(":")[0], get_region(), resource, context)
        if isinstance(denial, iam_evaluator.AuthError):
            raise Refusal(denial.code, denial.message, 403)
        if denial:
            message = iam_actions.identity_denial_message(
                action, denial.principal_arn, resource, denial.decision == "Deny"
            )
            raise Refusal("AccessDeniedException", message, 403)


def caller() -> str:
    """The ARN of the calling role, user or account root."""
    credential = iam_evaluator.resolve_credential(access_key.get(), get_account_id())
    return _role_of(getattr(credential, "principal_arn", ""))


def is_root() -> bool:
    return caller().endswith(":root")


def exists(principal: str) -> bool:
    """Whether an ARN names a role or user of this account."""
    return any(each["Arn"] == principal for each in [*iam._roles.values(), *iam._users.values()])


def open_session(principal: str, key: str) -> Json:
    """Credentials of a role or of the account's root, whatever the trust policy says."""
    if principal.endswith(":root"):
        session = {"Arn": principal, "PrincipalType": "Root"}
    elif exists(principal):
        session = {"Arn": f"arn:aws:sts::{get_account_id()}:assumed-role/{principal.rsplit('/', 1)[1]}/test"}
    else:
        raise Refusal("NoSuchEntity", f"There is no role {principal}", 404)
    secrets = {"SecretAccessKey": "test", "SessionToken": "test"}
    sts.register_session(key, {"UserId": key, "AccountId": get_account_id(), **secrets, **session})
    return {"aws_access_key_id": key, "aws_secret_access_key": "test", "aws_session_token": "test"}


def _role_of(principal: str) -> str:
    if found := re.fullmatch(r"arn:aws:sts::(\d{12}):assumed-role/([^/]+)/.*", principal):
        return iam._roles.get_scoped(found[1], None, found[2], {"Arn": principal})["Arn"]
    return principal


def condition_value(key: str, context: Any) -> Any:
    if key.lower() == "s3:prefix":
        return listed_prefix.get()
    # For a session, AWS gives the role's ARN with its path, not the session's.
    return _role_of(context.principal_arn) if key.lower() == "aws:principalarn" else _condition_value(key, context)


def resource_arn(
    service: str, method: str, path: str, headers: Json, body: bytes, query: Json, region: str, account: str
) -> str:
    resource = _resource_arn(service, method, path, headers, body, query, region, account)
    if service == "lambda" and query.get("Qualifier") and resource.count(":") == 6:
        return f"{resource}:{query['Qualifier'][0]}"
    if service == "cloudformation" and (stack := cloudformation._resolve_stack(query.get("StackName", [""])[0])):
        return stack["StackId"]
    if service == "ssm":
        request = json.loads(body or b"{}")
        if name := request.get("Path") or next(iter(request.get("Names", [])), None):
            return f"arn:aws:ssm:{region}:{account}:parameter/{name.lstrip('/')}"
    return resource


def size(policy: Any) -> int:
    """A policy's length as IAM counts it: without white space."""
    return len(re.sub(r"\s", "", policy if isinstance(policy, str) else json.dumps(policy)))


def trust_policy_problem(policy: Any) -> str | None:
    if size(policy) > 2048:
        return "Cannot exceed quota for ACLSizePerRole: 2048"
    try:
        statements = listed((json.loads(policy) if isinstance(policy, str) else policy)["Statement"])
    except (ValueError, KeyError, TypeError):
        return "This policy contains invalid Json"
    for statement in statements:
        principals = statement.get("Principal")
        for principal in listed(principals.get("AWS", [])) if isinstance(principals, dict) else []:
            is_here = re.match(rf"arn:aws:iam::{get_account_id()}:(role|user)/", str(principal))
            is_ours = is_here and not principal.startswith(SNOWFLAKE_USER_ARN)  # An app may name that account.
            if not _PRINCIPAL.fullmatch(str(principal)) or (is_ours and not exists(principal)):
                return f'Invalid principal in policy: "AWS":"{principal}"'
    return _trust_policy_problem(policy)
