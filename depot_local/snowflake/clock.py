"""When Snowflake's background work runs."""

from collections.abc import Callable
from functools import partial

from depot_local.snowflake import linking
from depot_local.snowflake.state import Account, Link


def schedule(account: Account, link: Link) -> None:
    """Asks for a discovery soon, without waiting for the sync interval."""
    if link.countdown is None:
        link.countdown = account.discovery_delay


def before_statement(account: Account) -> bool:
    """Counts down to the discoveries that were asked for, and says whether one ran."""
    ran = False
    for database in account.databases.values():
        if database.link and database.link.countdown is not None:
            database.link.countdown -= 1
            if database.link.countdown < 0:
                linking.discover(account, database)
                ran = True
    return ran


def let_pass(account: Account, seconds: float) -> None:
    """Moves the clock on, and runs each discovery and poll that falls due.

    The catalog does not change meanwhile, so a job that falls due many times runs only at the last of them.
    """
    start, end = account.now, account.now + seconds
    due: list[tuple[float, Callable[[], None]]] = []
    for database in account.databases.values():
        if link := database.link:
            tick = _last_tick(link.synced_at, link.options["SYNC_INTERVAL_SECONDS"], end)
            if tick > link.synced_at or link.countdown is not None:
                link.synced_at = tick
                due.append((tick, partial(linking.discover, account, database)))
    for integration in account.integrations.values():
        tick = _last_tick(integration.polled_at, integration.refresh_interval_seconds, end)
        if tick > integration.polled_at:
            integration.polled_at = tick
            due.append((tick, partial(linking.poll, account, integration)))
    for tick, job in sorted(due, key=lambda pair: pair[0]):
        account.now = max(start, tick)
        job()
    account.now = end


def _last_tick(previous: float, interval: float, now: float) -> float:
    # The margin keeps rounding from losing a tick that falls exactly on `now`.
    return previous + (now - previous + 1e-6) // interval * interval
