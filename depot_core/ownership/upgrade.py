"""What must not share a deploy with the upgrade from release 1.

CloudFormation rolls an upgrade back with the old code, which cannot undo what only this release can do.
"""

from collections.abc import Iterable
from itertools import islice

from depot_core.errors import Code, DepotError
from depot_core.steps import Refusal, Step
from depot_core.stored.properties import Declaration, Identity, NamespaceManagement
from depot_core.tables.column_changes import DropColumn, RenameColumn
from depot_core.tables.moves import Move, RenameTable


def must_go_first(dataset: Identity, change: str) -> Refusal:
    """`change` names what is refused, such as "an adoption"."""
    problem = f"this deploy upgrades the stack from release 1, whose code could not undo {change} in a rollback"
    fix = "deploy the upgrade alone first, and then this change"
    error = DepotError(dataset.label, problem, fix=fix, code=Code.UNSAFE_CHANGE)
    return Refusal("upgrade", "stack", dataset.namespace, error)


def check_tables(dataset: Identity, steps: Iterable[Step]) -> list[Refusal]:
    """The refusal that these steps meet if their deploy is the upgrade."""
    changes = {RenameTable: "a rename", RenameColumn: "a rename", DropColumn: "a drop", Move: "a retirement"}
    found = (words for step in steps for kind, words in changes.items() if isinstance(step, kind))
    return [must_go_first(dataset, change) for change in islice(found, 1)]


def ownership_change(declared: Declaration) -> str | None:
    """Names what the dataset asks for, if release 1 knows nothing of it."""
    adopts = declared.management is NamespaceManagement.ADOPTED or declared.dataset.integration
    wishes = declared.snowflake
    asked = {
        "an adoption": adopts,
        "a hand-over": declared.hand_over,
        "a query": declared.query_function,
        "limited_readers or masking_policies": wishes and (wishes.limited_readers or wishes.masking_policies),
    }
    return next((words for words, is_asked in asked.items() if is_asked), None)
