"""Runs the command against the rig as a role that has only certain rights."""

import json
from contextlib import contextmanager
from functools import partial

import pytest

from depot_adapters import aws
from depot_local.environment import ACCOUNT


def _policy(**statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


@contextmanager
def act_with(rig, actions):
    iam, trust = rig.client("iam"), _policy(Action="sts:AssumeRole", Principal={"AWS": f"arn:aws:iam::{ACCOUNT}:root"})
    arn = iam.create_role(RoleName="user", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    iam.put_role_policy(RoleName="user", PolicyName="p", PolicyDocument=_policy(Action=actions.split(), Resource="*"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("boto3.DEFAULT_SESSION", None)
        patch.setattr(aws, "client", partial(rig.client, role=arn))
        for name, value in rig.credentials(arn).items():
            patch.setenv(name.upper(), value)
        yield
