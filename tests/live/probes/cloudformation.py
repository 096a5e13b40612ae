"""What CloudFormation tells a custom resource, above all when a deploy fails. `recorder.py` is that resource."""

import io
import json
import zipfile
from pathlib import Path

from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3tables as s3tables

from depot_constructs.functions.bundling import PYTHON_VERSION
from depot_core.locations.statements import allow
from tests.live.aws import Namespace, listed, unless_gone
from tests.live.probe import expect, must_work, probe

_NO_ROLLBACK = {"DisableRollback": True}


def _recorder(lab):
    """Makes the function on the runtime that Depot uses, and returns its ARN."""
    aws, name, code = lab.aws, lab.name("recorder"), io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.write(Path(__file__).parents[1] / "recorder.py", "recorder.py")
    rights = [allow(["cloudformation:DescribeStacks"], ["*"]), allow(["s3:PutObject"], [f"arn:aws:s3:::{aws.files}/*"])]
    role = aws.role("recorder", rights, {"Principal": {"Service": "lambda.amazonaws.com"}})
    functions = aws.client("lambda")

    def remove():
        with unless_gone():
            functions.delete_function(FunctionName=name)

    lab.ledger.add(f"the Lambda function {name}", remove)
    lab.let_pass(30)  # The role's policy must count by the function's first call.
    settings = {"Runtime": f"python{PYTHON_VERSION}", "Handler": "recorder.handler", "Role": role, "Timeout": 60}
    settings |= {"Code": {"ZipFile": code.getvalue()}, "Environment": {"Variables": {"BUCKET": aws.files}}}
    arn = lab.patiently(lambda: functions.create_function(FunctionName=name, **settings))["FunctionArn"]
    functions.get_waiter("function_active_v2").wait(FunctionName=name)
    return arn


class Pair:
    """A deployed stack of two recording resources. Second waits for First, and the value "fail" makes one fail."""

    def __init__(self, lab):
        self.lab, self._function, self._known = lab, _recorder(lab), set()
        self.name = lab.stacks.reserve("pair")
        lab.stacks.api.create_stack(StackName=self.name, TemplateBody=self._template("old", "old"))
        self.ends_as("CREATE_COMPLETE")

    def _template(self, first, second, id="same"):
        def resource(value):
            properties = {"ServiceToken": self._function, "Value": value, "Id": id}
            return {"Type": "Custom::Recorder", "Properties": properties}

        resources = {"First": resource(first), "Second": {**resource(second), "DependsOn": "First"}}
        return json.dumps({"Resources": resources})

    def update(self, first, second, id="same", **options):
        """Returns the stack's status at the end. `seen` is then what the function noted during this update."""
        self._notes()
        self.lab.stacks.api.update_stack(StackName=self.name, TemplateBody=self._template(first, second, id), **options)
        return self._finish()

    def roll_back(self):
        """The call that `cdk rollback` makes."""
        self.lab.stacks.api.rollback_stack(StackName=self.name, RetainExceptOnCreate=True)
        return self._finish()

    def _finish(self):
        status = self.lab.stacks.settled(self.name)["StackStatus"]
        self.seen = self._notes()
        return status

    def _notes(self):
        """Those that are new, with one for each request: Lambda may deliver a request twice."""
        s3, bucket = self.lab.aws.client("s3"), self.lab.aws.files
        keys = {
            each["Key"] for each in listed(s3, "list_objects_v2", "Contents", Bucket=bucket, Prefix=f"{self.name}/")
        }
        new, self._known = sorted(keys - self._known), keys
        notes = [json.load(s3.get_object(Bucket=bucket, Key=key)["Body"]) for key in new]
        return list({note["request"]: note for note in notes}.values())

    def ends_as(self, wanted):
        """Stops a probe whose preparation went wrong."""
        if (status := self.lab.stacks.settled(self.name)["StackStatus"]) != wanted:
            raise RuntimeError(f"the stack is {status}, and not {wanted}: {self.lab.stacks.failures(self.name)}")

    def template_value(self):
        template = self.lab.stacks.api.get_template(StackName=self.name)["TemplateBody"]
        return template["Resources"]["First"]["Properties"]["Value"]


@probe
def runtime_boto3(lab):
    answer = lab.aws.client("lambda").invoke(FunctionName=_recorder(lab), Payload="{}")
    version = json.load(answer["Payload"])
    expect(tuple(map(int, version.split("."))) >= (1, 42, 70), f"it has boto3 {version}")
    return f"it has boto3 {version}"


@probe
def last_updated_time(lab):
    pair, times = Pair(lab), []
    for value in ("new", "newer"):
        pair.update(value, value)
        pair.ends_as("UPDATE_COMPLETE")
        times.append([note["stack"].get("LastUpdatedTime") for note in pair.seen])
    is_steady = all(len(each) == 2 and each[0] and each[0] == each[1] for each in times)
    expect(is_steady and times[0] != times[1], f"two resources in two updates saw {times}")
    return "both resources of an update saw one time, and the next update had another"


@probe
def template_after_failure(lab):
    pair = Pair(lab)
    pair.update("new", "fail")
    pair.ends_as("UPDATE_ROLLBACK_COMPLETE")
    expect(pair.template_value() == "old", "after a rollback, GetTemplate gave the failed template")
    pair.update("new", "fail", **_NO_ROLLBACK)
    pair.ends_as("UPDATE_FAILED")
    expect(pair.template_value() == "new", "with rollback disabled, GetTemplate gave the earlier template")
    return "it gave the earlier template after a rollback, and the failed one with rollback disabled"


@probe
def rollback_mode_shows(lab):
    def modes(**options):
        pair.update(lab.name("value"), "old", **options)
        pair.ends_as("UPDATE_COMPLETE")
        stack = pair.seen[0]["stack"]
        return bool(stack.get("DisableRollback")), stack.get("DeploymentConfig", {}).get("Mode") == "EXPRESS"

    pair = Pair(lab)
    expect(modes(**_NO_ROLLBACK)[0], "the function could not see that rollback was disabled")
    expect(modes() == (False, False), "a later, ordinary update still looked as if rollback were disabled")
    expect(modes(DeploymentConfig={"Mode": "EXPRESS"})[1], "the function could not see that the update was express")
    return "the function told apart an update with no rollback, an ordinary one and an express one"


@probe
def rollback_sends_update(lab):
    pair = Pair(lab)
    for value in ("new", "newer"):
        pair.update(value, "fail", **_NO_ROLLBACK)
        pair.ends_as("UPDATE_FAILED")
    with must_work():
        status = pair.roll_back()
    sent = [
        (note["type"], note["value"], note["stack"]["StackStatus"]) for note in pair.seen if note["resource"] == "First"
    ]
    expect(
        sent == [("Update", "old", "UPDATE_ROLLBACK_IN_PROGRESS")],
        f"the resource got {sent}, and the stack is {status}",
    )
    return "after two failed deploys, the resource got one Update to its first value, while the stack showed a rollback"


@probe
def new_id_needs_rollback(lab):
    pair = Pair(lab)
    status = pair.update("new", "new", id="other", **_NO_ROLLBACK)
    reason = lab.stacks.failures(pair.name)
    expect(status == "UPDATE_FAILED" and "replacement" in reason.lower(), f"the stack is {status}. {reason}")
    return f"the update failed: {reason}"


@probe
def revert_drift(lab):
    space, roles = Namespace(lab.aws.bucket, "drifting"), lab.aws.client("iam")
    stack, name = lab.stacks.cdk_stack(lab.stacks.reserve("drift")), lab.name("drifting")
    own = iam.PolicyDocument(statements=[iam.PolicyStatement(actions=["sts:GetCallerIdentity"], resources=["*"])])
    role = iam.Role(stack, "Role", role_name=name, assumed_by=iam.AccountRootPrincipal(), inline_policies={"Own": own})
    iam.ManagedPolicy(stack, "Policy", document=own, roles=[role])
    s3tables.CfnNamespace(stack, "Namespace", table_bucket_arn=space.bucket.arn, namespace=space.name)
    if (ended := lab.stacks.deploy(stack)).returncode:
        raise RuntimeError(f"the first deploy failed: {ended.stdout}")
    (policy,) = roles.list_attached_role_policies(RoleName=name)["AttachedPolicies"]
    roles.detach_role_policy(RoleName=name, PolicyArn=policy["PolicyArn"])
    roles.delete_role_policy(RoleName=name, PolicyName="Own")
    space.remove()
    lab.needs_real_accounts("change sets that revert drift")
    lab.let_pass(30)
    ended = lab.stacks.deploy(stack, "--revert-drift")
    restored = {
        "the detached policy": roles.list_attached_role_policies(RoleName=name)["AttachedPolicies"],
        "the role's own policy": roles.list_role_policies(RoleName=name)["PolicyNames"],
        "the namespace": space.name in space.bucket.namespaces(),
    }
    missing = [what for what, is_back in restored.items() if not is_back]
    expect(not missing, f"it did not restore {', '.join(missing)}: {ended.stdout}")
    return "all three were restored"
