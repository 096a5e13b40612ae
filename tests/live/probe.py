"""What a probe is, and the words in which it gives its answer.

A probe is a function in `probes/` that takes the `Lab`, asks a service one question, and returns what it saw:

    @probe
    def tag_letters(lab):
        space = lab.aws.namespace(t=[1])
        with must_work():
            ...
        return "the tag came back unchanged"

Only `expect` and `must_work` make it fail. Any other error means that the question was never asked.
"""

import importlib
import re
from contextlib import contextmanager
from pathlib import Path

from botocore.exceptions import ClientError
from pyiceberg import exceptions as iceberg
from snowflake.connector.errors import ProgrammingError

from tests.live.accounts import CannotStart

PAGE = Path(__file__).parents[2] / "docs/unverified.md"
_PROBES = {}
_ICEBERG_REFUSALS = (
    iceberg.BadRequestError,
    iceberg.CommitFailedException,
    iceberg.ForbiddenError,
    iceberg.NoSuchTableError,
)
_NO_ANSWER = re.compile(r"Throttl|TooManyRequests|Expired|SlowDown")
_SNOWFLAKE_NO_ANSWER = (603, 604, 630, 390114)  # An internal error, a cancellation, a timeout, an expired session.


class Failed(Exception):
    """The service answered, and not as Depot assumes."""


class NotTried(Exception):
    """The question cannot be asked in these accounts. The message says why."""


def probe(function):
    if _PROBES.setdefault(function.__name__, function) is not function:
        raise ValueError(f"Two probes are named {function.__name__}")
    return function


def expect(condition, otherwise):
    """Fails the probe with the words `otherwise`, which say what was seen."""
    if not condition:
        raise Failed(otherwise)


def is_refusal(error):
    """Whether a service said no. An outage, a throttle and an expired login say nothing about an assumption."""
    if isinstance(error, ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        return status < 500 and not _NO_ANSWER.search(error.response["Error"]["Code"])
    if isinstance(error, ProgrammingError):
        return error.errno not in _SNOWFLAKE_NO_ANSWER
    # Arrow, through which PyIceberg reaches the files, has no class for a refusal.
    return isinstance(error, _ICEBERG_REFUSALS) or (isinstance(error, OSError) and "ACCESS_DENIED" in str(error))


def refusal(call):
    """Makes the call. Returns the service's refusal, or None if the call worked."""
    try:
        call()
    except Exception as error:
        if not is_refusal(error):
            raise
        return error
    return None


@contextmanager
def must_work():
    """Goes around the calls in question, so that a refusal fails the probe."""
    try:
        yield
    except Exception as error:
        if not is_refusal(error):
            raise
        raise Failed(f"refused: {error}") from error


def everything():
    for path in sorted(Path(__file__).with_name("probes").glob("*.py")):
        importlib.import_module(f"tests.live.probes.{path.stem}")
    return dict(_PROBES)


def rows():
    """Each probe's name and its assumption, as the page lists them."""
    found = re.findall(r"^\| (.+?) \| .+ \| `(\w+)` \|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    return [(name, assumption) for assumption, name in found]


def choose(names=()):
    """The probes with these names, or else all, in the order of the page."""
    known, order = everything(), [name for name, _ in rows()]
    if unknown := sorted(set(names) - known.keys()):
        raise CannotStart(f"There is no probe named {', '.join(unknown)}. docs/unverified.md lists the names.")
    if unlisted := sorted(known.keys() - set(order)):
        raise CannotStart(f"docs/unverified.md has no row for {', '.join(unlisted)}. Add one for each.")
    return [known[name] for name in order if name in (names or known)]
