"""Reads the datasets and Snowflake logins of an app from its cloud assembly."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from depot_runtime.core import codec, payloads
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.login import Login
from depot_runtime.core.payloads import Declaration, Identity, TablesProperties

ACCOUNT, REGION, UNKNOWN = "<ACCOUNT>", "<REGION>", "<KNOWN_AFTER_DEPLOY>"
"""What stands in a value for the parts that only a deploy decides."""
MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 20

_SNOWFLAKE_HANDLER = "depot_runtime.handlers.snowflake.handler"
_SYNTH = "run `cdk synth`, or name the assembly's folder with --app"


@dataclass(frozen=True, kw_only=True)
class Stack:
    stage: str
    """Empty outside any stage."""
    path: str
    name: str
    """CloudFormation's name. A nested stack has its parent's, a slash and its logical id."""
    account: str
    region: str


@dataclass(frozen=True)
class Dataset:
    stack: Stack
    properties: TablesProperties

    @property
    def declaration(self) -> Declaration:
        return self.properties.declaration

    @property
    def identity(self) -> Identity:
        return self.declaration.dataset


@dataclass(frozen=True)
class Executor:
    stack: Stack
    environment: str
    login: Login


@dataclass(frozen=True)
class App:
    datasets: list[Dataset]
    executors: list[Executor]

    def narrow(self, *, environment: str | None, stack: str | None) -> "App":
        """`stack` is a stack's path or name, or the path of a stage."""

        def chosen(candidate: Stack, name: str) -> bool:
            places = (f"{candidate.path}/", f"{candidate.name}/")
            inside = stack is None or any(place.startswith(f"{stack}/") for place in places)
            return inside and environment in (None, name)

        datasets = [d for d in self.datasets if chosen(d.stack, d.identity.environment)]
        if self.datasets and not datasets:
            known = sorted({f"--environment {d.identity.environment} --stack {d.stack.path}" for d in self.datasets})
            raise DepotError("the app", "no dataset is in that environment and stack", fix="use " + ", or ".join(known))
        return App(datasets, [e for e in self.executors if chosen(e.stack, e.environment)])


def read(folder: Path) -> App:
    if not (folder / "manifest.json").is_file():
        raise DepotError(str(folder), "there is no cloud assembly here", fix=_SYNTH)
    app = App([], [])
    try:
        for stack, resources in _stacks(folder, "", 0):
            _collect(app, stack, resources)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        problem = f"the cloud assembly is damaged ({shorten(repr(error))})"
        raise DepotError(str(folder), problem, fix=_SYNTH) from error
    app.datasets.sort(key=lambda d: (d.stack.stage, d.identity.environment, d.identity.alias, d.stack.path))
    return app


def partition(region: str) -> str:
    return "aws-cn" if region.startswith("cn-") else "aws-us-gov" if region.startswith("us-gov-") else "aws"


def _collect(app: App, stack: Stack, resources: Mapping[str, Any]) -> None:
    for logical_id, resource in resources.items():
        properties, where = resource.get("Properties", {}), f"{stack.path}/{logical_id}"
        if resource["Type"] == payloads.TABLES_TYPE:
            app.datasets.append(Dataset(stack, codec.load(TablesProperties, _resolve(properties, stack), where)))
        elif resource["Type"] == "AWS::Lambda::Function" and properties.get("Handler") == _SNOWFLAKE_HANDLER:
            variables = _resolve(properties["Environment"]["Variables"], stack)
            app.executors.append(Executor(stack, variables["DEPOT_ENVIRONMENT"], Login.from_variables(variables)))


def _stacks(folder: Path, stage: str, depth: int) -> Iterator[tuple[Stack, Mapping[str, Any]]]:
    artifacts = _load(folder / "manifest.json", depth).get("artifacts", {})
    # A template names a nested stack's file only in metadata that can be switched off, so the assets are asked.
    templates = {
        key: folder / asset["source"]["path"]
        for artifact in artifacts.values()
        if artifact["type"] == "cdk:asset-manifest"
        for key, asset in _load(folder / artifact["properties"]["file"], depth).get("files", {}).items()
        if asset["source"].get("path", "").endswith(".nested.template.json")
    }
    for key, artifact in artifacts.items():
        properties = artifact.get("properties", {})
        if artifact["type"] == "cdk:cloud-assembly":
            inner = properties.get("displayName", key)
            yield from _stacks(folder / properties["directoryName"], inner, depth + 1)
        elif artifact["type"] == "aws:cloudformation:stack":
            account, region = artifact["environment"].removeprefix("aws://").split("/")
            stack = Stack(
                stage=stage,
                path=artifact.get("displayName", key).removesuffix(f" ({properties.get('stackName')})"),
                name=properties.get("stackName", key),
                account=ACCOUNT if account == "unknown-account" else account,
                region=REGION if region == "unknown-region" else region,
            )
            yield from _with_nested(stack, folder / properties["templateFile"], templates, depth)


def _with_nested(
    stack: Stack, template: Path, templates: Mapping[str, Path], depth: int
) -> Iterator[tuple[Stack, Mapping[str, Any]]]:
    resources = _load(template, depth).get("Resources", {})
    yield stack, resources
    for logical_id, resource in resources.items():
        if resource["Type"] != "AWS::CloudFormation::Stack":
            continue
        url = json.dumps(resource.get("Properties", {}).get("TemplateURL"))
        named = resource.get("Metadata", {}).get("aws:asset:path")
        if file := template.parent / named if named else next((f for key, f in templates.items() if key in url), None):
            label = logical_id.partition("NestedStack")[0] or logical_id
            nested = replace(stack, path=f"{stack.path}/{label}", name=f"{stack.name}/{logical_id}")
            yield from _with_nested(nested, file, templates, depth + 1)


def _load(path: Path, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise DepotError(str(path), f"stages and stacks are nested over {MAX_NESTING} deep", fix=_SYNTH)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DepotError(str(path), f"it is over {MAX_FILE_BYTES >> 20} MB", fix="split the app")
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DepotError(str(path), f"it cannot be read ({shorten(str(error))})", fix=_SYNTH) from error


def _resolve(value: Any, stack: Stack) -> Any:
    """Turns each intrinsic function into text."""
    match value:
        case {"Fn::Join": [str(separator), list(parts)]}:
            return separator.join(str(_resolve(part, stack)) for part in parts)
        case {"Fn::Sub": str(text)}:
            return re.sub(r"\$\{(.*?)\}", lambda name: str(_resolve({"Ref": name[1]}, stack)), text)
        case {"Ref": "AWS::AccountId"}:
            return stack.account
        case {"Ref": "AWS::Region"}:
            return stack.region
        case {"Ref": "AWS::Partition"}:
            return partition(stack.region)
        case dict() if len(value) == 1 and all(key == "Ref" or key.startswith("Fn::") for key in value):
            return UNKNOWN
        case dict():
            return {key: _resolve(item, stack) for key, item in value.items()}
        case list():
            return [_resolve(item, stack) for item in value]
    return value
