"""Times `depot plan` on the rig, and counts its calls."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from depot_local.environment import isolate

COUNTS = (10, 80)
ROUNDS = 3


def main() -> None:
    isolate()
    from depot_local.rig import Rig
    from depot_local.snowflake import SnowflakeDouble
    from tests.deploy.fleet import WITH_READERS, fleet

    print("| Datasets | Seconds | AWS calls | Snowflake logins | Snowflake statements |")
    print("|---:|---:|---:|---:|---:|")
    with Rig() as rig:
        for count in COUNTS:
            rig.reset()
            with SnowflakeDouble(rig) as snowflake:
                app = fleet(snowflake, snowflake.store_key(), count, **WITH_READERS)
                if not (result := rig.deploy(app)).ok:
                    raise SystemExit(repr(result))
                command = [
                    str(Path(sys.executable).with_name("depot")),
                    "plan",
                    "--json",
                    "--app",
                    app.synth().directory,
                ]
                before, seconds = (len(rig.calls()), len(snowflake.logins), len(snowflake.statements)), []
                for _ in range(ROUNDS):
                    start = time.monotonic()
                    run = subprocess.run(command, cwd=rig.folder, env=rig.env, capture_output=True, check=True)
                    seconds.append(time.monotonic() - start)
                    if (answer := json.loads(run.stdout))["steps"] or answer["not_checked"]:
                        raise SystemExit(f"The plan should be empty and whole: {answer}")
                after = (len(rig.calls()), len(snowflake.logins), len(snowflake.statements))
                calls = " | ".join(f"{(new - old) // ROUNDS:,}" for old, new in zip(before, after, strict=True))
                print(f"| {count} | {statistics.median(seconds):.1f} | {calls} |", flush=True)


if __name__ == "__main__":
    main()
