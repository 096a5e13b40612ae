"""The steps of docs/how-to/rotate-the-snowflake-key.md, under a function that stays warm throughout."""

import json
import re

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from snowflake.connector.errors import DatabaseError

from depot_local.snowflake import SqlError
from depot_runtime.handlers.transaction import handler
from tests.cli.apps import run, run_json, synth
from tests.docs.pages import ROOT, blocks
from tests.handlers.jobs import context, open_world

PAGE = ROOT / "docs/how-to/rotate-the-snowflake-key.md"


@pytest.fixture
def world(rig, monkeypatch):
    with open_world(rig, monkeypatch) as opened:
        opened.dataset("sales", "orders")
        yield opened


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return synth(tmp_path_factory.mktemp("cdk.out"), {"s3tables": {"snowflake": {}}}, snowflake={})


def new_key(path):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    path.write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    return key


def refreshes(world):
    """Whether the function made a new login, and brought Snowflake up to date through it."""
    logins = len(world.snowflake.logins)
    world.commit("sales", "orders")
    answer = handler({"dataset": "sales", "actions": [{"operation": "REFRESH"}]}, context())
    return answer["ok"] and not world.stale() and [each.accepted for each in world.snowflake.logins[logins:]] == [True]


def test_no_login_fails_at_any_step_of_two_rotations_and_each_old_key_ends(world, app, tmp_path):
    snowflake, secrets, public = world.snowflake, world.rig.client("secretsmanager"), tmp_path / "new.pub"
    old, old_pair = snowflake.private_key, ""
    assert refreshes(world)

    for removal in blocks(PAGE, "sql"):
        new = new_key(public)
        printed = run("snowflake-setup", "--app", app, "--rotate-key", "--public-key", public)
        snowflake.sql(printed.stdout)
        assert refreshes(world)

        pem = new.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        secrets.put_secret_value(SecretId="key", SecretString=pem)
        assert refreshes(world)
        snowflake.connect(private_key=old).close()  # As a function would that read the secret a moment earlier.

        snowflake.sql(removal.text.replace("<the old pair>", old_pair))
        assert refreshes(world)
        with pytest.raises(DatabaseError, match="JWT token is invalid"):
            snowflake.connect(private_key=old)
        old, old_pair = new, re.search(r"DEPOT_\w+", printed.stderr)[0]

    assert [row["name"] for row in snowflake.sql("SHOW USER KEY PAIRS FOR USER DEPOT")] == [old_pair]
    assert [each.accepted for each in snowflake.logins].count(False) == 2  # The two tries of a removed key.


def test_a_rotation_that_is_repeated_or_abandoned_harms_no_key(world, app, tmp_path):
    public = tmp_path / "new.pub"
    for _abandoned in range(2):
        new_key(public)
        script = run("snowflake-setup", "--app", app, "--rotate-key", "--public-key", public).stdout
        world.snowflake.sql(script)
    with pytest.raises(SqlError, match="already"):
        world.snowflake.sql(script)

    assert refreshes(world)


@pytest.mark.parametrize(
    ("options", "words"),
    [((), "pass --public-key"), (("--manage-grants",), "only adds a key"), (("--public-key", __file__), "RSA public")],
)
def test_a_rotation_that_cannot_work_prints_no_sql(app, options, words):
    code, answer = run_json("snowflake-setup", "--app", app, "--rotate-key", *options)

    assert (code, set(answer)) == (2, {"version", "error"})
    assert words in json.dumps(answer)
