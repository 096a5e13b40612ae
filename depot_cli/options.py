"""The options that several commands take."""

from pathlib import Path

import click

app = click.option(
    "--app",
    "folder",
    type=click.Path(path_type=Path),
    default="cdk.out",
    metavar="DIR",
    help="The cloud assembly that `cdk synth` wrote.  [default: cdk.out]",
)
environment = click.option("--environment", metavar="NAME", help="Only this Depot environment.")
stack = click.option("--stack", metavar="NAME", help="Only this stack, or the stacks of this stage.")
profile = click.option("--profile", metavar="NAME", help="The AWS profile.  [default: AWS_PROFILE]")
region = click.option("--region", metavar="NAME", help="The AWS region.  [default: AWS_REGION, or the profile's]")
