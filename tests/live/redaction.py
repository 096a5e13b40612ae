"""Takes out of a text whatever says whose accounts these are."""

import re
from pathlib import Path

_PATTERNS = {
    r"(?<=:user/)[\w+=,.@/-]+": "<user>",
    r"(?<=:assumed-role/)([\w+=,.@-]+)/[\w+=,.@-]+": r"\1/<session>",
    # Any account's, which covers the one in which Snowflake itself runs.
    r"(?<![0-9])(?:[0-9]{12}|[0-9]{4}-[0-9]{4}-[0-9]{4})(?![0-9])": "<aws-account>",
    r"\bA[KS]IA[A-Z0-9]{16}\b": "<secret>",
    r"[\w.-]+(?=\.snowflakecomputing\.)": "<snowflake-account>",
}
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Redactor:
    def __init__(self, accounts):
        self._words = {accounts.snowflake_user.lower(): "<user>"}
        self._texts = {accounts.aws_account: "<aws-account>"}
        if len(home := str(Path.home())) > 1:
            self._texts[f"{home}/"] = "~/"
        if accounts.are_real:  # The stand-ins' key is the word "test".
            self._texts |= {secret: "<secret>" for name in _SECRETS if (secret := accounts.environment.get(name))}
        self.hide_snowflake(accounts.snowflake_account, *accounts.snowflake_account.split("-", 1))

    def hide_snowflake(self, *names):
        """Adds names of the Snowflake account, such as its locator, which only a login reveals."""
        self._words |= {name.lower(): "<snowflake-account>" for name in names}

    def __call__(self, text):
        for exact, mark in self._texts.items():
            text = text.replace(exact, mark)
        for pattern, mark in _PATTERNS.items():
            text = re.sub(pattern, mark, text)
        for word in sorted(self._words, key=len, reverse=True):
            # Snowflake writes one name in either case, and with a dot, a hyphen or an underscore.
            spellings = "[-_.]".join(map(re.escape, re.split("[-_.]", word)))
            text = re.sub(rf"(?<![a-z0-9]){spellings}(?![a-z0-9])", self._words[word], text, flags=re.IGNORECASE)
        return text
