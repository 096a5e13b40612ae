"""How long a call is retried, on a clock that moves only when it is slept on."""

from itertools import chain, repeat

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError, ReadTimeoutError

from depot_adapters import aws, waiting
from tests.faults import cloud as harness
from tests.faults.cloud import client_error

clock = harness.clock
THROTTLED, OUTAGE = client_error("ThrottlingException"), client_error("InternalError", 500)


def answering(*answers, forever=None):
    remaining = chain(answers, repeat(forever))

    def call(**_):
        if isinstance(answer := next(remaining), Exception):
            raise answer
        return answer

    return call


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (THROTTLED, 600),
        (client_error("ConcurrentModificationException"), 600),
        (client_error("TooManyUpdates"), 600),
        (client_error("NewRole"), 30),
        (OUTAGE, 20),
        (ReadTimeoutError(endpoint_url="loopback"), 20),
        (EndpointConnectionError(endpoint_url="loopback"), 20),
    ],
)
def test_each_kind_of_failure_has_its_patience(clock, error, seconds):
    with pytest.raises(type(error)):
        aws.retry(answering(forever=error), settling=("NewRole",))
    assert seconds - 0.01 <= sum(clock.pauses) <= seconds + 10


@pytest.mark.parametrize("error", [client_error("AccessDeniedException", 403), ValueError()])
def test_any_other_failure_is_raised_at_once(clock, error):
    with pytest.raises(type(error)):
        aws.retry(answering(error, "too late"))
    assert clock.pauses == []


@pytest.mark.parametrize("seconds", [-5, 0, 7])
def test_no_retry_passes_the_deadline_but_one_attempt_is_always_made(clock, seconds):
    waiting.set_deadline(seconds)
    with pytest.raises(ClientError):
        aws.retry(answering(forever=THROTTLED))

    assert sum(clock.pauses) == pytest.approx(max(seconds, 0), abs=0.01)
    assert aws.retry(answering("done")) == "done"


def test_pauses_grow_to_a_limit_and_are_jittered(clock):
    aws.retry(answering(*[THROTTLED] * 20))

    assert clock.pauses[0] <= 0.25
    assert all(5 <= pause <= 10 for pause in clock.pauses[10:])
    assert len(set(clock.pauses[10:])) > 1


def test_only_the_named_codes_mean_missing(clock):
    assert aws.unless_missing(answering(THROTTLED, client_error("Gone")), "Gone") is None
    with pytest.raises(ClientError):
        aws.unless_missing(answering(client_error("AccessDenied")), "Gone")


def test_a_throttled_page_is_fetched_again_without_a_gap_or_a_repeat(clock):
    call = answering({"Items": [1], "NextToken": "a"}, THROTTLED, {"NextToken": "b"}, {"Items": [2]})

    assert list(aws.pages(call, "Items")) == [1, 2]


def test_every_client_has_timeouts():
    config = aws.client.__wrapped__("ssm").meta.config

    assert (config.connect_timeout, config.read_timeout) == (5, 20)


def test_long_throttling_does_not_use_up_the_patience_for_an_outage(clock):
    assert aws.retry(answering(*[THROTTLED] * 20, OUTAGE, *[THROTTLED] * 10, OUTAGE, "done")) == "done"
