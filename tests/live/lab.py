"""What a probe is given: the two accounts, names that nobody else has, and ways to wait."""

import itertools
import secrets

from tests.live.aws import Aws
from tests.live.lake_formation import LakeFormation
from tests.live.ledger import Ledger
from tests.live.probe import NotTried, refusal
from tests.live.redaction import Redactor
from tests.live.snowflake_account import Snowflake
from tests.live.stacks import Stacks

_STEP_SECONDS = 15


class Lab:
    def __init__(self, accounts, folder):
        self.accounts, self.folder = accounts, folder
        self.token = secrets.token_hex(4)
        self.prefix = f"depot-live-{self.token}"
        self._numbers = itertools.count(1)
        self.ledger, self.redactor = Ledger(), Redactor(accounts)
        self.aws = Aws(self)
        self.stacks, self.lake, self.snowflake = Stacks(self), LakeFormation(self), Snowflake(self)

    def name(self, word):
        return f"{self.prefix}-{word}{next(self._numbers)}"

    def let_pass(self, seconds):
        self.accounts.let_pass(seconds)

    def until(self, condition, seconds=300):
        """The condition's first true value, or its last false one when the time is up."""
        for _ in range(seconds // _STEP_SECONDS):
            if value := condition():
                return value
            self.let_pass(_STEP_SECONDS)
        return condition()

    def patiently(self, call, seconds=120):
        """Repeats a call while it is refused, since a new right takes a while to count. Raises the last refusal."""
        answers = []
        self.until(lambda: not refusal(lambda: answers.append(call())), seconds)
        return answers[0] if answers else call()

    def needs_real_accounts(self, what):
        """Ends the probe on the stand-ins. Call it as late as possible, so that `make test` runs the steps before."""
        if not self.accounts.are_real:
            raise NotTried(f"the stand-ins do not model {what}")
