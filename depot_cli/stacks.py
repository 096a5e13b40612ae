"""Reads deployed stacks from CloudFormation."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

from depot_adapters.aws import cloudformation, packages
from depot_cli import output
from depot_cli.template import NESTED_STACK, Live, Template, child_of
from depot_core.declared import Stack
from depot_core.stored.records import StackId

THREADS = 8


class Stacks:
    def __init__(self) -> None:
        self._exports = cache(cloudformation.exports)
        self.unsettled: dict[Stack, str] = {}
        """The status of each stack whose last deploy is running, or has failed and was not rolled back."""

    def deployed(self, stack: Stack) -> Template | None:
        """What is deployed under the name of one of the app's stacks, with its nested stacks."""
        described = cloudformation.find(stack.arn or stack.name)
        if described is None:
            return None
        stack = replace(stack, arn=described["StackId"])
        if described["StackStatus"].endswith(("IN_PROGRESS", "FAILED")):
            self.unsettled[stack] = described["StackStatus"]
        template = self._template(stack, described, cloudformation.template(described["StackId"]))
        ids = template.live.physical_ids if template.live else {}
        nested = (name for name, resource in template.resources.items() if resource["Type"] == NESTED_STACK)
        children = {name: self.deployed(child_of(stack, name, ids[name])) for name in nested if name in ids}
        return replace(template, children={name: child for name, child in children.items() if child})

    def bind(self, template: Template, stack: Stack, deployed: Template | None) -> Template:
        """One of the app's templates, with what is known of the resources that it has deployed already."""
        stack, before = deployed.stack if deployed else stack, deployed.children if deployed else {}
        children = {
            name: self.bind(child, child_of(stack, name), before.get(name)) for name, child in template.children.items()
        }
        return Template(
            stack, template.body, template.package, children, deployed.live if deployed else Live(export=self._export)
        )

    def everywhere(self) -> list[Template]:
        """Every stack of the account and region that has something of Depot's. A grant can be in any stack."""

        def read(described: Mapping[str, Any]) -> Template | None:
            body = cloudformation.template(described["StackId"])
            advance(1)
            if '"Depot' not in json.dumps(list(body.get("Resources", {}))):
                return None
            return self._template(named(described["StackId"]), described, body)

        found = cloudformation.stacks()
        with output.progress("Reading stacks", len(found)) as advance, ThreadPoolExecutor(THREADS) as pool:
            return list(filter(None, pool.map(read, found)))

    def _template(self, stack: Stack, described: Mapping[str, Any], body: Mapping[str, Any]) -> Template:
        parameters = {each["ParameterKey"]: each["ParameterValue"] for each in described.get("Parameters", ())}
        ids = cloudformation.physical_ids(described["StackId"])
        return Template(
            stack,
            body,
            partial(packages.read, missing_ok=True),
            live=Live(parameters=parameters, physical_ids=ids, export=self._export),
        )

    def _export(self, name: str) -> str | None:
        return self._exports().get(name)


def named(arn: str) -> Stack:
    """A deployed stack whose app is not at hand."""
    found = StackId(arn)
    return Stack(path=found.name, name=found.name, account=found.account, region=found.region, arn=arn)
