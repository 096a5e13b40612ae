"""One execution environment of a Python function.

Workers are forked from a process that has imported this module, so a cold start does not pay for the big imports.
The host's packages stand in for the layers, which hold the same versions.
"""

import contextlib
import functools
import importlib
import json
import logging
import os
import resource
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

_FROM_LAYERS = ("pyiceberg", "snowflake")
# A function must find Depot's code in its own archive, and not in the checkout.
_SOURCE_ROOTS = {str(Path(__file__).resolve().parents[2] / folder) for folder in ("", "lambdas")}


class Clock:
    """Lets a handler's waits pass at once, while the handler still sees the time go by."""

    def __init__(self):
        self.skips, self.skipped = False, 0.0
        self._sleep, self._monotonic = time.sleep, time.monotonic
        time.sleep, time.monotonic = self.sleep, self.monotonic

    def sleep(self, seconds):
        skipped = max(seconds - 0.005, 0) if self.skips else 0
        self.skipped += skipped
        self._sleep(seconds - skipped)

    def monotonic(self):
        return self._monotonic() + self.skipped


def warm_up():
    # No layer holds these, so a handler that needs one must fail here too.
    sys.modules.update(dict.fromkeys(["aws_cdk", "duckdb", "numpy", "pandas", "pyarrow", "pyiceberg_core", "yaml"]))
    import boto3
    import botocore.loaders
    import pyiceberg.catalog.rest
    import pyiceberg.io.fsspec  # noqa: F401
    import snowflake.connector  # noqa: F401

    # Parsing a service's model is most of what a new client costs.
    loader = botocore.loaders.JSONFileLoader
    loader.load_file = staticmethod(functools.cache(loader().load_file))
    for service in ("cloudformation", "glue", "lakeformation", "s3tables", "secretsmanager", "ssm", "sts"):
        boto3.Session().client(service)


def serve(connection, code, handler, environment, has_layers, log_path):
    log = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    logging.getLogger().addHandler(logging.StreamHandler())
    os.environ.update(environment)
    os.chdir(code)
    sys.path[:] = [code, *(each for each in sys.path if each not in _SOURCE_ROOTS)]
    if not has_layers:
        sys.modules.update({name: None for name in sys.modules if name.split(".")[0] in _FROM_LAYERS})
    clock = Clock()
    with contextlib.suppress(EOFError):
        while True:
            event, fields, seconds, clock.skips = connection.recv()
            before, start, cpu = clock.skipped, time.monotonic(), time.process_time()
            answer = _invoke(handler, event, fields, start + seconds)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            used = {"seconds": time.monotonic() - start, "cpu_seconds": time.process_time() - cpu, "megabytes": peak}
            connection.send({**answer, "used": used, "skipped": clock.skipped - before})


def _invoke(handler, event, fields, deadline):
    context = SimpleNamespace(**fields, get_remaining_time_in_millis=lambda: int((deadline - time.monotonic()) * 1000))
    module, name = handler.rsplit(".", 1)
    try:
        function = getattr(importlib.import_module(module.replace("/", ".")), name)
        return {"body": json.loads(json.dumps(function(event, context)))}
    except Exception as error:
        traceback.print_exc()
        trace = traceback.format_tb(error.__traceback__)
        body = {"errorMessage": str(error), "errorType": type(error).__name__, "stackTrace": trace}
        return {"body": body, "error": True}
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
