"""Reads a private key from a secret, in the forms in which people store one. No error repeats any of the secret."""

import base64
import json
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from depot_core.errors import DepotError

_WHERE = "the Snowflake key's secret"
_STORE = 'store the private key as PEM, or as JSON: {"private_key": "<PEM>", "passphrase": "<if it has one>"}'
_SECRET_LIMIT = 65536
_BEGIN = re.compile(r"-----BEGIN ((?:RSA |EC |ENCRYPTED )?PRIVATE KEY)-----")
_LEGACY_HEADERS = re.compile(r"\s*Proc-Type: ?4,ENCRYPTED\s*DEK-Info: ?([A-Z0-9-]+,[0-9A-Fa-f]+)\s")


def parse(secret: str) -> bytes:
    """The key as unencrypted PKCS#8 DER."""
    if len(secret) > _SECRET_LIMIT:
        raise DepotError(_WHERE, f"it is over {_SECRET_LIMIT} characters long", fix=_STORE)
    text, passphrase = _unwrap(secret.lstrip("\ufeff").strip())
    key = _load(re.sub(r"\\{1,2}[rn]", "\n", text), passphrase)
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise DepotError(_WHERE, "it holds a kind of key that Snowflake does not take", fix="store an RSA key")
    return key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _unwrap(secret: str) -> tuple[str, bytes | None]:
    if not secret.startswith("{"):
        return secret, None
    try:
        # Not strict, because a pasted key brings its line ends into the string.
        document = json.loads(secret, strict=False)
    except (ValueError, RecursionError):
        raise DepotError(_WHERE, "it starts like JSON but is not JSON", fix=_STORE) from None
    text, passphrase = document.get("private_key"), document.get("passphrase") or ""
    if not isinstance(text, str) or not isinstance(passphrase, str):
        raise DepotError(_WHERE, 'its JSON needs "private_key", and any "passphrase", as text', fix=_STORE)
    return text, passphrase.encode(errors="replace") or None


def _load(text: str, passphrase: bytes | None) -> object:
    begin = _BEGIN.search(text)
    if begin is None and "PUBLIC KEY" in text:
        raise DepotError(_WHERE, "it holds a public key", fix=f"give that one to the Snowflake user, and {_STORE}")
    body = text[begin.end() :].partition("-----END")[0] if begin else text
    legacy = _LEGACY_HEADERS.match(body)
    body = "".join(body[legacy.end() if legacy else 0 :].split())

    def load(password: bytes | None) -> object:
        if not (begin and legacy):
            return serialization.load_der_private_key(base64.b64decode(body, validate=True), password)
        # An encrypted PKCS#1 key names its cipher in headers, so it exists only as PEM.
        lines = "\n".join(body[start : start + 64] for start in range(0, len(body), 64))
        pem = f"{begin[0]}\nProc-Type: 4,ENCRYPTED\nDEK-Info: {legacy[1]}\n\n{lines}\n-----END {begin[1]}-----\n"
        return serialization.load_pem_private_key(pem.encode(), password)

    try:
        return load(None)
    except (ValueError, UnsupportedAlgorithm):
        raise DepotError(_WHERE, "it holds no whole PKCS#8 or PKCS#1 private key", fix=_STORE) from None
    except TypeError:
        if passphrase is None:
            raise DepotError(_WHERE, "the key is encrypted, and there is no passphrase", fix=_STORE) from None
    try:
        return load(passphrase)
    except (ValueError, UnsupportedAlgorithm):
        raise DepotError(_WHERE, "the passphrase does not open the key", fix='correct its "passphrase"') from None
