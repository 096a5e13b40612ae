"""Key-pair login: the token's signature and claims, and then the role."""

import base64
import hashlib

import jwt
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from depot_local.snowflake import state
from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.grammar import parse_name
from depot_local.snowflake.principals import usable_warehouses
from depot_local.snowflake.session import Session

_SPELLINGS = (f"{state.ORGANIZATION}-{state.ACCOUNT_NAME}", state.LOCATOR)


def public_der(public_key):
    return public_key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def _signed_by(token, user, key):
    try:
        claims = jwt.decode(token, key, algorithms=["RS256"], options={"require": ["iss", "sub", "iat", "exp"]})
    except jwt.InvalidTokenError:
        return False
    fingerprint = base64.b64encode(hashlib.sha256(public_der(key)).digest()).decode()
    subjects = [f"{account}.{user.name.upper()}" for account in _SPELLINGS]
    return claims["sub"] in subjects and claims["iss"] == f"{claims['sub']}.SHA256:{fingerprint}"


def _stored(name):
    """A name in the connection's settings follows the rules for identifiers. None if it breaks them."""
    try:
        return ".".join(parse_name(name))
    except SqlError:
        return None


def log_in(account, request, role=None, warehouse=None):
    if request.get("AUTHENTICATOR") != "SNOWFLAKE_JWT":
        raise SqlError(390100, "08004", "Incorrect username or password was specified.")
    login_name = request.get("LOGIN_NAME", "").upper()
    user = next((user for user in account.users.values() if user.name.upper() == login_name), None)
    keys = [key for name, key in user.properties.items() if name.startswith("RSA_PUBLIC_KEY")] if user else []
    # A wrong account, user and key all get this one answer.
    if not any(_signed_by(request.get("TOKEN", ""), user, key) for key in keys):
        raise SqlError(390144, "08004", "JWT token is invalid.")
    if user.properties.get("DISABLED"):
        raise SqlError(390101, "08004", "User access disabled. Contact your local system administrator.")
    session = Session(account, "PUBLIC", user.name)
    wanted = _stored(role) if role else user.properties.get("DEFAULT_ROLE")
    if wanted in session.available_roles:
        session.role = wanted
    elif role and wanted in account.roles:
        raise SqlError(390186, "08004", f"Role '{wanted}' specified in the connect string is not granted to this user.")
    elif role:
        message = f"Role '{wanted or role}' specified in the connect string does not exist or not authorized."
        raise SqlError(390189, "08004", message)
    # A warehouse that the role cannot use fails no login. The session simply has none.
    wanted = _stored(warehouse) if warehouse else user.properties.get("DEFAULT_WAREHOUSE")
    session.warehouse = wanted if wanted in usable_warehouses(session) else None
    return session
