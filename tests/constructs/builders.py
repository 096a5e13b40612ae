"""Stacks for the constructs' tests, built without bundling."""

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot
from depot_constructs import testing


def executor(scope, **options):
    secret = secretsmanager.Secret.from_secret_name_v2(scope, f"Key{len(scope.node.children)}", "key")
    login = {"account": "myorg-myaccount", "user": "DEPOT", "role": "DEPLOYER"}
    return {**login, "auth": depot.SnowflakeAuth.key_pair(secret), **options}


class Lake:
    def __init__(self, stack=None, *, name="prod", snowflake=None, location=None, **options):
        self.stack = stack or cdk.Stack(testing.app(), "Lake")
        self.app = self.stack.node.root
        if snowflake is not None:
            options["snowflake"] = executor(self.stack, **snowflake)
        self.environment = depot.Environment(self.stack, f"Environment-{name}", name=name, **options)
        self.lake = self.location(f"Lake-{name}", **(location or {}))

    def location(self, id, scope=None, **options):
        return depot.S3TablesLocation(
            scope or self.stack, id, **{"environment": self.environment, "name": "lake", **options}
        )

    def dataset(self, id="Orders", name="sales.orders", *, scope=None, **options):
        options = {"environment": self.environment, "location": self.lake, **options}
        return depot.Dataset(scope or self.stack, id, name=name, **options)

    def resources(self, type=None):
        return resources(self.stack, type)

    def only(self, type):
        (resource,) = self.resources(type).values()
        return resource


def resources(stack, type=None):
    found = testing.snapshot(stack).get("Resources", {})
    return {id: resource for id, resource in found.items() if type in (None, resource["Type"])}


def waits_for(found, id):
    """Everything that the resource names in DependsOn, and so on down."""
    direct = set(found[id].get("DependsOn", []))
    return direct.union(*(waits_for(found, other) for other in direct))


def tags(resource):
    return {tag["Key"]: tag["Value"] for tag in resource["Properties"].get("Tags", [])}


def statements(resource):
    properties = resource["Properties"]
    documents = [policy["PolicyDocument"] for policy in properties.get("Policies", [])] or [
        properties["PolicyDocument"]
    ]
    return [statement for document in documents for statement in document["Statement"]]


def actions(resource):
    listed = [statement["Action"] for statement in statements(resource)]
    return {action for each in listed for action in (each if isinstance(each, list) else [each])}
