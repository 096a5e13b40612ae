"""Datasets set up on the local AWS and the Snowflake double without a deploy, for the three non-deploy functions."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace

from depot_adapters import aws, waiting
from depot_adapters.aws import ssm
from depot_core import names, tags
from depot_core.snowflake import model, statements
from depot_core.stored import records
from depot_core.stored.login import Login
from depot_core.stored.properties import CatalogApi, Declaration, Identity, NamespaceManagement, SnowflakeSettings
from depot_local.environment import ACCOUNT, REGION
from depot_local.rig import Rig
from depot_local.snowflake import SnowflakeDouble

STACK = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/Data/1"
OTHER_STACK = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/Other/2"
BUCKET_ARN = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/lake"


@contextmanager
def open_world(rig, monkeypatch):
    with SnowflakeDouble(discovery_delay=None, preview=True) as double:
        secret = rig.client("secretsmanager").create_secret(Name="key", SecretString=double.private_key_pem)["ARN"]
        rig.client("s3tables").create_table_bucket(name="lake")
        login = Login(
            account=double.account,
            user=double.user,
            role=double.role,
            wait_seconds=1,
            endpoint=double.url,
            secret_id=secret,
        )
        for name, value in {**login.to_variables(), "DEPOT_ENVIRONMENT": "prod", "DEPOT_STACK_ID": STACK}.items():
            monkeypatch.setenv(name, value)
        # The adapters keep their clients and their deadline for the life of a function.
        monkeypatch.setattr(aws, "client", rig.client)
        monkeypatch.setattr(waiting, "_deadline", waiting._deadline)
        yield World(rig, double)


def context(alias=None, seconds=840):
    arn = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:f" + (f":{alias}" if alias else "")
    return SimpleNamespace(invoked_function_arn=arn, get_remaining_time_in_millis=lambda: seconds * 1000)


def metrics(capsys, name):
    """What CloudWatch would make of the lines printed since the last call, by dataset."""
    found = {}
    for line in map(json.loads, capsys.readouterr().out.splitlines()):
        for directive in line.get("_aws", {}).get("CloudWatchMetrics", ()):
            assert (directive["Namespace"], directive["Dimensions"]) == ("Depot", [["Environment", "DatasetId"]])
            assert line["DatasetId"] == names.dataset_id(line["Environment"], "lake", line["dataset"])
            if {"Name": name, "Unit": "Count"} in directive["Metrics"]:
                found[line["dataset"]] = line[name]
    return found


@dataclass
class World:
    rig: Rig
    snowflake: SnowflakeDouble

    def dataset(self, name, *tables, stack=STACK, in_snowflake=True, management="MANAGED", **settings):
        """Its alias and its namespace are both `name`, and Snowflake has discovered `tables`."""
        dataset = Identity(environment="prod", alias=name, bucket="lake", bucket_arn=BUCKET_ARN, namespace=name)
        usual = {
            "catalog_api": CatalogApi.AWS_S3TABLES,
            "refresh_interval_seconds": 3600,
            "database_name": name.upper(),
        }
        declaration = Declaration(
            dataset=dataset,
            path=name,
            management=NamespaceManagement(management),
            tags=tags.cost_tags(dataset, "lake"),
            snowflake=SnowflakeSettings(**{**usual, **settings}) if in_snowflake else None,
        )
        record = records.Record(stack_id=stack, declaration=declaration)
        ssm.write(records.record_name("prod", dataset.dataset_id), record)
        self.rig.client("s3tables").create_namespace(tableBucketARN=BUCKET_ARN, namespace=[name])
        self.commit(name, *tables)
        if wanted := declaration.snowflake:
            role = {"role_arn": f"arn:aws:iam::{ACCOUNT}:role/r", "external_id": "id"}
            properties = replace(model.recorded(declaration, wanted), **role)
            script = [statements.create_integration(model.wanted_integration(record.stack, properties))]
            if database := model.wanted_database(record.stack, properties):
                script.append(statements.create_database(database))
            self.snowflake.sql(";".join(script), role=self.snowflake.role)
            self.snowflake.discover()
        return declaration

    def commit(self, namespace, *tables):
        """Another engine commits, and makes a table if need be."""
        client = self.rig.client("s3tables")
        for table in tables:
            address = {"tableBucketARN": BUCKET_ARN, "namespace": namespace, "name": table}
            if (snapshot := self.snowflake.catalog.commit(namespace, table)) == 1:
                client.create_table(**address, format="ICEBERG")
                continue
            found = client.get_table(**address)
            location = f"{found['warehouseLocation']}/metadata/{snapshot}.metadata.json"
            client.update_table_metadata_location(
                **address, versionToken=found["versionToken"], metadataLocation=location
            )

    def stale(self):
        """The discovered tables of which Snowflake has not read the last commit."""
        latest = self.snowflake.catalog.contents
        behind = (t for t in self.snowflake.state.tables if t.remote != latest[t.namespace][t.name])
        return {f"{table.namespace}.{table.name}" for table in behind}

    def tags(self, namespace, table):
        return self.rig.client("s3tables").list_tags_for_resource(resourceArn=self.arn(namespace, table))["tags"]

    def arn(self, namespace, table):
        return self.rig.client("s3tables").get_table(tableBucketARN=BUCKET_ARN, namespace=namespace, name=table)[
            "tableARN"
        ]
