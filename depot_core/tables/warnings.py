"""Types and settings that are valid Iceberg, but that an engine or S3 Tables' maintenance cannot take."""

from collections.abc import Iterator, Sequence

from depot_core.tables.spec import WRITE_MODE_PROPERTIES, TableSpec
from depot_core.tables.types import FORMAT_3_KINDS, Field, Type, walk

_TYPES = {
    "fixed": "Athena cannot use it and S3 Tables does not compact the table. Use binary",
    "time": "neither Spark nor Athena supports it. Use a string or a timestamp",
    "timestamp": (
        "it has no time zone, but Spark's TIMESTAMP has one, so Spark jobs in two zones store one instant as two "
        "values. Use timestamptz for an instant, because a column's type cannot be changed later"
    ),
    "uuid": "it is not among the types that Athena supports. Use a string",
}
_DIGITS_IN_A_LONG = 18
"""Parquet stores a decimal with more digits as bytes."""
_NOT_FOR_TRINO = {("bucket", "fixed"), ("truncate", "binary")}
_RETENTION_PROPERTIES = {
    "history.expire.max-snapshot-age-ms": "max_snapshot_age_hours",
    "history.expire.min-snapshots-to-keep": "min_snapshots_to_keep",
}


def engine_warnings(spec: TableSpec, *, on_s3_tables: bool = True) -> list[tuple[str, str]]:
    """Each warning's id, by which users acknowledge it, and its message. No id occurs twice."""
    found = _findings(spec, on_s3_tables)
    return [(f"depot:table:{name}", f'Table "{spec.name}" {message}.') for name, message in found]


def widening_warning(old: Type, new: Type) -> str | None:
    """What a plan says beside a wider type. Synth cannot say it, because only the live table shows the old type."""
    outgrows_long = old.kind == "decimal" and old.parameters[0] <= _DIGITS_IN_A_LONG < new.parameters[0]
    if old.kind == "float" or outgrows_long:
        return "Until the old rows are rewritten, a filter on this column fails in Trino 434, and may fail in Athena"
    return None


def _findings(spec: TableSpec, on_s3_tables: bool) -> Iterator[tuple[str, str]]:
    properties = {key: value.lower() for key, value in spec.iceberg_properties.items()}
    for kind, consequence in (
        _TYPES if on_s3_tables else _TYPES | {"fixed": "Athena cannot use it. Use binary"}
    ).items():
        if paths := [path for path, field in walk(spec.columns) if field.type.kind == kind]:
            yield f"{kind}Type", f"has the type {kind} in {', '.join(paths)}: {consequence}"
    if paths := list(_required_in_absent(spec.columns, may_be_absent=False)):
        consequence = "DuckDB refuses a row in which the list or struct around it is null or empty. Leave out the !"
        yield "requiredNested", f"requires {', '.join(paths)}: {consequence}"
    if spec.format_version == 3:
        consequence = (
            "Athena cannot read it, and PyIceberg cannot write to it. Snowflake cannot read it in a government region, "
            "and stops refreshing a table in a standard database that is raised from format 2"
        )
        yield "formatVersion3", f"is in format 3, for good: {consequence}"
    kinds = {path: field.type.kind for path, field in walk(spec.columns)}
    if found := [f"{path} ({kind})" for path, kind in kinds.items() if kind in FORMAT_3_KINDS]:
        consequence = "Spark 3.5 cannot use the table at all, not even its other columns. Use a type of format 2"
        yield "format3Type", f"has a type that is new in format 3 in {', '.join(found)}: {consequence}"
    if terms := [t for t in spec.partition_by if "." in t.column or (t.transform, kinds[t.column]) in _NOT_FOR_TRINO]:
        consequence = "Trino 434 cannot write to it. If Trino must, partition by another column, outside any struct"
        yield "trinoPartitioning", f"is partitioned by {', '.join(map(str, terms))}: {consequence}"
    if spec.sort_by:
        yield "sortOrder", "has a sort order: DuckDB refuses INSERT without SET unsafe_iceberg_ignore_sort_order=true"
    if any(properties.get(key) == "copy-on-write" for key in WRITE_MODE_PROPERTIES):
        yield "copyOnWrite", "is copy-on-write: DuckDB refuses to delete or update its rows"
    if not on_s3_tables:
        return
    if (codec := properties.get("write.parquet.compression-codec")) in ("brotli", "lz4"):
        yield "compression", f"is compressed with {codec}: S3 Tables does not compact it. Use zstd"
    if retention := [key for key in _RETENTION_PROPERTIES if key in properties]:
        instead = " and ".join(_RETENTION_PROPERTIES[key] for key in retention)
        yield "snapshotRetention", f"sets {' and '.join(retention)}: S3 Tables stops expiring snapshots. Use {instead}"


def _required_in_absent(fields: Sequence[Field], *, may_be_absent: bool) -> Iterator[str]:
    for field in fields:
        if field.required and may_be_absent:
            yield field.name
        if field.type.kind != "map":
            absent = may_be_absent or not field.required or field.type.kind == "list"
            yield from (f"{field.name}.{path}" for path in _required_in_absent(field.type.fields, may_be_absent=absent))
