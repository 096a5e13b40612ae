"""The context functions and the SYSTEM$ functions."""

import inspect
import json
from collections.abc import Callable, Sequence

from depot_local.snowflake import errors, linking, state, volumes
from depot_local.snowflake.databases import link_of
from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.grammar import parse_name
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Account, Database, Integration, Link, Table
from depot_local.snowflake.tables import refresh_status


def _integration(session: Session, name: str) -> Integration:
    # Unlike other names inside strings, this one is taken as it is written.
    return session.require(session.find(Integration, (name,)), "USAGE")


def _reach(account: Account, integration: Integration) -> None:
    if account.verify_failures > 0:
        account.verify_failures -= 1
        raise errors.cannot_assume(integration.iam_user_arn, integration.role_arn)
    linking.require_enabled(integration)
    account.catalog.verify(integration)


def verify(session: Session, name: str) -> str:
    integration = _integration(session, name)
    try:
        _reach(session.account, integration)
    except SqlError as error:
        return json.dumps({"success": False, "errorCode": f"{error.code:06}", "errorMessage": error.message})
    return json.dumps({"success": True, "errorCode": "", "errorMessage": ""})


def list_namespaces(session: Session, name: str, parent: str | None = None, levels: int = 1) -> str:
    integration = _integration(session, name)
    linking.require_enabled(integration)
    top = session.account.catalog.namespaces(integration)
    # S3 Tables has no nested namespaces.
    return json.dumps([] if (integration.namespace if parent is None else parent) else top)


def list_tables(session: Session, name: str, parent: str | None = None, levels: int = 1) -> str:
    integration = _integration(session, name)
    linking.require_enabled(integration)
    namespace = parent or integration.namespace
    tables = session.account.catalog.tables(integration, namespace)
    return json.dumps([{"namespace": namespace, "name": table} for table in tables])


def catalog_operation(
    session: Session, name: str, operation: str, namespace: str | None = None, table: str = ""
) -> str:
    account, integration = session.account, _integration(session, name)
    match operation.lower():
        case "verify":
            _reach(account, integration)
            return "Catalog integration verified successfully."
        case "listnamespaces":
            return list_namespaces(session, name, namespace)
        case "listtables":
            return list_tables(session, name, namespace)
        case "loadtable" if table:
            remote = account.catalog.load(integration, namespace or integration.namespace, table)
            return json.dumps({"metadataFile": remote.metadata_file})
        case "getvendedcredentials" if table:
            linking.load(account, integration, namespace or integration.namespace, table)
            return json.dumps({"status": "Credentials retrieved successfully"})
    raise errors.invalid_value(operation, "operation_name")


def _link(session: Session, name: str) -> Link:
    return link_of(session.require(session.find(Database, parse_name(name)), "MONITOR"))


def link_status(session: Session, name: str) -> str:
    link = _link(session, name)
    status: dict[str, object] = {
        "failureDetails": link.failure_details,
        "executionState": "SUSPENDED" if link.suspended else "RUNNING",
    }
    if link.failure:
        status["executionState"] = "FAILED"
        status["failedExecutionStateReason"] = link.failure.message
        status["failedExecutionStateErrorCode"] = f"{link.failure.code:06}"
    return json.dumps(status)


def link_config(session: Session, name: str) -> str:
    link = _link(session, name)
    config = {key.lower(): value for key, value in link.options.items() if key != "CATALOG"}
    for key in ("allowed_namespaces", "blocked_namespaces"):
        config[key] = [f"'{namespace}'" for namespace in config[key]] or None
    volume = link.volume and link.volume.name
    catalog = {"catalog_integration": link.integration.name, "catalog_name": None, "external_volume": volume}
    return json.dumps({**catalog, **config, "is_suspended": link.suspended})


def auto_refresh_status(session: Session, name: str) -> str:
    return refresh_status(session.require(session.find(Table, parse_name(name)), "OWNERSHIP"))


FUNCTIONS: dict[str, Callable[..., object]] = {
    "CURRENT_ACCOUNT": lambda session: state.LOCATOR,
    "CURRENT_ACCOUNT_NAME": lambda session: state.ACCOUNT_NAME,
    "CURRENT_ORGANIZATION_NAME": lambda session: state.ORGANIZATION,
    "CURRENT_REGION": lambda session: "AWS_" + state.REGION.upper().replace("-", "_"),
    "CURRENT_USER": lambda session: session.user,
    "CURRENT_ROLE": lambda session: session.role,
    "CURRENT_WAREHOUSE": lambda session: session.warehouse,
    "CURRENT_DATABASE": lambda session: (*session.namespace, None)[0],
    "CURRENT_SCHEMA": lambda session: (*session.namespace, None, None)[1],
    "CURRENT_AVAILABLE_ROLES": lambda session: json.dumps(sorted(session.available_roles)),
    "IS_ROLE_IN_SESSION": lambda session, name: name in session.roles,
    "SYSTEM$VERIFY_CATALOG_INTEGRATION": verify,
    "SYSTEM$VERIFY_EXTERNAL_VOLUME": volumes.verify,
    "SYSTEM$LIST_NAMESPACES_FROM_CATALOG": list_namespaces,
    "SYSTEM$LIST_ICEBERG_TABLES_FROM_CATALOG": list_tables,
    "SYSTEM$EXECUTE_CATALOG_OPERATION": catalog_operation,
    "SYSTEM$CATALOG_LINK_STATUS": link_status,
    "SYSTEM$GET_CATALOG_LINKED_DATABASE_CONFIG": link_config,
    "SYSTEM$AUTO_REFRESH_STATUS": auto_refresh_status,
}


def call(session: Session, name: str, arguments: Sequence[object]) -> object:
    try:
        given = inspect.signature(FUNCTIONS[name]).bind(session, *arguments).arguments
    except TypeError:
        raise errors.compilation(939, "22023", f"wrong number of arguments for function {name}") from None
    if any(not isinstance(value, str) for key, value in given.items() if key not in ("session", "levels")):
        raise errors.compilation(1044, "42P13", f"Invalid argument types for function '{name}'")
    return FUNCTIONS[name](session, *arguments)
