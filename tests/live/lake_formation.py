"""Lake Formation's state for the whole region, which a probe borrows and the ledger restores."""

from depot_core.access.lake_setup import DEFAULT_PERMISSIONS, federation
from depot_core.locations.statements import GLUE_CATALOG, CatalogRights, allow
from depot_core.names import LAKE_FORMATION_ADMIN_PREFIX
from tests.live.accounts import PREFIX
from tests.live.aws import unless_gone
from tests.live.ledger import shared
from tests.live.probe import NotTried, refusal

FULL_ACCESS = "AllowFullTableExternalDataAccess"
IAM_DEFAULTS = [{"Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}, "Permissions": ["ALL"]}]
_IN_USE = "the region's table buckets are already {}, and the run changes only what it made. Use another region"


class LakeFormation:
    def __init__(self, lab):
        self.lab, self.rights = lab, CatalogRights(lab.aws.arn)

    @shared
    def vendor(self):
        """The role from which Lake Formation vends credentials."""
        actions = ["sts:AssumeRole", "sts:SetContext", "sts:SetSourceIdentity"]
        own = {"StringEquals": {"aws:SourceAccount": self.lab.aws.account}}
        trust = {"Principal": {"Service": "lakeformation.amazonaws.com"}, "Action": actions, "Condition": own}
        return self.lab.aws.role("vendor", self.rights.to_vend(), trust)

    @shared
    def admin(self):
        """A role that is a data lake admin while the region is borrowed."""
        statements = [
            allow(["lakeformation:*", "glue:*"], ["*"]),
            allow(["iam:PassRole", "iam:GetRole"], [self.vendor]),
        ]
        return self.lab.aws.role("lake-admin", statements)

    def _settings(self):
        return self.lab.aws.client("lakeformation").get_data_lake_settings()["DataLakeSettings"]

    def change(self, **settings):
        put = self.lab.aws.client("lakeformation").put_data_lake_settings
        self.lab.patiently(lambda: put(DataLakeSettings=self._settings() | settings))

    def check_consent(self):
        if not self.lab.accounts.may_change_lake_formation:
            raise NotTried(f"it changes Lake Formation's settings, which needs {PREFIX}CHANGE_LAKE_FORMATION=yes")

    def borrow(self, *admins):
        """Every probe that changes the region calls this first. It makes `self.admin` and `admins` data lake admins."""
        self.check_consent()
        if any(":s3tables:" in each["ResourceArn"] for each in _registrations(self.lab.aws.client("lakeformation"))):
            raise NotTried(_IN_USE.format("registered with Lake Formation"))
        added = [{"DataLakePrincipalIdentifier": arn} for arn in (self.admin, *admins)]
        before = self._settings()
        what = f"Lake Formation's admins whose names have {self.lab.token}"
        if not before.get(FULL_ACCESS):
            what += f", and its setting {FULL_ACCESS}, which was off"
        self.lab.ledger.add(what, lambda: self._give_back(before))
        self.change(DataLakeAdmins=before.get("DataLakeAdmins", []) + added)
        if self.lab.patiently(self.catalog):  # Only an admin can be sure to see it.
            raise NotTried(_IN_USE.format(f"in the Glue catalog {GLUE_CATALOG}"))
        self.lab.ledger.add(f"Lake Formation's registration of {self.rights.buckets}", self._deregister)
        self.lab.ledger.add(f"the Glue catalog {GLUE_CATALOG}", self._delete_catalog)

    def _give_back(self, before):
        """An admin whom somebody else added meanwhile stays."""

        def is_ours(admin):
            arn = admin["DataLakePrincipalIdentifier"]
            is_new = admin not in before.get("DataLakeAdmins", [])
            return self.lab.token in arn or (is_new and f"/{LAKE_FORMATION_ADMIN_PREFIX}" in arn)

        kept = [admin for admin in self._settings().get("DataLakeAdmins", []) if not is_ours(admin)]
        self.change(DataLakeAdmins=kept, **{FULL_ACCESS: before.get(FULL_ACCESS, False)})

    def catalog(self):
        with unless_gone():
            return self.lab.aws.client("glue", self.admin).get_catalog(CatalogId=GLUE_CATALOG)["Catalog"]
        return None

    def _require_ours(self, text):
        if self.lab.token not in text:
            raise RuntimeError("it does not carry this run's name, so someone else may have made it meanwhile")

    def _delete_catalog(self):
        if catalog := self.catalog():
            self._require_ours(catalog.get("Description", ""))
            self.lab.aws.client("glue", self.admin).delete_catalog(CatalogId=GLUE_CATALOG)

    def _deregister(self):
        client = self.lab.aws.client("lakeformation", self.admin)
        with unless_gone():
            self._require_ours(client.describe_resource(ResourceArn=self.rights.buckets)["ResourceInfo"]["RoleArn"])
            client.deregister_resource(ResourceArn=self.rights.buckets)

    def registration(self, **more):
        """The arguments of RegisterResource, as Depot gives them."""
        flags = {"WithFederation": True, "WithPrivilegedAccess": True}
        return {"ResourceArn": self.rights.buckets, "RoleArn": self.vendor, **flags, **more}

    def register(self, **more):
        client = self.lab.aws.client("lakeformation", self.admin)
        self.lab.patiently(lambda: client.register_resource(**self.registration(**more)))

    def put_catalog(self, *, defaults=(), full_access=True):
        glue = self.lab.aws.client("glue", self.admin)
        given = {
            "Description": self.lab.prefix,
            "FederatedCatalog": federation(self.rights.buckets),
            FULL_ACCESS: str(full_access),
            **{key: list(defaults) for key in DEFAULT_PERMISSIONS},
        }
        if self.catalog():
            glue.update_catalog(CatalogId=GLUE_CATALOG, CatalogInput=given)
        else:
            self.lab.patiently(lambda: glue.create_catalog(Name=GLUE_CATALOG, CatalogInput=given))

    def set_up(self, *admins, hybrid=False, defaults=()):
        """Borrows the region, and by default puts it in the state that `LakeFormationSetup` does."""
        self.borrow(*admins)
        self.change(**{FULL_ACCESS: True})
        self.register(HybridAccessEnabled=hybrid)
        self.put_catalog(defaults=defaults)

    def grant_once(self, role, space, table=None, *, by):
        """What Depot grants a reader: DESCRIBE on the namespace, and DESCRIBE and SELECT on one table or on all."""
        tables = {"Name": table} if table else {"TableWildcard": {}}
        client, catalog = self.lab.aws.client("lakeformation", by), {"CatalogId": space.bucket.catalog_id}
        for resource, permissions in (
            ({"Database": {**catalog, "Name": space.name}}, ["DESCRIBE"]),
            ({"Table": {**catalog, "DatabaseName": space.name, **tables}}, ["DESCRIBE", "SELECT"]),
        ):
            principal = {"DataLakePrincipalIdentifier": role}
            client.grant_permissions(Principal=principal, Resource=resource, Permissions=permissions)

    def grant(self, role, space, table=None):
        self.lab.patiently(lambda: self.grant_once(role, space, table, by=self.admin))

    def revoke(self, role, space, table):
        """Takes back a grant on one table. Returns the refusal, if any."""
        revoke = self.lab.aws.client("lakeformation", self.admin).revoke_permissions
        on = {"Table": {"CatalogId": space.bucket.catalog_id, "DatabaseName": space.name, "Name": table}}
        principal = {"DataLakePrincipalIdentifier": role}
        return refusal(lambda: revoke(Principal=principal, Resource=on, Permissions=["DESCRIBE", "SELECT"]))

    def let_drop_catalog(self, role):
        """Gives the role Lake Formation's consent, so that only IAM can refuse it."""
        grant = self.lab.aws.client("lakeformation", self.admin).grant_permissions
        catalog = {"Catalog": {"Id": f"{self.lab.aws.account}:{GLUE_CATALOG}"}}
        principal = {"DataLakePrincipalIdentifier": role}
        self.lab.patiently(lambda: grant(Principal=principal, Resource=catalog, Permissions=["DROP"]))


def _registrations(client):
    """boto3 has no paginator for this call."""
    page = client.list_resources()
    found = page["ResourceInfoList"]
    while token := page.get("NextToken"):
        page = client.list_resources(NextToken=token)
        found += page["ResourceInfoList"]
    return found
