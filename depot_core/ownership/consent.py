"""Whether a dataset may take a table out of another namespace."""

from collections.abc import Collection, Iterable

from depot_core.errors import Code, DepotError
from depot_core.steps import Refusal
from depot_core.stored.properties import Identity
from depot_core.stored.records import Record, StackId
from depot_core.tables import retired


def check(
    dataset: Identity, stack: StackId, offered: Collection[str], records: Iterable[Record], source: str
) -> Refusal | None:
    """`source` is "namespace.table". Every deployed dataset that declares that namespace has to release the table.

    The two resources of one stack deploy in any order, so there the template's word counts, which is in `offered`.
    """
    namespace, _, table = source.partition(".")
    for record in records:
        owner = record.declaration.dataset
        is_released = table in (record.declaration.released or ()) or (record.stack == stack and source in offered)
        if namespace == retired.namespace(owner.dataset_id) and owner.dataset_id != dataset.dataset_id:
            fix = "declare it again in that dataset's package, and release it from there in a later deploy"
        elif is_released or (owner.bucket, owner.namespace) != (dataset.bucket, namespace):
            continue
        else:
            fix = f'in that dataset\'s package, move "{table}" from tables to released_tables'
            fix += f", and deploy the stack {record.stack.name} first" * (record.stack != stack)
        problem = f'the table "{source}" belongs to the dataset "{owner.alias}", which has not released it'
        return Refusal(
            "not-released", "tables", source, DepotError(dataset.label, problem, fix=fix, code=Code.NOT_OURS)
        )
    return None
