"""What the guard relies on in SSM Parameter Store."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from tests.live.probe import expect, probe

_ROUNDS = 10


@probe
def racing_creates(lab):
    ssm, path, start = lab.aws.client("ssm"), f"/{lab.name('race')}", Barrier(2, timeout=60)
    lab.aws.will_remove_parameters(path)

    def create(name):
        start.wait()
        try:
            ssm.put_parameter(Name=name, Value="mine", Type="String", Tier="Standard")
        except (ssm.exceptions.ParameterAlreadyExists, ssm.exceptions.TooManyUpdates):
            return False
        return True

    with ThreadPoolExecutor(2) as threads:
        for number in range(_ROUNDS):
            winners = sum(threads.map(create, [f"{path}/{number}"] * 2))
            expect(winners == 1, f"race {number + 1} had {winners} winners")
            lab.let_pass(1)  # A throttled call would be repeated later, and so would not race.
    return f"each of {_ROUNDS} races had one winner"
