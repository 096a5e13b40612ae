"""Random renames, drops, moves and retirements of tables that hold rows: every value is where the edit says it is.

Each value is written once, so that it can be found again. The odd seeds run in the Glue catalog.
For a long run: DEPOT_HISTORIES=50 pytest <this file>
"""

import os
from collections import Counter
from copy import deepcopy
from itertools import count
from random import Random

import pytest

from tests.faults.cloud import FAILED_LATE, KILLED, REFUSED, UNANSWERED
from tests.faults.lake import ON_GLUE, Bucket, GlueCatalog
from tests.faults.packages import append, everything, lake, package, table

HISTORIES, EDITS = int(os.environ.get("DEPOT_HISTORIES", "3")), 12
RETIRED, DROPPED = "retired", None


class Edit:
    """One change to the two packages. `moves` says where values go, as (table, column) or by table alone."""

    def __init__(self, app, random, fresh, *, may_move):
        self.app, self.moves, self._random, self._fresh = deepcopy(app), {}, random, fresh
        self._space = random.choice(sorted(app))
        self._package = self.app[self._space]
        self._name = random.choice(sorted(self._package["tables"]))
        self._table, self.table = self._package["tables"][self._name], f"{self._space}.{self._name}"
        kinds = [self.rename_column, self.swap_columns, self.reuse_column_name, self.drop_column, self.add_column]
        kinds += [self.rename_table, self.reuse_table_name, *[self.move_table] * may_move, self.retire, self.restore]
        self.kind = next(kind for kind in random.sample(kinds, len(kinds)) if kind()).__name__

    def _columns(self, number):
        """Columns that no hint renames yet, since a package has one hint for each old name."""
        free = [name for name in self._table["columns"] if name not in self._table["renamed_columns"]]
        return self._random.sample(free, number) if len(free) >= number else []

    def _rename(self, **renames):
        self._table["columns"] = [renames.get(name, name) for name in self._table["columns"]]
        self._table["renamed_columns"] |= renames
        self.moves |= {(self.table, old): (self.table, new) for old, new in renames.items()}
        return True

    def rename_column(self):
        return any(self._rename(**{old: self._fresh}) for old in self._columns(1))

    def swap_columns(self):
        """Once for each table. Depot refuses the same swap twice, since that looks like a hint which has acted."""
        if not self._table["swapped"] and (pair := self._columns(2)):
            self._table["swapped"] = self._rename(**{pair[0]: pair[1], pair[1]: pair[0]})
        return self.moves

    def reuse_column_name(self):
        for old in self._columns(1):
            self._rename(**{old: self._fresh})
            self._table["columns"].append(old)
        return self.moves

    def drop_column(self):
        for name in self._columns(2)[:1]:
            self._table["columns"].remove(name)
            self._table["dropped_columns"].append(name)
            self.moves[self.table, name] = DROPPED
        return self.moves

    def add_column(self):
        """Under the name of a dropped one, if there is any."""
        dropped = self._table["dropped_columns"]
        if dropped:
            self._table["renamed_columns"] = {}
        self._table["columns"].append(dropped.pop() if dropped else self._fresh)
        return True

    def _take(self, renamed_from):
        """Synth wants one hint for an old name, so an earlier one goes."""
        for each in self._package["tables"].values():
            each["renamed_from"] = each["renamed_from"] if each["renamed_from"] != self._name else None
        return self._package["tables"].pop(self._name) | {"renamed_from": renamed_from}

    def rename_table(self):
        self._package["tables"][self._fresh] = self._take(self._name)
        self.moves[self.table] = f"{self._space}.{self._fresh}"
        return True

    def reuse_table_name(self):
        self.rename_table()
        self._package["tables"][self._name] = new_table()
        return True

    def move_table(self):
        if len(self._package["tables"]) == 1:
            return False
        other = next(name for name in self.app if name != self._space)
        self.app[other]["tables"][self._fresh] = self._take(self.table)
        self._package["released"].append(self._name)
        self.moves[self.table] = f"{other}.{self._fresh}"
        return True

    def retire(self):
        if len(self._package["tables"]) > 1:
            self._package["retired"][self._name] = self._take(None)
            self.moves[self.table] = RETIRED
        return self.moves

    def restore(self):
        for name in sorted(self._package["retired"])[:1]:
            self._package["tables"][name] = self._package["retired"].pop(name)
            self.moves[RETIRED, self._space, name] = f"{self._space}.{name}"
        return self.moves

    def place(self, name, column):
        """Where the edit puts a value. A retired table goes by (RETIRED, namespace, name)."""
        target = self.moves.get(name, name)
        return self.moves.get((name, column), ((RETIRED, *name.split(".")) if target == RETIRED else target, column))


def no_hints():
    return {"renamed_columns": {}, "dropped_columns": [], "renamed_from": None}


def new_table():
    return {"columns": ["a", "b", "c"], "swapped": False, **no_hints()}


def without_hints(app):
    return {
        space: held | {"released": [], "tables": {name: each | no_hints() for name, each in held["tables"].items()}}
        for space, held in app.items()
    }


def synth(app, place):
    def declared(held):
        tables = (table(n, " ".join(t["columns"]), **{k: t[k] for k in no_hints()}) for n, t in held["tables"].items())
        return package(*tables, retired=list(held["retired"]), released=held["released"])

    return lake(place, **{space: declared(held) for space, held in app.items()})


class Lake:
    def __init__(self, cloud, place):
        self.bucket, self.stack, self._serials = (GlueCatalog if place else Bucket)(cloud.rig), cloud.stack(), count()
        self.stack.replays = True
        self.expected = {}
        """By value, its table and column. None if it may be anywhere."""

    def write(self, name, *, stays_put=True):
        row = {
            column: f"v{next(self._serials)}" for column in self.bucket.engine.load_table(name).schema().column_names
        }
        append(self.bucket, name, row)
        self.expected |= {value: (name, column) if stays_put else None for column, value in row.items()}

    def look(self):
        cells = ((name, cell) for name, rows in everything(self.bucket).items() for row in rows for cell in row.items())
        return {value: (name, column) for name, (column, value) in cells if value}

    def require_every_value_in_place(self, story):
        found, homes = self.look(), self.bucket.tables()
        assert len(set(homes.values())) == len(homes), str(story)
        assert found.keys() == self.expected.keys(), str(story)
        for value, place in self.expected.items():
            if place and place[0][0] == RETIRED:
                assert found[value][0].startswith("depot_retired_"), str(story)
            else:
                self.expected[value] = place or found[value]
                assert found[value] == self.expected[value], str(story)

    def fail_late(self, template, write_to):
        roll_back = self.stack.roll_back

        def later():
            for name in {write_to} & self.bucket.tables().keys():
                self.write(name, stays_put=False)
            roll_back()

        self.stack.roll_back = later
        reason = self.stack.deploy(template, then_fail=True)
        del self.stack.roll_back
        return reason


def live(cloud, random, tally, place):
    app = {
        name: {"tables": {"t": new_table(), "u": new_table()}, "retired": {}, "released": []}
        for name in ("sales", "care")
    }
    world, story, past = Lake(cloud, place), [], [synth(app, place)]
    assert world.stack.deploy(past[0]) is None
    for number in range(EDITS):
        if random.random() < 0.3:
            app = without_hints(app)
            story.append("no hints")
            assert world.stack.deploy(synth(app, place)) is None, str(story)
        edit = Edit(app, random, f"n{number}", may_move=not place)  # In Glue, synth refuses a move between datasets.
        world.write(edit.table)
        template, roll = synth(edit.app, place), random.random()
        story.append((edit.kind, edit.moves))
        if roll < 0.15:
            story.append("first an older app, which fails late")
            assert world.fail_late(random.choice(past), None)
        elif roll < 0.55:
            target = edit.place(edit.table, "")[0] if roll < 0.35 else None
            story.append(f"which fails late, after a write to {target}")
            assert world.fail_late(template, target) == "a later resource failed", str(story)
        if roll < 0.55:
            world.require_every_value_in_place(story)
            tally["rollbacks"] += 1
        elif roll < 0.8:
            story.append(fault := (random.randrange(40), random.choice([REFUSED, FAILED_LATE, UNANSWERED, KILLED])))
            cloud.strike(*fault)
            failed = world.stack.deploy(template)
            cloud.heal()
            if failed:
                world.require_every_value_in_place(story)
                tally["faults"] += 1
        assert world.stack.deploy(template) is None, str(story)
        placed = {value: edit.place(*place) for value, place in world.expected.items()}
        world.expected = {value: place for value, place in placed.items() if place is not DROPPED}
        world.require_every_value_in_place(story)
        app, past = edit.app, [*past, template]
        tally[edit.kind] += 1


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_edit_and_no_rollback_loses_or_misplaces_a_value(cloud, seed, record_property):
    tally = Counter()

    live(cloud, Random(seed), tally, ON_GLUE if seed % 2 else None)

    record_property("tally", dict(tally))
    assert tally["rollbacks"], tally
