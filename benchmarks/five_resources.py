"""Each dataset's five resources alone, written with CDK's L2s. There are no functions and no tags."""

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3tables as s3tables
from constructs import Construct

from benchmarks import shape


def build(stacks: dict[cdk.Stack, list[str]]) -> None:
    bucket = s3tables.CfnTableBucket(next(iter(stacks)), "Bucket", table_bucket_name=shape.BUCKET)
    tokens = {name: f"arn:aws:lambda:us-east-1:111122223333:function:{name}" for name in shape.PROVIDERS}
    for stack, names in stacks.items():
        datasets(stack, names, bucket, tokens)


def datasets(stack: cdk.Stack, names: list[str], bucket: Construct, tokens: dict[str, str]) -> list[Construct]:
    """Each dataset's five resources. `tokens` has the service token of each provider."""
    arn, scopes = shape.Arns(stack), []

    def custom(scope: Construct, id: str, provider: str, properties: shape.Json) -> cdk.CustomResource:
        return cdk.CustomResource(
            scope, id, resource_type=f"Custom::{id}", service_token=tokens[provider], properties=properties
        )

    preflight = custom(stack, "Preflight", "Snowflake", shape.preflight(arn, names))
    user = preflight.get_att_string("IamUserArn")
    for name in names:
        scope = Construct(stack, name)
        guard = custom(scope, "Guard", "Guard", shape.identity(arn, name))
        namespace = s3tables.CfnNamespace(scope, "Namespace", namespace=name, table_bucket_arn=arn.bucket)
        namespace.apply_removal_policy(cdk.RemovalPolicy.RETAIN)
        namespace.node.add_dependency(bucket, guard, preflight)
        tables = custom(scope, "Tables", "Tables", shape.tables(arn, name))
        tables.node.add_dependency(namespace)
        statements = [iam.PolicyStatement(actions=a, resources=r) for a, r in shape.rights(arn, name)]
        role = iam.Role(
            scope,
            "Role",
            assumed_by=iam.ArnPrincipal(user),
            external_ids=[arn.external_id(name)],
            inline_policies={"Namespace": iam.PolicyDocument(statements=statements)},
        )
        custom(scope, "Integration", "Snowflake", shape.integration(arn, name, role.role_arn)).node.add_dependency(
            tables
        )
        scopes.append(scope)
    return scopes
