"""A location's KMS keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from depot_core import validate
from depot_core.errors import DepotError

if TYPE_CHECKING:
    from aws_cdk import aws_kms as kms

_KEYS_LIMIT = 10


def previous_keys(given: Sequence[kms.IKey], current: kms.IKey | None, path: str) -> tuple[kms.IKey, ...]:
    """Checks the current key too. Naming that among the previous ones does no harm."""
    validate.sequence(given, f"{path}, previous_encryption_keys", _KEYS_LIMIT)
    named = [
        *([("encryption_key", current)] * (current is not None)),
        *(("a previous encryption key", key) for key in given),
    ]
    for what, key in named:
        if not hasattr(key, "key_arn"):
            raise DepotError(path, f"{what} is {key!r}", fix="pass a kms.Key or an imported key")
        if hasattr(key, "alias_name"):
            problem = f"{what} is an alias, on which IAM cannot grant anything"
            raise DepotError(path, problem, fix="pass the key itself, for example with kms.Key.from_key_arn")
    by_arn = {key.key_arn: key for key in given}
    return tuple(key for arn, key in by_arn.items() if not current or arn != current.key_arn)
