"""`make test-live`: tries Depot's assumptions on scratch accounts, or on the stand-ins if no variable names any.

docs/maintainers/live-check.md is the manual. This is a program and not a pytest suite, so that pytest, and with it
`make test`, has no way to reach a real account.
"""

import os
import signal
import sys

from depot_local.environment import isolate
from tests.live import accounts
from tests.live.accounts import CannotStart


def main(names):
    variables = dict(os.environ)
    isolate()  # From here on, no SDK can find the caller's own credentials.
    from tests.live import probe, run

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        probes = probe.choose(names)
        with accounts.named_by(variables) as scratch:
            report = run.run(scratch, probes)
    except CannotStart as error:
        print(f"Error: {error}\nNothing was created.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(report.text())
    return report.exit_code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
