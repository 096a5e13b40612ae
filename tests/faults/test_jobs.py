"""Fails each outside call of the transaction function and the two scheduled jobs in turn, then runs them again."""

from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from depot_runtime.handlers import transaction, upkeep, watch
from tests.faults.cloud import FAILED_LATE, KILLED, REFUSED
from tests.faults.stack import Killed
from tests.handlers.jobs import context, open_world

REFRESH = {"dataset": "sales", "actions": [{"operation": "REFRESH"}]}


def commit(world):
    world.commit("sales", "orders")


def is_stale(world):
    return bool(world.stale())


def strip(world):
    world.rig.client("s3tables").untag_resource(resourceArn=world.arn("sales", "orders"), tagKeys=["depot:dataset:id"])
    world.snowflake.sql("REVOKE SELECT ON ALL ICEBERG TABLES IN DATABASE SALES FROM ROLE ANALYST")


def is_bare(world):
    return "depot:dataset:id" not in world.tags("sales", "orders") or not world.snowflake.readable("ANALYST")


@pytest.mark.parametrize(
    ("handler", "event", "make_work", "is_undone"),
    [
        (transaction.handler, REFRESH, commit, is_stale),
        (watch.handler, {}, commit, is_stale),
        (upkeep.handler, {}, strip, is_bare),
    ],
    ids=["transaction", "watch", "upkeep"],
)
def test_a_failed_call_is_announced_and_the_next_run_does_the_work(
    cloud, monkeypatch, handler, event, make_work, is_undone
):
    def run():
        return cloud.invoke(lambda *_: handler(event, context()), {})

    with open_world(cloud.rig, monkeypatch) as world:
        cloud.intercept_snowflake()
        world.dataset("sales", "orders", refresh_on_commit=True, reader_roles=("ANALYST",))
        run()
        make_work(world)
        start = len(cloud.calls)
        run()
        calls = cloud.calls[start:]
        assert {"ssm", "s3tables", "snowflake"} <= {call.partition(":")[0] for call in calls}

        for number, call in enumerate(calls):
            for fault in (REFUSED, FAILED_LATE, KILLED):
                make_work(world)
                assert is_undone(world)
                cloud.logs.clear()
                cloud.strike(number, fault)
                with suppress(Killed, ClientError):  # Lambda counts these as errors by itself.
                    run()
                    announced = any(line["level"] != "INFO" for line in cloud.logs)
                    assert announced or not is_undone(world), (call, fault)
                assert cloud.heal() == []
                run()
                assert not is_undone(world), (call, fault)
