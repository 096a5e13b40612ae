"""The settings of a dataset's namespace, and their checks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from depot_constructs.snowflake import config as snowflake_config
from depot_constructs.snowflake.config import SnowflakeConfig
from depot_core import validate
from depot_core.errors import DepotError
from depot_core.stored.properties import NamespaceManagement


@dataclass(frozen=True, kw_only=True)
class S3TablesConfig:
    """A dataset's namespace."""

    namespace_management: NamespaceManagement = NamespaceManagement.MANAGED
    """Whether Depot creates the namespace, takes over one that exists, or only uses it."""
    namespace_name: str | None = None
    """Left out, it is derived from the alias: my.dataset becomes my_dataset. EXTERNAL needs one."""
    manage_tables: bool | None = None
    """Lets an EXTERNAL dataset create and evolve its package's tables. Left out, they are only checked."""
    snowflake: SnowflakeConfig | Mapping[str, Any] | None = None
    """Left out, `SnowflakeConfig`'s defaults."""


def checked(value: object, where: str) -> tuple[S3TablesConfig, SnowflakeConfig]:
    given = validate.build(S3TablesConfig, {} if value is None else value, f"{where}, s3tables")
    management = validate.member(NamespaceManagement, given.namespace_management, f"{where}, namespace_management")
    if given.manage_tables is not None:
        if management is not NamespaceManagement.EXTERNAL:
            which = "a MANAGED" if management is NamespaceManagement.MANAGED else "an ADOPTED"
            raise DepotError(where, f"{which} dataset always manages its tables", fix="remove manage_tables")
        validate.flag(given.manage_tables, f"{where}, manage_tables")
    if management is NamespaceManagement.EXTERNAL and given.namespace_name is None:
        fix = 'set namespace_name: s3tables=S3TablesConfig(namespace_name="...")'
        raise DepotError(where, "an EXTERNAL dataset needs the name of its existing namespace", fix=fix)
    snowflake = snowflake_config.checked({} if given.snowflake is None else given.snowflake, where)
    return replace(given, namespace_management=management), snowflake
