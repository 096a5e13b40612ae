"""The live check runs whole on the stand-ins, cleans up, and cannot reach a real account by mistake."""

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.live import accounts, probe, run
from tests.live.report import FAILED, HELD

PROBES = probe.choose()
MODULES = sorted({each.__module__.rpartition(".")[2] for each in PROBES})


def contents(rig, snowflake):
    """What the two accounts hold."""
    stacks = rig.client("cloudformation").describe_stacks()["Stacks"]
    return {
        "stacks": [each["StackName"] for each in stacks if each["StackStatus"] != "DELETE_COMPLETE"],
        "roles": [each["RoleName"] for each in rig.client("iam").list_roles()["Roles"]],
        "buckets": [each["Name"] for each in rig.client("s3").list_buckets()["Buckets"]],
        "table buckets": rig.client("s3tables").list_table_buckets()["tableBuckets"],
        "parameters": [each["Name"] for each in rig.client("ssm").describe_parameters()["Parameters"]],
        "secrets": [each["Name"] for each in rig.client("secretsmanager").list_secrets()["SecretList"]],
        "admins": rig.client("lakeformation").get_data_lake_settings()["DataLakeSettings"]["DataLakeAdmins"],
        "registered": rig.client("lakeformation").list_resources()["ResourceInfoList"],
        "catalogs": rig.client("glue").get_catalogs()["CatalogList"],
        "databases": rig.client("glue").get_databases()["DatabaseList"],
        "snowflake": [(each.kind, each.path, each.parameters) for each in snowflake.state.objects],
    }


@pytest.mark.parametrize("module", MODULES)
def test_each_probe_runs_on_the_stand_ins_and_leaves_the_accounts_as_they_were(rig, snowflake, module):
    scratch = accounts.stand_ins(rig, snowflake)
    rig.client("s3tables").create_table_bucket(name="somebody-elses")
    before = contents(rig, snowflake)

    report = run.run(scratch, [each for each in PROBES if each.__module__.endswith(f".{module}")], say=print)

    assert report.exit_code == 0, report.text()
    assert HELD in {each.outcome for each in report.results}
    assert "\n0 held, 0 failed" in report.text()
    assert contents(rig, snowflake) == before


@pytest.mark.parametrize(("ending", "code"), [(probe.Failed, 1), (RuntimeError, 1), (KeyboardInterrupt, 130)])
def test_a_run_that_ends_badly_cleans_up_and_its_report_names_no_account(rig, snowflake, ending, code):
    scratch, said = accounts.stand_ins(rig, snowflake), []
    before = contents(rig, snowflake)

    def doomed(lab):
        assert "It creates these" in said[0]
        lab.snowflake.link(lab.aws.namespace(t=[1]))
        raise ending(f"{lab.aws.bucket.arn} in {snowflake.account}, also known as {snowflake.locator} | `x`")

    report = run.run(scratch, [doomed], say=said.append)

    assert (report.exit_code, report.results[0].outcome == FAILED) == (code, ending is probe.Failed)
    assert contents(rig, snowflake) == before
    assert [name for name in (rig.account, "myaccount", snowflake.locator, "| `x`") if name in report.text()] == []


def test_without_consent_no_probe_changes_lake_formation(rig, snowflake):
    scratch = accounts.Accounts(**vars(accounts.stand_ins(rig, snowflake)) | {"may_change_lake_formation": False})
    chosen = [each for each in PROBES if each.__module__.endswith(".glue_route") or each.__name__ == "story_glue"]

    report = run.run(scratch, chosen, say=print)

    assert all("CHANGE_LAKE_FORMATION=yes" in each.seen for each in report.results), report.text()
    assert rig.calls("lakeformation:") == []


def test_the_page_and_the_probes_name_each_other_once():
    assert sorted(name for name, _ in probe.rows()) == sorted(probe.everything())


def test_only_the_explicit_variables_name_real_accounts(snowflake, tmp_path):
    key = tmp_path / "key.p8"
    key.write_bytes(snowflake.private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    callers = {"AWS_PROFILE": "prod", "AWS_SESSION_TOKEN": "mine", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    given = {"AWS_ACCOUNT": "111122223333", "AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "id"}
    given |= {"AWS_SECRET_ACCESS_KEY": "hush", "SNOWFLAKE_ACCOUNT": "a-b", "SNOWFLAKE_USER": "U"}
    named = {f"DEPOT_LIVE_{name}": value for name, value in given.items()}

    assert accounts.read(callers) is None
    with pytest.raises(accounts.CannotStart, match="DEPOT_LIVE_SNOWFLAKE_KEY_FILE is not set") as caught:
        accounts.read(callers | named)
    real = accounts.read(callers | named | {"DEPOT_LIVE_SNOWFLAKE_KEY_FILE": str(key)})

    assert "hush" not in str(caught.value)
    assert (real.environment["AWS_SECRET_ACCESS_KEY"], real.environment.keys() & callers) == ("hush", set())
    assert not real.may_change_lake_formation
