"""Bounds how many of a stack's custom resources CloudFormation works on at once.

CloudFormation starts every resource whose dependencies are done. Each custom resource in flight takes two Lambda
executions, the provider's and the handler's, and a new account may run only 10 to 50. So the resources are dealt into
lanes, and each waits for the one before it in its lane.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import CfnResource, Stack

from depot_constructs._cdk.checks import Checks

_Job = tuple[CfnResource, CfnResource]
"""The first and the last of some resources that are deployed one after the other."""


@dataclass(frozen=True, eq=False)
class _Dataset:
    job: _Job
    members: Sequence[CfnResource]
    bucket: Sequence[CfnResource]


class Lanes:
    def __init__(self, checks: Checks) -> None:
        self.grants: list[CfnResource] = []
        self._datasets: list[_Dataset] = []
        self._checks = checks
        self._widths: set[int] = set()
        self._dealt = False

    def stay_under(self, quota: int) -> None:
        """Leaves a fifth of the quota to the scheduled jobs, and to executions that are just ending."""
        self._widths.add(quota * 2 // 5)

    def add_dataset(self, job: _Job, *, members: Sequence[CfnResource], bucket: Sequence[CfnResource]) -> None:
        """`members` are all its resources, and `bucket` is its bucket if that is in the same stack."""
        self._datasets.append(_Dataset(job, members, bucket))

    def deal(self) -> None:
        """Call it at the end of synthesis, when the app's own dependencies can be read from the resources."""
        if self._dealt or not self._widths:
            return
        self._dealt, width = True, min(self._widths)
        datasets = self._in_order() if len(self._datasets) > width else self._datasets
        checks, grants = ([(each, each) for each in listed] for listed in (self._checks.resources, self.grants))
        jobs = [*checks, *(dataset.job for dataset in datasets), *grants]
        for at in range(width, len(jobs)):
            waits_already = at - width < len(checks) <= at < len(checks) + len(datasets)
            if not waits_already:
                jobs[at][0].add_resource_dependency(jobs[at - width][1])

    def _in_order(self) -> list[_Dataset]:
        """Each dataset comes after those that the app makes it wait for, so that no lane closes a cycle."""
        owners = {member: dataset for dataset in self._datasets for member in dataset.members}
        seen: set[object] = {self._checks.gate, *self._checks.resources}
        ordered = []

        def visit(resource: CfnResource | Stack) -> None:
            if resource in seen or isinstance(resource, Stack):
                return
            if dataset := owners.get(resource):
                seen.update(dataset.members)
                for needed in (*dataset.job[0].obtain_dependencies(), *dataset.bucket):
                    visit(needed)
                ordered.append(dataset)
            # For a resource that CDK made itself, each call gives a new Python object. So its path is noted too.
            elif (path := resource.node.path) not in seen:
                seen.update((resource, path))
                for needed in resource.obtain_dependencies():
                    visit(needed)

        for dataset in self._datasets:
            visit(dataset.job[0])
        return ordered
