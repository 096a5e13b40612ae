"""Puts a dataset's cost tags on everything in its scope, and collects the tags that its tables get."""

from collections.abc import Mapping

import jsii
from aws_cdk import IAspect, Stack, TagManager
from constructs import IConstruct

from depot_constructs import config
from depot_constructs.registry import Site
from depot_runtime.core import names, tags
from depot_runtime.core.errors import DepotError

_PRIORITY = 200  # Tags.of uses 100.
_KEY_LIMIT = 128


@jsii.implements(IAspect)
class CostTags:
    """One Aspect for all five tags: five `Tags.of(...).add` calls for each dataset take about twice as long."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self.skip: list[IConstruct] = []
        """What is known to take no tags."""

    def visit(self, node: IConstruct) -> None:
        if node not in self.skip and (manager := TagManager.of(node)):
            for key, value in self.values.items():
                manager.set_tag(key, value, _PRIORITY)


def table_tags(site: Site, inherited: Mapping[str, str], cost: Mapping[str, str], path: str) -> dict[str, str]:
    """The stack's tags, then those from `Tags.of`, then the cost tags."""
    given = dict(inherited)
    stack: Stack | None = site.stack
    while stack:
        given = {**stack.tags.tag_values(), **given}
        stack = stack.nested_stack_parent
    merged = {
        names.tag_value(key)[:_KEY_LIMIT]: value if config.is_token(value) else names.tag_value(value)
        for key, value in given.items()
        if not key.lower().startswith("aws:")
    } | dict(cost)
    if len(merged) > tags.LIMIT:
        problem = f"its tables would get {len(merged)} tags, and AWS allows {tags.LIMIT}"
        fix = 'add some with exclude_resource_types=["AWS::S3Tables::Table", "aws:cdk:stack"]'
        raise DepotError(path, problem, fix=fix)
    return dict(sorted(merged.items()))
