"""The code of a Lambda function: a custom resource that does as its properties say, and notes what it sees."""

import json
import os
import time
import urllib.request

import boto3


def handler(event, _context):
    if "RequestType" not in event:
        return boto3.__version__
    properties = event["ResourceProperties"]
    answer = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    answer |= {"PhysicalResourceId": event.get("PhysicalResourceId") or properties["Id"], "Status": "SUCCESS"}
    try:
        _note(event)
        if event["RequestType"] != "Delete":
            if properties["Value"] == "fail":
                raise ValueError("told to fail")
            answer["PhysicalResourceId"] = properties["Id"]
    except Exception as error:
        answer |= {"Status": "FAILED", "Reason": str(error)[:500]}
    body = json.dumps(answer).encode()
    urllib.request.urlopen(urllib.request.Request(event["ResponseURL"], body, {"Content-Type": ""}, method="PUT"))
    return None


def _note(event):
    (stack,) = boto3.client("cloudformation").describe_stacks(StackName=event["StackId"])["Stacks"]
    seen = {"type": event["RequestType"], "resource": event["LogicalResourceId"], "stack": stack}
    seen |= {"value": event["ResourceProperties"]["Value"], "request": event["RequestId"]}
    key = f"{stack['StackName']}/{time.time_ns()}"
    boto3.client("s3").put_object(Bucket=os.environ["BUCKET"], Key=key, Body=json.dumps(seen, default=str))
