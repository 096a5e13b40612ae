"""One stack with many datasets on the Glue route, for the scale story and the benchmark."""

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot

WITH_READERS = {
    "package": {"name": "p", "version": "1", "tables": [{"name": "events", "columns": {"id": "long"}}]},
    "s3tables": {"snowflake": {"reader_roles": ["ANALYST"]}},
}


def fleet(snowflake, secret_arn, count, *, lambda_quota=None, **options):
    app = cdk.App()
    stack = cdk.Stack(app, "Fleet")
    auth = depot.SnowflakeAuth.key_pair(secretsmanager.Secret.from_secret_complete_arn(stack, "Key", secret_arn))
    executor = depot.SnowflakeExecutor(
        account=snowflake.account, user=snowflake.user, role=snowflake.role, endpoint=snowflake.url, auth=auth
    )
    admin = depot.LakeFormationSetup(stack, "LakeFormation").admin_role
    settings = {"lambda_concurrency_quota": lambda_quota} if lambda_quota else {}
    environment = depot.Environment(
        stack, "Environment", name="prod", snowflake=executor, lake_formation_admin=admin, **settings
    )
    lake = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake")
    for number in range(count):
        depot.Dataset(stack, f"Dataset{number}", environment=environment, name=f"set{number}", location=lake, **options)
    return app
