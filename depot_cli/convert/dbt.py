"""Reads the models, seeds, snapshots and sources of a dbt schema.yml."""

from depot_cli.convert import documents, sql_types
from depot_cli.convert.documents import Document
from depot_cli.convert.draft import Draft, Lacking
from depot_cli.notes import Notes
from depot_core import validate
from depot_core.tables.types import Field

SECTIONS = {"models", "seeds", "snapshots", "sources"}

_UNTYPED = Lacking("data_type", problem="is missing", advice="give it a data_type in the file, or write its type")


def read(document: Document, file: str, dialect: str | None, notes: Notes) -> list[Draft]:
    tables = []
    for key in (key for key in document if key in SECTIONS):
        for entry in documents.entries(document, key, file):
            if key == "sources":
                tables += [(documents.name(entry, file), table) for table in documents.entries(entry, "tables", file)]
            else:
                tables.append(("", entry))
    return [_table(table, schema, file, dialect, notes) for schema, table in tables]


def _table(table: Document, schema: str, file: str, dialect: str | None, notes: Notes) -> Draft:
    config = documents.section(table, "config", file)
    stored = documents.text(table, "identifier") or documents.text(config, "alias")
    draft = Draft(stored if stored and not _is_jinja(stored) else documents.name(table, file), schema=schema)
    where = f"{file}, {draft.label}"

    def description(entry: Document) -> str | None:
        if _is_jinja(text := documents.text(entry, "description") or ""):
            notes.tell(draft.label, f"the description of {validate.show(entry.get('name'))} is Jinja, and is not kept")
            return None
        return text or None

    def constrained(kind: str, column: Document) -> bool:
        return any(each.get("type") == kind for each in documents.entries(column, "constraints", where)) or any(
            each.get("type") == kind and column["name"] in validate.sequence(each.get("columns") or [], where)
            for each in documents.entries(table, "constraints", where)
        )

    draft.description = description(table)
    seeded = documents.section(config, "column_types", where)
    for column in documents.entries(table, "columns", where):
        name = documents.name(column, where)
        spelling = documents.text(column, "data_type") or documents.text(seeded, name)
        # A not_null test with settings may only warn, or cover only some rows.
        tested = "not_null" in validate.sequence(column.get("data_tests") or column.get("tests") or [], where)
        draft.key += [name] * constrained("primary_key", column)
        required = tested or constrained("not_null", column) or name in draft.key
        type_ = sql_types.parse(spelling, dialect) if spelling else _UNTYPED
        draft.columns.append(Field(name, type_, required, description(column)))
    by = config.get("partition_by") or config.get("partitioned_by") or []
    if isinstance(by, dict):  # BigQuery's form.
        by = f"{'range' if 'range' in by else by.get('granularity', 'day')}({by.get('field')})"
    draft.partition_by = [*map(str, by if isinstance(by, list) else [by])]
    if table.get("versions"):
        notes.tell(draft.label, "it has the model's own columns, without what its versions add or exclude")
    return draft


def _is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text
