"""The tables resource's rules: who may declare a dataset, and what its removal may drop."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import Declaration, Identity, NamespaceManagement, Removal, TablesProperties
from depot_runtime.core.state import Record, StackId, delete_command, record_name


class Drop(Enum):
    NOTHING = auto()
    UNUSED = auto()
    """Tables that Depot made and nobody wrote to."""
    EVERYTHING = auto()


def physical_id(dataset: Identity) -> str:
    return f"depot-tables:1:{dataset.dataset_id}"


def check_bucket(dataset: Identity, stack: StackId) -> None:
    """Synth cannot tell in an environment-agnostic stack."""
    if dataset.bucket_arn != f"arn:{stack.partition}:s3tables:{stack.region}:{stack.account}:bucket/{dataset.bucket}":
        problem = f"{dataset.bucket_arn} is not in the stack's account and region, {stack.account} and {stack.region}"
        raise DepotError(dataset.label, problem, fix="deploy the stack where the bucket is")


def check_switch(want: TablesProperties, deployed: Iterable[Declaration]) -> None:
    """Refuses a switch to EXTERNAL whose cleanup would delete what is still wanted. `deployed` is of the same stack."""
    new = want.declaration.dataset
    for old in deployed:
        if old.removal is not Removal.DESTROY or old.dataset.dataset_id in want.namesakes:
            continue
        if (old.dataset.bucket, old.dataset.namespace) == (new.bucket, new.namespace):
            raise DepotError(
                new.label,
                f'namespace "{new.namespace}" is deployed under DESTROY, so the switch to EXTERNAL would delete it',
                fix="deploy it as MANAGED with removal_policy=RemovalPolicy.RETAIN first, then switch",
            )
        same_alias = names.alias_key(old.dataset.alias) == names.alias_key(new.alias)
        if old.auto_delete_tables and (same_alias or old.path == want.declaration.path):
            raise DepotError(
                new.label,
                f'the switch to EXTERNAL "{new.namespace}" would drop every table in "{old.dataset.namespace}"',
                fix="deploy it as MANAGED without auto_delete_tables first, then switch",
            )


def owned_elsewhere(dataset: Identity, record: Record) -> DepotError:
    name = record_name(dataset.environment, dataset.dataset_id)
    return DepotError(
        dataset.label,
        f'stack {record.stack.name} already declares namespace "{dataset.namespace}" of "{dataset.bucket}" in '
        f'environment "{dataset.environment}"',
        fix=f"remove it from {record.stack.name} under RETAIN and deploy that first, then declare it here as EXTERNAL. "
        f"If that stack no longer declares it, run {delete_command(name)}",
    )


def namespace_missing(declaration: Declaration) -> DepotError:
    dataset = declaration.dataset
    create = f"aws s3tables create-namespace --table-bucket-arn {dataset.bucket_arn} --namespace {dataset.namespace}"
    external = declaration.management is NamespaceManagement.EXTERNAL
    return DepotError(
        dataset.label,
        f'namespace "{dataset.namespace}" does not exist in table bucket "{dataset.bucket}"',
        fix=f"correct namespace_name, use MANAGED, or run: {create}" if external else f"make it again: {create}",
    )


def to_drop(declared: Declaration, record: Record | None, *, rolling_back: bool) -> Drop:
    """What a Delete drops. Data goes only when the template and the stored record both say so."""
    if declared.removal is Removal.DESTROY:
        agreed = record is not None and record.declaration.auto_delete_tables
        return Drop.EVERYTHING if declared.auto_delete_tables and agreed else Drop.UNUSED
    # Under RETAIN too: a retry has to delete the namespace that the failed deploy made, and tables would stop that.
    if declared.management is NamespaceManagement.MANAGED and rolling_back:
        return Drop.UNUSED
    return Drop.NOTHING


def not_empty(dataset: Identity, tables: Sequence[str]) -> DepotError:
    return DepotError(
        dataset.label,
        f'namespace "{dataset.namespace}" is to be deleted, but holds {len(tables)} table(s) that may have data: '
        + shorten(", ".join(tables), 400),
        fix="move or drop those tables and delete the stack again, or keep them with `aws cloudformation delete-stack "
        f"--retain-resources DepotTables{dataset.dataset_id}`, and likewise for the namespace and bucket",
    )
