"""Tells cdk-nag why each wildcard in Depot's policies is there. Each acknowledgement names one finding."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache

from aws_cdk import Acknowledgment, Validations
from constructs import IConstruct

from depot_constructs._cdk import tokens
from depot_constructs._cdk.site import Site
from depot_core.locations.statements import WILDCARD_REASONS, Statement

_REASONS = {
    r"^\*$": "These actions take no resource.",
    r":cloudformation:": "It reads the status of its stack, of a parent, or of the stack that holds a pin or record.",
    r":ssm:": "Depot's own parameters, whose names end in hashes.",
    r":s3:::.*\.json$": "A large package is an asset, and an update also reads the one before it.",
    r":iam::.*:(role|user)/\*$": "It may be handed any principal of the account, whose path it does not know.",
    **WILDCARD_REASONS,
    r":\*$": "CDK's provider invokes any version of its one function.",
}


def acknowledge_wildcards(scope: IConstruct, site: Site, statements: Sequence[Statement]) -> None:
    def findings() -> dict[str, str]:
        arns = (arn for statement in statements for arn in statement["Resource"] if "*" in arn)
        actions = (action for statement in statements for action in statement["Action"] if "*" in action)
        found = {f"AwsSolutions-IAM5[Resource::{_as_nag_writes(site, arn)}]": _reason(arn) for arn in arns}
        return found | {f"AwsSolutions-IAM5[Action::{action}]": _reason(action) for action in actions}

    _acknowledge(scope, site, findings)


def acknowledge_runtime(function: IConstruct, site: Site) -> None:
    reason = "The runtime is pinned to the one that the code and its layers are built for."
    _acknowledge(function, site, lambda: {"AwsSolutions-L1": reason})


def acknowledge_no_access_logs(bucket: IConstruct, site: Site) -> None:
    reason = "Access logs need a second bucket. An app that wants them passes a bucket of its own."
    _acknowledge(bucket, site, lambda: {"AwsSolutions-S1": reason})


def _acknowledge(scope: IConstruct, site: Site, findings: Callable[[], dict[str, str]]) -> None:
    @cache
    def step() -> None:
        # An app that does not use cdk-nag is spared the time.
        if "cdk_nag" in sys.modules and (found := findings()):
            Validations.of(scope).acknowledge(*(Acknowledgment(id=id, reason=reason) for id, reason in found.items()))

    site.finishing.add(step)


def _reason(wildcard: str) -> str:
    return next(reason for pattern, reason in _REASONS.items() if re.search(pattern, wildcard))


def _as_nag_writes(site: Site, arn: str) -> str:
    return tokens.STRING.sub(lambda token: _token_name(site, token[0]), arn)


@cache
def _token_name(site: Site, token: str) -> str:
    value = site.stack.resolve(token)
    if isinstance(value, dict) and "Ref" in value:
        return f"<{value['Ref']}>"
    if isinstance(value, dict) and "Fn::GetAtt" in value:
        return f"<{'.'.join(value['Fn::GetAtt'])}>"
    return str(value)
