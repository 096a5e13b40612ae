"""Reads the datasets and Snowflake logins of an app from its cloud assembly."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from depot_cli import choice, declarations
from depot_cli.template import NESTED_STACK, Template, child_of
from depot_core.declared import ACCOUNT, REGION, Declared, Deployment, Stack
from depot_core.errors import Code, DepotError, shorten
from depot_core.stored.login import Login

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 20

_SNOWFLAKE_HANDLER = "depot_runtime.handlers.snowflake.handler"
_STACK = "aws:cloudformation:stack"
_SYNTH = "run `cdk synth`, or name the assembly's folder with --app"


@dataclass(frozen=True)
class Executor:
    stack: Stack
    environment: str
    login: Login


@dataclass(frozen=True)
class App:
    templates: list[Template]
    """Of the stacks that are not nested."""
    deployment: Deployment
    executors: list[Executor]

    @property
    def datasets(self) -> Sequence[Declared]:
        return self.deployment.datasets

    @property
    def stacks(self) -> list[Stack]:
        return [template.stack for root in self.templates for template in root.walk()]

    def narrow(self, *, environment: str | None, stack: str | None) -> "App":
        def chosen(candidate: Stack, name: str) -> bool:
            return is_chosen(candidate, stack) and environment in (None, name)

        datasets = tuple(d for d in self.datasets if chosen(d.stack, d.identity.environment))
        if self.datasets and not datasets:
            raise choice.nothing_in(self.datasets)
        return App(self.templates, Deployment(datasets), [e for e in self.executors if chosen(e.stack, e.environment)])


def is_chosen(candidate: Stack, stack: str | None) -> bool:
    """`stack` is a stack's path or name, or the path of a stage."""
    return stack is None or any(f"{place}/".startswith(f"{stack}/") for place in (candidate.path, candidate.name))


def read(folder: Path) -> App:
    if not (folder / "manifest.json").is_file():
        raise DepotError(str(folder), "there is no cloud assembly here", fix=_SYNTH, code=Code.NOT_FOUND)
    try:
        roots = list(_stacks(folder, "", 0))
        executors = [executor for root in roots for template in root.walk() for executor in _executors(template)]
        return App(roots, declarations.read(roots), executors)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        problem = f"the cloud assembly is damaged ({shorten(repr(error))})"
        raise DepotError(str(folder), problem, fix=_SYNTH, code=Code.DAMAGED) from error


def _executors(template: Template) -> Iterator[Executor]:
    for resource in template.resources.values():
        properties = resource.get("Properties", {})
        if resource["Type"] == "AWS::Lambda::Function" and properties.get("Handler") == _SNOWFLAKE_HANDLER:
            variables = template.resolve(properties["Environment"]["Variables"])
            yield Executor(template.stack, variables["DEPOT_ENVIRONMENT"], Login.from_variables(variables))


def _stacks(folder: Path, stage: str, depth: int) -> Iterator[Template]:
    artifacts = _load(folder / "manifest.json", depth).get("artifacts", {})
    # A template names a nested stack's file only in metadata that can be switched off, so the assets are asked.
    files = {
        key: folder / asset["source"]["path"]
        for artifact in artifacts.values()
        if artifact["type"] == "cdk:asset-manifest"
        for key, asset in _load(folder / artifact["properties"]["file"], depth).get("files", {}).items()
        if asset["source"].get("path", "").endswith(".json")
    }

    def path_of(key: str) -> str:
        artifact = artifacts[key]
        return str(artifact.get("displayName", key).removesuffix(f" ({artifact['properties'].get('stackName')})"))

    @cache
    def earlier(key: str) -> frozenset[str]:
        needed = [each for each in artifacts[key].get("dependencies", ()) if artifacts[each]["type"] == _STACK]
        return frozenset(map(path_of, needed)).union(*map(earlier, needed))

    for key, artifact in artifacts.items():
        properties = artifact.get("properties", {})
        if artifact["type"] == "cdk:cloud-assembly":
            inner = properties.get("displayName", key)
            yield from _stacks(folder / properties["directoryName"], inner, depth + 1)
        elif artifact["type"] == _STACK:
            account, region = artifact["environment"].removeprefix("aws://").split("/")
            stack = Stack(
                stage=stage,
                path=path_of(key),
                after=earlier(key),
                name=properties.get("stackName", key),
                account=ACCOUNT if account == "unknown-account" else account,
                region=REGION if region == "unknown-region" else region,
            )
            yield _with_nested(stack, folder / properties["templateFile"], files, depth)


def _with_nested(stack: Stack, path: Path, files: Mapping[str, Path], depth: int) -> Template:
    body, children = _load(path, depth), {}
    for logical_id, resource in body.get("Resources", {}).items():
        if resource["Type"] != NESTED_STACK:
            continue
        url = json.dumps(resource.get("Properties", {}).get("TemplateURL"))
        named = resource.get("Metadata", {}).get("aws:asset:path")
        if file := path.parent / named if named else next((f for key, f in files.items() if key in url), None):
            children[logical_id] = _with_nested(child_of(stack, logical_id), file, files, depth + 1)

    def package(address: str) -> tuple[str, ...]:
        return tuple(_load([file for key, file in files.items() if key in address].pop(), depth))

    return Template(stack, body, package, children)


def _load(path: Path, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise DepotError(str(path), f"stages and stacks are nested over {MAX_NESTING} deep", fix=_SYNTH)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DepotError(str(path), f"it is over {MAX_FILE_BYTES >> 20} MB", fix="split the app")
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DepotError(str(path), f"it cannot be read ({shorten(str(error))})", fix=_SYNTH) from error
