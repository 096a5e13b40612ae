"""Which differences between a lock and an app put data at risk."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from depot_cli.lock import Entry
from depot_runtime.core import names
from depot_runtime.core.payloads import Removal
from depot_runtime.core.tables.evolution import breaking_changes

Key = Callable[[Entry], Hashable]


@dataclass(frozen=True)
class Finding:
    kind: str
    dataset: str
    stack: str
    problem: str
    fix: str


def findings(locked: Sequence[Entry], declared: Sequence[Entry]) -> list[Finding]:
    successors = _pair(locked, declared)
    found: list[tuple[Entry, str, str, str]] = []
    for index, old in enumerate(locked):
        new = declared[successors[index]] if index in successors else None
        found += [(old, *finding) for finding in (_compare(old, new) if new else [_removal(old)])]
    found += _reuses(locked, declared, successors)
    return [Finding(kind, entry.alias, entry.stack, problem, fix) for entry, kind, problem, fix in found]


def _place(entry: Entry) -> Hashable:
    return entry.bucket, entry.namespace


def _alias(entry: Entry) -> Hashable:
    return entry.environment, names.alias_key(entry.alias)


def _pair(locked: Sequence[Entry], declared: Sequence[Entry]) -> dict[int, int]:
    """Which declared dataset each locked one has become, by index. The surest likeness is tried first."""
    in_stack: list[Key] = [
        lambda e: (e.environment, _place(e)),
        lambda e: e.path,
        _alias,
        _place,
        lambda e: names.alias_key(e.alias),
    ]
    # Stacks in two accounts may share a name, so the construct path decides between them where it can.
    passes: list[tuple[Key, Key]] = [
        *((lambda e: (e.stack, e.stack_name), key) for key in in_stack),
        *((lambda e: (e.stage, e.stack_name), key) for key in in_stack),
        (lambda e: e.stage, in_stack[0]),
        (lambda e: e.stage, _alias),
        (lambda e: e.stack_name, in_stack[0]),
        (lambda e: None, in_stack[0]),
    ]
    successors: dict[int, int] = {}
    for scope, key in passes:
        taken, free = set(successors.values()), defaultdict(list)
        for index, new in enumerate(declared):
            if index not in taken:
                free[scope(new), key(new)].append(index)
        for index, old in enumerate(locked):
            if index not in successors and (candidates := free[scope(old), key(old)]):
                successors[index] = candidates.pop(0)
    return successors


def _compare(old: Entry, new: Entry) -> Iterator[tuple[str, str, str]]:
    same_place = _place(old) == _place(new)
    if old.stack_name != new.stack_name:
        yield (
            "move",
            f"it moves from the stack {old.stack_name} to {new.stack_name}",
            "keep it in its stack; or deploy its removal under RETAIN, then add it to the other stack as EXTERNAL",
        )
    if old.managed and not new.managed:
        yield from _release(old, same_place)
    else:
        yield from _renames(old, new)
    if new.managed and not old.managed and same_place:
        yield (
            "mode",
            f'it becomes MANAGED, but the namespace "{new.namespace}" exists, so creating it would fail',
            "keep it EXTERNAL",
        )
    if new.removal is Removal.DESTROY and old.removal is not Removal.DESTROY:
        yield "destroy", "its removal policy becomes DESTROY", "keep RETAIN, unless the namespace may be deleted"
    if new.auto_delete_tables and not old.auto_delete_tables:
        yield "destroy", "auto_delete_tables is turned on", "leave it off, unless every table may be dropped with it"
    if same_place and old.tables != new.tables:
        for error in breaking_changes(old.specs(), new.specs()):
            yield "schema", f"{error.where}: {error.problem}", error.fix


def _renames(old: Entry, new: Entry) -> Iterator[tuple[str, str, str]]:
    way_out = ", or switch to EXTERNAL" if old.managed else ", unless the change is meant"
    if old.namespace != new.namespace:
        problem = f'its namespace changes from "{old.namespace}" to "{new.namespace}", and the tables stay behind'
        yield "rename", problem, f'set namespace_name="{old.namespace}"{way_out}'
    if old.environment != new.environment:
        problem = f'its environment changes from "{old.environment}" to "{new.environment}"'
        yield "rename", problem, f'keep the environment name "{old.environment}"{way_out}'
    if old.bucket != new.bucket:
        problem = f'its table bucket changes from "{old.bucket}" to "{new.bucket}", and the tables stay behind'
        yield "move", problem, f'keep the table bucket "{old.bucket}"{way_out}'


def _release(old: Entry, same_place: bool) -> Iterator[tuple[str, str, str]]:
    """A switch from MANAGED to EXTERNAL, as the deploy judges it."""
    if same_place and old.removal is Removal.DESTROY:
        problem = f'it becomes EXTERNAL under DESTROY, which would delete the namespace "{old.namespace}" that it uses'
        yield "mode", problem, "deploy it with RETAIN first, and switch in a later deploy"
    elif old.auto_delete_tables:
        problem = f'it becomes EXTERNAL under auto_delete_tables, which would drop every table in "{old.namespace}"'
        yield "mode", problem, "deploy it without auto_delete_tables first, and switch in a later deploy"


def _removal(old: Entry) -> tuple[str, str, str]:
    if old.auto_delete_tables:
        fate = "is deleted with every table in it"
    else:
        fate = "is deleted if it holds no data" if old.removal is Removal.DESTROY else "stays, with its tables"
    return (
        "removal",
        f'it is no longer declared. Its namespace "{old.namespace}" {fate}, and its grants and Snowflake objects go',
        f'declare it again with namespace_name="{old.namespace}", in the table bucket "{old.bucket}" and the '
        f'environment "{old.environment}", unless the removal is meant',
    )


def _reuses(
    locked: Sequence[Entry], declared: Sequence[Entry], successors: dict[int, int]
) -> Iterator[tuple[Entry, str, str, str]]:
    """The guard takes a dataset that gets another's alias or construct id in one deploy for a rename of that one."""
    before = {new: locked[old] for old, new in successors.items()}
    keys: dict[str, Key] = {"alias": lambda e: (e.stage, _alias(e)), "construct id": lambda e: (e.stack, e.path)}
    for what, key in keys.items():
        given_up = {
            key(locked[old]): locked[old]
            for old, new in successors.items()
            if locked[old].managed and key(locked[old]) != key(declared[new])
        }
        for index, entry in enumerate(declared):
            giver = given_up.get(key(entry))
            had_it = index in before and key(before[index]) == key(entry)
            if giver and entry.managed and not had_it and _place(giver) != _place(entry):
                problem = f'it takes the {what} that the dataset in the namespace "{giver.namespace}" gives up'
                yield entry, "rename", problem, f"free the {what} in one deploy, and use it again in a later one"
