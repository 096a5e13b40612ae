"""The local CloudFormation treats custom resources as the real one is documented to."""

import json
import time

import aws_cdk as cdk
import pytest
from aws_cdk import aws_events, aws_events_targets, aws_iam, aws_lambda, custom_resources
from botocore.exceptions import ClientError

PROVIDER_HANDLER = """
import boto3

def handler(event, context):
    if "RequestType" not in event:
        return {"event": event, "arn": context.invoked_function_arn}
    if event["RequestType"] != "Delete":
        name = event["ResourceProperties"]["Name"]
        boto3.client("ssm").put_parameter(Name=name, Value="here", Type="String", Overwrite=True)
    return {"PhysicalResourceId": "parameter"}
"""

BARE_HANDLER = """
import boto3, json, time, urllib.request

def handler(event, context):
    properties = event["ResourceProperties"]
    while properties.get("Await") and properties["Await"] not in str(
        boto3.client("cloudformation").describe_stack_events(StackName=event["StackId"])
    ):
        time.sleep(0.02)
    time.sleep(float(properties.get("Sleep", 0)))
    print("seconds left:", context.get_remaining_time_in_millis() // 1000)
    answer = {
        "Status": "FAILED" if event["RequestType"] in properties.get("Fail", "") else "SUCCESS",
        "Reason": "as asked",
        "PhysicalResourceId": event["PhysicalResourceId"] if event["RequestType"] == "Delete" else properties["Id"],
    }
    urllib.request.urlopen(urllib.request.Request(event["ResponseURL"], json.dumps(answer).encode(), method="PUT"))
"""


def provider_app(name, nested=False):
    app = cdk.App()
    stack = cdk.Stack(app, "Story")
    role = aws_iam.Role(stack, "Role", assumed_by=aws_iam.ServicePrincipal("lambda.amazonaws.com"))
    function = aws_lambda.Function(
        stack,
        "Handler",
        runtime=aws_lambda.Runtime.PYTHON_3_13,
        architecture=aws_lambda.Architecture.ARM_64,
        handler="index.handler",
        role=role,
        code=aws_lambda.Code.from_inline(PROVIDER_HANDLER),
        timeout=cdk.Duration.minutes(1),
    )
    allowed = stack.format_arn(service="ssm", resource="parameter/allowed/*")
    statement = aws_iam.PolicyStatement(actions=["ssm:PutParameter"], resources=[allowed])
    function.node.add_dependency(aws_iam.ManagedPolicy(stack, "Rights", statements=[statement], roles=[role]))
    provider = custom_resources.Provider(stack, "Provider", on_event_handler=function)
    scope = cdk.NestedStack(stack, "Inner") if nested else stack
    cdk.CustomResource(scope, "Parameter", service_token=provider.service_token, properties={"Name": name})
    alias = aws_lambda.Alias(stack, "Alias", alias_name="orders", version=function.latest_version)
    target = aws_events_targets.LambdaFunction(alias, event=aws_events.RuleTargetInput.from_object({"job": "tags"}))
    aws_events.Rule(stack, "Hourly", schedule=aws_events.Schedule.rate(cdk.Duration.hours(1)), targets=[target])
    return app


def test_the_real_cdk_deploys_rolls_back_and_destroys_a_provider_in_a_nested_stack(rig):
    created = rig.deploy(provider_app("/allowed/a", nested=True))
    assert (created.ok, created.status) == (True, "CREATE_COMPLETE"), created
    assert rig.client("ssm").get_parameter(Name="/allowed/a")["Parameter"]["Value"] == "here"

    (answer,) = rig.fire("Story", "rate(1 hour)")
    assert answer["event"] == {"job": "tags"}
    assert answer["arn"].endswith(":orders")

    refused = rig.deploy(provider_app("/forbidden", nested=True))
    assert (refused.ok, refused.status) == (False, "UPDATE_ROLLBACK_COMPLETE"), refused
    assert "not authorized to perform: ssm:PutParameter" in refused.reason

    destroyed = rig.destroy(provider_app("/allowed/a", nested=True))
    assert (destroyed.ok, destroyed.status) == (True, "DELETE_COMPLETE"), destroyed
    assert [(each["RequestType"], each["ResourceProperties"]["Name"]) for each in rig.custom_requests()] == [
        ("Create", "/allowed/a"),
        ("Update", "/forbidden"),
        ("Update", "/allowed/a"),
        ("Delete", "/allowed/a"),
    ]


class Stack:
    """A stack of bare custom resources, driven through the API, which is quicker than the cdk command."""

    def __init__(self, rig):
        self.rig, self.api, self.id, self.seen = rig, rig.client("cloudformation"), None, 0

    def deploy(self, options=None, /, **resources):
        function = {
            "Runtime": "python3.13",
            "Handler": "index.handler",
            "Code": {"ZipFile": BARE_HANDLER},
            "Timeout": 60,
        }
        functions = {name: {"Type": "AWS::Lambda::Function", "Properties": function} for name in ("Function", "Other")}
        body = json.dumps({"Resources": functions | resources})
        send = self.api.update_stack if self.id else self.api.create_stack
        self.id = send(StackName="Bare", TemplateBody=body, **options or {})["StackId"]
        return self.settled()

    def delete(self, **options):
        self.api.delete_stack(StackName=self.id, **options)
        return self.settled()

    def roll_back(self, **options):
        self.api.rollback_stack(StackName=self.id, **options)
        return self.settled()

    def settled(self):
        while (status := self.api.describe_stacks(StackName=self.id)["Stacks"][0]["StackStatus"]).endswith("PROGRESS"):
            time.sleep(0.01)
        return status

    def requests(self):
        """Those sent since the last look: type, logical id, physical id, the Id property and the stack's status."""
        new = self.rig.custom_requests()[self.seen :]
        self.seen += len(new)
        return [
            f"{each['RequestType']} {each['LogicalResourceId']} {each.get('PhysicalResourceId', '-')} "
            f"{each['ResourceProperties']['Id']} {each['StackStatus']}"
            for each in new
        ]


def thing(physical_id, after=(), policy="Delete", function="Function", **properties):
    properties |= {"ServiceToken": {"Fn::GetAtt": [function, "Arn"]}, "Id": physical_id}
    return {"Type": "Custom::Thing", "DependsOn": list(after), "DeletionPolicy": policy, "Properties": properties}


def test_a_failed_create_deletes_in_reverse_order_and_keeps_only_plain_retain(rig):
    stack = Stack(rig)
    status = stack.deploy(
        Z=thing("z", policy="Retain"),
        Y=thing("y", after=["Z"], policy="RetainExceptOnCreate"),
        X=thing("x", after=["Y"], Fail="Create"),
    )

    assert status == "ROLLBACK_COMPLETE"
    assert stack.requests() == [
        "Create Z - z CREATE_IN_PROGRESS",
        "Create Y - y CREATE_IN_PROGRESS",
        "Create X - x CREATE_IN_PROGRESS",
        "Delete X x x ROLLBACK_IN_PROGRESS",
        "Delete Y y y ROLLBACK_IN_PROGRESS",
    ]


def test_cleanup_comes_last_in_reverse_order_and_forgets_what_it_cannot_delete(rig):
    stack = Stack(rig)
    stack.deploy(A=thing("a"), B=thing("b", after=["A"], Fail="Delete"), C=thing("c"))
    stack.requests()

    assert stack.deploy(A=thing("a2"), C=thing("c", policy="Retain"), D=thing("d")) == "UPDATE_COMPLETE"
    assert stack.requests() == [
        "Update A a a2 UPDATE_IN_PROGRESS",
        "Create D - d UPDATE_IN_PROGRESS",
        "Delete B b b UPDATE_COMPLETE_CLEANUP_IN_PROGRESS",
        "Delete A a a UPDATE_COMPLETE_CLEANUP_IN_PROGRESS",
    ]
    assert stack.delete() == "DELETE_COMPLETE"
    assert stack.requests() == ["Delete A a2 a2 DELETE_IN_PROGRESS", "Delete D d d DELETE_IN_PROGRESS"]


def test_a_rollback_swaps_updates_back_and_deletes_the_new_id_of_a_replacement(rig):
    stack = Stack(rig)
    stack.deploy(A=thing("a"), B=thing("b"))
    stack.requests()

    assert stack.deploy(A=thing("a2"), B=thing("b", after=["A"], Fail="Update")) == "UPDATE_ROLLBACK_COMPLETE"
    assert stack.requests() == [
        "Update A a a2 UPDATE_IN_PROGRESS",
        "Update B b b UPDATE_IN_PROGRESS",
        "Update B b b UPDATE_ROLLBACK_IN_PROGRESS",
        "Delete A a2 a2 UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS",
    ]
    assert {each.physical_id for each in rig.resources("Bare", "Custom::Thing")} == {"a", "b"}


def test_a_failed_rollback_wedges_the_stack_until_the_resource_is_skipped(rig):
    stack = Stack(rig)
    stack.deploy(A=thing("a", Fail="Update"))

    assert stack.deploy(A=thing("a", Fail="Update", Size=2)) == "UPDATE_ROLLBACK_FAILED"
    stack.api.continue_update_rollback(StackName="Bare", ResourcesToSkip=["A"])
    assert stack.settled() == "UPDATE_ROLLBACK_COMPLETE"


NO_ROLLBACK, EXPRESS = {"DisableRollback": True}, {"DeploymentConfig": {"Mode": "EXPRESS"}}


@pytest.mark.parametrize("options", [NO_ROLLBACK, EXPRESS])
def test_without_rollback_other_paths_go_on_and_a_retry_creates_the_failed_resource_again(rig, options):
    stack = Stack(rig)
    others = {"B": thing("b", after=["A"]), "C": thing("c")}

    assert stack.deploy(options, A=thing("bad", Fail="Create"), **others) == "CREATE_FAILED"
    assert stack.requests() == ["Create A - bad CREATE_IN_PROGRESS", "Create C - c CREATE_IN_PROGRESS"]
    with pytest.raises(ClientError, match=r"non-terminal \[CREATE_FAILED\]|same DeploymentConfig"):
        stack.deploy(A=thing("a"), **others)

    assert stack.deploy(options, A=thing("a"), **others) == "UPDATE_COMPLETE"
    assert stack.requests() == [
        "Create A - a UPDATE_IN_PROGRESS",
        "Create B - b UPDATE_IN_PROGRESS",
        "Delete A bad bad UPDATE_COMPLETE_CLEANUP_IN_PROGRESS",
    ]


def test_a_failed_update_is_rolled_back_alone_and_a_later_rollback_undoes_every_attempt(rig):
    def sizes():
        new = rig.custom_requests()[stack.seen :]
        keys = ("OldResourceProperties", "ResourceProperties")
        return [
            (line.split()[1], *(each.get(key, {}).get("Size") for key in keys), each["StackStatus"])
            for line, each in zip(stack.requests(), new, strict=True)
        ]

    stack, failing = Stack(rig), thing("b", Size=2, Fail="Update")
    stack.deploy(A=thing("a", Size=1), B=thing("b", Size=1), Old=thing("old"))
    stack.requests()

    new = thing("new", policy="Retain", Size=2)
    assert stack.deploy(NO_ROLLBACK, A=thing("a", Size=2), B=failing, New=new) == "UPDATE_FAILED"
    assert "New" in stack.api.get_template(StackName="Bare")["TemplateBody"]["Resources"]
    stack.requests()
    assert stack.deploy(NO_ROLLBACK, A=thing("a", Size=3), B=failing) == "UPDATE_FAILED"
    assert sizes() == [(*each, "UPDATE_IN_PROGRESS") for each in ("A23", "B12", "B21")]

    assert stack.roll_back(RetainExceptOnCreate=True) == "UPDATE_ROLLBACK_COMPLETE"
    assert sizes() == [
        ("A", "3", "1", "UPDATE_ROLLBACK_IN_PROGRESS"),
        ("New", None, "2", "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS"),
    ]
    assert "Old" in stack.api.get_template(StackName="Bare")["TemplateBody"]["Resources"]


def test_a_stack_that_was_never_stable_is_emptied_by_its_rollback(rig):
    stack, resources = Stack(rig), {"A": thing("a"), "B": thing("b", Fail="Create")}

    assert [stack.deploy(NO_ROLLBACK, **resources) for _ in range(2)] == ["CREATE_FAILED", "UPDATE_FAILED"]
    assert (stack.roll_back(), rig.resources("Bare")) == ("ROLLBACK_COMPLETE", [])


def test_express_mode_refuses_a_replacement_and_a_rollback_and_takes_the_earlier_template(rig):
    def parameter(name):
        return {"Type": "AWS::SSM::Parameter", "Properties": {"Name": name, "Type": "String", "Value": "v"}}

    stack, earlier = Stack(rig), {"A": thing("a"), "P": parameter("p")}
    stack.deploy(**earlier)

    assert stack.deploy(EXPRESS, A=thing("a2"), P=parameter("p2")) == "UPDATE_FAILED"
    events = stack.api.describe_stack_events(StackName="Bare")["StackEvents"]
    refused = {each["LogicalResourceId"] for each in events if "Replacement" in each.get("ResourceStatusReason", "")}
    assert refused == {"A", "P"}
    with pytest.raises(ClientError, match="RollbackStack is not supported"):
        stack.roll_back()
    with pytest.raises(ClientError, match="non-terminal"):
        stack.deploy({"DeploymentConfig": {"Mode": "EXPRESS", "DisableRollback": False}}, **earlier)
    assert stack.deploy(EXPRESS, **earlier) == "UPDATE_COMPLETE"


def test_a_service_token_cannot_change(rig):
    stack = Stack(rig)
    stack.deploy(A=thing("a"))
    stack.requests()

    assert stack.deploy(A=thing("a", function="Other")) == "UPDATE_ROLLBACK_COMPLETE"
    assert stack.requests() == []


def test_a_failed_delete_keeps_what_it_depends_on_until_it_is_retained(rig):
    stack = Stack(rig)
    stack.deploy(A=thing("a"), B=thing("b", after=["A"], Fail="Delete"))

    assert stack.delete() == "DELETE_FAILED"
    assert {each.logical_id for each in rig.resources("Bare")} == {"A", "B", "Function"}
    assert stack.delete(RetainResources=["B"]) == "DELETE_COMPLETE"


def test_a_create_that_is_running_when_another_fails_is_deleted_under_an_invented_id(rig):
    rig.configure(concurrency=4, enforce_iam=False)
    stack = Stack(rig)

    status = stack.deploy(Quick=thing("quick", Fail="Create"), Slow=thing("slow", Await="CREATE_FAILED"))

    assert status == "ROLLBACK_COMPLETE"
    assert any(request.startswith("Delete Slow Bare-Slow-") for request in stack.requests())


def test_a_skipped_sleep_still_uses_up_the_functions_time(rig):
    rig.configure(skip_sleeps=True)

    # Really slept, this would outlast the function's 60 seconds.
    assert Stack(rig).deploy(A=thing("a", Sleep=600)) == "CREATE_COMPLETE"
    assert "seconds left: -" in rig.logs()


def test_an_export_can_neither_go_nor_change_while_another_stack_imports_it(rig):
    api, handle = rig.client("cloudformation"), {"Type": "AWS::CloudFormation::WaitConditionHandle"}

    def deploy(send, name, value=None, **output):
        outputs = {"Out": {"Value": value, **output}} if value else {}
        stack = Stack(rig)
        body = json.dumps({"Resources": {"Handle": handle}, "Outputs": outputs})
        stack.id = send(StackName=name, TemplateBody=body)["StackId"]
        return stack.settled()

    deploy(api.create_stack, "Giver", "one", Export={"Name": "shared"})
    deploy(api.create_stack, "Taker", {"Fn::ImportValue": "shared"})

    assert deploy(api.update_stack, "Giver") == "UPDATE_ROLLBACK_COMPLETE"
    assert deploy(api.update_stack, "Giver", "two", Export={"Name": "shared"}) == "UPDATE_ROLLBACK_COMPLETE"
    assert deploy(api.update_stack, "Taker") == deploy(api.update_stack, "Giver") == "UPDATE_COMPLETE"


def test_executions_past_the_accounts_lambda_quota_are_throttled(rig):
    def sleeper(id):
        properties = {"ServiceToken": {"Fn::GetAtt": ["Function", "Arn"]}, "Id": id, "Sleep": 1}
        return {"Type": "Custom::Thing", "Properties": properties}

    rig.configure(concurrency=3, lambda_quota=2)
    stack = Stack(rig)

    assert stack.deploy(A=sleeper("a"), B=sleeper("b")) == "CREATE_COMPLETE"
    assert (
        stack.deploy(A=sleeper("a"), B=sleeper("b"), **{id: sleeper(id) for id in "CDE"}) == "UPDATE_ROLLBACK_COMPLETE"
    )
