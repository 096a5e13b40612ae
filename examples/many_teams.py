"""200 datasets in one stack for each team. A dataset's stack follows from its team, so adding one moves no other."""

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot

# A real app reads this from a file. Each key is a construct id and each value an alias: keep the key when an alias
# changes, since the guard knows a dataset by either.
TEAMS = {
    team: {f"Dataset{number}": f"{team.lower()}.set{number}" for number in range(40)}
    for team in ("Finance", "Logistics", "Marketing", "Product", "Sales")
}


def build(app: cdk.App, teams: dict[str, dict[str, str]]) -> None:
    platform = cdk.Stack(app, "Platform")
    lake_formation = depot.LakeFormationSetup(platform, "LakeFormation")
    key = secretsmanager.Secret.from_secret_name_v2(platform, "SnowflakeKey", "depot/snowflake-key")
    environment = depot.Environment(
        platform,
        "Environment",
        name="prod",
        lake_formation_admin=lake_formation.admin_role,
        snowflake=depot.SnowflakeExecutor(
            account="myorg-myaccount", user="DEPOT", role="DEPOT_DEPLOYER", auth=depot.SnowflakeAuth.key_pair(key)
        ),
    )
    lake = depot.S3TablesLocation(platform, "Lake", environment=environment, name="lake")
    for team, datasets in teams.items():
        stack = cdk.Stack(app, team, tags={"team": team})
        for construct_id, alias in datasets.items():
            depot.Dataset(stack, construct_id, environment=environment, name=alias, location=lake)


if __name__ == "__main__":
    app = cdk.App()
    build(app, TEAMS)
    app.synth()
