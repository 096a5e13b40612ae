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


@dataclass(frozen=True, kw_only=True)
class GlueConfig:
    """A dataset's Glue database, and its folder in an `S3Location`."""

    namespace_management: NamespaceManagement = NamespaceManagement.MANAGED
    """Whether Depot creates the database, takes over one that exists, or only uses it."""
    namespace_name: str | None = None
    """The database's name. Left out, it is `<environment>_<alias>`. EXTERNAL needs one."""
    manage_tables: bool | None = None
    """Lets an EXTERNAL dataset create and evolve its package's tables. Left out, they are only checked."""
    snowflake: SnowflakeConfig | Mapping[str, Any] | None = None
    """Left out, `SnowflakeConfig`'s defaults."""
    folder: str | None = None
    """The path under the location's prefix that holds all its tables. Left out, the database's name."""


Config = S3TablesConfig | GlueConfig
_CLASSES: dict[str, type[Config]] = {"s3tables": S3TablesConfig, "glue": GlueConfig}


def checked(arguments: Mapping[str, object], which: str, where: str) -> tuple[Config, SnowflakeConfig]:
    """`which` of the `arguments` goes with the dataset's location."""
    for other in (name for name, value in arguments.items() if name != which and value is not None):
        problem = f"{other} has the settings for another kind of location than this dataset's"
        raise DepotError(where, problem, fix=f"pass them as {which}={_CLASSES[which].__name__}(...)")
    cls, value = _CLASSES[which], arguments[which]
    given: Config = validate.build(cls, {} if value is None else value, f"{where}, {which}")
    management = validate.member(NamespaceManagement, given.namespace_management, f"{where}, namespace_management")
    if given.manage_tables is not None:
        if management is not NamespaceManagement.EXTERNAL:
            kind = "a MANAGED" if management is NamespaceManagement.MANAGED else "an ADOPTED"
            raise DepotError(where, f"{kind} dataset always manages its tables", fix="remove manage_tables")
        validate.flag(given.manage_tables, f"{where}, manage_tables")
    if management is NamespaceManagement.EXTERNAL and given.namespace_name is None:
        fix = f'set namespace_name: {which}={cls.__name__}(namespace_name="...")'
        raise DepotError(where, "an EXTERNAL dataset needs the name of its existing namespace", fix=fix)
    snowflake = snowflake_config.checked({} if given.snowflake is None else given.snowflake, where)
    return replace(given, namespace_management=management), snowflake
