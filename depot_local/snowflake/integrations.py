"""CREATE, ALTER, DROP, DESC and SHOW for catalog integrations."""

import base64
import os
from collections.abc import Mapping
from functools import partial

from depot_local.snowflake import errors, results, state
from depot_local.snowflake.grammar import Cursor, Reader, between, group, matching, one_of
from depot_local.snowflake.results import Handler, Page, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Account, Integration

_KIND = "INTEGRATION - CATALOG"
_ALTERABLE: dict[str, Reader] = {
    "ENABLED": Cursor.boolean,
    "REFRESH_INTERVAL_SECONDS": between(30, 86400),
    "COMMENT": Cursor.string,
}
_REST_CONFIG: dict[str, Reader] = {
    "CATALOG_URI": matching(r"https://\S+"),
    "PREFIX": Cursor.string,
    "CATALOG_NAME": Cursor.string,
    "CATALOG_API_TYPE": one_of("PUBLIC", "AWS_GLUE", "AWS_PRIVATE_GLUE", "AWS_S3TABLES", "AWS_PRIVATE_S3TABLES"),
    "ACCESS_DELEGATION_MODE": one_of("VENDED_CREDENTIALS", "EXTERNAL_VOLUME_CREDENTIALS"),
}
_REST_DEFAULTS = {"CATALOG_API_TYPE": "PUBLIC", "ACCESS_DELEGATION_MODE": "EXTERNAL_VOLUME_CREDENTIALS"}
_AUTHENTICATION: dict[str, Reader] = {
    "TYPE": one_of("SIGV4"),
    "SIGV4_IAM_ROLE": matching(r"arn:aws[a-z-]*:iam::\d{12}:role/\S+"),
    "SIGV4_SIGNING_REGION": Cursor.string,
    "SIGV4_EXTERNAL_ID": matching(r"[\w+=,.@:/-]{2,1224}"),
}
_PROPERTIES: dict[str, Reader] = {
    "CATALOG_SOURCE": one_of("ICEBERG_REST"),
    "TABLE_FORMAT": one_of("ICEBERG"),
    "CATALOG_NAMESPACE": Cursor.string,
    "REST_CONFIG": group(_KIND, _REST_CONFIG, required=["CATALOG_URI"]),
    "REST_AUTHENTICATION": group(_KIND, _AUTHENTICATION, required=["TYPE", "SIGV4_IAM_ROLE"]),
    **_ALTERABLE,
}
_REQUIRED = ["CATALOG_SOURCE", "TABLE_FORMAT", "REST_CONFIG", "REST_AUTHENTICATION", "ENABLED"]


def create(session: Session, cursor: Cursor, replace: bool = False) -> Result:
    if_not_exists = not replace and bool(cursor.take("IF NOT EXISTS"))
    name = cursor.name()
    given = cursor.properties(_KIND, _PROPERTIES, _REQUIRED)
    cursor.end()
    account = session.require(session.account, "CREATE INTEGRATION")
    if not session.claim(account, Integration, name, if_not_exists=if_not_exists, replace=replace):
        return results.already_exists(name)
    if name in account.integrations:
        _refuse_if_used(account, account.integrations[name], "replaced")
    authentication = given["REST_AUTHENTICATION"]
    invented_id = f"{state.LOCATOR}_SFCRole=2_{base64.b64encode(os.urandom(20)).decode()}"
    integration = Integration(
        name=name,
        parent=account,
        owner=session.role,
        comment=given.get("COMMENT", ""),
        enabled=given["ENABLED"],
        namespace=given.get("CATALOG_NAMESPACE", ""),
        refresh_interval_seconds=given.get("REFRESH_INTERVAL_SECONDS", 30),
        rest_config=dict.fromkeys(_REST_CONFIG) | _REST_DEFAULTS | given["REST_CONFIG"],
        role_arn=authentication["SIGV4_IAM_ROLE"],
        signing_region=authentication.get("SIGV4_SIGNING_REGION", state.REGION),
        external_id=authentication.get("SIGV4_EXTERNAL_ID", invented_id),
        iam_user_arn=session.iam_user_arn,
        polled_at=account.now,
    )
    if account.create_validates:
        account.catalog.assume(integration)
    account.integrations[name] = integration
    return results.created(integration)


def alter(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    cursor.expect("SET")
    changes = cursor.changes(_KIND, _ALTERABLE)
    if integration := session.find(Integration, (name,), optional=optional):
        session.require(integration, "OWNERSHIP")
        for key, value in changes.items():
            setattr(integration, key.lower(), value)
    return results.status()


def drop(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    cursor.end()
    if integration := session.find(Integration, (name,), optional=optional):
        _refuse_if_used(session.account, session.require(integration, "OWNERSHIP"), "dropped")
        del session.account.integrations[name]
    return results.dropped(name, integration)


def _refuse_if_used(account: Account, integration: Integration, verb: str) -> None:
    # Whether an empty linked database is in the way is not documented, so here it is.
    linked = any(each.link and each.link.integration is integration for each in account.databases.values())
    if linked or any(table.integration is integration for table in account.tables):
        message = f"Catalog integration {integration.name} cannot be {verb} because it has active table(s) using it."
        raise errors.compilation(4145, "55000", message)


def describe(session: Session, cursor: Cursor) -> Result:
    name = cursor.name()
    cursor.end()
    integration = session.require(session.find(Integration, (name,)), "USAGE")
    config = integration.rest_config | {"WAREHOUSE": integration.rest_config["CATALOG_NAME"]}
    authentication = {
        "TYPE": "SIGV4",
        "SIGV4_IAM_ROLE": integration.role_arn,
        "SIGV4_SIGNING_REGION": integration.signing_region,
    }
    rows = [
        ["ENABLED", "Boolean", str(integration.enabled).lower(), "false"],
        ["CATALOG_SOURCE", "String", "ICEBERG_REST", ""],
        ["CATALOG_NAMESPACE", "String", integration.namespace, ""],
        ["TABLE_FORMAT", "String", "ICEBERG", ""],
        ["REFRESH_INTERVAL_SECONDS", "Integer", str(integration.refresh_interval_seconds), "30"],
        ["REST_CONFIG", "EnumMap", _enum_map(config), ""],
        ["REST_AUTHENTICATION", "EnumMap", _enum_map(authentication), ""],
        ["API_AWS_IAM_USER_ARN", "String", integration.iam_user_arn, ""],
        ["API_AWS_EXTERNAL_ID", "String", integration.external_id, ""],
        ["COMMENT", "String", integration.comment, ""],
    ]
    return Result(["property", "property_type", "property_value", "property_default"], rows)


def _enum_map(members: Mapping[str, object]) -> str:
    return "{" + ", ".join(f"{key}={'null' if value is None else value}" for key, value in members.items()) + "}"


def show(session: Session, cursor: Cursor) -> Result:
    pattern = results.read_like(cursor)
    cursor.end()
    records = [
        results.common(item)
        | {"type": "CATALOG", "category": "CATALOG", "enabled": str(item.enabled).lower()}
        | {"comment": item.comment or None}
        for item in Page(pattern).cut(session, session.account.integrations.values())
    ]
    return Result.of("name type category enabled comment created_on", records)


STATEMENTS: dict[str, Handler] = {
    "CREATE CATALOG INTEGRATION": create,
    "CREATE OR REPLACE CATALOG INTEGRATION": partial(create, replace=True),
    "ALTER CATALOG INTEGRATION": alter,
    **{f"DROP {kind}": drop for kind in ("CATALOG INTEGRATION", "INTEGRATION")},
    **{f"{verb} {kind}": describe for verb in ("DESC", "DESCRIBE") for kind in ("CATALOG INTEGRATION", "INTEGRATION")},
    **{f"SHOW {kinds}": show for kinds in ("CATALOG INTEGRATIONS", "INTEGRATIONS")},
}
