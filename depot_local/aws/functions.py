"""Runs Python functions in cheap forked workers. Node functions, such as CDK's Provider, stay with ministack."""

import hashlib
import io
import json
import multiprocessing
import multiprocessing.forkserver
import tempfile
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

from ministack.core import lambda_runtime
from ministack.core.responses import get_region
from ministack.services import lambda_svc

from depot_local.aws import python_worker, welcome
from depot_local.aws.common import Json, clock, logs, settings

_processes = multiprocessing.get_context("forkserver")
_lock = threading.Lock()
_workers: list["Worker"] = []
_execute_warm = lambda_svc._execute_function_warm
_acquire_slot = lambda_svc._acquire_execution_slot
_machine_limit = lambda_svc._ACCOUNT_CONCURRENCY_CAP


def install() -> None:
    lambda_svc._execute_function_warm = execute
    lambda_svc._acquire_execution_slot = _acquire_within_quota
    _processes.set_forkserver_preload(["depot_local.aws.warm_parent"])
    multiprocessing.forkserver.ensure_running()


def _acquire_within_quota(function: Json, config: Json) -> Any:
    lambda_svc._ACCOUNT_CONCURRENCY_CAP = min(settings.lambda_quota, _machine_limit or settings.lambda_quota)
    return _acquire_slot(function, config)


def end_workers() -> None:
    with _lock:
        for worker in _workers:
            worker.process.kill()
        _workers.clear()
    lambda_runtime.reset()


def end_slow_workers(seconds: float) -> None:
    with _lock:
        for worker in _workers:
            if worker.busy and time.monotonic() - worker.started > seconds:
                worker.process.kill()


def _unpacked(code: bytes) -> str:
    folder = Path(tempfile.gettempdir(), f"code-{hashlib.sha256(code).hexdigest()}")
    if not folder.exists():
        zipfile.ZipFile(io.BytesIO(code)).extractall(folder)
    return str(folder)


class Worker:
    def __init__(self, key: str, config: Json, code: bytes) -> None:
        self.key, self.busy, self.started = key, True, time.monotonic()
        self.connection, theirs = _processes.Pipe()
        self.log = tempfile.NamedTemporaryFile("r", suffix=".log")  # noqa: SIM115
        environment = {
            **config.get("Environment", {}).get("Variables", {}),
            **lambda_runtime.execution_credentials(config),
            "AWS_REGION": get_region(),
            "AWS_DEFAULT_REGION": get_region(),
            "AWS_LAMBDA_FUNCTION_NAME": config["FunctionName"],
            "LAMBDA_TASK_ROOT": (folder := _unpacked(code)),
        }
        environment = {name: str(value) for name, value in environment.items()}
        arguments = theirs, folder, config["Handler"], environment, bool(config.get("Layers")), self.log.name
        self.process = _processes.Process(target=python_worker.serve, args=(*arguments, settings.snowflake))
        self.process.start()
        theirs.close()

    def invoke(self, config: Json, event: Json, request_id: str) -> Json:
        seconds = min(config["Timeout"], settings.function_seconds or config["Timeout"])
        context = {
            "aws_request_id": request_id,
            "function_name": config["FunctionName"],
            "function_version": config["Version"],
            "invoked_function_arn": config["FunctionArn"],
            "memory_limit_in_mb": str(config["MemorySize"]),
            "log_group_name": config.get("LoggingConfig", {}).get("LogGroup", ""),
            "log_stream_name": request_id,
        }
        problem = {"errorType": "Sandbox.Timedout", "errorMessage": f"Task timed out after {seconds:.2f} seconds"}
        try:
            self.connection.send((event, context, seconds, settings.skip_sleeps))
            if self.connection.poll(seconds):
                result = {**self.connection.recv(), "log": self.log.read()}
                clock.skipped += result.pop("skipped")
                logs["invocations"].append({"handler": config["Handler"], **result.pop("used")})
                self.busy = False
                return result
        except (EOFError, OSError):
            problem = {"errorType": "Runtime.ExitError", "errorMessage": "Runtime exited without providing a reason"}
        self.process.kill()
        return {"body": problem, "error": True, "log": self.log.read()}


def execute(function: Json, event: Json, request_id: str) -> Json:
    config = function["config"]
    if not config["Runtime"].startswith("python"):
        return _execute_warm(function, event, request_id)
    welcome.before_running(config.get("Environment", {}).get("Variables", {}), event)
    identity = ("FunctionName", "CodeSha256", "Handler", "Environment", "Role", "Layers")
    key = json.dumps([get_region(), *map(config.get, identity)])
    with _lock:
        worker = next((each for each in _workers if each.key == key and not each.busy), None)
        if worker is None:
            worker = Worker(key, config, function["code_zip"])
            _workers.append(worker)
        worker.busy, worker.started = True, time.monotonic()
    result = worker.invoke(config, event, request_id)
    logs["output"].append(result["log"])
    return result
