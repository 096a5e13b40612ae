from tests.deploy.apps import deployed, namespaces, parameters
from tests.deploy.fleet import fleet


def test_eighty_datasets_with_snowflake_deploy_under_a_new_accounts_quota_while_aws_throttles(rig, snowflake):
    rig.configure(throttle=True, concurrency=80, lambda_quota=50)

    deployed(rig, fleet(snowflake, snowflake.secret_arn, 80))

    errors = "".join(call.error for call in rig.calls())
    assert "ThrottlingException" in errors
    assert "ConcurrentModificationException" in errors
    assert len(parameters(rig, "pins")) == len(parameters(rig, "datasets")) == len(namespaces(rig)) == 80
    assert len(snowflake.integrations) == len(snowflake.databases) == 80


def test_one_setting_lets_a_stack_deploy_and_be_destroyed_under_the_smallest_quota(rig, snowflake):
    rig.configure(concurrency=80, lambda_quota=10)
    app = fleet(snowflake, snowflake.secret_arn, 12, lambda_quota=10)

    deployed(rig, app)
    assert len(snowflake.databases) == 12
    result = rig.destroy(app)

    assert result.ok, result
    assert [call for call in rig.calls("lambda:") if call.status == 429] == []
