"""How a function logs in to Snowflake. It comes from the function's configuration, never from an event."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import ClassVar

from depot_core.stored import codec

PREFIX = "DEPOT_SNOWFLAKE_"


@dataclass(frozen=True, kw_only=True)
class Login:
    FORMAT: ClassVar[int] = 1

    account: str
    user: str
    role: str
    wait_seconds: int
    """The longest wait for Snowflake to answer again, for IAM to settle, or for tables to be discovered."""
    warehouse: str | None = None
    endpoint: str | None = None
    secret_id: str | None = None
    """Set for a key pair."""
    identity_role_arn: str | None = None
    """Set for workload identity: the role to assume."""

    def to_variables(self) -> dict[str, str]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {PREFIX + name.upper(): str(value) for name, value in values.items() if value is not None}

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> "Login":
        document = {
            name.removeprefix(PREFIX).title().replace("_", ""): value
            for name, value in variables.items()
            if name.startswith(PREFIX)
        }
        return codec.load(cls, {**document, "FormatVersion": cls.FORMAT}, "the function's configuration")
