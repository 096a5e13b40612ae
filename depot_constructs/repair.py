"""`cdk deploy -c depot:repair=...`, which makes CloudFormation send an update to resources that have not changed."""

from difflib import get_close_matches
from uuid import uuid4

import jsii
from aws_cdk import CfnResource
from constructs import IConstruct, IValidation

from depot_core import names
from depot_core.errors import DepotError, shorten
from depot_core.stored.properties import Identity

CONTEXT = "depot:repair"
_WHERE = f"the context {CONTEXT}"
_ALL = "all"


@jsii.implements(IValidation)
class Repair:
    """Which of an app's datasets are to be repaired."""

    def __init__(self, app: IConstruct) -> None:
        self._wanted = _items(app.node.try_get_context(CONTEXT))
        self._unmatched = {key: item for key, item in self._wanted.items() if item != _ALL}
        self._aliases: set[str] = set()
        self._value = uuid4().hex
        self.everything = _ALL in self._wanted.values()
        if self._unmatched:
            app.node.add_validation(self)

    def covers(self, dataset: Identity) -> bool:
        """Every dataset must ask at least once, because that is how a name that matches none is found."""
        if not self._wanted:
            return False
        keys = {names.alias_key(dataset.alias), names.alias_key(dataset.dataset_id)}
        self._aliases.add(dataset.alias)
        for key in keys:
            self._unmatched.pop(key, None)
        return self.everything or not keys.isdisjoint(self._wanted)

    def mark(self, resource: CfnResource) -> None:
        """The handlers ignore this property. Its new value is what brings the update."""
        resource.add_property_override("Repair", self._value)

    def validate(self) -> list[str]:
        return [str(self._unknown(item)) for item in self._unmatched.values()]

    def _unknown(self, item: str) -> DepotError:
        nearest = get_close_matches(item[:100], sorted(self._aliases), n=1, cutoff=0)
        fix = f'did you mean "{nearest[0]}"?' if nearest else f"use {CONTEXT}={_ALL}"
        return DepotError(_WHERE, f'no dataset in this app has the alias or id "{shorten(item)}"', fix=fix)


def _items(value: object) -> dict[str, str]:
    """The items of the list, by the key under which aliases are compared."""
    if value is None:
        return {}
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else []
    if not any(items):
        fix = f"pass -c {CONTEXT}={_ALL}, or -c {CONTEXT}=<alias>,<alias>"
        raise DepotError(_WHERE, f"{shorten(repr(value))} is not text that names a dataset", fix=fix)
    return {names.alias_key(item): item for item in items if item}
