"""Plans masking policies, and the grants that go table by table: those of limited readers, and all if there are masks.

Snowflake makes a new object, with no mask, for a table that is renamed or made again. So `grant` gives a role only the
tables on which it has seen the masks. The caller applies `put_on`, reads the tables again, and only then asks `grant`.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from depot_core.errors import Code, DepotError
from depot_core.snowflake import found, named, shares, statements
from depot_core.snowflake.model import Database, Shares
from depot_core.snowflake.named import READ, Place
from depot_core.snowflake.sql import identifier, parts
from depot_core.steps import Description, Refusal, Step
from depot_core.stored.marker import Marker
from depot_core.stored.properties import Identity, IntegrationProperties

Masks = Mapping[str, str] | None
"""As `SnowflakeSettings.masking_policies`."""


@dataclass(frozen=True)
class SetMask(Step):
    place: Place
    table: str
    column: str
    before: str
    after: str
    """Each is a policy, or empty for none."""

    @property
    def statements(self) -> list[str]:
        change = f"SET MASKING POLICY {self.after} FORCE" if self.after else "UNSET MASKING POLICY"
        action = f"MODIFY COLUMN {identifier(self.column)} {change}"
        # A table that is behind may still show a column that was dropped together with its mask.
        actions = [action] if self.after else ["REFRESH", action]
        return [statements.alter_table(self.place.database, self.place.namespace, self.table, each) for each in actions]

    def describe(self) -> Description:
        name = f"{self.table}.{self.column}"
        if not self.after:
            return Description(
                kind="unmask",
                link="masks",
                object=name,
                summary=f"take the masking policy {self.before} off, so that Snowflake's readers see the values",
                loss="unmasked",
                fix="keep it in masking_policies, unless every reader may see the values",
            )
        return Description(
            kind="mask",
            link="masks",
            object=name,
            summary=f"mask the column with {self.after}" + f", in place of {self.before}" * bool(self.before),
            found=f"column {name} lacks its mask, {self.after}",
        )


@dataclass(frozen=True)
class RevokeFuture(named.Revoke):
    @property
    def statements(self) -> list[str]:
        lost = [each for each in self.privileges if each not in found.on(self.spared, found.FUTURE_TABLES)]
        target = f"FUTURE ICEBERG TABLES IN DATABASE {identifier(self.place.database)}"
        return [f"REVOKE {', '.join(lost)} ON {target} FROM ROLE {identifier(self.role)}"] if lost else []

    def describe(self) -> Description:
        return Description(
            kind="revoke-future",
            link="masks",
            object=self.role,
            summary="revoke the role's FUTURE grant, so that it gets a new table only once the table has its masks",
            found=f"role {self.role} has a FUTURE grant, which gives it a new table before the table has its masks",
        )


@dataclass(frozen=True)
class Withhold(named.Revoke):
    def describe(self) -> Description:
        summary = f"take the table from the role {self.role} until each of its masks is in place"
        return Description(kind="withhold-table", link="masks", object=self.names[0], part=self.role, summary=summary)


@dataclass(frozen=True)
class Suspect(Step):
    """The table may be a masked one that an engine has renamed."""

    table: str
    column: str

    def describe(self) -> Description:
        problem = f'table "{self.table}" is not granted, since its column "{self.column}" is masked in another table'
        return Description(
            kind="unmasked-table",
            link="masks",
            object=self.table,
            summary=problem,
            found=problem,
            fix=f'add "{self.table}.{self.column}" to masking_policies, with a policy, or None if it needs no mask',
        )


def by_table(masks: Masks) -> dict[str, dict[str, str]]:
    """The policies by table and column."""
    tables: dict[str, dict[str, str]] = {}
    for key, policy in sorted((masks or {}).items()):
        table, _, column = key.partition(".")
        if policy:
            tables.setdefault(table, {})[column] = policy
    return tables


def audience(marker: Marker, tables: Collection[str]) -> dict[str, list[str]]:
    """By role, those of the tables that it gets one by one."""
    limited = {role: [t for t in names if t in tables] for role, names in (marker.limited_readers or {}).items()}
    return limited | {role: sorted(tables) for role in (shares.noted(marker) if marker.masks else ())}


def seal(have: Database, held: Shares, namespace: str, masks: Masks) -> Iterator[Step]:
    """What must go before a deploy changes any table, so that no new object or column shows without its mask."""
    place, marker = Place(have.name, namespace), have.marker
    for role, privileges in shares.noted(marker).items():
        if masks and role in held.future_readers:
            step = RevokeFuture(place, role, (), spared=found.of(marker, role), privileges=privileges)
            yield from [step] if step.statements else []
    for table in lacking_a_column(held, masks):
        yield from _withhold(place, marker, table)


def lacking_a_column(held: Shares, masks: Masks) -> list[str]:
    """The tables in which Snowflake does not show each of the masked columns."""
    shown = held.columns
    return [table for table, each in by_table(masks).items() if table in shown and each.keys() - shown[table].keys()]


def put_on(place: Place, held: Shares, masks: Masks) -> Iterator[SetMask]:
    for table, policies in by_table(masks).items():
        for column, policy in policies.items():
            if (before := held.columns.get(table, {}).get(column)) not in (None, policy):
                yield SetMask(place, table, column, before or "", policy)


def take_off(place: Place, held: Shares, former: Masks, masks: Masks, want: IntegrationProperties) -> Iterator[SetMask]:
    """A table that has left the package keeps its masks. It may be the old object of a renamed one, still granted."""
    for table, policies in by_table(former).items():
        if table not in want.tables and (want.tables or want.gone):
            continue
        for column, policy in policies.items():
            is_set = held.columns.get(table, {}).get(column) == policy
            if is_set and not (masks or {}).get(f"{table}.{column}"):
                yield SetMask(place, table, column, policy, "")


def grant(dataset: Identity, have: Database, held: Shares) -> Iterator[Step]:
    """Follows the database's marker."""
    place, marker = Place(have.name, dataset.namespace), have.marker
    wanted, listed, ready = by_table(marker.masks), marker.masks or {}, []
    sensitive = {column for policies in wanted.values() for column in policies}
    pending = ungranted(marker, held)
    for table in held.tables:
        columns, policies = held.columns.get(table), wanted.get(table, {})
        suspects = [each for each in columns or () if each in sensitive and f"{table}.{each}" not in listed]
        if columns is not None and not policies.items() <= columns.items():
            yield from _withhold(place, marker, table)
            yield from (_no_column(dataset, table, column) for column in policies if column not in columns)
        elif suspects and table in pending:
            yield Suspect(table, suspects[0])
        elif columns is not None or not marker.masks or table not in pending:
            ready.append(table)
    yield from named.grant(place, held.held or {}, audience(marker, ready), shares.noted(marker))


def ungranted(marker: Marker, held: Shares) -> set[str]:
    """The tables on which some role lacks its grant."""
    whole = shares.noted(marker)
    return {
        table
        for role, tables in audience(marker, set(held.tables)).items()
        for table in tables
        if named.lacks(held.held or {}, f"table {table}", role, whole.get(role, READ))
    }


def predict(dataset: Identity, want: Database, held: Shares) -> list[Step]:
    """The steps of `put_on` and `grant`, if every mask can be applied."""
    steps = list(put_on(Place(want.name, dataset.namespace), held, want.marker.masks))
    columns = {table: dict(each) for table, each in held.columns.items()}
    for step in steps:
        columns[step.table][step.column] = step.after
    return [*steps, *grant(dataset, want, replace(held, columns=columns))]


def cannot_apply(dataset: Identity, step: SetMask, role: str, reason: str) -> DepotError:
    problem = f'table "{step.table}" is not granted, since "{step.column}" cannot be masked with {step.after}: {reason}'
    fix = (
        f"check that the policy exists and fits the column's type, and that role {role} may apply it. "
        "`depot snowflake-setup` prints the privileges"
    )
    return DepotError(dataset.label, problem, fix=fix, code=Code.NOT_SET_UP)


def needed_for(policy: str) -> list[str]:
    """The privileges with which a table's owner can apply the policy."""
    targets = ("USAGE ON DATABASE", "USAGE ON SCHEMA", "APPLY ON MASKING POLICY")
    return [f"{target} {'.'.join(parts(policy)[:count])}" for count, target in enumerate(targets, 1)]


def _withhold(place: Place, marker: Marker, table: str) -> Iterator[Withhold]:
    limited = {role: READ for role, names in (marker.limited_readers or {}).items() if table in names}
    for role, held in sorted((limited | shares.noted(marker)).items()):
        yield Withhold(place, role, (table,), spared=found.of(marker, role), privileges=held)


def _no_column(dataset: Identity, table: str, column: str) -> Refusal:
    problem = f'table "{table}" is not granted, since Snowflake shows no column "{column}" to mask'
    fix = "give masking_policies the column's present name. If an engine has just added it, run `depot refresh` first"
    return Refusal(
        "mask", "masks", f"{table}.{column}", DepotError(dataset.label, problem, fix=fix, code=Code.NOT_FOUND)
    )
