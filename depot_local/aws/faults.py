"""Throttling as the real services do it, and the failures that a test asks for."""

import time

from depot_local.aws.common import Json, Refusal, settings

planned: list[Json] = []

_SSM_WRITES = (3, 1.0, "ThrottlingException", "Rate exceeded")
_GRANTS = (1, 0.1, "ConcurrentModificationException", "Another change to permissions is in progress.")
# Action: how many calls pass in how many seconds, and the error for the rest.
_LIMITS = {
    "ssm:PutParameter": _SSM_WRITES,
    "ssm:DeleteParameter": _SSM_WRITES,
    "lakeformation:GrantPermissions": _GRANTS,
    "lakeformation:RevokePermissions": _GRANTS,
    "lakeformation:BatchGrantPermissions": _GRANTS,
    "lakeformation:BatchRevokePermissions": _GRANTS,
}
_passed: dict[object, list[float]] = {}


def check(action: str) -> None:
    for fault in planned:
        if fault["action"] == action and fault["times"] > 0:
            fault["after"] -= 1
            if fault["after"] < 0:
                fault["times"] -= 1
                raise Refusal(fault["code"], f"The test made {action} fail.", fault["status"])
    if settings.throttle and action in _LIMITS:
        calls, seconds, code, message = limit = _LIMITS[action]
        now = time.monotonic()
        _passed[limit] = [moment for moment in _passed.get(limit, []) if moment > now - seconds]
        if len(_passed[limit]) >= calls:
            raise Refusal(code, message)
        _passed[limit].append(now)
