"""The checks of arguments that need to know CDK. All others are in `depot_core.validate`."""

from collections.abc import Callable

from aws_cdk import RemovalPolicy

from depot_core import names, validate
from depot_core.errors import DepotError


def is_token(text: str) -> bool:
    """Whether CDK or CloudFormation would replace part of the text later."""
    return validate.UNRESOLVED.search(text) is not None


def literal(value: object, where: str) -> str:
    text = validate.text(value, where)
    if is_token(text):
        problem = f"{validate.show(text)} is a token or a dynamic reference, but must be known at synth"
        raise DepotError(where, problem, fix="pass a literal string, for example from CDK context")
    return text


def literal_name(value: object, where: str, rules: Callable[[str], list[str]]) -> str:
    return validate.valid_name(literal(value, where), where, rules)


def folder(value: object, where: str) -> str:
    """A path in a bucket, which ends in a slash or is empty."""
    if "://" in (text := literal(value, where)):
        raise DepotError(where, f"{validate.show(text)} is an address", fix='give only the path, such as "lake/"')
    path = validate.valid_name(text.strip("/"), where, names.folder_problems)
    return path and f"{path}/"


def removal_policy(value: object, path: str) -> RemovalPolicy | None:
    if value is None:
        return None
    policy = validate.member(RemovalPolicy, value, f"{path}, removal_policy")
    if policy is RemovalPolicy.SNAPSHOT:
        raise snapshot_refused(path)
    return policy


def snapshot_refused(path: str) -> DepotError:
    return DepotError(
        path,
        "the removal policy is SNAPSHOT, but CloudFormation takes no snapshot of a bucket or a namespace",
        fix="use RETAIN, DESTROY or RETAIN_ON_UPDATE_OR_DELETE",
    )
