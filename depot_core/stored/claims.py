"""Which resources have granted what in Lake Formation. It is a stored format (see `codec`).

Lake Formation keeps no owner of a permission. So each grant resource notes its own, and revokes only what no other
resource has noted. Each note is a parameter of its own, since SSM cannot update one safely from two stacks at once.
"""

from dataclasses import dataclass
from typing import ClassVar

from depot_core import names
from depot_core.stored.properties import Access, GrantProperties
from depot_core.stored.records import ROOT, Holder

FOLDER = f"{ROOT}/_grants"
"""No environment's name starts with an underscore."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    FORMAT: ClassVar[int] = 1

    stack_id: str
    namespaces: dict[str, Access]
    """By the digest of each name, so that a few hundred fit in a parameter."""

    @classmethod
    def of(cls, stack_id: str, grant: GrantProperties) -> "Claim":
        return cls(stack_id=stack_id, namespaces={names.digest(name): held for name, held in grant.namespaces.items()})

    def access(self, namespace: str) -> Access | None:
        return self.namespaces.get(names.digest(namespace))


def folder(grant: GrantProperties) -> str:
    """It goes by the principal's name, since an app that imports a role by name does not know its path."""
    kind, *_, name = grant.principal_arn.split("/")
    return f"{FOLDER}/{names.digest(f'{kind}/{name.lower()}/{grant.bucket}')}"


def name(grant: GrantProperties, holder: Holder) -> str:
    return f"{folder(grant)}/{names.digest(f'{holder.stack_id}/{holder.logical_id}')}"
