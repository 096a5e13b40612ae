"""Runs the functions that EventBridge's rate schedules name, by the account's clock."""

import asyncio
import json
import logging
import re

from ministack.core.responses import AccountRegionScopedDict, request_scope
from ministack.services import eventbridge, lambda_svc

from depot_local.aws.common import Json, clock, settings

_SECONDS = {"minute": 60, "hour": 3600, "day": 86400}
_last_run = AccountRegionScopedDict()
_one_round = asyncio.Lock()


async def keep_time() -> None:
    while True:
        await asyncio.sleep(1)
        try:
            if settings.real_time:
                await run_due()
        except Exception:
            logging.exception("A scheduled job could not be started")


async def run_due() -> None:
    """A schedule that has missed several turns runs once."""
    if not settings.schedules:
        return
    async with _one_round:
        for (account, region, key), rule in list(eventbridge._rules._data.items()):
            rate = re.fullmatch(r"rate\((\d+) (minute|hour|day)s?\)", rule.get("ScheduleExpression") or "")
            if not rate or rule["State"] != "ENABLED":
                continue
            with request_scope(account, region):
                now = clock.now() if settings.real_time else clock.skipped
                if now >= _last_run.setdefault((key, settings.real_time), now) + int(rate[1]) * _SECONDS[rate[2]]:
                    _last_run[key, settings.real_time] = now
                    for target in eventbridge._targets.get(key, []):
                        await asyncio.to_thread(_invoke, rule, target)


def _invoke(rule: Json, target: Json) -> None:
    function, config, _ = lambda_svc._get_func_record_for_ref(target["Arn"])
    if function is not None:
        event = {"source": "aws.events", "detail-type": "Scheduled Event", "resources": [rule["Arn"]], "detail": {}}
        given = json.loads(target["Input"]) if target.get("Input") else event
        lambda_svc._execute_function_with_config_scope({**function, "config": config}, given)
