"""The floor: the same resources as bare CfnResources, with one call for each and no logic."""

import aws_cdk as cdk

from benchmarks import shape


def build(stacks: dict[cdk.Stack, list[str]]) -> None:
    cdk.CfnResource(
        next(iter(stacks)), "Bucket", type="AWS::S3Tables::TableBucket", properties={"TableBucketName": shape.BUCKET}
    )
    for stack, names in stacks.items():
        _stack(stack, names)


def _stack(stack: cdk.Stack, names: list[str]) -> None:
    def add(id: str, type: str, properties: shape.Json) -> cdk.CfnResource:
        return cdk.CfnResource(stack, id, type=type, properties=properties)

    def role(id: str, trust: shape.Json, rights: list[tuple[list[str], list[str]]], **more: object) -> str:
        statements = [{"Effect": "Allow", "Action": actions, "Resource": resources} for actions, resources in rights]
        properties = {
            "AssumeRolePolicyDocument": {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", **trust}]},
            "Policies": [{"PolicyName": "Own", "PolicyDocument": {"Statement": statements}}],
        }
        return add(id, "AWS::IAM::Role", properties | more).get_att("Arn").to_string()

    arn, code, tokens = shape.Arns(stack), {"S3Bucket": "assets", "S3Key": "code.zip"}, {}
    for name in ("Iceberg", "Snowflake"):
        add(f"{name}Layer", "AWS::Lambda::LayerVersion", {"Content": code})
    for name in (*shape.FUNCTIONS, *(f"{name}Provider" for name in shape.PROVIDERS)):
        add(f"{name}Logs", "AWS::Logs::LogGroup", {"RetentionInDays": 90})
        trust = {"Principal": {"Service": "lambda.amazonaws.com"}}
        own = role(f"{name}Role", trust, shape.function_rights(arn, name))
        function = {"Code": code, "Handler": "index.handler", "Runtime": "python3.13", "Role": own}
        tokens[name] = add(name, "AWS::Lambda::Function", function).get_att("Arn").to_string()
    add("Hourly", "AWS::Events::Rule", {"ScheduleExpression": "rate(1 hour)"})

    def custom(id: str, provider: str, properties: shape.Json) -> cdk.CfnResource:
        return add(id, f"Custom::{provider}", {"ServiceToken": tokens[f"{provider}Provider"], **properties})

    user = custom("Preflight", "Snowflake", shape.preflight(arn, names)).get_att("IamUserArn").to_string()
    for name in names:
        custom(f"{name}Guard", "Guard", shape.identity(arn, name))
        add(f"{name}Namespace", "AWS::S3Tables::Namespace", {"Namespace": name, "TableBucketARN": arn.bucket})
        custom(f"{name}Tables", "Tables", shape.tables(arn, name))
        condition = {"StringEquals": {"sts:ExternalId": arn.external_id(name)}}
        by_user: shape.Json = {"Principal": {"AWS": user}, "Condition": condition}
        tags = [{"Key": key, "Value": value} for key, value in shape.tags(name).items()]
        own = role(f"{name}Role", by_user, shape.rights(arn, name), Tags=tags)
        custom(f"{name}Integration", "Snowflake", shape.integration(arn, name, own))
