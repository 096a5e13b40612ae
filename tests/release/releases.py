"""A release's folder, and the views of a template and of the rig that its files hold."""

import json
import runpy
from dataclasses import dataclass
from pathlib import Path

import aws_cdk as cdk

from depot_constructs import testing
from depot_local.environment import ACCOUNT, REGION

# The types that hold state or whose name is held elsewhere, with the properties whose change replaces a resource.
_REPLACED_BY = {
    "AWS::Glue::Catalog": ["Name"],
    "AWS::IAM::ManagedPolicy": ["Description", "ManagedPolicyName", "Path"],
    "AWS::IAM::Role": ["Path", "RoleName"],
    "AWS::Lambda::Alias": ["FunctionName", "Name"],
    "AWS::Lambda::Function": ["FunctionName", "PackageType"],
    "AWS::Logs::LogGroup": ["LogGroupName"],
    "AWS::S3Tables::Namespace": ["Namespace", "TableBucketARN"],
    "AWS::S3Tables::TableBucket": ["TableBucketName"],
    "Custom": ["ServiceToken"],
}
_NO_LOGIN = {"secret_arn": f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:key-abcdef", "endpoint": None}


@dataclass(frozen=True)
class Release:
    folder: Path

    def read(self, name):
        return json.loads((self.folder / f"{name}.json").read_text(encoding="utf-8"))

    def stack(self, name, app, **options):
        """Today's code, running this release's app."""
        return runpy.run_path(str(self.folder / "app.py"))[name](app, **options)

    def assembly(self):
        return self.stack("data", testing.app(), **_NO_LOGIN).node.root.synth().directory

    def stateful_resources(self):
        stacks = [self.stack("data", testing.app(), **_NO_LOGIN), self.stack("athena", testing.app())]
        return {stack.stack_name: _stateful(testing.snapshot(stack)["Resources"]) for stack in stacks}

    def deploy(self, rig, name, **options):
        app = cdk.App(outdir=str(rig.folder / "release.out"))
        self.stack(name, app, **options)
        result = rig.deploy(app)
        assert result.ok, result
        assert not result.reason, result


RELEASES = [Release(path.parent) for path in sorted(Path(__file__).parent.glob("v*/app.py"))]


def _stateful(resources):
    found = {}
    for logical_id, resource in resources.items():
        keys = _REPLACED_BY.get("Custom" if resource["Type"].startswith("Custom::") else resource["Type"])
        if keys:
            found[logical_id] = {
                "Type": resource["Type"],
                **{key: resource.get(key, "Delete") for key in ("DeletionPolicy", "UpdateReplacePolicy")},
                **{key: resource.get("Properties", {}).get(key) for key in keys},
            }
    return found


def custom_resources(rig, stack):
    """Each with its physical id, and with its properties as CloudFormation last delivered them."""
    sent = {each["LogicalResourceId"]: each for each in rig.custom_requests() if each["RequestType"] != "Delete"}
    return {
        each.logical_id: {
            "ResourceType": each.type,
            "PhysicalResourceId": each.physical_id,
            "ResourceProperties": sent[each.logical_id]["ResourceProperties"],
        }
        for each in rig.resources(stack)
        if each.type.startswith("Custom::")
    }


def generated_names(rig, stack):
    """What CloudFormation makes up, and so differs from one deploy to the next."""
    (described,) = rig.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    made = [each for each in rig.resources(stack) if each.type in ("AWS::IAM::Role", "AWS::Lambda::Function")]
    names = {each.logical_id: each.physical_id for each in made if each.physical_id.startswith(f"{stack}-")}
    return {"AWS::StackId": described["StackId"].rpartition("/")[2], **names}


def parameters(rig):
    pages = rig.client("ssm").get_paginator("get_parameters_by_path").paginate(Path="/depot", Recursive=True)
    return {each["Name"]: each["Value"] for page in pages for each in page["Parameters"]}


def snowflake_objects(snowflake):
    return {
        f"{item.kind} {item.name}": item for item in (*snowflake.integrations.values(), *snowflake.databases.values())
    }


def tables(rig):
    """What Depot leaves on each table: its properties and its tags."""
    client, found = rig.client("s3tables"), {}
    for bucket in client.list_table_buckets()["tableBuckets"]:
        for table in client.list_tables(tableBucketARN=bucket["arn"])["tables"]:
            name = (*table["namespace"], table["name"])
            found["/".join([bucket["name"], *name])] = {
                "Properties": rig.iceberg(bucket["arn"]).load_table(name).properties,
                "Tags": client.list_tags_for_resource(resourceArn=table["tableARN"])["tags"],
            }
    return found
