"""Serves the local AWS: ministack with the patches in this package. `depot_local.rig.Rig` starts it."""

import asyncio
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hypercorn.asyncio import serve
from hypercorn.config import Config
from ministack import app

from depot_local.aws import functions, gateway, iam, lakeformation, resource_types, schedules, ssm, stacks, table_store


async def application(scope: Any, receive: Any, send: Any) -> None:
    # ministack's start-up is left out: it fires schedules, looks for Docker and runs the machine's init scripts.
    if scope["type"] == "http":
        await app.app(scope, receive, send)


def end_with_parent() -> None:
    """The parent holds our standard input open, so however it ends, this process and its workers follow."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


async def main(listener: str) -> None:
    app._MAIN_LOOP = asyncio.get_running_loop()
    app._MAIN_LOOP.set_default_executor(ThreadPoolExecutor(max_workers=256))
    config = Config()
    config.bind = [f"fd://{listener}"]
    config.keep_alive_timeout = 3600
    config.backlog = 1024
    await asyncio.gather(serve(application, config), schedules.keep_time())


threading.Thread(target=end_with_parent, daemon=True).start()
for module in (functions, gateway, iam, lakeformation, resource_types, ssm, stacks, table_store):
    module.install()
asyncio.run(main(sys.argv[1]))
