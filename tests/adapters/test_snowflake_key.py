"""A key is read in every form in which people store it, and anything else gets a reason that repeats none of it."""

import base64
import json
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from hypothesis import given
from hypothesis import strategies as st

from depot_adapters.snowflake.key import parse
from depot_core.errors import DepotError

# Small, because loading an RSA key checks its primes.
KEY = rsa.generate_private_key(public_exponent=65537, key_size=1024)
DER = KEY.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
FORMATS = [PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL]
PASSPHRASE = "open sésame\\n"
PASTES = {
    "as it is": lambda text: text,
    "spaces": lambda text: text.replace("\n", " "),
    "escapes": lambda text: text.replace("\n", "\\n"),
    "double escapes": lambda text: text.replace("\n", "\\\\n"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "quoted": lambda text: json.dumps(text.replace("\n", "\r\n")),
}


def pem(key=KEY, form=PrivateFormat.PKCS8, passphrase=None):
    encryption = BestAvailableEncryption(passphrase.encode()) if passphrase else NoEncryption()
    return key.private_bytes(Encoding.PEM, form, encryption).decode()


def body(text):
    return "\n".join(text.splitlines()[1:-1])


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
def test_a_pasted_key_is_read_plain_or_encrypted(form, paste):
    encrypted = paste(pem(form=form, passphrase=PASSPHRASE))

    assert parse(paste(pem(form=form))) == DER
    assert parse(json.dumps({"private_key": encrypted, "passphrase": PASSPHRASE})) == DER


@pytest.mark.parametrize("form", FORMATS)
def test_a_bare_body_raw_line_ends_in_json_and_a_needless_passphrase_are_accepted(form):
    assert parse(body(pem(form=form))) == DER
    assert parse(f'{{"private_key": "{pem(form=form)}", "passphrase": "unused"}}') == DER


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        (pem(passphrase="hunter2"), "no passphrase"),
        (pem(form=FORMATS[1], passphrase="hunter2"), "no passphrase"),
        (json.dumps({"private_key": pem(passphrase="other"), "passphrase": "hunter2"}), "does not open"),
        (KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(), "public key"),
        (pem(ed25519.Ed25519PrivateKey.generate()), "kind of key"),
        (pem()[:400], "no whole"),
        ("hunter2", "no whole"),
        ("", "no whole"),
        ('{"password": "hunter2"}', "needs"),
        ('{"private_key": "hunter2", "passphrase": 7}', "needs"),
        ('{"private_key": hunter2', "not JSON"),
        ('{"a":' * 10_000, "not JSON"),
        (base64.b64encode(bytes(60_000)).decode(), "over 65536"),
    ],
    ids=lambda value: value if len(value) < 16 else "secret",
)
def test_a_bad_secret_is_explained_and_not_repeated(secret, words):
    with pytest.raises(DepotError, match=words) as caught:
        parse(secret)

    assert caught.value.__cause__ is None
    assert not any(part in caught.value.reason for part in ("hunter2", "MII", "MIG"))


SAMPLE = ec.derive_private_key(7, ec.SECP256R1())
SEEDS = [pem(SAMPLE), pem(SAMPLE, FORMATS[1]), body(pem(SAMPLE))] + [
    json.dumps({"private_key": pem(SAMPLE, form, "x"), "passphrase": "x"}) for form in FORMATS
]


@given(st.sampled_from(SEEDS), st.integers(0, 420), st.integers(0, 40), st.text(st.characters(), max_size=8))
def test_a_damaged_secret_is_read_or_refused_on_purpose(seed, start, length, junk):
    with suppress(DepotError):
        assert parse(seed[:start] + junk + seed[start + length :]).startswith(b"\x30")
