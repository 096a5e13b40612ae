"""A move to another stack: one stack hands a dataset over, and another claims it."""

from dataclasses import dataclass

from depot_core.errors import Code, DepotError
from depot_core.steps import Description, Refusal, Step
from depot_core.stored.properties import Identity
from depot_core.stored.records import Record

_KEEP_GRANTS = "AWS grantees keep their access only if the new stack grants it, and deploys first"
_NEW_ARN = "The refresh ARN changes, so pipelines need the new stack's"


@dataclass(frozen=True)
class HandOver(Step):
    namespace: str
    words: str
    """What the new stack has to declare."""
    refreshes: bool

    def describe(self) -> Description:
        summary = f"hand the dataset over. Another stack may then claim it with {self.words}. {_KEEP_GRANTS}"
        summary += f". {_NEW_ARN}" * self.refreshes
        return Description(kind="hand-over", link="stack", object=self.namespace, summary=summary)


@dataclass(frozen=True)
class TakeBack(Step):
    namespace: str

    def describe(self) -> Description:
        summary = "keep the dataset after all, so that no other stack may claim it"
        return Description(kind="take-back", link="stack", object=self.namespace, summary=summary)


@dataclass(frozen=True)
class Claim(Step):
    namespace: str
    giver: str | None
    """None once that stack has removed the dataset."""
    refreshes: bool
    leaves_snowflake: bool = False
    """Whether the dataset had Snowflake in that stack, and has none in this one."""

    def describe(self) -> Description:
        giver = f"the stack {self.giver}" if self.giver else "its former stack"
        summary = f"claim the dataset that {giver} has handed over" + f". {_NEW_ARN}" * self.refreshes
        loss = fix = ""
        if self.leaves_snowflake:
            summary += ". Its Snowflake objects stay, and their readers keep their access, but no stack manages them"
            loss, fix = (
                "snowflake",
                "give the environment a Snowflake executor and the dataset adopt, to claim those too",
            )
        return Description(kind="claim", link="stack", object=self.namespace, summary=summary, loss=loss, fix=fix)


@dataclass(frozen=True)
class Leave(Step):
    """The removal of a dataset that was handed over."""

    namespace: str
    heir: str | None
    """The stack that has claimed it, or that the app declares it in."""
    is_claimed: bool
    """Whether that stack is sure to have it by the time that this one deploys."""
    has_grantees: bool

    def describe(self) -> Description:
        summary = "remove the dataset that was handed over. Its tables stay, and Snowflake's readers keep their access"
        loss = fix = ""
        if self.heir is None:
            summary += f". Until a stack claims it, nothing shares its new tables or serves refreshes. {_KEEP_GRANTS}"
            loss, fix = "unclaimed", "deploy the stack that claims it first, unless the gap does no harm"
        elif self.has_grantees and not self.is_claimed:
            summary += f". {_KEEP_GRANTS}"
            loss, fix = "grantees", f"deploy {self.heir} alone first, with `cdk deploy --exclusively`"
        return Description(kind="leave", link="stack", object=self.namespace, summary=summary, loss=loss, fix=fix)


@dataclass(frozen=True)
class Claimed(Step):
    """The stack still declares a dataset that it no longer has. That does no harm while the dataset is unchanged."""

    refusal: Refusal

    def describe(self) -> Description:
        problem, fix = self.refusal.error.problem, self.refusal.error.fix
        return Description(
            kind="claimed", link="stack", object=self.refusal.object, summary=problem, found=problem, fix=fix
        )


def is_free(record: Record, unsettled_deploy: str | None = None) -> bool:
    """`unsettled_deploy` is when a deploy of the record's stack began that may still roll back.

    If that is the one which hands the dataset over, its rollback would make the role that stack's to delete again.
    """
    return bool(record.declaration.hand_over) and (record.freed_in is None or record.freed_in != unsettled_deploy)


def claimed_by(dataset: Identity, record: Record) -> Refusal:
    problem = f"it was handed over, and stack {record.stack.name} has claimed it"
    error = DepotError(dataset.label, problem, fix="remove the dataset from this stack", code=Code.NOT_OURS)
    return Refusal("move", "stack", dataset.namespace, error)
