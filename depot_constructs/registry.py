"""What Depot knows of an app while it is being built: the things that stacks share, and the names that are taken."""

import re
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

from aws_cdk import Stack, Stage
from constructs import IConstruct

from depot_runtime.core.errors import DepotError

T = TypeVar("T")

_PSEUDO_PARAMETER = re.compile(r"\$\{Token\[AWS\.(Partition|Region|AccountId)\.\d+\]\}")


class Shared:
    def __init__(self) -> None:
        self._things: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What is kept under the key, made on first use."""
        if key not in self._things:
            self._things[key] = make()
        thing: T = self._things[key]
        return thing

    def find(self, key: Hashable) -> Any:
        return self._things.get(key)


class Place(Shared):
    """The stacks of one stage, account and region."""

    def claim(self, key: Hashable, path: str, what: str, *, fix: str) -> None:
        """Takes a name for the construct at `path`. `what` says in words what is taken."""
        owner_path, owner_what = self.once(key, lambda: (path, what))
        if owner_path != path:
            raise DepotError(path, f"{what} collides with {owner_what} at {owner_path}", fix=fix)


class Site(Shared):
    """One stack. It keeps the stack's attributes too, since each read of one is a call into Node."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.stack = stack
        self.path = stack.node.path
        self.partition, self.account, self.region = stack.partition, stack.account, stack.region
        self.disposable: list[IConstruct] = []
        """What holds no data, and so goes with the stack even if an Aspect retains everything."""
        self.target = stack.environment
        self.place = _place(Stage.of(stack), self.target)

    @staticmethod
    def of(construct: Any) -> "Site":
        return _site_of(construct)

    def arn(self, service: str, resource: str) -> str:
        region = "" if service == "iam" else self.region
        return f"arn:{self.partition}:{service}:{region}:{self.account}:{resource}"

    def compact(self, value: Any) -> Any:
        """Plain JSON with its ARNs written as Fn::Sub. CDK's Fn::Join is slower, and takes ten times the lines."""
        if isinstance(value, dict):
            return {key: self.compact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.compact(item) for item in value]
        if not isinstance(value, str) or not value.startswith("arn:"):
            return value
        text, replaced = _PSEUDO_PARAMETER.subn(r"${AWS::\1}", value)
        return {"Fn::Sub": text} if 0 < replaced == text.count("${") else value

    def require_same_place(self, other: "Site", path: str, what: str) -> None:
        if other.place is not self.place:
            raise DepotError(
                path,
                f"{what} is in {other.path} ({other.target}), but must be in the same stage, account and region as "
                f"{self.path} ({self.target})",
                fix="give both stacks the same env, or declare an Environment here and join the bucket with "
                "S3TablesLocation(table_bucket_arn=...)",
            )


@cache
def _site_of(construct: IConstruct) -> Site:
    return _site(Stack.of(construct))


@cache
def _site(stack: Stack) -> Site:
    return Site(stack)


@cache
def _place(stage: Stage | None, target: str) -> Place:
    return Place()
