"""Random schemas, partitionings and histories. At every snapshot nilas, a plain model and an outside reader must
agree, and `changes` must lead from any snapshot to any other. NILAS_SEEDS sets how many histories run."""

import itertools
import math
import operator
import os
import random
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest

from support import engines, tables
from support.tables import FLAT, TYPES, bag

TABLE = "db.t"
WIDER = {"int": "long", "float": "double", "decimal(9,2)": "decimal(12,2)"}
COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def rank(value):
    """NaN is the greatest number."""
    return (1, 0) if isinstance(value, float) and math.isnan(value) else (0, value)


@dataclass
class Snapshot:
    id: int
    names: dict
    rows: list


class History:
    """Rows are keyed by the name that a column was born with, which `names` maps to its name now."""

    def __init__(self, nilas, seed):
        self.nilas, self.random = nilas, random.Random(seed)
        self.types, self.names = {"id": "long"}, {"id": "id"}
        self.rows, self.snapshots, self.partitioned_by = [], [], set()
        for _ in range(self.random.randint(3, 6)):
            self.new_column()
        schema = ",".join(f"{name}:{kind}" for name, kind in self.types.items())
        nilas("table", "create", TABLE, "--schema", schema, "--format-version", 2 + seed % 2)
        self.repartition()

    def new_column(self):
        name = f"c{len(self.types)}"
        self.types[name], self.names[name] = self.random.choice(list(TYPES)), name
        return name

    def value(self, column):
        if column == "id":
            return self.random.randrange(40)
        return self.random.choice([None, *TYPES[self.types[column]].values])

    def load(self, *options):
        rows = [
            {column: self.value(column) for column in self.names} for _ in range(self.random.randint(1, 25))
        ]
        table = tables.arrow_table({column: self.types[column] for column in self.names}, rows)
        pq.write_table(table.rename_columns(list(self.names.values())), self.nilas.cwd / "rows.parquet")
        self.nilas("load", TABLE, "rows.parquet", *options)
        return rows

    def condition(self, depth=2):
        """SQL text, and a function that gives True, False or None for a row."""
        if depth and self.random.random() < 0.4:
            (a, first), (b, second) = self.condition(depth - 1), self.condition(depth - 1)
            word, pick = self.random.choice([("AND", min), ("OR", max)])
            return f"({a} {word} {b})", lambda row: pick(
                first(row), second(row), key=[False, None, True].index
            )
        if depth and self.random.random() < 0.2:
            text, inner = self.condition(depth - 1)
            return f"NOT {text}", lambda row: None if inner(row) is None else not inner(row)
        column = self.random.choice([*self.names, *sorted(self.partitioned_by.intersection(self.names))])
        name, kind, value = self.names[column], self.types[column], self.value(column)
        if value is None or kind not in FLAT:
            return f"{name} IS NULL", lambda row: row.get(column) is None
        symbol, compare = self.random.choice(list(COMPARISONS.items()))
        return (
            f"{name} {symbol} {tables.literal(kind, value)}",
            lambda row: None if row.get(column) is None else compare(rank(row[column]), rank(value)),
        )

    def append(self):
        self.rows = self.rows + self.load()

    def overwrite(self):
        self.rows = self.load("--mode", "overwrite")

    def upsert(self):
        text, is_deleted = self.condition(0)
        latest = {
            row["id"]: row for row in self.load("--mode", "upsert", "--key", "id", "--delete-when", text)
        }
        kept = [row for row in self.rows if row["id"] not in latest]
        self.rows = kept + [row for row in latest.values() if not is_deleted(row)]

    def delete(self):
        text, matches = self.condition()
        self.nilas("delete", TABLE, "--where", text)
        self.rows = [row for row in self.rows if not matches(row)]

    def compact(self):
        self.nilas("table", "compact", TABLE)

    def repartition(self):
        fit = [column for column in self.names if TYPES[self.types[column]].transforms]
        chosen = self.random.sample(fit, self.random.randint(0, min(2, len(fit))))
        self.partitioned_by.update(chosen)
        spec = ",".join(
            self.random.choice(TYPES[self.types[c]].transforms).format(self.names[c]) for c in chosen
        )
        self.nilas("table", "alter", TABLE, "--partition-by", spec or "none")

    def evolve(self):
        column = self.random.choice(list(self.names)[1:])
        name, draw = self.names[column], self.random.random()
        if self.types[column] in WIDER:
            self.types[column] = WIDER[self.types[column]]
            change = ("--widen", f"{name}:{self.types[column]}")
        elif draw < 0.3 and column not in self.partitioned_by and len(self.names) > 2:
            change = ("--drop", self.names.pop(column))
        elif draw < 0.6:
            self.names[column] += "x"
            change = ("--rename", f"{name}:{name}x")
        else:
            added = self.new_column()
            change = ("--add", f"{added}:{self.types[added]}")
        self.nilas("table", "alter", TABLE, *change)

    def step(self):
        steps = [
            self.append,
            self.upsert,
            self.delete,
            self.evolve,
            self.compact,
            self.repartition,
            self.overwrite,
        ]
        self.random.choices(steps, [4, 3, 3, 3, 2, 1, 0.5])[0]() if self.snapshots else self.append()
        shown = self.nilas.json("table", "show", TABLE)
        if not self.snapshots or self.snapshots[-1].id != shown["current_snapshot_id"]:
            self.snapshots.append(Snapshot(shown["current_snapshot_id"], dict(self.names), self.rows))
        return shown["metadata_location"]


def seen_as(names, rows):
    return bag({name: row.get(column) for column, name in names.items()} for row in rows)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NILAS_SEEDS", "8"))))
def test_nilas_a_model_and_pyiceberg_agree(nilas, seed):
    history = History(nilas, seed)
    for _ in range(10):
        location = history.step()
        expected = seen_as(history.names, history.rows)
        assert bag(tables.read(nilas, "scan", TABLE)) == expected
        assert bag(engines.static_table(location).scan().to_arrow()) == expected
        for _ in range(3):
            text, matches = history.condition()
            matching = seen_as(history.names, filter(matches, history.rows))
            assert bag(tables.read(nilas, "scan", TABLE, "--where", text)) == matching, text
            assert nilas.count(TABLE, "--where", text) == matching.total(), text

    snapshots = history.snapshots
    for one in snapshots:
        assert bag(tables.read(nilas, "scan", TABLE, "--as-of", one.id)) == seen_as(one.names, one.rows)
    for start, end in [
        *itertools.pairwise(snapshots),
        *(history.random.choices(snapshots, k=2) for _ in range(8)),
    ]:
        # Going back, a column may return whose values a compaction has since thrown away.
        forward = snapshots.index(start) <= snapshots.index(end)
        names = {column: name for column, name in end.names.items() if forward or column in start.names}
        options = () if names == end.names else ("--columns", ",".join(names.values()))
        before, after = seen_as(names, start.rows), seen_as(names, end.rows)
        deleted, inserted = tables.changes(nilas, TABLE, start.id, end.id, *options)
        assert deleted == before - after, (start, end)
        assert inserted == after - before, (start, end)
