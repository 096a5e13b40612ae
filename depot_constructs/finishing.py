"""Runs Depot's last steps for a stack, once every construct exists and every Aspect has had its turn."""

from collections.abc import Callable
from typing import Any

import jsii
from aws_cdk import IAnyProducer, IResolveContext, Lazy

from depot_constructs.checks import Checks
from depot_constructs.registry import Site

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
        self.steps: list[Step] = []
        Checks.of(site).gate.add_override("Metadata.Depot", Lazy.uncached_any(self))

    def produce(self, context: IResolveContext) -> Any:
        # CDK finds the tokens in what is returned, and the template gets nothing.
        return [added for step in self.steps if (added := step())] if context.preparing else None
