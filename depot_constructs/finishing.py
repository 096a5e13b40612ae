"""Runs Depot's last steps for a stack, once every construct exists and every Aspect has had its turn."""

from collections.abc import Callable
from typing import Any

import jsii
from aws_cdk import CfnDeletionPolicy, CfnResource, IAnyProducer, IResolveContext, Lazy

from depot_constructs.checks import Checks
from depot_constructs.registry import Site
from depot_runtime.core.errors import DepotError

Step = Callable[[], object]


def finish_with(site: Site, step: Step) -> None:
    """The step may run more than once. It returns any value that it adds to the template and that may hold tokens."""
    site.once("finishing", lambda: _Finishing(site)).steps.append(step)


@jsii.implements(IAnyProducer)
class _Finishing:
    """One lazy value for the stack, which CDK resolves while it looks for references: after the Aspects, and before it
    writes or hashes any template. A lazy value for each dataset would add a fifth to the time of a synth.
    """

    def __init__(self, site: Site) -> None:
        self.steps: list[Step] = [self._keep_disposable]
        self._site, self._checks = site, Checks.of(site)
        self._checks.gate.add_override("Metadata.Depot", Lazy.uncached_any(self))

    def produce(self, context: IResolveContext) -> Any:
        if not context.preparing:
            return None
        added = []
        for step in self.steps:
            try:
                added.append(step())
            except DepotError as error:
                self._checks.errors.add(str(error))
        return list(filter(None, added))  # CDK finds the tokens in this, and the template gets nothing.

    def _keep_disposable(self) -> None:
        """The gate shows whether an Aspect retains everything in the stack. An override outranks that."""
        if self._checks.gate.cfn_options.deletion_policy in (None, CfnDeletionPolicy.DELETE):
            return
        for scope in (self._checks.gate, *self._site.disposable):
            for resource in scope.node.find_all():
                if isinstance(resource, CfnResource):
                    resource.add_override("DeletionPolicy", "Delete")
                    resource.add_override("UpdateReplacePolicy", "Delete")
