"""Starts and ends the local AWS process, and sends it commands."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from depot_local.environment import ACCOUNT, SETTINGS
from depot_local.errors import LocalError

_PACKAGES = Path(__file__).resolve().parents[1]


def compile_cache() -> Path:
    """Where compiled Python and JavaScript are kept between runs, outside the project."""
    folder = Path(tempfile.gettempdir(), f"depot-rig-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise LocalError(f"{folder} belongs to another user, so no code is run from it")
    return folder


class Server:
    def __init__(self, folder: Path) -> None:
        self.log = folder / "server.log"
        # The socket is opened here and handed over, so no other process can take the port, and early requests queue.
        with socket.create_server(("127.0.0.1", 0)) as listener, self.log.open("w") as log:
            self.port = listener.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}"
            self._process = subprocess.Popen(
                [sys.executable, "-m", "depot_local.aws", str(listener.fileno())],
                cwd=_PACKAGES,
                env=self._environment(folder),
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _environment(self, folder: Path) -> dict[str, str]:
        """Functions inherit this, so it holds nothing of the caller's but the path to Node."""
        return {
            **SETTINGS,
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "PYTHONPYCACHEPREFIX": str(compile_cache()),
            "AWS_ENDPOINT_URL": self.url,
            "AUTH": "true",
            "GATEWAY_PORT": str(self.port),
            "MINISTACK_HOST": "127.0.0.1",
            "MINISTACK_ACCOUNT_ID": ACCOUNT,
            "LAMBDA_EXECUTOR": "local",
            "DOCKER_HOST": f"unix://{folder}/no-docker",
            "LOG_LEVEL": "WARNING",
        }

    def command(self, command: str, /, **arguments: Any) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=900)) as connection:
            try:
                connection.request("POST", f"/_rig/{command}", json.dumps(arguments))
                response = connection.getresponse()
            except OSError as error:
                raise LocalError(f"The local AWS does not answer:\n{self.log.read_text()}") from error
            body = response.read().decode()
        if response.status != 200:
            raise LocalError(f"The local AWS refused {command}: {body or self.log.read_text()}")
        return json.loads(body)

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
