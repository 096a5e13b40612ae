"""The links of a dataset's chain that are in AWS. Each check yields a problem and its fix for what it finds."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from depot_runtime.adapters import aws, cloudformation, lake_formation, s3tables, ssm
from depot_runtime.core import lake_setup, state, tags
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import Access, CatalogApi, NamespaceManagement
from depot_runtime.core.state import Pin, Record

Problems = Iterator[tuple[str, str]]

_REPIN = "change the dataset's construct id and deploy, which pins it again and replaces nothing else"


def pin(record: Record) -> Problems:
    dataset = record.declaration.dataset
    name = state.pin_name(dataset.environment, dataset.alias)
    delete = f"run `aws ssm delete-parameter --name {name}`, then {_REPIN}"
    try:
        found = ssm.read(Pin, name)
    except DepotError as error:
        yield f"the pin {name} is damaged: {error.problem}", delete
        return
    if found is None:
        yield f"the pin {name} is missing, so a rename that comes with a new construct id would pass", _REPIN
    elif (found.bucket, found.namespace) != (dataset.bucket, dataset.namespace):
        yield f'the pin {name} holds the namespace "{found.namespace}" in "{found.bucket}"', delete
    elif all(holder.stack_id != record.stack_id for holder in found.holders):
        yield f"the pin {name} is not held by the stack {record.stack.name}", _REPIN


def namespace(record: Record) -> Problems:
    dataset = record.declaration.dataset
    if not s3tables.Namespace(dataset.bucket_arn, dataset.namespace).exists():
        create = (
            f"aws s3tables create-namespace --table-bucket-arn {dataset.bucket_arn} --namespace {dataset.namespace}"
        )
        managed = record.declaration.management is NamespaceManagement.MANAGED
        fix = f"run `{create}`" if managed else "ask its owner to make it again, or remove the dataset"
        yield f'the namespace "{dataset.namespace}" does not exist in the table bucket "{dataset.bucket}"', fix


def table_tags(record: Record) -> Problems:
    dataset = record.declaration.dataset
    wrong = sorted(
        table.name
        for table in s3tables.Namespace(dataset.bucket_arn, dataset.namespace).tables()
        if (have := s3tables.read_tags(table.arn)) is not None and tags.plan(record.declaration, have)
    )
    if wrong:
        fix = "wait for the hourly job; if this lasts, its log says why it fails"
        yield f"cost tags are missing or wrong on {shorten(', '.join(wrong), 300)}", fix


def role(record: Record, integration: Mapping[str, Any]) -> Problems:
    """`integration` is what STATUS says of it."""
    iam, name = aws.client("iam"), integration["role_arn"].rpartition("/")[2]
    answer = aws.unless_missing(lambda: iam.get_role(RoleName=name), "NoSuchEntity")
    restore = f"restore it as the template of the stack {record.stack.name} has it; `cdk drift` shows the difference"
    if answer is None:
        yield f"the role {name}, which Snowflake assumes, does not exist", restore
        return
    user, external_id = integration["iam_user_arn"], integration["external_id"]
    trusts = _allows(answer["Role"]["AssumeRolePolicyDocument"])
    fitting = [statement for statement in trusts if _trusts_only(statement, user, external_id)]
    if not fitting or len(fitting) < len(trusts):
        trust = {
            "Effect": "Allow",
            "Principal": {"AWS": user},
            "Action": "sts:AssumeRole",
            "Condition": {"StringEquals": {"sts:ExternalId": external_id}},
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        what = "trusts more than" if fitting else "does not trust exactly"
        problem = f"the role {name} {what} Snowflake's user {user} with the integration's external id"
        yield problem, f"set its trust policy to {policy}" if user and external_id else restore
    if missing := _missing_actions(record, name):
        yield f"the role {name} has no inline policy that allows {', '.join(missing)}", restore


def lake(record: Record, integration: Mapping[str, Any]) -> Problems:
    dataset, settings = record.declaration.dataset, record.declaration.snowflake
    as_caller = lake_formation.LakeFormation(None)
    account = as_caller.account(dataset.bucket_arn)
    for problem in lake_setup.problems(account, None):
        yield problem, "restore that in Lake Formation, or deploy depot.LakeFormationSetup if the account has none"
    needed = lake_formation.permissions(Access.WRITE if settings and settings.writable else Access.READ)
    for kind, held in as_caller.held(integration["role_arn"], dataset.bucket, dataset.namespace).items():
        if "ALL" not in held and (missing := sorted(needed[kind] - held)):
            _require_admin(account)
            target = "the namespace" if kind == "Database" else "all tables of the namespace"
            problem = f'{integration["role_arn"]} lacks {", ".join(missing)} on {target} "{dataset.namespace}"'
            yield problem, "deploy a change to the dataset's Snowflake settings, which grants it again"


def orphaned_pins(records: list[Record], environment: str | None) -> Problems:
    in_use = {state.pin_name(r.declaration.dataset.environment, r.declaration.dataset.alias) for r in records}
    for name, found in ssm.pins(environment).items():
        if name in in_use:
            continue
        fix = f"run `aws ssm delete-parameter --name {name}`"
        if isinstance(found, DepotError):
            yield f"the pin {name} is damaged, and belongs to no dataset", fix
        elif not any(cloudformation.stack_exists(holder.stack_id) for holder in found.holders):
            yield f'the pin of "{found.alias}" is held by no stack that exists', fix
        else:
            yield (
                f'the pin of "{found.alias}" has no record, so the scheduled jobs pass that dataset by',
                f"unless a deploy is running, deploy a change to the dataset's tags or tables; if it is gone, {fix}",
            )


def _require_admin(account: lake_setup.Account) -> None:
    """Lake Formation leaves out of a listing what the caller may not see, so only an admin can tell that it is gone."""
    caller = aws.retry(aws.client("sts").get_caller_identity)["Arn"]
    admins = [*account.admins, *(a["DataLakePrincipalIdentifier"] for a in account.settings.get("ReadOnlyAdmins", []))]
    # A session's ARN has its role's name, and not its path.
    role_name = caller.split("/")[1] if ":assumed-role/" in caller else None
    if not any(arn == caller or (":role/" in arn and arn.rpartition("/")[2] == role_name) for arn in admins):
        problem = f"the role's grants are missing or hidden from {caller}, which is no data lake admin"
        raise DepotError("Lake Formation", problem, fix="run this as a data lake admin; a read-only one is enough")


def _missing_actions(record: Record, role_name: str) -> list[str]:
    iam, settings = aws.client("iam"), record.declaration.snowflake
    allowed = []
    for policy in aws.retry(lambda: iam.list_role_policies(RoleName=role_name))["PolicyNames"]:
        document = iam.get_role_policy(RoleName=role_name, PolicyName=policy)["PolicyDocument"]
        allowed += [action.lower() for statement in _allows(document) for action in _list(statement.get("Action"))]
    if settings and settings.catalog_api is CatalogApi.AWS_GLUE:
        needed = ("glue:GetTable", "glue:GetTables", "lakeformation:GetDataAccess")
    else:
        needed = ("s3tables:ListTables", "s3tables:GetTableMetadataLocation", "s3tables:GetTableData")
    return [action for action in needed if not any(fnmatchcase(action.lower(), pattern) for pattern in allowed)]


def _trusts_only(statement: Mapping[str, Any], user: str | None, external_id: str | None) -> bool:
    principal = statement.get("Principal")
    users = _list(principal.get("AWS")) if isinstance(principal, dict) and len(principal) == 1 else []
    ids = _list(statement.get("Condition", {}).get("StringEquals", {}).get("sts:ExternalId"))
    # Not every Snowflake account is known to show the external id.
    return len(users) == len(ids) == 1 and user in (None, users[0]) and external_id in (None, ids[0])


def _allows(document: Mapping[str, Any]) -> list[Any]:
    return [statement for statement in _list(document.get("Statement")) if statement.get("Effect") == "Allow"]


def _list(value: Any) -> list[Any]:
    """IAM writes a list of one as the item itself."""
    return value if isinstance(value, list) else [] if value is None else [value]
