"""The least that is useful: one guarded dataset, a job that writes to it, and Athena to read it."""

import aws_cdk as cdk
from aws_cdk import aws_iam as iam

import depot_constructs as depot

app = cdk.App()
stack = cdk.Stack(app, "Lake")

depot.GlueCatalog(stack, "Catalog")
environment = depot.Environment(stack, "Environment", name="dev")
lake = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake")
events = depot.Table(name="events", columns={"id": "string!", "seen_at": "timestamptz"}, partition_by=["day(seen_at)"])
clicks = depot.Dataset(
    stack,
    "Clicks",
    environment=environment,
    name="web.clicks",
    location=lake,
    package=depot.Package(name="web", version="1.0.0", tables=[events]),
)
clicks.grant_write(iam.Role(stack, "Spark", assumed_by=iam.ServicePrincipal("glue.amazonaws.com")))

app.synth()
