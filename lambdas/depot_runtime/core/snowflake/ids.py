"""The physical ids of the two Snowflake resources. Deployed stacks hold them, so both are stored formats."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class PreflightId:
    account: str
    """As Snowflake reports it."""
    iam_user_arn: str

    def __str__(self) -> str:
        return f"depot-preflight/1/{self.account}/{self.iam_user_arn}"

    @classmethod
    def parse(cls, text: str | None) -> "PreflightId | None":
        match = re.fullmatch(r"depot-preflight/1/([^/]+)/(.+)", text or "")
        return cls(match[1], match[2]) if match else None


@dataclass(frozen=True)
class IntegrationId:
    account: str
    """As Snowflake reports it."""
    dataset_id: str
    generation: int = 0
    """Goes up when the linked database is given up.

    No rollback could bring back a dropped database's grants and policies. A new id makes CloudFormation send the old
    one a Delete once the whole deploy has succeeded, and that Delete drops the database.
    """

    def __str__(self) -> str:
        return f"depot-integration/1/{self.account}/{self.dataset_id}/{self.generation}"

    @classmethod
    def parse(cls, text: str | None) -> "IntegrationId | None":
        match = re.fullmatch(r"depot-integration/1/([^/]+)/([0-9a-f]{12})/([0-9]{1,9})", text or "")
        return cls(match[1], match[2], int(match[3])) if match else None
