"""What a package may ask of S3 Tables, and not of the Glue catalog."""

from collections.abc import Iterator, Sequence

from depot_core import names
from depot_core.tables.folders import overlap
from depot_core.tables.spec import TableSpec

_NO_MOVE = "its files would stay in the other dataset's folder, where that dataset's grants reach them"
_COPY = "declare a new table, copy the rows with an engine, and then retire the old table"


def problems(tables: Sequence[TableSpec], released: Sequence[str], namespace: str) -> Iterator[tuple[str, str]]:
    """Each comes with its fix."""
    for name in released:
        yield f'the table "{name}" cannot be released on an S3Location, since {_NO_MOVE}', _COPY
    taken = {f"{names.SNOWFLAKE_FOLDER}/": "the folder of the tables that Snowflake creates"}
    for spec in tables:
        table, upkeep = f'the table "{spec.name}"', spec.maintenance
        if (spec.renamed_from or "").rpartition(".")[0] not in ("", namespace):
            yield f"{table} cannot come from another namespace on an S3Location, since {_NO_MOVE}", _COPY
        if (hours := upkeep.max_snapshot_age_hours) and hours % 24:
            problem = f"{table} keeps snapshots for {hours} hours, and Glue counts whole days"
            yield problem, f"set max_snapshot_age_hours={hours + -hours % 24}"
        if size := upkeep.target_file_size_mb:
            fix = f'set the property "write.target-file-size-bytes" to {size * 2**20} in its place'
            yield f"{table} has target_file_size_mb, for which Glue's compaction has no setting", fix
        if upkeep.compaction_strategy == "auto":
            yield f'{table} has the compaction_strategy "auto", which Glue lacks', "leave it out, or choose another"
        if spec.base_location:
            folder = f"{spec.base_location}/"
            for what in (what for other, what in taken.items() if overlap(other, folder)):
                yield (
                    f'the base_location "{spec.base_location}" of {table} overlaps {what}',
                    "give it a folder of its own",
                )
            taken[folder] = f'that of "{spec.name}"'
