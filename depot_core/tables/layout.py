"""How a table lays out its rows: partition expressions such as `day(placed_at)`, and sort keys such as `id desc`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from depot_core import validate
from depot_core.errors import DepotError, suggest
from depot_core.tables.types import MAX_INT, PRIMITIVE_KINDS, Field, walk

MAX_TERMS = 32

_TIMESTAMPS = frozenset({"timestamp", "timestamptz", "timestamp_ns", "timestamptz_ns"})
_DATES = _TIMESTAMPS | {"date"}
_TRUNCATABLE = frozenset({"int", "long", "decimal", "string", "binary"})
_TIME_TRANSFORMS = {"year": _DATES, "month": _DATES, "day": _DATES, "hour": _TIMESTAMPS}
_SIZED_TRANSFORMS = {"bucket": _TRUNCATABLE | _DATES | {"time", "uuid", "fixed"}, "truncate": _TRUNCATABLE}
_SOURCE_KINDS = {
    "identity": PRIMITIVE_KINDS - {"geometry", "geography", "unknown"},
    **_TIME_TRANSFORMS,
    **_SIZED_TRANSFORMS,
}
_EXAMPLES = "region, day(placed_at), bucket(16, id) or truncate(4, name)"


@dataclass(frozen=True)
class Term:
    """A column, or a transform of one."""

    column: str
    transform: str = "identity"
    size: int | None = None
    """The number of buckets, or the width to truncate to."""

    def __str__(self) -> str:
        if self.transform == "identity":
            return self.column
        return (
            f"{self.transform}({self.column})" if self.size is None else f"{self.transform}({self.size},{self.column})"
        )

    @property
    def partition_name(self) -> str:
        """What its partition field is called. The size is in it, because a new size needs a field of a new name."""
        if self.transform == "identity":
            return self.column
        return f"{self.column.replace('.', '_')}_{self.transform}" + ("" if self.size is None else f"_{self.size}")


@dataclass(frozen=True)
class SortKey:
    term: Term
    descending: bool = False
    nulls_first: bool = True

    def __str__(self) -> str:
        # Nulls count as the smallest value unless the key says otherwise, as in Iceberg and Spark.
        nulls = "" if self.nulls_first != self.descending else " nulls first" if self.nulls_first else " nulls last"
        return f"{self.term}{' desc' if self.descending else ''}{nulls}"


def parse_partitioning(expressions: object, columns: Sequence[Field], where: str) -> tuple[Term, ...]:
    sources = _sources(columns)
    seen: dict[Term, Term] = {}
    with validate.collecting() as at:
        for expression in validate.sequence(expressions, where, MAX_TERMS):
            with at():
                term = _term(_tidy(expression, where), sources, where)
                slot = Term(term.column, "time") if term.transform in _TIME_TRANSFORMS else term
                if slot in seen:
                    raise DepotError(
                        where, f"{seen[slot]} and {term} divide the rows the same way", fix="keep only one of them"
                    )
                seen[slot] = term
    return tuple(seen.values())


def parse_sort_order(expressions: object, columns: Sequence[Field], where: str) -> tuple[SortKey, ...]:
    sources = _sources(columns)
    keys: dict[Term, SortKey] = {}
    with validate.collecting() as at:
        for expression in validate.sequence(expressions, where, MAX_TERMS):
            with at():
                text, nulls = _split_suffix(_tidy(expression, where), "nulls first", "nulls last")
                text, direction = _split_suffix(text, "asc", "desc")
                term = _term(text, sources, where)
                if term in keys:
                    raise DepotError(where, f"it sorts by {term} twice", fix="keep only one of them")
                descending = direction == "desc"
                keys[term] = SortKey(term, descending, nulls == "nulls first" if nulls else not descending)
    return tuple(keys.values())


def _sources(columns: Sequence[Field]) -> dict[str, Field]:
    # What is inside a list or a map has many values to a row, so it cannot place the row.
    return dict(walk(columns, into=frozenset({"struct"})))


def _tidy(expression: object, where: str) -> str:
    return " ".join(validate.text(expression, where).lower().split())


def _split_suffix(text: str, *suffixes: str) -> tuple[str, str | None]:
    for suffix in suffixes:
        if text.endswith(f" {suffix}"):
            return text.removesuffix(f" {suffix}"), suffix
    return text, None


def _term(text: str, sources: Mapping[str, Field], where: str) -> Term:
    if re.fullmatch(r"[\w.]+", text):
        term = Term(text)
    elif call := re.fullmatch(r"(\w+) ?\(([\w., ]+)\)", text):
        term = _call(call[1], [argument.strip() for argument in call[2].split(",")], text, where)
    else:
        raise DepotError(
            where,
            f"{validate.show(text)} is neither a column nor a transform of one",
            fix=f"write one like {_EXAMPLES}; in YAML, quote one that has a comma",
        )
    if term.column not in sources:
        problem = f"{validate.show(term.column)} is not a column of this table, or a field of one of its structs"
        raise DepotError(where, problem, fix=suggest(term.column, sources))
    kind = sources[term.column].type.kind
    if kind not in _SOURCE_KINDS[term.transform]:
        raise DepotError(
            where,
            f"{term} cannot be used, because {term.column} is of type {kind}",
            fix=f"use a column of type {', '.join(sorted(_SOURCE_KINDS[term.transform]))}",
        )
    return term


def _call(function: str, arguments: list[str], text: str, where: str) -> Term:
    transform = function.removesuffix("s")  # Spark writes days(...).
    if transform not in _SOURCE_KINDS:
        raise DepotError(
            where, f"{validate.show(function)} is not a transform", fix=f"use one of {', '.join(_SOURCE_KINDS)}"
        )
    if transform not in _SIZED_TRANSFORMS and len(arguments) == 1:
        return Term(arguments[0], transform)
    if transform in _SIZED_TRANSFORMS and len(arguments) == 2:
        # Spark and Athena put the number first, and Trino last.
        for size, column in (arguments, arguments[::-1]):
            if re.fullmatch("[0-9]{1,10}", size):
                return Term(
                    column, transform, validate.integer(int(size), f"{where}, {validate.show(text)}", 1, MAX_INT)
                )
    raise DepotError(where, f"{validate.show(text)} has the wrong arguments", fix=f"write it like {_EXAMPLES}")


def parse_identifier(declared: object, where: str, columns: Sequence[Field]) -> tuple[str, ...]:
    """The fields whose values together tell the rows apart."""
    paths = sorted({validate.text(each, where) for each in validate.sequence(declared, where, MAX_TERMS)})
    fields = dict(walk(columns, into=frozenset({"struct"})))
    for path in paths:
        if path not in fields:
            problem = f"{validate.show(path)} is not a column of this table, or a field of one of its structs"
            raise DepotError(where, problem, fix=suggest(path, fields))
        if fields[path].type.kind not in _SOURCE_KINDS["identity"] - {"float", "double"}:
            problem = f'"{path}" is {fields[path].type}, which Iceberg does not allow in an identifier'
            raise DepotError(where, problem, fix="use other columns")
        if not is_always_present(columns, path):
            problem = f'"{path}" can be null, which Iceberg does not allow in an identifier'
            raise DepotError(where, problem, fix="put a ! after its type, and after that of each struct around it")
    return tuple(paths)


def is_always_present(columns: Sequence[Field], path: str) -> bool:
    return all(part.required for each, part in walk(columns) if f"{path}.".startswith(f"{each}."))
