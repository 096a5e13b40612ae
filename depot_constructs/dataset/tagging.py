"""Puts a dataset's cost tags on everything in its scope, and collects the tags that its tables get.

`Tags.of(dataset).add` would do the first, but five such calls for each dataset take longer than all the rest of it.
"""

from collections.abc import Iterable, Mapping

from aws_cdk import TagManager, TagType
from constructs import IConstruct

from depot_constructs import arguments
from depot_constructs._cdk.site import Site
from depot_core import names, tags
from depot_core.errors import DepotError

_PRIORITY = 200  # Tags.of uses 100.
_KEY_LIMIT = 128


class DatasetTags:
    def __init__(self, site: Site, path: str, cost: Mapping[str, str], tagged_type: str) -> None:
        self._site, self._path, self._cost, self._tagged_type = site, path, cost, tagged_type
        self._manager: TagManager | None = None
        self.own: list[IConstruct] = []
        """Depot's own constructs in the scope. Each takes no tags, or gets `initial` when it is made."""

    @property
    def initial(self) -> list[dict[str, str]]:
        return [{"key": key, "value": value} for key, value in self._cost.items()]

    @property
    def manager(self) -> TagManager:
        """Receives what `Tags.of` gives the dataset."""
        self._manager = self._manager or TagManager(TagType.MAP, self._tagged_type)
        return self._manager

    def finish(self, scope: Iterable[IConstruct]) -> dict[str, str]:
        """Tags the scope, and returns the tables' tags: the stack's, then those from `Tags.of`, then the cost tags."""
        inherited = self._manager.tag_values() if self._manager else {}
        contested = inherited.keys() & self._cost.keys()  # Tags.of outranks initial tags.
        for construct in scope:
            if (contested or construct not in self.own) and (manager := TagManager.of(construct)):
                for key, value in self._cost.items():
                    manager.set_tag(key, value, _PRIORITY)
        given = {**self._site.tags, **inherited}
        merged = {
            names.tag_value(key)[:_KEY_LIMIT]: value if arguments.is_token(value) else names.tag_value(value)
            for key, value in given.items()
            if not key.lower().startswith("aws:")
        } | dict(self._cost)
        if len(merged) > tags.LIMIT:
            problem = f"its tables would get {len(merged)} tags, and AWS allows {tags.LIMIT}"
            fix = f'add some with exclude_resource_types=["{self._tagged_type}", "aws:cdk:stack"]'
            raise DepotError(self._path, problem, fix=fix)
        return dict(sorted(merged.items()))
