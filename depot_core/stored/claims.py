"""Which resources have granted what in Lake Formation. It is a stored format (see `codec`).

Lake Formation keeps no owner of a permission. So each grant resource notes its own, and revokes only what no other
resource has noted. Each note is a parameter of its own, since SSM cannot update one safely from two stacks at once.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from depot_core import names
from depot_core.stored.properties import ALL_TABLES, Access, GrantProperties, Reach
from depot_core.stored.records import ROOT, Holder

FOLDER = f"{ROOT}/_grants"
"""No environment's name starts with an underscore."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    FORMAT: ClassVar[int] = 1

    stack_id: str
    namespaces: dict[str, Access]
    """By the digest of each name, so that a few hundred fit in a parameter."""
    tables: dict[str, dict[str, Access]] | None = None
    """By the digests of the namespace and of the table."""

    @classmethod
    def of(cls, stack_id: str, grant: GrantProperties) -> "Claim":
        tables = {names.digest(namespace): _digested(held) for namespace, held in (grant.tables or {}).items()}
        return cls(stack_id=stack_id, namespaces=_digested(grant.namespaces), tables=tables or None)

    def reach(self, namespace: str, known: Iterable[str]) -> Reach:
        """A table that is not among the `known` names goes by its digest."""
        key, by_digest = names.digest(namespace), {names.digest(name): name for name in known}
        found = {by_digest.get(table, table): access for table, access in (self.tables or {}).get(key, {}).items()}
        return found | ({ALL_TABLES: self.namespaces[key]} if key in self.namespaces else {})


def _digested(held: Mapping[str, Access]) -> dict[str, Access]:
    return {names.digest(name): access for name, access in held.items()}


def folder(grant: GrantProperties) -> str:
    """It goes by the principal's name, since an app that imports a role by name does not know its path."""
    kind, *_, name = grant.principal_arn.split("/")
    return f"{FOLDER}/{names.digest(f'{kind}/{name.lower()}/{grant.bucket}')}"


def name(grant: GrantProperties, holder: Holder) -> str:
    return f"{folder(grant)}/{names.digest(f'{holder.stack_id}/{holder.logical_id}')}"
