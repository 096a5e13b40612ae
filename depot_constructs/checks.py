"""The gate that a stack's buckets and namespaces wait behind, and CloudFormation's limits on the stack."""

import jsii
from aws_cdk import CfnResource, NestedStack
from aws_cdk.aws_s3_assets import Asset
from constructs import DependencyGroup, IConstruct, IValidation

from depot_constructs.registry import Site

RESOURCE_LIMIT = 500
TEMPLATE_LIMIT = 1_000_000
_SPLIT = "Fix: split the stack, by putting new datasets in another one (docs/scale.md)"


@jsii.implements(IValidation)
class Checks:
    """Buckets and namespaces are retained, so none is made until every guard and preflight of the stack has passed."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.all = DependencyGroup()
        self.gate = CfnResource(site.stack, "DepotChecks", type="AWS::CloudFormation::WaitConditionHandle")
        """Done when all are. Namespaces wait for this, since each naming every guard would fill the template."""
        self.gate.node.add_dependency(self.all)
        self.errors: set[str] = set()
        """Found at the end of synthesis, when CDK would wrap an exception in its own words."""
        self._template_bytes = 0
        self.sizes: dict[IConstruct, int] = {}
        """The number of resources in each construct that has been counted already."""
        site.stack.node.add_validation(self)

    @staticmethod
    def of(site: Site) -> "Checks":
        return site.once("checks", lambda: Checks(site))

    def add_dataset(self, package_bytes: int, *, snowflake: bool) -> None:
        """Counts the least that a dataset adds to the template. CDK itself warns as the exact size nears the limit."""
        self._template_bytes += package_bytes + (4500 if snowflake else 1500)

    def validate(self) -> list[str]:
        if (count := self._count_resources(self._site.stack)) > RESOURCE_LIMIT:
            return [f"the stack has {count} resources, and CloudFormation takes {RESOURCE_LIMIT}. {_SPLIT}"]
        if self._template_bytes > TEMPLATE_LIMIT:
            return [f"the template is over CloudFormation's {TEMPLATE_LIMIT:,} bytes. {_SPLIT}"]
        return sorted(self.errors)

    def _count_resources(self, scope: IConstruct) -> int:
        count = 0
        for child in scope.node.children:
            if isinstance(child, CfnResource | NestedStack):
                count += 1
            elif not isinstance(child, Asset):  # It holds none, and looking inside loads all of CDK's S3 module.
                count += self.sizes.get(child) or self._count_resources(child)
        return count
