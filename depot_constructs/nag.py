"""Tells cdk-nag why each wildcard in Depot's policies is there. Each acknowledgement names one finding."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from aws_cdk import Acknowledgment, Validations
from constructs import IConstruct

from depot_constructs.finishing import finish_with
from depot_constructs.policies import Statement
from depot_constructs.registry import Site

_REASONS = {
    r"^\*$": "These actions take no resource.",
    r":cloudformation:": "It reads the status of its stack, of a parent, or of the stack that holds a pin or record.",
    r":ssm:": "Depot's own parameters, whose names end in hashes.",
    r":s3tables:.*/table/\*$": "A table's ARN ends in an id that is not known ahead; the bucket is named.",
    r":glue:.*:table/[^*]+/\*$": "Every table of the one namespace that is named.",
    r":(s3tables|glue|kms|iam):": "Lake Formation's set-up serves every table bucket of the account.",
    r":\*$": "CDK's provider invokes any version of its one function.",
}


def acknowledge_wildcards(scope: IConstruct, site: Site, statements: Sequence[Statement]) -> None:
    def findings() -> dict[str, str]:
        arns = (arn for statement in statements for arn in statement["Resource"] if "*" in arn)
        return {f"AwsSolutions-IAM5[Resource::{_as_nag_writes(site, arn)}]": _reason(arn) for arn in arns}

    _acknowledge(scope, site, findings)


def acknowledge_runtime(function: IConstruct, site: Site) -> None:
    reason = "The runtime is pinned to the one that the code and its layers are built for."
    _acknowledge(function, site, lambda: {"AwsSolutions-L1": reason})


def _acknowledge(scope: IConstruct, site: Site, findings: Callable[[], dict[str, str]]) -> None:
    @cache
    def step() -> None:
        # An app that does not use cdk-nag is spared the time.
        if "cdk_nag" in sys.modules and (found := findings()):
            Validations.of(scope).acknowledge(*(Acknowledgment(id=id, reason=reason) for id, reason in found.items()))

    finish_with(site, step)


def _reason(arn: str) -> str:
    return next(reason for pattern, reason in _REASONS.items() if re.search(pattern, arn))


def _as_nag_writes(site: Site, arn: str) -> str:
    def name(token: re.Match[str]) -> str:
        return site.once(("nag", token[0]), lambda: _flatten(site.stack.resolve(token[0])))

    return re.sub(r"\$\{Token\[[^\]]*\]\}", name, arn)


def _flatten(value: Any) -> str:
    if isinstance(value, dict) and "Ref" in value:
        return f"<{value['Ref']}>"
    if isinstance(value, dict) and "Fn::GetAtt" in value:
        return f"<{'.'.join(value['Fn::GetAtt'])}>"
    return str(value)
