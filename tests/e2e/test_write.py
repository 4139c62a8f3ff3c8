"""load, delete, and table create, alter and compact, judged by other engines."""

import json
import resource
import subprocess
from collections import Counter

import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def numbered(ids, text="v"):
    return "id,name\n" + "".join(f"{i},{text}{i}\n" for i in ids)


def pairs(rows):
    return sorted((row["id"], row["name"]) for row in rows)


def files_of(table):
    return table.inspect.files().to_pylist()


def test_overwrite_replaces_the_rows_and_keeps_the_old_snapshot(nilas, pyiceberg):
    first = nilas.load("db.t", numbered(range(3)))
    second = nilas.load("db.t", numbered([7]), "--mode", "overwrite")
    assert (first["rows"], second["rows"]) == (3, 1)
    assert second["commit"] == nilas.json("log")[0]["commit"]
    table = pyiceberg("db.t")
    assert table.current_snapshot().snapshot_id == second["snapshot_id"]
    assert pairs(table.scan().to_arrow().to_pylist()) == [(7, "v7")]
    assert nilas.count("db.t", "--as-of", first["snapshot_id"]) == 3


@pytest.mark.parametrize("version", [2, 3])
def test_a_change_feed_is_applied_in_one_commit(nilas, pyiceberg, duckdb, version):
    nilas.load("db.t", numbered(range(1, 6)), "--key", "id", "--format-version", version)
    feed = "id,name,op,at\n1,late,u,9\n1,early,u,2\n2,gone,d,1\n3,gone,d,1\n3,back,c,2\n8,new,c,1\n9,brief,c,1\n9,,d,1\n"
    commits = len(nilas.json("log"))
    result = nilas.load("db.t", feed, "--mode", "upsert", "--order-by", "at", "--delete-when", "op = 'd'")
    assert (result["rows"], result["deleted_rows"]) == (3, 3)
    assert len(nilas.json("log")) == commits + 1
    expected = [(1, "late"), (3, "back"), (4, "v4"), (5, "v5"), (8, "new")]
    location = nilas.metadata_location("db.t")
    assert pairs(nilas.rows("db.t")) == expected
    assert pairs(pyiceberg("db.t").scan().to_arrow().to_pylist()) == expected
    assert sorted(duckdb.execute("FROM iceberg_scan(?)", [location]).fetchall()) == expected
    assert sorted(polars.scan_iceberg(location).collect().rows()) == expected


@pytest.mark.parametrize(("flag", "when"), [("true", "gone"), ("true", "gone = true"), ("1", "gone = 1")])
def test_a_delete_flag_may_be_blank_in_a_whole_feed(nilas, flag, when):
    nilas.load("db.t", numbered([1, 2]), "--key", "id")
    for feed in ["", "3,new,\n", f"1,,{flag}\n"]:
        nilas.load("db.t", f"id,name,gone\n{feed}", "--mode", "upsert", "--delete-when", when)
    assert pairs(nilas.rows("db.t")) == [(2, "v2"), (3, "new")]


def test_the_first_delete_may_come_late_in_a_large_feed(nilas):
    nilas.load("db.t", numbered([1, 2]), "--key", "id")
    feed = "id,name,gone\n" + f"3,{'x' * 30},\n" * 400_000 + "1,,true\n"
    nilas.load("db.t", feed, "--mode", "upsert", "--delete-when", "gone = true")
    assert pairs(nilas.rows("db.t")) == [(2, "v2"), (3, "x" * 30)]


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        ("--delete-when", "opp = 'd'", "no column 'opp'"),
        ("--delete-when", "op = 1", "'d'"),
        ("--order-by", "opp", "no column 'opp'"),
    ],
)
def test_a_wrong_option_of_a_feed_is_named_as_the_cause(nilas, flag, text, cause):
    nilas.load("db.t", numbered([1]), "--key", "id")
    feed = nilas.file("feed.csv", "id,name,op\n1,,d\n")
    message = nilas.fails("load", "db.t", feed, "--mode", "upsert", flag, text)
    assert flag in message
    assert cause in message
    assert pairs(nilas.rows("db.t")) == [(1, "v1")]


def test_compaction_keeps_a_column_named_like_row_lineage(nilas, pyiceberg):
    nilas.load("db.t", "_row_id\n70\n", "--format-version", 3)
    nilas.load("db.t", "_row_id\n80\n")
    nilas("table", "compact", "db.t")
    assert pyiceberg("db.t").scan().to_arrow().to_pydict() == {"_row_id": [70, 80]}
    nilas("table", "alter", "db.t", "--rename", "_row_id:id")
    assert nilas.rows("db.t", "--columns", "id,_row_id") == [
        {"id": 70, "_row_id": 0},
        {"id": 80, "_row_id": 1},
    ]


def test_an_upsert_matches_whole_composite_keys_across_partitions(nilas):
    nilas.load("db.t", "a,b,zone\n1,x,n\n1,y,n\n2,x,s\n2,y,s\n", "--partition-by", "zone")
    nilas.load("db.t", "a,b,zone\n1,x,s\n2,y,n\n", "--mode", "upsert", "--key", "a,b")
    nilas("table", "alter", "db.t", "--rename", "a:first")
    nilas.load("db.t", "first,b,zone\n1,y,e\n", "--mode", "upsert")
    rows = sorted(tuple(row.values()) for row in nilas.rows("db.t"))
    assert rows == [(1, "x", "s"), (1, "y", "e"), (2, "x", "s"), (2, "y", "n")]


def test_a_feed_larger_than_memory_waits_on_disk(nilas):
    nilas.load("db.t", numbered(range(100_000), "old"), "--key", "id")
    feed = nilas.file(
        "feed.csv", numbered(range(50_000, 200_000), "a") + numbered(range(0, 200_000, 2), "b")[8:]
    )
    nilas("load", "db.t", feed, "--mode", "upsert", env={"NILAS_MEMORY_MB": "1"})
    counts = [nilas.count("db.t", "--where", f"name LIKE '{text}%'") for text in ("old", "a", "b")]
    assert counts == [25_000, 75_000, 100_000]


@pytest.mark.parametrize(
    ("csv", "flags", "message"),
    [
        (
            "id,name\n1,a\n,b\n",
            ["--mode", "upsert", "--key", "id"],
            "row 2 has no value in the key column 'id'",
        ),
        ("id,name\n1,a\n", ["--mode", "upsert"], "name it with --key"),
        ("name\na\n", ["--mode", "upsert", "--key", "id"], "lack the key column 'id'"),
        ("id,name\n1,a\n", ["--mode", "upsert", "--key", "di"], "there is no column 'di'"),
        ("id,nmae\n1,a\n", [], "did you mean 'name'"),
        ("id,name,extra\n1,a,b\n", [], "--evolve adds the column"),
        ("id,name\n1,a\n", ["--partition-by", "id"], "add --evolve"),
        ("id,name\n1,a\n", ["--format-version", "3"], "add --evolve"),
    ],
)
def test_a_refused_load_names_the_file_and_leaves_nothing(nilas, csv, flags, message):
    nilas.load("db.t", numbered([1]))
    before = set(nilas.warehouse.rglob("*.parquet")), nilas.json("log")
    error = nilas.fails("load", "db.t", nilas.file("bad.csv", csv), *flags)
    assert message in error and "bad.csv" in error
    assert (set(nilas.warehouse.rglob("*.parquet")), nilas.json("log")) == before


def test_required_columns_refuse_nulls(nilas):
    nilas("table", "create", "db.t", "--schema", 'id:long not null, "dist:int":int')
    assert "row 2 has no value in column 'id'" in nilas.fails(
        "load", "db.t", nilas.file("a.csv", "id,dist:int\n1,2\n,3\n")
    )
    assert "lack the column 'id'" in nilas.fails("load", "db.t", nilas.file("b.csv", "dist:int\n2\n"))
    assert "dist:int" in nilas("load", "db.t", nilas.file("c.csv", "id\n5\n")).stderr
    assert nilas.rows("db.t") == [{"id": 5, "dist:int": None}]


def test_evolve_adds_columns_and_members_and_widens(nilas, pyiceberg):
    nilas("table", "create", "db.t", "--schema", "id:int,who:struct<name:string>")
    nilas("load", "db.t", nilas.file("a.jsonl", '{"id": 1, "who": {"name": "a"}}\n'))
    wider = nilas.file("b.jsonl", '{"id": 5000000000, "who": {"name": "b", "age": 3}, "tags": ["x"]}\n')
    nilas.fails("load", "db.t", wider)
    nilas("load", "db.t", wider, "--evolve")
    assert sorted(pyiceberg("db.t").scan().to_arrow().to_pylist(), key=lambda row: row["id"]) == [
        {"id": 1, "who": {"name": "a", "age": None}, "tags": None},
        {"id": 5000000000, "who": {"name": "b", "age": 3}, "tags": ["x"]},
    ]


def test_once_makes_a_retry_do_nothing(nilas):
    first = nilas.load("db.t", numbered(range(3)), "--once", "batch-1")
    nilas.load("db.t", numbered([3]), "--once", "batch-2")
    again = nilas.load("db.t", numbered(range(3)), "--once", "batch-1")
    assert (again["rows"], again["commit"], again["snapshot_id"]) == (
        0,
        first["commit"],
        first["snapshot_id"],
    )
    assert nilas.count("db.t") == 4


def test_a_dry_run_shows_the_types_and_writes_nothing(nilas):
    shown = nilas("load", "db.t", nilas.file("a.csv", "id,day\n1,2024-05-01\n"), "--dry-run").stdout
    assert [line.split() for line in shown.splitlines()] == [["id", "long"], ["day", "date"]]
    assert (len(nilas.json("log")), list(nilas.warehouse.rglob("*.parquet"))) == (1, [])


def test_nanoseconds_need_version_3(nilas):
    pq.write_table(pa.table({"at": pa.array([1_000_000_001], pa.timestamp("ns"))}), nilas.cwd / "ns.parquet")
    assert "--format-version 3" in nilas.fails("load", "db.t", "ns.parquet")
    nilas("load", "db.t", "ns.parquet", "--format-version", 3)
    assert nilas.rows("db.t") == [{"at": "1970-01-01T00:00:01.000000001"}]


def test_thousands_of_partitions_get_one_file_each_with_few_descriptors(nilas, duckdb):
    source = nilas.file("a.csv", "id,part\n" + "".join(f"{i},{i * 7 % 2000}\n" for i in range(300_000)))
    subprocess.run(
        nilas.command("load", "db.t", source, "--partition-by", "part"),
        env={**nilas.env, "NILAS_MEMORY_MB": "2"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
        check=True,
    )
    assert len(list(nilas.warehouse.rglob("*.parquet"))) == 2000
    found = duckdb.execute("SELECT id FROM iceberg_scan(?) WHERE part = 7", [nilas.metadata_location("db.t")])
    assert [row[0] for row in found.fetchall()] == list(range(1, 300_000, 2000))


def test_a_member_of_a_null_struct_partitions_as_null(nilas, pyiceberg):
    rows = nilas.file("a.jsonl", '{"s": {"k": "x"}}\n{"s": null}\n{"s": {"k": null}}\n')
    nilas("load", "db.t", rows, "--partition-by", "s.k")
    counts = {
        next(iter(file["partition"].values())): file["record_count"] for file in files_of(pyiceberg("db.t"))
    }
    assert counts == {"x": 1, None: 2}


def test_files_end_at_the_target_size_in_the_tables_codec(nilas):
    settings = [
        "--set",
        "write.target-file-size-bytes=200000",
        "--set",
        "write.parquet.compression-codec=snappy",
    ]
    nilas("table", "create", "db.t", "--schema", "id:long,name:string", *settings)
    nilas.load("db.t", numbered(range(400_000)))
    files = sorted(nilas.warehouse.rglob("*.parquet"))
    assert len(files) > 1
    assert pq.read_metadata(files[0]).row_group(0).column(1).compression == "SNAPPY"
    assert pq.read_table(files)["id"].to_pylist() == list(range(400_000))


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_of_one_file_stay_few_and_the_last_removes_it(nilas, pyiceberg, version):
    nilas.load("db.t", numbered(range(12)), "--format-version", version)
    for gone in range(11):
        assert nilas.json("delete", "db.t", "--where", f"id <= {gone}")["rows"] == 1
    table = pyiceberg("db.t")
    assert pairs(table.scan().to_arrow().to_pylist()) == [(11, "v11")]
    assert int(table.current_snapshot().summary["total-delete-files"]) <= (4 if version == 2 else 1)
    nilas("delete", "db.t", "--where", "name = 'v11'")
    summary = pyiceberg("db.t").current_snapshot().summary
    assert (summary["total-data-files"], summary["total-delete-files"]) == ("0", "0")


def test_deleting_a_partition_reads_no_data(nilas):
    nilas.load("db.t", "id,zone\n1,n\n2,s\n3,s\n", "--partition-by", "zone")
    for file in nilas.warehouse.rglob("*.parquet"):
        file.write_bytes(b"")
    assert nilas.json("delete", "db.t", "--where", "zone = 's'")["deleted_rows"] == 2


def test_delete_by_keys_and_of_nothing(nilas):
    nilas.load("db.t", numbered(range(5)))
    assert (
        nilas.json("delete", "db.t", "--keys", nilas.file("k.csv", "id,name\n1,v1\n2,other\n"))["rows"] == 1
    )
    head = nilas.json("log")[0]["commit"]
    assert nilas.json("delete", "db.t", "--where", "id = 1")["commit"] == head
    assert "k.csv" in nilas.fails("delete", "db.t", "--keys", nilas.file("k.csv", "nope\n1\n"))
    nilas.fails("delete", "db.t", code=2)
    assert [row["id"] for row in nilas.rows("db.t")] == [0, 2, 3, 4]


@pytest.mark.parametrize("version", [2, 3])
def test_compaction_keeps_rows_their_order_and_their_ids(nilas, pyiceberg, version):
    for batch in range(4):
        nilas.load("db.t", numbered([9 - batch, 0], f"b{batch}"), "--format-version", version)
    nilas("delete", "db.t", "--where", "id = 8")
    columns = ["--columns", "id,name,_row_id,_last_updated_sequence_number"] if version == 3 else []
    before = nilas.rows("db.t", *columns)
    assert nilas.json("table", "compact", "db.t")["added_files"] == 1
    nilas.load("db.t", numbered([0], "after"))
    assert nilas.rows("db.t", *columns)[:-1] == before
    summary = pyiceberg("db.t").snapshots()[-2].summary
    assert (summary.operation.value, summary["nilas.order-kept"], summary["total-delete-files"]) == (
        "replace",
        "true",
        "0",
    )


def test_compaction_leaves_large_files_and_does_not_jump_over_them(nilas):
    nilas(
        "table",
        "create",
        "db.t",
        "--schema",
        "id:long,name:string",
        "--set",
        "write.target-file-size-bytes=4000",
    )
    for ids in ([1], [2], [i * i * 7919 % 100_003 for i in range(3000)], [3], [4]):
        nilas.load("db.t", numbered(ids))
    before = nilas.rows("db.t")
    result = nilas.json("table", "compact", "db.t")
    assert (result["removed_files"], result["added_files"]) == (4, 2)
    assert nilas.rows("db.t") == before
    assert nilas.json("table", "compact", "db.t")["commit"] == result["commit"]


def test_compaction_moves_old_files_to_the_new_partitioning(nilas, pyiceberg):
    nilas.load("db.t", numbered(range(20)))
    nilas("table", "alter", "db.t", "--partition-by", "truncate(10,id)")
    nilas("table", "compact", "db.t")
    assert sorted(next(iter(file["partition"].values())) for file in files_of(pyiceberg("db.t"))) == [0, 10]


def test_compaction_clears_another_engines_equality_deletes(nilas, shared_data, pyiceberg):
    expected = next(
        t
        for t in json.loads((shared_data / "iceberg/expected.json").read_text())
        if t["name"] == "java_equality_deletes"
    )
    nilas("table", "register", "db.t", shared_data / "iceberg" / expected["name"] / expected["metadata"])
    before = Counter(map(str, nilas.rows("db.t")))
    nilas("table", "compact", "db.t")
    assert Counter(map(str, nilas.rows("db.t"))) == before
    assert nilas.count("db.t") == expected["rows"]
    assert pyiceberg("db.t").current_snapshot().summary["total-delete-files"] == "0"


def test_another_engines_table_gets_only_the_oldest_encodings(nilas, sql_catalog):
    theirs = sql_catalog.create_table("db.t", pa.schema({"id": pa.int64(), "name": pa.string()}))
    nilas("table", "register", "db.theirs", theirs.metadata_location)
    used = {}
    for name in ("theirs", "ours"):
        nilas.load(f"db.{name}", numbered(range(20_000)))
        (file,) = nilas.warehouse.glob(f"tables/db.{name}*/data/*.parquet")
        used[name] = set(pq.read_metadata(file).row_group(0).column(0).encodings)
    assert used["theirs"] <= {"PLAIN", "RLE", "RLE_DICTIONARY"} and "DELTA_BINARY_PACKED" in used["ours"]


def test_alter_goes_by_field_id(nilas, duckdb):
    nilas("table", "create", "db.t", "--schema", "id:int,note:string,at:struct<x:float>")
    nilas("load", "db.t", nilas.file("a.jsonl", '{"id": 1, "note": "old", "at": {"x": 1.5}}\n'))
    changes = [
        "--drop",
        "note",
        "--add",
        "note:string,at.y:long",
        "--rename",
        'id:"~id"',
        "--widen",
        "at.x:double",
    ]
    nilas("table", "alter", "db.t", *changes)
    expected = {"~id": 1, "at": {"x": 1.5, "y": None}, "note": None}
    assert nilas.rows("db.t") == [expected]
    assert duckdb.execute("FROM iceberg_scan(?)", [nilas.metadata_location("db.t")]).fetchall() == [
        tuple(expected.values())
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--widen", "name:long"], "cannot go from string to long"),
        (["--add", "NAME:int"], "there is a column 'name' already"),
        (["--add", "x:int not null"], "earlier rows have no value"),
        (["--rename", "nmae:x"], "did you mean 'name'"),
        (["--drop", "zone"], "partitioned by it"),
        (["--drop", "id"], "in the table's key"),
        (["--set", "format-version=1"], "only go up"),
        (["--set", "write.parquet.compression-codec=zip"], "zstd"),
    ],
)
def test_alter_refuses_what_would_break_the_table(nilas, flags, message):
    head = nilas.load("db.t", "id,name,zone\n1,a,n\n", "--partition-by", "zone", "--key", "id")["commit"]
    assert message in nilas.fails("table", "alter", "db.t", *flags)
    assert nilas.json("log")[0]["commit"] == head


def test_a_partition_column_can_go_with_its_partitioning(nilas):
    nilas.load("db.t", "id,zone\n1,n\n2,n\n", "--partition-by", "zone")
    nilas("table", "alter", "db.t", "--drop", "zone", "--partition-by", "none")
    nilas.load("db.t", "id\n3\n")
    nilas("delete", "db.t", "--where", "id = 1")
    assert nilas.rows("db.t") == [{"id": 2}, {"id": 3}]
