"""`nilas changes`. To show that a file is not read, a test removes it."""

from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import tables


def head(nilas):
    return nilas.json("table", "show", "db.t")["current_snapshot_id"]


def data_files(nilas):
    return set(nilas.warehouse.glob("**/*.parquet"))


def lines(nilas, *args, table="db.t"):
    return nilas("changes", table, *args).stdout.splitlines()[1:]


def test_an_append_reads_only_its_own_files(nilas):
    first = nilas.load("db.t", "id\n1\n")["snapshot_id"]
    for file in [*data_files(nilas), *nilas.warehouse.glob("**/*-m0.avro")]:
        file.unlink()
    second = nilas.load("db.t", "id\n2\n")["snapshot_id"]
    assert nilas("changes", "db.t", "--from", first).stdout == "id,_change\n2,insert\n"
    assert lines(nilas, "--from", second, "--to", first) == ["2,delete"]
    assert lines(nilas, "--from", second) == []


def test_a_compaction_yields_nothing_and_reads_no_data(nilas):
    nilas.load("db.t", "id\n1\n2\n")
    nilas.load("db.t", "id\n3\n")
    nilas("delete", "db.t", "--where", "id = 2")
    before = head(nilas)
    nilas("table", "compact", "db.t")
    assert head(nilas) != before
    for file in data_files(nilas):
        file.unlink()
    assert lines(nilas, "--from", before) == lines(nilas, "--from", head(nilas), "--to", before) == []


def test_a_compaction_between_appends_is_stepped_over(nilas):
    first = nilas.load("db.t", "id\n1\n2\n")["snapshot_id"]
    unneeded = data_files(nilas)
    nilas.load("db.t", "id\n3\n")
    before = data_files(nilas)
    nilas("table", "compact", "db.t")
    unneeded |= data_files(nilas) - before
    last = nilas.load("db.t", "id\n4\n")["snapshot_id"]
    assert len(unneeded) == 2
    for file in unneeded:
        file.unlink()
    assert lines(nilas, "--from", first) == ["3,insert", "4,insert"]
    assert lines(nilas, "--from", last, "--to", first) == ["3,delete", "4,delete"]


def test_snapshots_on_two_branches_compare(nilas):
    nilas.load("db.t", "id,v\n1,a\n2,b\n")
    nilas("table", "branch", "db.t", "side")
    nilas.load("db.t", "id,v\n1,z\n3,c\n", "--mode", "upsert", "--key", "id")
    nilas("delete", "db.t", "--where", "id = 2", "--table-branch", "side")
    assert lines(nilas, "--from", "side") == ["1,a,delete", "2,b,insert", "1,z,insert", "3,c,insert"]
    assert lines(nilas, "--from", "side", "--columns", "id") == ["2,insert", "3,insert"]
    assert lines(nilas, "--from", "side", "--where", "v <> 'b'", "--limit", 2) == ["1,a,delete", "1,z,insert"]
    assert "--from" in nilas.fails("changes", "db.t", code=2)


def test_rows_that_a_copy_on_write_delete_carried_over_cancel(cli, sql_catalog):
    rows = pa.table({"id": [1, 1, 2, 3]})
    table = sql_catalog.create_table("db.t", rows.schema)
    table.append(rows)
    first = table.current_snapshot().snapshot_id
    table.delete("id = 2")
    assert lines(cli, "--from", first, table=table.metadata_location) == ["2,delete"]


def test_equal_rows_cancel_one_for_one_beyond_the_memory_budget(nilas):
    before, after = [n % 70_000 for n in range(200_000)], [n % 69_990 for n in range(5, 200_100)]
    snapshots = []
    for ids in (before, after):
        pq.write_table(pa.table({"id": ids}), nilas.cwd / "rows.parquet")
        snapshots.append(nilas.json("load", "db.t", "rows.parquet", "--mode", "overwrite")["snapshot_id"])
    nilas.extra_env = {"NILAS_MEMORY_MB": "16"}
    deleted, inserted = Counter(before) - Counter(after), Counter(after) - Counter(before)
    expected = tuple(tables.bag({"id": n} for n in side.elements()) for side in (deleted, inserted))
    assert tables.changes(nilas, "db.t", *snapshots) == expected


def test_going_back_past_a_widening_keeps_wide_values(nilas):
    first = nilas.load("db.t", "id\n1\n", "--types", "id:int")["snapshot_id"]
    nilas("table", "alter", "db.t", "--widen", "id:long")
    nilas.load("db.t", "id\n5000000000\n")
    assert lines(nilas, "--from", "main", "--to", first) == ["5000000000,delete"]


@pytest.mark.parametrize(("kind", "point"), [("double", ".0"), ("decimal(9,2)", ".00")])
def test_a_column_that_took_fractions_is_one_column(nilas, kind, point):
    nilas.load("db.t", "id,n\n1,10\n2,20\n3,30\n", "--key", "id")
    nilas("table", "alter", "db.t", "--rename", "n:count")
    first = nilas.load("db.t", "id,count\n4,\n")["snapshot_id"]
    nilas("tag", "whole")
    nilas("delete", "db.t", "--where", "id = 3")
    nilas("table", "compact", "db.t")
    nilas.load("db.t", "id,count\n2,2.25\n", "--mode", "upsert", "--evolve", "--types", f"count:{kind}")
    nilas("table", "alter", "db.t", "--rename", "count:weight")
    old, new = [f"2,20{point}", f"3,30{point}"], ["2,2.25"]

    def labelled(deleted, inserted):
        return [f"{row},delete" for row in deleted] + [f"{row},insert" for row in inserted]

    def differing(*refs):
        return [line for line in nilas("diff", *refs, "--rows").stdout.splitlines() if line[0].isdigit()]

    def in_order(found):
        return sorted(found, key=lambda line: (line.endswith("insert"), line))

    assert in_order(lines(nilas, "--from", first)) == labelled(old, new)
    assert in_order(lines(nilas, "--from", head(nilas), "--to", first)) == labelled(new, old)
    assert in_order(differing("whole", "main")) == labelled(old, new)
    assert in_order(differing("main", "whole")) == labelled(new, old)
    assert lines(nilas, "--from", first, "--where", "weight BETWEEN 9.5 AND 20") == labelled(old[:1], [])
    assert lines(nilas, "--from", first, "--where", "weight IS NULL") == []
    backwards = ["--from", head(nilas), "--to", first, "--where", "count >= 29.5", "--columns", "count"]
    assert lines(nilas, *backwards) == [f"30{point},insert"]


def test_a_member_that_took_fractions_beside_a_column_that_was_replaced(nilas):
    first = nilas.load("db.t", '{"s": {"n": 9007199254740993}, "m": 1}\n')["snapshot_id"]
    nilas("table", "alter", "db.t", "--drop", "m")
    nilas("table", "alter", "db.t", "--add", "m:double")
    nilas.load("db.t", '{"s": {"n": 0.5}, "m": 1.5}\n', "--mode", "overwrite", "--evolve")
    assert nilas.json("changes", "db.t", "--from", first) == [
        {"s": {"n": 2.0**53}, "m": None, "_change": "delete"},
        {"s": {"n": 0.5}, "m": 1.5, "_change": "insert"},
    ]
