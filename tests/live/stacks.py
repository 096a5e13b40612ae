"""CloudFormation stacks, and the commands that deploy them."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import aws_cdk as cdk
from botocore.exceptions import ClientError

from tests.live.aws import listed

_LONGEST_SECONDS = 4000
"""CloudFormation waits an hour for a function that does not answer."""


class Stacks:
    def __init__(self, lab):
        self.lab = lab

    @property
    def api(self):
        return self.lab.aws.client("cloudformation")

    def reserve(self, word):
        """A stack's name. Whatever stack gets that name is deleted when the probe ends."""
        name = self.lab.name(word)

        def remove():
            if stack := self.delete(name):
                raise RuntimeError(f"it is {stack['StackStatus']}: {self.failures(name)}")

        self.lab.ledger.add(f"the CloudFormation stack {name}", remove)
        return name

    def describe(self, name):
        """None if there is no such stack."""
        try:
            (stack,) = self.api.describe_stacks(StackName=name)["Stacks"]
        except ClientError as error:
            if "does not exist" not in str(error):
                raise
            return None
        return None if stack["StackStatus"] == "DELETE_COMPLETE" else stack

    def settled(self, name):
        """As `describe`, once the stack is at rest. Functions take real time on the stand-ins too."""
        deadline = time.monotonic() + _LONGEST_SECONDS
        while (stack := self.describe(name)) and _is_busy(stack["StackStatus"]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{name} is still {stack['StackStatus']}")
            time.sleep(5 if self.lab.accounts.are_real else 0.2)
        return stack

    def delete(self, name):
        """Returns the stack if it is still there. After Ctrl-C, a deploy may have to finish first."""
        if self.settled(name):
            self.api.delete_stack(StackName=name)
        return self.settled(name)

    def events(self, name):
        """The newest comes first."""
        return listed(self.api, "describe_stack_events", "StackEvents", StackName=name)

    def failures(self, name):
        events = self.events(name) if self.describe(name) else []
        failed = [each for each in reversed(events) if each["ResourceStatus"].endswith("_FAILED")]
        return "; ".join(each.get("ResourceStatusReason", "") for each in failed)

    def cdk_stack(self, name):
        """An empty stack in a new app. It deploys with the run's own key and bucket, and not the bootstrap's."""
        aws = self.lab.aws
        return cdk.Stack(
            cdk.App(outdir=str(self.lab.folder / "cdk.out")),
            name,
            env=cdk.Environment(account=aws.account, region=aws.region),
            synthesizer=cdk.CliCredentialsStackSynthesizer(file_assets_bucket_name=aws.files),
        )

    def deploy(self, stack, *options):
        app = stack.node.root.synth().directory
        quiet = ("--require-approval", "never", "--no-notices", "--no-color")
        return self.command("cdk", "deploy", stack.stack_name, "--app", app, *quiet, *options)

    def command(self, program, *arguments):
        """Runs `cdk` or `depot`. The answer has `returncode`, and all that was printed in `stdout`."""
        found = shutil.which(program, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
        return subprocess.run(
            [found or program, *arguments],
            cwd=self.lab.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_LONGEST_SECONDS,
        )


def _is_busy(status):
    return status.endswith("_IN_PROGRESS") and status != "REVIEW_IN_PROGRESS"
