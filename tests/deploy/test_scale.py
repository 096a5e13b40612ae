from tests.deploy.apps import deployed, namespaces, parameters
from tests.deploy.fleet import fleet


def test_eighty_datasets_with_snowflake_deploy_while_aws_throttles(rig, snowflake):
    rig.configure(throttle=True, concurrency=80)

    deployed(rig, fleet(snowflake, snowflake.secret_arn, 80))

    errors = "".join(call.error for call in rig.calls())
    assert "ThrottlingException" in errors
    assert "ConcurrentModificationException" in errors
    assert len(parameters(rig, "pins")) == len(parameters(rig, "datasets")) == len(namespaces(rig)) == 80
    assert len(snowflake.integrations) == len(snowflake.databases) == 80
