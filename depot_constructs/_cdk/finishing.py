"""Runs Depot's last steps for a stack, once every construct exists and every Aspect has had its turn."""

from collections.abc import Callable
from typing import Any

import jsii
from aws_cdk import CfnDeletionPolicy, CfnResource, IAnyProducer, IResolveContext, Lazy
from constructs import IConstruct

from depot_constructs._cdk.checks import Checks
from depot_core.errors import DepotError

Step = Callable[[], object]


@jsii.implements(IAnyProducer)
class Finishing:
    """One lazy value for the whole stack. A lazy value for each dataset would add a fifth to the time of a synth.

    CDK resolves it while it looks for references. That is after the Aspects, and before any template is written.
    """

    def __init__(self, checks: Checks, disposable: list[IConstruct]) -> None:
        self._steps: list[Step] = [self._delete_disposable]
        self._checks, self._disposable = checks, disposable
        checks.gate.add_override("Metadata.Depot", Lazy.uncached_any(self))

    def add(self, step: Step) -> None:
        """The step may run more than once. If it adds tokens to the template, it must return them."""
        self._steps.append(step)

    def produce(self, context: IResolveContext) -> Any:
        if not context.preparing:
            return None
        added = []
        for step in self._steps:
            try:
                added.append(step())
            except DepotError as error:
                self._checks.errors.add(str(error))
        return list(filter(None, added))  # CDK finds the tokens in this, and the template gets nothing.

    def _delete_disposable(self) -> None:
        """If the gate is retained, an Aspect has retained everything in the stack. An override outranks that."""
        if self._checks.gate.cfn_options.deletion_policy in (None, CfnDeletionPolicy.DELETE):
            return
        for scope in (self._checks.gate, *self._disposable):
            for resource in scope.node.find_all():
                if isinstance(resource, CfnResource):
                    resource.add_override("DeletionPolicy", "Delete")
                    resource.add_override("UpdateReplacePolicy", "Delete")
