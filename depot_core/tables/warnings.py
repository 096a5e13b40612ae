"""Types and settings that are valid Iceberg, but shut out an engine or stop S3 Tables' maintenance."""

from collections.abc import Iterator, Sequence

from depot_core.tables.spec import WRITE_MODE_PROPERTIES, TableSpec
from depot_core.tables.types import Field, walk

_TYPES = {
    "fixed": "Athena cannot use it and S3 Tables does not compact the table. Use binary",
    "time": "neither Spark nor Athena supports it. Use a string or a timestamp",
    "uuid": "it is not among the types that Athena supports. Use a string",
}
_RETENTION_PROPERTIES = {
    "history.expire.max-snapshot-age-ms": "max_snapshot_age_hours",
    "history.expire.min-snapshots-to-keep": "min_snapshots_to_keep",
}


def engine_warnings(spec: TableSpec) -> list[tuple[str, str]]:
    """Each warning's id, by which users acknowledge it, and its message. No id occurs twice."""
    return [(f"depot:table:{name}", f'Table "{spec.name}" {message}.') for name, message in _findings(spec)]


def _findings(spec: TableSpec) -> Iterator[tuple[str, str]]:
    properties = {key: value.lower() for key, value in spec.iceberg_properties.items()}
    for kind, consequence in _TYPES.items():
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
    if spec.sort_by:
        yield "sortOrder", "has a sort order: DuckDB refuses INSERT without SET unsafe_iceberg_ignore_sort_order=true"
    if any(properties.get(key) == "copy-on-write" for key in WRITE_MODE_PROPERTIES):
        yield "copyOnWrite", "is copy-on-write: DuckDB refuses to delete or update its rows"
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
