"""CREATE, ALTER, DROP, DESC and SHOW for external volumes, and the function that verifies one."""

import base64
import json
import os

from depot_local.snowflake import errors, results, state
from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.grammar import Cursor, Reader, group, matching, parse_name
from depot_local.snowflake.results import Handler, Page, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Volume

_KIND = Volume.kind
_LOCATION: dict[str, Reader] = {
    "NAME": Cursor.string,
    "STORAGE_PROVIDER": matching("(?i)s3"),
    "STORAGE_BASE_URL": matching(r"s3://\S+"),
    "STORAGE_AWS_ROLE_ARN": matching(r"arn:aws[a-z-]*:iam::\d{12}:role/\S+"),
    "STORAGE_AWS_EXTERNAL_ID": matching(r"[\w+=,.@:/-]{2,1224}"),
}
_ALTERABLE: dict[str, Reader] = {"ALLOW_WRITES": Cursor.boolean, "COMMENT": Cursor.string}
_FILE_CHECKS = {
    "writeResult": "s3:PutObject",
    "readResult": "s3:GetObject",
    "listResult": "s3:ListBucket",
    "deleteResult": "s3:DeleteObject",
}


def _locations(cursor: Cursor) -> dict[str, str]:
    first, *others = cursor.bracketed(group(_KIND, _LOCATION, required=list(_LOCATION)[:-1]))
    if others:
        raise errors.not_modelled("a volume with several storage locations")
    return dict(first)


def create(session: Session, cursor: Cursor) -> Result:
    if_not_exists = bool(cursor.take("IF NOT EXISTS"))
    name = cursor.name()
    given = cursor.properties(_KIND, {"STORAGE_LOCATIONS": _locations, **_ALTERABLE}, ["STORAGE_LOCATIONS"])
    cursor.end()
    account = session.require(session.account, "CREATE EXTERNAL VOLUME")
    if not session.claim(account, Volume, name, if_not_exists=if_not_exists):
        return results.already_exists(name)
    own = {
        "STORAGE_AWS_EXTERNAL_ID": f"{state.LOCATOR}_SFCRole=2_{base64.b64encode(os.urandom(20)).decode()}",
        # Snowflake does not promise that this is the user of the integrations, so here it is not.
        "STORAGE_AWS_IAM_USER_ARN": f"{session.iam_user_arn}-volumes",
    }
    account.volumes[name] = volume = Volume(
        name=name,
        parent=account,
        owner=session.role,
        comment=given.get("COMMENT", ""),
        location=own | given["STORAGE_LOCATIONS"],
        allow_writes=given.get("ALLOW_WRITES", True),
    )
    return results.created(volume)


def alter(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    cursor.expect("SET")
    if len(changes := cursor.changes(_KIND, _ALTERABLE)) > 1:
        raise errors.syntax(list(changes)[1], -1)
    if volume := session.find(Volume, (name,), optional=optional):
        for key, value in changes.items():
            setattr(session.require(volume, "OWNERSHIP"), key.lower(), value)
    return results.status()


def drop(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    cursor.end()
    if volume := session.find(Volume, (name,), optional=optional):
        session.require(volume, "OWNERSHIP")
        # Whether an empty linked database is in the way is not documented, so here it is. Neither is the code.
        if any(each.link and each.link.volume is volume for each in session.account.databases.values()):
            message = f"External volume {name} cannot be dropped because it has active table(s) using it."
            raise errors.compilation(393925, "42601", message)
        del session.account.volumes[name]
    return results.dropped(name, volume)


def describe(session: Session, cursor: Cursor) -> Result:
    name = cursor.name()
    cursor.end()
    volume = session.require(session.find(Volume, (name,)), "USAGE")
    location = volume.location | {"ENCRYPTION_TYPE": "NONE", "ENCRYPTION_KMS_KEY_ID": ""}
    rows = [
        ["", "ALLOW_WRITES", "Boolean", str(volume.allow_writes).lower(), "true"],
        ["STORAGE_LOCATIONS", "STORAGE_LOCATION_1", "String", json.dumps(location), ""],
        ["STORAGE_LOCATIONS", "ACTIVE", "String", "", ""],
    ]
    return Result(["parent_property", "property", "property_type", "property_value", "property_default"], rows)


def show(session: Session, cursor: Cursor) -> Result:
    pattern = results.read_like(cursor)
    cursor.end()
    records = [
        {"name": item.name, "allow_writes": str(item.allow_writes).lower(), "comment": item.comment or None}
        for item in Page(pattern).cut(session, session.account.volumes.values())
    ]
    return Result.of("name allow_writes comment", records)


def verify(session: Session, name: str) -> str:
    """A volume that allows no writes skips every check of a file."""
    volume = session.require(session.find(Volume, parse_name(name)), "OWNERSHIP")
    found = {"awsRoleArnValidationResult": "PASSED", **dict.fromkeys(_FILE_CHECKS, "SKIPPED")}
    try:
        for key, action in _FILE_CHECKS.items():
            allowed = session.account.catalog.volume_may(volume, action, f"{volume.base_url}verify")
            found[key] = "SKIPPED" if not volume.allow_writes else "PASSED" if allowed else f"Access Denied: {action}"
    except SqlError as error:
        found["awsRoleArnValidationResult"] = error.message
    return json.dumps({"success": set(found.values()) <= {"PASSED", "SKIPPED"}, "location": volume.base_url, **found})


STATEMENTS: dict[str, Handler] = {
    "CREATE EXTERNAL VOLUME": create,
    "ALTER EXTERNAL VOLUME": alter,
    "DROP EXTERNAL VOLUME": drop,
    **{f"{verb} EXTERNAL VOLUME": describe for verb in ("DESC", "DESCRIBE")},
    "SHOW EXTERNAL VOLUMES": show,
}
