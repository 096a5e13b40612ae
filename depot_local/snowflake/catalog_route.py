"""Whether AWS would let an integration's role make a call on Glue's own catalog, and what that catalog holds."""

import re
from functools import cache
from typing import Any

from depot_local.snowflake.routes import AssumedRole, Clients, TableSummary, unless_missing
from depot_local.snowflake.state import Integration


class CatalogRoute:
    """IAM decides, but for vended credentials. Those need a registered folder, a grant and an opt-in."""

    service = "glue"
    catalog_name = re.compile(r"(?P<account>\d{12})")

    def __init__(self, client: Clients, integration: Integration, named: re.Match[str]) -> None:
        self.arn = f"arn:aws:glue:{integration.signing_region}:{named['account']}:catalog"
        self._glue, self._lake, self._iam = client("glue"), client("lakeformation"), client("iam")
        self._account, self._role = named["account"], AssumedRole(self._iam, integration)
        self._role.require("glue:GetCatalog", [self.arn])
        self._held = cache(self._read_held)
        self._registered = cache(lambda: self._lake.list_resources()["ResourceInfoList"])

    def exists(self) -> bool:
        return True

    def namespaces(self) -> list[str]:
        return [each["Name"] for each in self._glue.get_databases()["DatabaseList"]]

    def tables(self, namespace: str) -> list[TableSummary] | None:
        pages = self._glue.get_paginator("get_tables").paginate(DatabaseName=namespace)
        found = unless_missing(lambda: list(pages.search("TableList")))
        return None if found is None else list(filter(None, map(_summary, found)))

    def find(self, namespace: str, name: str) -> TableSummary | None:
        found = unless_missing(self._glue.get_table, DatabaseName=namespace, Name=name)
        return _summary(found["Table"]) if found else None

    def list_namespaces(self) -> None:
        self._role.require("glue:GetDatabases", [self.arn])

    def shows(self, namespace: str) -> bool:
        return self._may("glue:GetDatabases", namespace)

    def list_tables(self, namespace: str) -> None:
        self._role.require("glue:GetTables", self._arns(namespace, "*"))

    def load(self, namespace: str, table: TableSummary) -> None:
        self._role.require("glue:GetTable", self._arns(namespace, table["name"]))

    def vends(self, namespace: str, table: TableSummary) -> bool:
        arn = table["file"].replace("s3://", "arn:aws:s3:::")
        registration = next((each for each in self._registered() if arn.startswith(f"{each['ResourceArn']}/")), None)
        return bool(
            registration
            and self._held(namespace, registration["HybridAccessEnabled"]) & {"SELECT", "ALL"}
            and self._role.may("lakeformation:GetDataAccess", "*")
            and unless_missing(self._iam.get_role, RoleName=registration["RoleArn"].rpartition("/")[2])
        )

    def accepts_commits(self, namespace: str, table: TableSummary) -> bool:
        """Glue writes the metadata with the caller's rights."""
        may_write = self._role.may_on_file("s3:PutObject", table["file"])
        return may_write and self._may("glue:UpdateTable", namespace, table["name"])

    def accepts_table(self, namespace: str, name: str, folder: str) -> bool:
        return self._role.may_on_file("s3:PutObject", f"{folder}/") and self._may("glue:CreateTable", namespace, name)

    def _read_held(self, namespace: str, is_hybrid: bool) -> set[str]:
        tables: dict[str, Any] = {"Table": {"CatalogId": self._account, "DatabaseName": namespace, "TableWildcard": {}}}
        asked = {"Principal": {"DataLakePrincipalIdentifier": self._role.arn}, "Resource": tables}
        if is_hybrid and not self._lake.list_lake_formation_opt_ins(**asked)["LakeFormationOptInsInfoList"]:
            return set()
        if not self._lake.get_data_lake_settings()["DataLakeSettings"].get("AllowFullTableExternalDataAccess"):
            return set()
        entries = self._lake.list_permissions(**asked)["PrincipalResourcePermissions"]
        return {permission for entry in entries for permission in entry["Permissions"]}

    def _may(self, action: str, *names: str) -> bool:
        return all(self._role.may(action, arn) for arn in self._arns(*names))

    def _arns(self, namespace: str, table: str | None = None) -> list[str]:
        below = [f"database/{namespace}", *([f"table/{namespace}/{table}"] if table else [])]
        return [self.arn, *(self.arn.removesuffix("catalog") + each for each in below)]


def _summary(entry: dict[str, Any]) -> TableSummary | None:
    """None unless it is Iceberg."""
    parameters = entry.get("Parameters", {})
    if parameters.get("table_type", "").upper() != "ICEBERG":
        return None
    file = parameters["metadata_location"]
    identity = f"{file.rpartition('/metadata/')[0]} {entry['CreateTime']}"
    return {"name": entry["Name"], "tableARN": identity, "modifiedAt": file, "file": file}
