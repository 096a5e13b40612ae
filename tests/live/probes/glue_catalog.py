"""Iceberg tables in Glue's own catalog, with their files in an ordinary bucket."""

import json

from depot_core.locations.glue import DataCatalog
from depot_core.stored.properties import Access, Folder, Identity
from tests.live.aws import iceberg_catalog, rows, unless_gone
from tests.live.probe import expect, must_work, probe, refusal

_KEPT = ("Name", "StorageDescriptor", "TableType")


class Database:
    """A new Glue database, with a folder in the run's bucket."""

    def __init__(self, lab):
        self.aws, self.glue, self.name = lab.aws, lab.aws.client("glue"), lab.name("db").replace("-", "_")
        self.folder = Folder(lab.aws.files, f"{self.name}/")
        lab.ledger.add(f"the Glue database {self.name}", self._remove)
        self.glue.create_database(DatabaseInput={"Name": self.name, "LocationUri": self.folder.url})

    def _remove(self):
        with unless_gone():
            self.glue.delete_database(Name=self.name)

    def catalog(self, role=None):
        return iceberg_catalog(self.aws, "glue", self.aws.account, role)

    def create(self, **properties):
        """The table t, with no rows."""
        return self.catalog().create_table(
            (self.name, "t"), rows().schema, f"{self.folder.url}t", properties=properties
        )

    def entry(self):
        return self.glue.get_table(DatabaseName=self.name, Name="t")["Table"]

    def set_parameters(self, parameters):
        entry = self.entry()
        changed = {key: entry[key] for key in _KEPT} | {"Parameters": entry["Parameters"] | parameters}
        self.glue.update_table(DatabaseName=self.name, TableInput=changed, VersionId=entry["VersionId"])

    def role(self, access):
        """It has exactly the rights that Depot gives a grantee."""
        place = DataCatalog(self.aws.arn("glue", "catalog"), self.folder)
        names = {"environment": "live", "alias": self.name, "namespace": self.name}
        dataset = Identity(**names, bucket=place.name, bucket_arn=place.arn, folder=self.folder)
        rights = place.rights((), self.aws.arn)
        return self.aws.role("grantee", [rights.to_open(), *rights.to_use([dataset], access)])


@probe
def parameter_survives_commit(lab):
    database = Database(lab)
    table = database.create()
    database.set_parameters({"depot.id": "kept"})
    table.append(rows(1))
    expect(database.entry()["Parameters"].get("depot.id") == "kept", "the commit removed the parameter")
    return "the parameter was still there after PyIceberg had committed through the Iceberg endpoint"


@probe
def closed_entry_refuses(lab):
    database = Database(lab)
    table = database.create()
    with must_work():
        database.set_parameters({"table_type": "DEPOT_CLOSED"})
    before = database.entry()["Parameters"]
    refused = refusal(lambda: table.append(rows(1)))
    expect(refused and database.entry()["Parameters"] == before, "a writer that had loaded the table could commit")
    with must_work():
        database.set_parameters({"table_type": "ICEBERG"})
        database.catalog().load_table((database.name, "t")).append(rows(2))
    return f"a commit worked once the entry was open again, and was refused while it was closed: {refused}"


@probe
def prefix_rights_suffice(lab):
    database = Database(lab)
    database.create()
    role, folder = database.role(Access.WRITE), database.folder
    s3 = lab.aws.client("s3", role)
    with must_work():
        table = lab.patiently(lambda: database.catalog(role).load_table((database.name, "t")))
        table.append(rows(1))
        expect(table.scan().to_arrow()["id"].to_pylist() == [1], "the role did not read its own row")
        s3.list_objects_v2(Bucket=folder.bucket, Prefix=folder.prefix)
    beside = refusal(lambda: s3.list_objects_v2(Bucket=folder.bucket, Prefix=f"{database.name}_eu/"))
    expect(beside, "the role could list a folder whose name starts like its own")
    return "PyIceberg wrote and read as the role, which could list its own folder and not the one beside it"


@probe
def format_3_in_glue(lab):
    database = Database(lab)
    with must_work():
        version = database.create(**{"format-version": "3"}).format_version
    expect(version == 3, f"the table has format {version}")
    return "a table of format 3 was created"


@probe
def volume_user_is_shared(lab):
    def user(word):
        storage = (
            f"NAME = 'probe' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://{lab.aws.files}/{word}/' "
            f"STORAGE_AWS_ROLE_ARN = '{lab.aws.arn('iam', f'role/{lab.name(word)}')}'"
        )
        admin = lab.snowflake.admin
        with must_work():
            name = lab.snowflake.create("EXTERNAL VOLUME", word, f"STORAGE_LOCATIONS = (({storage}))", by=admin)
        described = admin(f"DESC EXTERNAL VOLUME {name}")
        found = next(row["property_value"] for row in described if row["property"] == "STORAGE_LOCATION_1")
        return json.loads(found).get("STORAGE_AWS_IAM_USER_ARN")

    first, second = user("first"), user("second")
    expect(first and first == second, "two volumes showed different IAM users, or none")
    return "two volumes whose roles did not exist were created, and showed the same IAM user"
