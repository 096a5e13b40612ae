"""Times a newcomer's first two commands, from an empty folder."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROUNDS = 3
DEPOT = str(Path(sys.executable).with_name("depot"))


def once() -> float:
    with TemporaryDirectory() as folder:
        start = time.monotonic()
        for command in (["init"], ["local", "--", "cdk", "deploy"]):
            variables = {name: value for name, value in os.environ.items() if name != "CDK_VALIDATION"}
            subprocess.run([DEPOT, *command], cwd=folder, env=variables, capture_output=True, check=True)
        return time.monotonic() - start


def main() -> None:
    once()  # Fills the caches of the layers and of compiled code.
    seconds = statistics.median(once() for _ in range(ROUNDS))
    print(f"`depot init`, and then `depot local -- cdk deploy`: {seconds:.0f} seconds")


if __name__ == "__main__":
    main()
