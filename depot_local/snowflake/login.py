"""Key-pair login: the token's signature and claims, and then the role."""

import base64
import hashlib
from collections.abc import Mapping
from typing import Any, cast

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.grammar import parse_name
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Account


def public_der(public_key: RSAPublicKey) -> bytes:
    return public_key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def identifier(account: str) -> str:
    """Returns an account's identifier as a token has it: in upper case, and without a region."""
    return account.partition(".")[0].upper()


def _subject(token: str, key: bytes) -> str | None:
    """Returns whom a token is for, as ACCOUNT.USER, if this key signed it."""
    public = cast(RSAPublicKey, load_der_public_key(key))
    try:
        claims = jwt.decode(token, public, algorithms=["RS256"], options={"require": ["iss", "sub", "iat", "exp"]})
    except (jwt.PyJWTError, TypeError):
        return None
    fingerprint = base64.b64encode(hashlib.sha256(key).digest()).decode()
    return str(claims["sub"]) if claims["iss"] == f"{claims['sub']}.SHA256:{fingerprint}" else None


def stored(name: str) -> str | None:
    """A name in the connection's settings follows the rules for identifiers. None if it breaks them."""
    try:
        return ".".join(parse_name(name))
    except SqlError:
        return None


def log_in(account: Account, request: Mapping[str, Any], role: str | None, warehouse: str | None) -> Session:
    if request.get("AUTHENTICATOR") != "SNOWFLAKE_JWT":
        raise SqlError(390100, "08004", "Incorrect username or password was specified.")
    login_name = request.get("LOGIN_NAME", "").upper()
    user = next((user for user in account.users.values() if user.name.upper() == login_name), None)
    subjects = {_subject(request.get("TOKEN", ""), key) for key in (user.public_keys if user else [])}
    spelling = next((each for each in account.identifiers if f"{each}.{login_name}" in subjects), None)
    # A wrong account, user and key all get this one answer.
    if user is None or spelling is None:
        raise SqlError(390144, "08004", "JWT token is invalid.")
    if user.properties.get("DISABLED"):
        raise SqlError(390101, "08004", "User access disabled. Contact your local system administrator.")
    session = Session(account, "PUBLIC", user.name, iam_user_arn=account.identifiers[spelling])
    wanted = stored(role) if role else user.properties.get("DEFAULT_ROLE")
    if wanted and wanted in session.available_roles:
        session.role = wanted
    elif role and wanted in account.roles:
        raise SqlError(390186, "08004", f"Role '{wanted}' specified in the connect string is not granted to this user.")
    elif role:
        message = f"Role '{wanted or role}' specified in the connect string does not exist or not authorized."
        raise SqlError(390189, "08004", message)
    # A warehouse that the role cannot use fails no login. The session simply has none.
    wanted = stored(warehouse) if warehouse else user.properties.get("DEFAULT_WAREHOUSE")
    session.warehouse = wanted if wanted in session.usable_warehouses else None
    return session
