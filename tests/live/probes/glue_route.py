"""When Lake Formation vends credentials, and which rights its set-up needs. Each probe borrows the region."""

from depot_core.access.lake_setup import DEFAULT_PERMISSIONS
from depot_core.locations.statements import GLUE_CATALOG, allow, vended_credentials
from depot_core.stored.properties import Access, CatalogApi
from tests.live.lake_formation import FULL_ACCESS, IAM_DEFAULTS
from tests.live.probe import NotTried, expect, must_work, probe, refusal

_SETTLE_SECONDS = 60
"""The wait before a call that should be refused, so that the refusal is not just a right that has yet to count."""


class Reader:
    """Snowflake on the Glue route, with exactly the rights that Depot gives a read-only dataset."""

    def __init__(self, lab, space):
        self.lab, self.space = lab, space
        rights = space.snowflake_rights(CatalogApi.AWS_GLUE, Access.READ)
        self.integration, role = lab.snowflake.new_integration(rights, glue=True)
        lab.lake.grant(role, space)
        lab.patiently(self._tables, 300)

    def _tables(self):
        self.lab.snowflake.executor.system("LIST_ICEBERG_TABLES_FROM_CATALOG", self.integration, self.space.name)

    def ask(self, table="t"):
        operation = ("EXECUTE_CATALOG_OPERATION", self.integration, "getVendedCredentials")
        self.lab.snowflake.executor.system(*operation, self.space.name, table)

    def gets_credentials(self, table="t"):
        self.lab.patiently(lambda: self.ask(table))


def _vends(lab, **state):
    lab.lake.set_up(**state)
    reader = Reader(lab, lab.aws.namespace(t=[]))
    with must_work():
        reader.gets_credentials()
    return "Snowflake got credentials with DESCRIBE and SELECT alone"


@probe
def select_vends(lab):
    return _vends(lab)


@probe
def hybrid_mode_vends(lab):
    return _vends(lab, hybrid=True)


@probe
def iam_defaults_vend(lab):
    return _vends(lab, defaults=IAM_DEFAULTS)


@probe
def both_full_access(lab):
    lab.lake.set_up()
    reader = Reader(lab, lab.aws.namespace(both=[]))
    reader.gets_credentials("both")
    for off, account, catalog in (("account", False, True), ("catalog", True, False)):
        lab.lake.change(**{FULL_ACCESS: account})
        lab.lake.put_catalog(full_access=catalog)
        reader.space.create(off, [])  # A new table, for which Snowflake can have no credentials yet.
        lab.let_pass(_SETTLE_SECONDS)
        expect(refusal(lambda off=off: reader.ask(off)), f"credentials were vended with the {off}'s setting off")
    return "credentials were vended with both settings on, and refused with either off"


@probe
def wildcard_covers_later(lab):
    lab.lake.set_up()
    reader = Reader(lab, lab.aws.namespace(t=[]))
    reader.gets_credentials()
    reader.space.create("later", [])
    with must_work():
        reader.gets_credentials("later")
    return "Snowflake got credentials for a table that was made after the grant"


@probe
def wildcard_covers_moved(lab):
    lab.lake.set_up()
    reader, source = Reader(lab, lab.aws.namespace(t=[])), lab.aws.namespace(moved=[])
    reader.gets_credentials()
    source.bucket.api.rename_table(**source.address, name="moved", newNamespaceName=reader.space.name)
    with must_work():
        reader.gets_credentials("moved")
    return "Snowflake got credentials for a table that was moved in after the grant"


class OneTable:
    """A role with a Lake Formation grant on the table t. IAM allows it every table, so only Lake Formation refuses."""

    def __init__(self, lab):
        lab.lake.set_up()
        self.lab, self.space = lab, lab.aws.namespace(t=[], other=[])
        rights = [*self.space.bucket.rights.to_use([self.space.dataset], Access.READ), vended_credentials()]
        self.role = lab.aws.role("one-table", rights)
        lab.lake.grant(self.role, self.space, "t")
        self._catalog = lab.patiently(lambda: self.space.bucket.catalog_as(self.role, glue=True))

    def vends(self, name):
        loaded = []
        refusal(lambda: loaded.append(self._catalog.load_table((self.space.name, name))))
        return any("s3.access-key-id" in table.config for table in loaded)

    def comes_to_vend(self, name, wanted=True):
        return self.lab.until(lambda: self.vends(name) == wanted, 120)


@probe
def named_table_vends(lab):
    grantee = OneTable(lab)
    expect(grantee.comes_to_vend("t"), "the role got no credentials for its table")
    expect(not grantee.vends("other"), "the role got credentials for another table too")
    return "the role got credentials for its table, and none for another that IAM allowed it"


@probe
def named_grant_after_rename(lab):
    grantee = OneTable(lab)
    space, role = grantee.space, grantee.role
    if not grantee.comes_to_vend("t"):
        raise NotTried("the grant had no effect to begin with")
    space.bucket.api.rename_table(**space.address, name="t", newName="renamed")
    lab.let_pass(_SETTLE_SECONDS)
    seen = f"the grant {'followed' if grantee.vends('renamed') else 'did not follow'} the table by itself"
    with must_work():  # As a deploy with a declared rename does.
        lab.lake.grant(role, space, "renamed")
    refused = lab.lake.revoke(role, space, "t")
    seen += f", and revoking under the old name {f'was refused ({refused})' if refused else 'worked'}"
    lab.let_pass(_SETTLE_SECONDS)
    expect(grantee.comes_to_vend("renamed"), f"{seen}. The role then got no credentials under the new name")
    space.create("t", [])
    lab.let_pass(_SETTLE_SECONDS)
    expect(not grantee.vends("t"), f"{seen}. The role then got credentials for a new table of the old name")
    lab.lake.revoke(role, space, "renamed")
    expect(grantee.comes_to_vend("renamed", False), f"{seen}. Revoking under the new name then left it access")
    return f"{seen}. A grant under the new name could be made and revoked, and a new table of the old name was refused"


@probe
def defaults_tell_mode(lab):
    lake = lab.lake
    lake.borrow()
    space = lab.aws.namespace(t=[])
    rights = [space.bucket.rights.to_open(), *space.bucket.rights.to_use([space.dataset], Access.READ)]
    glue = lab.aws.client("glue", lab.aws.role("iam-only", rights))

    def read():
        glue.get_table(CatalogId=space.bucket.catalog_id, DatabaseName=space.name, Name="t")

    lake.put_catalog(defaults=IAM_DEFAULTS)
    expect(all(map(lake.catalog().get, DEFAULT_PERMISSIONS)), "GetCatalog omits the defaults of IAM mode")
    with must_work():
        lab.patiently(read)
    lab.aws.client("glue", lake.admin).delete_catalog(CatalogId=GLUE_CATALOG)
    lake.register()
    lake.put_catalog()
    expect(not any(map(lake.catalog().get, DEFAULT_PERMISSIONS)), "GetCatalog shows defaults in Lake Formation mode")
    expect(lab.until(lambda: refusal(read), 120), "IAM rights alone still read the table in Lake Formation mode")
    return "IAM rights alone read a table while the catalog showed defaults, and not once it showed none"


def _needs(lab, right, attempt, *, lacking, having):
    """The role that lacks one right must be refused, and the role that differs only by having it must not."""
    lab.let_pass(_SETTLE_SECONDS)
    error = refusal(lambda: attempt(lacking))
    expect(error, f"it worked without {right}")
    with must_work():
        lab.patiently(lambda: attempt(having))
    return f"it worked with {right}, and was refused without: {error}"


@probe
def admin_needs_data_access(lab):
    lab.lake.check_consent()
    grants = allow(["lakeformation:GrantPermissions"], ["*"])
    read_catalog, read_metadata = lab.lake.rights.to_read()
    lacking = lab.aws.role("lacking", [grants, read_catalog])
    having = lab.aws.role("having", [grants, read_catalog, read_metadata])
    lab.lake.set_up(lacking, having)
    space = lab.aws.namespace(t=[])

    def attempt(role):
        lab.lake.grant_once(lab.lake.vendor, space, by=role)

    return _needs(lab, "GetDataAccess for metadata", attempt, lacking=lacking, having=having)


@probe
def delete_needs_children(lab):
    lab.lake.check_consent()
    rights = lab.lake.rights.to_manage()
    narrowed = [{**each, "Resource": [arn for arn in each["Resource"] if not arn.endswith("/*")]} for each in rights]
    lacking, having = lab.aws.role("lacking", narrowed), lab.aws.role("having", rights)
    lab.lake.set_up(lacking, having)
    lab.aws.namespace(t=[])
    for role in (lacking, having):
        lab.lake.let_drop_catalog(role)

    def attempt(role):
        lab.aws.client("glue", role).delete_catalog(CatalogId=GLUE_CATALOG)

    return _needs(lab, "rights on the catalog's children", attempt, lacking=lacking, having=having)


@probe
def registration_passes_to_glue(lab):
    lab.lake.check_consent()

    def role(word, *services):
        passing = allow(["iam:PassRole"], [lab.lake.vendor], {"StringEquals": {"iam:PassedToService": services}})
        return lab.aws.role(word, [allow(["lakeformation:Register*", "iam:GetRole"], ["*"]), passing])

    lacking = role("lacking", "lakeformation.amazonaws.com")
    having = role("having", "lakeformation.amazonaws.com", "glue.amazonaws.com")
    lab.lake.borrow(lacking, having)
    lab.needs_real_accounts("which services a federated registration passes its role to")

    def attempt(role):
        lab.aws.client("lakeformation", role).register_resource(**lab.lake.registration())

    return _needs(lab, "the right to pass the role to Glue", attempt, lacking=lacking, having=having)
