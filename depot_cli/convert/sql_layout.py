"""Reads the partitioning and the properties of a CREATE TABLE statement."""

from sqlglot import exp

from depot_cli.convert.draft import Draft
from depot_cli.convert.sql_types import Types
from depot_cli.notes import Notes
from depot_core.errors import shorten

_TRANSFORMS = {"date": "day", "date_hour": "hour"} | {
    f"{unit}{plural}": unit for unit in ("year", "month", "day", "hour") for plural in ("", "s")
}
_KEPT = ("comment", "description", "partitioning", "sorted_by")


def apply(option: exp.Expr, draft: Draft, types: Types, notes: Notes) -> None:
    """`option` is any clause after the columns."""
    parts: list[exp.Expr] = []
    if isinstance(option, exp.PartitionedByProperty):
        listed = isinstance(option.this, exp.Schema | exp.Tuple | exp.Array)
        parts = option.this.expressions if listed else [option.this]
    elif isinstance(option, exp.ClusteredByProperty):
        notes.tell(draft.label, "its CLUSTERED BY is not kept, because Iceberg's bucket() divides rows in another way")
    elif type(option) is exp.Property and option.name.lower() == "partitioning":
        parts = option.args["value"].expressions
    elif type(option) is exp.Property and option.name.lower() == "sorted_by":
        draft.sort_by = [key.name.replace('"', "") for key in option.args["value"].expressions]
    for part in parts:
        # Hive declares a partition column here, and not among the others.
        if isinstance(part, exp.ColumnDef) and part.kind:
            draft.columns.append(types.field(part))
        if term := _term(part):
            draft.partition_by.append(term)
        else:
            notes.tell(draft.label, f"its partitioning by {shorten(part.sql())} has no Iceberg form, and is not kept")


def note_properties(options: exp.Expr, draft: Draft, notes: Notes) -> None:
    names = [
        each.this.sql() if isinstance(each.this, exp.Dot) else each.name
        for each in options.expressions
        if type(each) is exp.Property
    ]
    if lost := ", ".join(name for name in names if name.lower() not in _KEPT):
        notes.tell(draft.label, f"these properties are not kept: {lost}. Add any that Iceberg needs under properties")


def copy(like: exp.LikeProperty, parent: Draft, draft: Draft, grammar: str) -> None:
    """Takes what LIKE copies besides the columns. Among the columns, it takes only what it is told to include."""
    included = {each.text("value").upper() for each in like.expressions if each.name.upper() == "INCLUDING"}
    if isinstance(like.parent, exp.Properties) or "PROPERTIES" in included:
        draft.partition_by = draft.partition_by or [*parent.partition_by]
        draft.sort_by = draft.sort_by or [*parent.sort_by]
    if grammar in ("mysql", "snowflake") or included & {"ALL", "INDEXES"}:
        draft.key = draft.key or [*parent.key]


def _term(part: exp.Expr) -> str | None:
    if isinstance(part, exp.Identifier | exp.ColumnDef | exp.Literal):
        return part.name.replace('"', "")
    if isinstance(part, exp.Dot):
        return ".".join(name.name for name in part.flatten())
    columns = [".".join(name.name for name in column.parts) for column in part.find_all(exp.Column)]
    if len(columns) != 1:
        return None
    match part:
        case exp.Column():
            return columns[0]
        case exp.PartitionedByBucket() | exp.PartitionByTruncate():
            transform = "bucket" if isinstance(part, exp.PartitionedByBucket) else "truncate"
            return f"{transform}({part.expression.name},{columns[0]})"
        case exp.DateTrunc() | exp.TimestampTrunc() | exp.DatetimeTrunc():
            function = part.text("unit")
        case _:
            function = part.name if isinstance(part, exp.Anonymous) else part.key
    return f"{_TRANSFORMS[function.lower()]}({columns[0]})" if function.lower() in _TRANSFORMS else None
