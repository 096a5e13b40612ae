"""Runs the user's command, so that however it ends, no process of it is left behind."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from depot_local.errors import LocalError

_GRACE_SECONDS = 5


@contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # A signal that the caller ignores, as nohup does, stays ignored.
    before = {each: signal.signal(each, handler) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Turns Ctrl-C, SIGTERM and a closed terminal into an orderly exit, with the code that a shell would give."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    with _handling(leave):
        yield


def run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Returns the exit code as a shell would give it."""
    # On a terminal the command must stay in our process group, since only that group may read the keyboard.
    on_terminal = os.isatty(0)
    try:
        child = subprocess.Popen(command, env=variables, start_new_session=not on_terminal)
    except OSError as error:
        raise LocalError(f'"{command[0]}" cannot be run ({error.strerror}), so check its name and the PATH.') from error

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if not on_terminal:
                os.killpg(child.pid, number)
            elif os.getpgrp() == os.getpid() and number != signal.SIGKILL:
                with _handling(lambda *_: None):
                    os.killpg(0, number)
            else:
                child.send_signal(number)

    def pass_on(number: int, _frame: object) -> None:
        if on_terminal and number == signal.SIGINT:
            return  # The terminal has sent Ctrl-C to the command too, and a shell lives on after it.
        # An interactive shell ignores SIGTERM. After SIGHUP it ends, and so do its jobs.
        send(signal.SIGHUP if on_terminal else number)
        raise SystemExit(128 + number)

    try:
        with _handling(pass_on):
            code = child.wait()
        return code if code >= 0 else 128 - code
    finally:
        try:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
        finally:
            send(signal.SIGKILL)
            child.wait()
