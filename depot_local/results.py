"""What the rig tells a test about a cdk run, a stack and the calls that AWS received."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Event:
    stack: str
    logical_id: str
    type: str
    physical_id: str
    status: str
    reason: str


@dataclass(frozen=True)
class Resource:
    logical_id: str
    type: str
    physical_id: str
    status: str


@dataclass(frozen=True)
class Call:
    action: str
    """As IAM names it, such as ssm:PutParameter. The Iceberg endpoints log iceberg:LoadTable and the like."""
    caller: str
    request: dict[str, Any]
    """The fields, for SSM, S3 Tables, Lake Formation and Glue."""
    status: int = 0
    error: str = ""


@dataclass(frozen=True, repr=False)
class Result:
    ok: bool
    output: str
    events: tuple[Event, ...]
    """Those of this run alone, oldest first, from every stack."""

    @property
    def status(self) -> str | None:
        """How the last stack that was touched ended. None if CloudFormation had nothing to do or was never asked."""
        return self.events[-1].status if self.events else None

    @property
    def reason(self) -> str:
        """Why resources failed, one after another. A deploy that is ok has some if its cleanup failed."""
        failed = [event for event in self.events if event.status.endswith("_FAILED")]
        of_resources = [event.reason for event in failed if event.logical_id != event.stack]
        return "\n".join(of_resources or [event.reason for event in self.events if event.reason])

    def __repr__(self) -> str:
        detail = self.reason or ("" if self.ok else self.output[-2000:])
        return f"<{'ok' if self.ok else 'failed'}, {self.status}: {detail}>"
