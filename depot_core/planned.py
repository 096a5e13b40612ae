"""A step, with the dataset that it belongs to and the resource that would carry it out."""

from dataclasses import dataclass
from functools import cached_property

from depot_core.declared import Declared, Resource
from depot_core.ownership.removal import DependOnCondition, Drop, RemoveDataset
from depot_core.steps import Description, Step


@dataclass(frozen=True)
class Planned:
    dataset: Declared
    resource: Resource
    step: Step
    part: str = ""
    """Tells apart a dataset's resources of one kind: it has a grant for each principal."""
    drift: bool = False
    """Whether the live state differs from what was deployed."""
    taken: bool = True
    """Whether the coming deploy carries it out. CloudFormation sends no event to a resource that has not changed."""

    @cached_property
    def said(self) -> Description:
        return self.step.describe()

    @property
    def drops_tables(self) -> bool:
        return isinstance(self.step, RemoveDataset) and self.step.drop is Drop.EVERYTHING

    @property
    def may_drop_tables(self) -> bool:
        return isinstance(self.step, DependOnCondition) and self.step.drop is Drop.EVERYTHING


def changed(new: Declared, old: Declared | None, resource: Resource, part: str = "") -> bool:
    """A lock does not hold the resources' properties, so they count as changed."""
    before = old.versions.get((resource, part)) if old else None
    return before is None or new.versions.get((resource, part)) != before


def is_taken(planned: Planned, old: Declared | None) -> bool:
    if planned.resource is Resource.NOBODY:
        return False
    if planned.resource is Resource.NATIVE:
        return True
    return changed(planned.dataset, old, planned.resource, planned.part)
