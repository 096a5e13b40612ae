"""What Depot says when Snowflake's side is not as a dataset needs it."""

from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import Identity
from depot_runtime.core.snowflake import statements
from depot_runtime.core.snowflake.marker import Marker, Owner
from depot_runtime.core.snowflake.model import CACHE_PARAMETER
from depot_runtime.core.snowflake.sql import identifier, literal


class NoSuchRole(DepotError):
    def __init__(self, role: str) -> None:
        fix = f"run CREATE ROLE {identifier(role)}, or take it out of reader_roles and writer_roles"
        super().__init__("Snowflake", f"role {role} does not exist", fix=fix)


def lacks_privileges(role: str, privileges: list[str]) -> DepotError:
    fix = f"as ACCOUNTADMIN, run GRANT {', '.join(privileges)} ON ACCOUNT TO ROLE {identifier(role)}"
    return DepotError("Snowflake", f"role {role} lacks {' and '.join(privileges)}", fix=fix)


def no_preview() -> DepotError:
    return DepotError(
        "Snowflake",
        f"the account does not have the just-in-time refresh preview ({CACHE_PARAMETER})",
        fix="remove metadata_cache_seconds, or ask Snowflake to turn the preview on for the account",
    )


def not_ours(dataset: Identity, kind: str, name: str, marker: Marker | None, owner: Owner) -> DepotError:
    """`kind` is "database" or "catalog integration"."""
    other_name = "set another database_name" if kind == "database" else "drop that integration"
    if marker is not None and not marker.owner.same_stack(owner):
        theirs = marker.owner
        problem = f"{kind} {name} belongs to stack {theirs.stack} in {theirs.account}, {theirs.region}"
        return DepotError(dataset.label, problem, fix=f"remove the dataset from that stack first, or {other_name}")
    # Only the parts that have no default, to keep the reason short.
    short = (
        f'depot:{{"FormatVersion":1,"Owner":{{"Account":"{owner.account}","Region":"{owner.region}",'
        f'"Stack":"{owner.stack}","DatasetId":"{owner.dataset_id}"}}}}'
    )
    restore = f"ALTER {kind.upper()} {identifier(name)} SET COMMENT = {literal(short)}"
    return DepotError(
        dataset.label,
        f"{kind} {name} exists and is not Depot's",
        fix=f"{other_name}. Only if Depot made it and its comment was changed, run {restore}",
    )


def not_owner(dataset: Identity, role: str, integration: str, database: str | None, problem: str) -> DepotError:
    return DepotError(dataset.label, problem, fix=f"as SECURITYADMIN, run {_handover(role, integration, database)}")


def hidden_database(dataset: Identity, role: str, integration: str, database: str) -> DepotError:
    return DepotError(
        dataset.label,
        f"database {database} exists, and role {role} cannot see it",
        fix=f"set another database_name. Only if Depot made it for this dataset, as SECURITYADMIN run "
        f"{_handover(role, integration, database)}",
    )


def database_gone(dataset: Identity, name: str) -> DepotError:
    return DepotError(
        dataset.label,
        f"no linked database {name} carries this dataset's marker",
        fix="deploy a change to the dataset's Snowflake settings, which mends this or says how to",
    )


def database_in_the_way(dataset: Identity, name: str, change: str) -> DepotError:
    return DepotError(
        dataset.label,
        f"the catalog integration has to be made anew ({shorten(change, 250)}), and linked database {name} uses it",
        fix="undo the change, or deploy linked_database=False first, on its own. That drops the linked database with "
        "the grants and policies that people added to it, and no data",
    )


def integration_in_use(dataset: Identity, name: str, user: str) -> DepotError:
    return DepotError(
        dataset.label,
        f"catalog integration {name} cannot be dropped, as {user} uses it",
        fix=f"drop what uses the integration, and try again. SHOW ICEBERG TABLES IN ACCOUNT lists its tables, with "
        f"catalog_name {name}. Turn writes off in a linked database before you drop it",
    )


def removal(integration: str | None, database: str | None) -> str:
    """The SQL that removes a dataset's objects by hand."""
    steps = statements.drop_database(database) if database else []
    return "; ".join([*steps, statements.drop_integration(integration)] if integration else steps)


def _handover(role: str, integration: str, database: str | None) -> str:
    objects = [f"INTEGRATION {identifier(integration)}"]
    if database:
        objects += [
            f"{part}DATABASE {identifier(database)}" for part in ("", "ALL SCHEMAS IN ", "ALL ICEBERG TABLES IN ")
        ]
    return "; ".join(f"GRANT OWNERSHIP ON {what} TO ROLE {identifier(role)} COPY CURRENT GRANTS" for what in objects)
