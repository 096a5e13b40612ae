"""Reads the tables of a SQL script or a dump. Statements that shape no table are passed over.

It follows an ALTER TABLE that adds to a table, as a dump's do. It does not replay a history of renames and drops.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from depot_cli.convert import dialects, sql_layout, sql_statements, sql_types
from depot_cli.convert.dialects import Dialect
from depot_cli.convert.draft import Draft, Lacking, struct_of
from depot_cli.convert.sql_statements import Statement
from depot_cli.convert.sql_types import Types
from depot_cli.notes import Notes
from depot_core.errors import DepotError
from depot_core.tables.types import Field
from depot_core.validate import show

_DUMPS = {"postgres": "-- PostgreSQL database", "mysql": "-- MySQL dump"}
_CREATE = re.compile(
    r"CREATE ((?:(?!(?:AS|ON|FUNCTION|PROCEDURE|VIEW|PUBLICATION)\b)[A-Z]+ ){0,4}?)TABLE (?!FUNCTION )"
)
_TEMPORARY = re.compile(r"\b(TEMP|TEMPORARY|VOLATILE)\b")
# An ALTER TABLE without any of these changes nothing that a package holds.
_RESHAPES = re.compile(
    r" (PRIMARY KEY|NOT NULL|RENAME|MODIFY|CHANGE|TYPE|COMMENT|REPLACE COLUMNS|PARTITION FIELD"
    r"|CONVERT TO (CHARACTER SET|CHARSET) BINARY"
    r"|(ADD|DROP)(?! (CONSTRAINT|FOREIGN|UNIQUE|CHECK|INDEX|KEY|GENERATED|DEFAULT|PARTITION|IDENTITY)\b))\b"
)
_NAMES = re.compile(r"^ALTER TABLE (IF EXISTS )?(ONLY )?\S+( \. \S+)*|(?<= COLUMN) \S+| SET DEFAULT [^,]*")
_CONSTRAINT = re.compile(r" ADD CONSTRAINT \S+ (?!PRIMARY KEY|NOT NULL)(?!.* , (ADD|DROP|ALTER) )")


def read(text: str, file: str, dialect: str | None, notes: Notes) -> list[Draft]:
    dialect = dialect or next((name for name, header in _DUMPS.items() if header in text[:100]), None)
    script = _Script(dialects.named(dialect), notes)
    for statement in sql_statements.split(text, file, dialects.named(dialect)):
        try:
            script.run(statement)
        except DepotError as error:
            notes.leave_out(error.where, error.problem, error.fix)
    return list(script.tables.values())


class _Script:
    def __init__(self, dialect: Dialect, notes: Notes) -> None:
        self._dialect, self._notes = dialect, notes
        self._defined: dict[str, Field] = {}
        self._types = Types(dialect, self._defined)
        self._table_types: dict[str, Types] = {}
        self.tables: dict[tuple[str, str], Draft] = {}

    def run(self, statement: Statement) -> None:
        words = statement.words
        if (create := _CREATE.match(words)) and not _TEMPORARY.search(create[1]):
            self._create(statement)
        elif words.startswith(("CREATE DOMAIN ", "CREATE TYPE ")):
            with suppress(DepotError):  # The columns that use it are then listed.
                self._define(statement)
        elif words.startswith(("COMMENT ON TABLE ", "COMMENT ON COLUMN ")):
            self._comment(statement)
        elif words.startswith("DROP TABLE "):
            for table in statement.parse().find_all(exp.Table):
                self._remove(self._find(table.db, table.name))
        elif words.startswith("ALTER TABLE ") and " ATTACH PARTITION " in words:
            start = [token.text.upper() for token in statement.tokens].index("ATTACH") + 2
            names = [token.text for token in statement.tokens[start : start + 3]]
            schema, name = (names[0], names[2]) if names[1:2] == ["."] else ("", names[0])
            self._fold(self._find(schema, name))
        elif words.startswith("ALTER TABLE ") and re.search(r" SET (TBL)?PROPERTIES ", words):
            self._notes.tell(statement.where, "the properties that this ALTER TABLE sets are not kept")
        elif (
            words.startswith("ALTER TABLE ")
            and _RESHAPES.search(_NAMES.sub("", words))
            and not _CONSTRAINT.search(words)
        ):
            self._alter(statement)

    def _create(self, statement: Statement) -> None:
        try:
            create = statement.parse_table()
        except DepotError:
            # Engines have more storage options than sqlglot knows, and none of those matters here.
            head, tail = statement.cut_after_columns()
            create = head.parse_table()
            if re.search(r"\b(PARTITION|(COMMENT|INHERITS|TBLPROPERTIES|BINARY)\b)", tail.words):
                problem = (
                    "what follows the columns cannot be read, so its partitioning, comment or settings are missing"
                )
                self._notes.leave_out(tail.where, problem, "add it by hand, or check --dialect")
        table = create.this.this if isinstance(create.this, exp.Schema) else create.this
        draft = Draft(table.name, schema=table.db)
        if self._dialect.grammar == "hive" and not table.db:
            # Hive and Athena print `schema.table` in one pair of quotes.
            draft.schema, _, draft.name = table.name.rpartition(".")
        options = create.args.get("properties") or exp.Properties()
        if options.find(exp.TemporaryProperty):
            return
        if options.find(exp.PartitionedOfProperty):
            self._fold(draft)
            return
        iceberg = self._dialect.grammar == "snowflake" and options.find(exp.IcebergProperty)
        types = Types(dialects.SNOWFLAKE_ICEBERG) if iceberg else self._types
        types = replace(types, binary=sql_types.is_binary(options.expressions))
        for option in options.find_all(exp.InheritsProperty, exp.LikeProperty):
            self._add(option, draft, types, statement.where)
        for part in create.this.expressions:
            self._add(part, draft, types, statement.where)
        if not draft.columns:
            problem = f"{draft.label} does not list its columns"
            raise DepotError(statement.where, problem, fix="have the engine print its DDL, and convert that")
        draft.description = sql_types.comment(options)
        for option in options.expressions:
            sql_layout.apply(option, draft, types, self._notes)
        sql_layout.note_properties(options, draft, self._notes)
        for like in create.find_all(exp.LikeProperty):
            if parent := self._find(like.this.db, like.this.name):
                sql_layout.copy(like, parent, draft, self._dialect.grammar)
        self._require_key(draft)
        if (draft.schema, draft.name) in self.tables and not create.args.get("replace"):
            if not create.args.get("exists"):
                raise DepotError(statement.where, f"{draft.label} is created a second time", fix="keep one of the two")
        else:
            self.tables[draft.schema, draft.name] = draft
            self._table_types[draft.label] = types

    def _add(self, part: exp.Expr, draft: Draft, types: Types, where: str) -> None:
        """`part` is a column, a constraint, or a clause that takes the columns of other tables."""
        if isinstance(part, exp.InheritsProperty | exp.LikeProperty):
            for table in part.find_all(exp.Table):
                if not (parent := self._find(table.db, table.name)):
                    problem = f"{draft.label} takes columns from {show(table.name)}, which is not defined before it"
                    raise DepotError(where, problem, fix="add that table to the file")
                draft.columns += [column for column in parent.columns if not _named(draft, column.name)]
        elif isinstance(part, exp.ColumnDef | exp.Identifier):
            column = types.field(part)
            same = next((other for other in draft.columns if other.name == column.name), None)
            parents = (table for table in self.tables.values() if table is not draft)
            if same and any(same is other for parent in parents for other in parent.columns):
                # A child table may declare a column that it also inherits.
                self._change(draft, same.name, lambda old: replace(column, required=old.required or column.required))
            elif not (same and part.args.get("exists")):
                draft.columns.append(column)
            if any(isinstance(rule, exp.PrimaryKeyColumnConstraint) for rule in sql_types.constraints(part)):
                draft.key = [column.name]
        elif key := part.find(exp.PrimaryKey, exp.PrimaryKeyColumnConstraint):
            # SQL Server lists the columns after the word CLUSTERED.
            listed = key.expressions or [*part.find_all(exp.Ordered)]
            draft.key = [(each.find(exp.Identifier) or each).name for each in listed]

    def _alter(self, statement: Statement) -> None:
        unread = "Depot does not follow this ALTER TABLE, so its change is missing"
        error = DepotError(statement.where, unread, fix="make the change in the package, or convert a fresh dump")
        try:
            alter = statement.parse()
        except DepotError:
            try:  # Options of its index may follow a key's columns.
                head, tail = statement.cut_after_columns()
                alter = head.parse()
            except DepotError:
                raise error from None
            if _RESHAPES.search(f" {tail.words}"):
                raise error from None
        if not (draft := self._find(alter.this.db, alter.this.name)):
            return
        types = self._table_types[draft.label]
        for action in alter.args["actions"]:
            match action:
                case exp.ColumnDef() | exp.AddConstraint():
                    self._add(action, draft, types, statement.where)
                case exp.Schema():
                    for column in action.expressions:
                        self._add(column, draft, types, statement.where)
                case exp.ModifyColumn() if old := _redefined(draft, action):
                    draft.columns[draft.columns.index(old)] = types.field(action.this)
                    if action.find(exp.PrimaryKeyColumnConstraint):
                        draft.key = [old.name]
                case exp.AlterColumn():
                    self._alter_column(draft, action)
                case _ if action.args.get("kind") != "CONSTRAINT":
                    raise error
        self._require_key(draft)

    def _alter_column(self, draft: Draft, action: exp.AlterColumn) -> None:
        given = action.args
        self._change(
            draft,
            action.name,
            lambda old: Field(
                old.name,
                self._table_types[draft.label].type(given["dtype"]) if given.get("dtype") else old.type,
                old.required if given.get("allow_null") is None else not given["allow_null"],
                action.text("comment") or old.description,
            ),
        )

    def _comment(self, statement: Statement) -> None:
        *start, text = statement.tokens
        cleared = text.token_type is TokenType.NULL
        # sqlglot takes only a plain string here, and neither NULL nor Postgres's E'...'.
        text.token_type = TokenType.STRING
        comment = statement.with_tokens([*start, text]).parse()
        names = ["", "", *(part.name for part in comment.this.parts)]
        words = None if cleared else comment.expression.name
        if isinstance(comment.this, exp.Table):
            if draft := self._find(*names[-2:]):
                draft.description = words
        elif draft := self._find(*names[-3:-1]):
            self._change(draft, names[-1], lambda old: replace(old, description=words))

    def _define(self, statement: Statement) -> None:
        tokens = statement.tokens[2:]
        length = 3 if [token.text for token in tokens[1:2]] == ["."] else 1
        name = "".join(token.text for token in tokens[:length]).lower()
        rest = tokens[length:][[token.token_type for token in tokens[length : length + 1]] == [TokenType.ALIAS] :]
        if statement.words.startswith("CREATE DOMAIN"):
            # After its name, a domain is written like a column.
            found = self._types.field(statement.with_tokens([tokens[0], *rest]).parse(exp.ColumnDef))
        elif rest and rest[0].token_type is TokenType.L_PAREN:
            found = Field(name, struct_of(map(self._types.field, statement.parse().expression.expressions)))
        elif rest and rest[0].token_type is TokenType.ENUM:
            found = Field(name, Lacking(name, problem="is an enum, which has no Iceberg form", advice="write string"))
        else:
            return
        self._defined[name] = self._defined[name.rpartition(".")[2]] = found

    def _require_key(self, draft: Draft) -> None:
        for name in draft.key if self._dialect.key_is_required else ():
            self._change(draft, name, lambda old: replace(old, required=True))

    def _change(self, draft: Draft, name: str, change: Callable[[Field], Field]) -> None:
        if old := _named(draft, name):
            draft.columns[draft.columns.index(old)] = change(old)

    def _find(self, schema: str, name: str) -> Draft | None:
        """A statement may spell a name in another letter case, and leave out its schema."""
        alike = (
            draft
            for draft in self.tables.values()
            if draft.name.lower() == name.lower()
            if not (schema and draft.schema) or draft.schema.lower() == schema.lower()
        )
        return self.tables.get((schema, name)) or next(alike, None)

    def _remove(self, draft: Draft | None) -> None:
        if draft:
            self.tables.pop((draft.schema, draft.name), None)

    def _fold(self, partition: Draft | None) -> None:
        if partition:
            self._remove(partition)
            self._notes.tell(partition.label, "it is a partition of another table, so it is no table of its own")


def _redefined(draft: Draft, action: exp.ModifyColumn) -> Field | None:
    """The column that MySQL's MODIFY or CHANGE defines anew. None if the action renames it."""
    name = action.this.name
    return _named(draft, name) if (action.text("rename_from") or name).lower() == name.lower() else None


def _named(draft: Draft, name: str) -> Field | None:
    alike = [column for column in draft.columns if column.name.lower() == name.lower()]
    return next((column for column in alike if column.name == name), alike[0] if alike else None)
