"""`nilas scan`. To show that a file is not read, a test removes it."""

import json
import shutil
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import tables

SALES = "id,shop,at\n" + "".join(f"{n},s{n % 3},2024-05-0{1 + n // 10}T12:00:00\n" for n in range(30))


def ids(nilas, table, *args):
    return [row["id"] for row in nilas.rows(table, *args)]


def keep_only_files_with(folder, wanted):
    for file in Path(folder).glob("**/*.parquet"):
        if wanted not in pq.ParquetFile(file).read()["id"].to_pylist():
            file.unlink()


def test_columns_limits_and_formats(nilas):
    nilas.load("db.t", SALES)
    assert nilas("scan", "db.t", "--columns", "SHOP, id", "--limit", 2).stdout == "shop,id\ns0,0\ns1,1\n"
    assert nilas("scan", "db.t", "--limit", 0).stdout == "id,shop,at\n"
    assert nilas.json("scan", "db.t", "--columns", "shop", "--where", "id = 4") == [{"shop": "s1"}]
    assert nilas.json("scan", "db.t", "--count", "--limit", 7) == 7
    assert nilas.json("scan", "db.t", "-o", "out.parquet") == {"file": "out.parquet", "rows": 30}
    assert ids(nilas, "out.parquet", "--where", "id > 27") == [28, 29]


def test_mistakes_are_named_and_leave_no_output(nilas):
    nilas.load("db.t", SALES)
    assert "shop" in nilas.fails("scan", "db.t", "--columns", "shap", "-o", "out.csv")
    assert "does not compress" in nilas.fails("scan", "db.t", "-o", "out.jsonl.gz", code=2)
    assert "character 8" in nilas.fails("scan", "db.t", "--where", "id = 1 1")
    assert "db.missing" in nilas.fails("scan", "db.missing")
    assert "gone.parquet" in nilas.fails("scan", "gone.parquet")
    assert "rows.csv" in nilas.fails("scan", "rows.csv")
    assert "nowhere" in nilas.fails("scan", "db.t", "--as-of", "nowhere")
    assert "--ref" in nilas.fails("scan", "./warehouse", "--ref", "main", code=2)
    assert not (nilas.cwd / "out.csv").exists()


def test_time_travel_reads_a_snapshot_with_its_own_schema(nilas):
    first = nilas.load("db.t", "id,a\n1,x\n")["snapshot_id"]
    nilas("table", "tag", "db.t", "old")
    nilas("table", "branch", "db.t", "side")
    nilas("table", "alter", "db.t", "--rename", "a:b")
    nilas.load("db.t", "id,b\n2,y\n")
    assert (
        nilas.rows("db.t", "--as-of", first) == nilas.rows("db.t", "--as-of", "old") == [{"id": 1, "a": "x"}]
    )
    assert nilas.rows("db.t", "--as-of", "side") == [{"id": 1, "b": "x"}]
    assert ids(nilas, "db.t", "--as-of", "2999-01-01") == [1, 2]
    assert ids(nilas, "db.t", "--ref", "main~1") == [1]


@pytest.mark.parametrize(
    ("spec", "where"),
    [
        ("shop", "shop LIKE 's1%' AND id = 13"),
        ("bucket(8,id)", "id IN (13, 13.5)"),
        ("truncate(5,id)", "NOT (id < 13 OR id > 13)"),
        ("day(at)", "at BETWEEN '2024-05-02' AND '2024-05-02 23:59' AND id = 13"),
    ],
)
def test_partitions_prune_files(nilas, spec, where):
    nilas("table", "create", "db.t", "--schema", "id:int,shop:string,at:timestamp", "--partition-by", spec)
    nilas.load("db.t", SALES)
    nilas("table", "alter", "db.t", "--widen", "id:long")
    keep_only_files_with(nilas.warehouse, 13)
    assert ids(nilas, "db.t", "--where", where) == [13]
    assert nilas.count("db.t") == 30
    assert ".parquet" in nilas.fails("scan", "db.t")


def test_bounds_prune_files_and_summaries_prune_manifests(nilas):
    nilas.load("db.t", "id,shop\n1,a\n", "--partition-by", "shop")
    manifest = next(nilas.warehouse.glob("**/*-m0.avro"))
    nilas.load("db.t", "id,shop\n2,b\n")
    nilas.load("db.t", "id,shop\n3,b\n")
    keep_only_files_with(nilas.warehouse, 3)
    manifest.unlink()
    assert ids(nilas, "db.t", "--where", "shop > 'a' AND id > 2.5") == [3]


def test_statistics_prune_row_groups_and_positions_stay_right(cli):
    path = cli.cwd / "groups.parquet"
    pq.write_table(pa.table({"id": range(300)}), path, row_group_size=100)
    start = pq.ParquetFile(path).metadata.row_group(1).column(0).data_page_offset
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 40)
    rows = cli.rows(path, "--where", "id IN (5, 250)", "--columns", "id,_pos")
    assert rows == [{"id": 5, "_pos": 5}, {"id": 250, "_pos": 250}]
    assert ids(cli, path, "--limit", 2) == [0, 1]
    assert "groups.parquet" in cli.fails("scan", path)


@pytest.mark.parametrize("version", [2, 3])
def test_many_batches_keep_table_order_under_deletes(nilas, version):
    for start in range(0, 450_000, 150_000):
        numbers = range(start, start + 150_000)
        pq.write_table(
            pa.table({"id": numbers, "kind": [n % 7 for n in numbers]}), nilas.cwd / "rows.parquet"
        )
        nilas("load", "db.t", "rows.parquet", "--format-version", version)
    nilas("delete", "db.t", "--where", "kind = 3 AND id < 200000 OR id BETWEEN 60000 AND 140000")
    live = [n for n in range(450_000) if not ((n % 7 == 3 and n < 200_000) or 60_000 <= n <= 140_000)]
    for threads in (1, 8):
        assert tables.read(nilas, "scan", "db.t", "--threads", threads)["id"].to_pylist() == live
    assert tables.read(nilas, "scan", "db.t", "--limit", 100_000)["id"].to_pylist() == live[:100_000]
    assert nilas.count("db.t") == len(live)


def test_nested_members_evolve_by_id(cli, sql_catalog):
    from pyiceberg.types import LongType, StringType

    point = pa.struct([("x", pa.int32()), ("old", pa.string())])
    schema = pa.schema([("id", pa.int32()), ("at", point), ("path", pa.list_(point))])
    table = sql_catalog.create_table("db.t", schema)
    table.append(
        pa.table([[1, 2], [{"x": 1, "old": "a"}, None], [[{"x": 2, "old": "b"}, None], []]], schema=schema)
    )
    with table.update_schema() as update:
        update.update_column(("at", "x"), LongType()).rename_column(("at", "old"), "name")
        update.delete_column(("path", "element", "x")).delete_column(("path", "element", "old"))
        update.add_column(("path", "element", "old"), StringType())
    assert cli.rows(table.metadata_location) == [
        {"id": 1, "at": {"x": 1, "name": "a"}, "path": [{"old": None}, None]},
        {"id": 2, "at": None, "path": []},
    ]
    assert cli.rows(table.metadata_location, "--columns", "at.name", "--where", "at.x = 1") == [
        {"at": {"name": "a"}}
    ]
    assert ids(cli, table.metadata_location, "--where", "at.x IS NULL") == [2]


def test_files_with_no_ids_are_read_by_name_mapping(cli, sql_catalog):
    rows = [{"id": 1, "tags": [{"k": "a"}], "by": [("x", {"n": 2})]}]
    kinds = [
        pa.int64(),
        pa.list_(pa.struct([("k", pa.string())])),
        pa.map_(pa.string(), pa.struct([("n", pa.int64())])),
    ]
    data = pa.Table.from_pylist(rows, pa.schema(zip(rows[0], kinds, strict=True)))
    pq.write_table(data, cli.cwd / "plain.parquet")
    table = sql_catalog.create_table("db.t", data.schema)
    table.add_files([str(cli.cwd / "plain.parquet")])
    with table.update_schema() as update:
        update.rename_column("id", "key").rename_column(("tags", "element", "k"), "name")
    assert cli.rows(table.metadata_location) == [{"key": 1, "tags": [{"name": "a"}], "by": {"x": {"n": 2}}}]


def test_defaults_fill_columns_that_older_files_lack(nilas):
    nilas.load("db.t", "id\n1\n", "--format-version", 3)
    location = Path(nilas.metadata_location("db.t"))
    metadata = json.loads(location.read_text())
    member = {"id": 4, "name": "m", "type": "int", "required": False, "initial-default": 7}
    metadata["schemas"][-1]["fields"] += [
        {"id": 2, "name": "day", "type": "date", "required": True, "initial-default": "2024-05-01"},
        {
            "id": 3,
            "name": "s",
            "type": {"type": "struct", "fields": [member]},
            "required": False,
            "initial-default": {},
        },
        {"id": 5, "name": "nothing", "type": "unknown", "required": False},
    ]
    metadata["last-column-id"] = 5
    edited = location.with_name("edited.metadata.json")
    edited.write_text(json.dumps(metadata))
    expected = [{"id": 1, "day": "2024-05-01", "s": {"m": 7}, "nothing": None}]
    assert nilas.rows(edited) == nilas.rows(edited, "--where", "day = '2024-05-01' AND s.m = 7") == expected
    assert nilas.count(edited, "--where", "day IS NULL") == 0


def test_row_ids_survive_a_delete_and_a_compaction(nilas):
    nilas.load("db.t", "id\n10\n11\n", "--format-version", 3)
    nilas.load("db.t", "id\n12\n13\n")
    nilas("delete", "db.t", "--where", "id = 11")
    for _ in range(2):
        rows = nilas.rows("db.t", "--columns", "id,_row_id,_last_updated_sequence_number")
        assert [tuple(row.values()) for row in rows] == [(10, 0, 1), (12, 2, 2), (13, 3, 2)]
        assert ids(nilas, "db.t", "--where", "_row_id = 2") == [12]
        nilas("table", "compact", "db.t")


def test_a_copied_table_is_read_where_it_lies(nilas):
    nilas.load("db.t", SALES)
    nilas("delete", "db.t", "--where", "id > 1 AND shop <> 'x'")
    shutil.move(nilas.json("table", "show", "db.t")["location"], nilas.cwd / "moved")
    assert ids(nilas, "moved") == ids(nilas, "./moved/") == [0, 1]


def edit_entries(manifest, change):
    with manifest.open("rb") as file:
        reader = fastavro.reader(file)
        entries = [entry | {"data_file": entry["data_file"] | change} for entry in reader]
    with manifest.open("wb") as file:
        header = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
        fastavro.writer(file, json.loads(reader.metadata["avro.schema"]), entries, metadata=header)


@pytest.mark.parametrize("stored_as", ["ORC", "Avro"])
def test_another_format_is_refused_only_when_needed(nilas, stored_as):
    nilas.load("db.t", "id\n1\n")
    edit_entries(next(nilas.warehouse.glob("**/*-m0.avro")), {"file_format": stored_as.upper()})
    nilas.load("db.t", "id\n2\n")
    result = nilas("scan", "db.t", code=1)
    assert stored_as in result.stderr
    assert not result.stdout
    assert ids(nilas, "db.t", "--where", "id > 1") == [2]
    assert nilas.count("db.t") == 2


def test_a_file_with_a_key_is_refused_unless_it_is_plain(nilas):
    nilas.load("db.t", "id\n1\n")
    edit_entries(next(nilas.warehouse.glob("**/*-m0.avro")), {"key_metadata": b"key"})
    assert ids(nilas, "db.t") == [1]
    next(nilas.warehouse.glob("**/*.parquet")).write_bytes(b"AGS1" + bytes(range(200)))
    assert "encrypted" in nilas.fails("scan", "db.t")


def test_odd_position_deletes(nilas):
    nilas.load("db.t", "id\n0\n1\n2\n")
    data = next(nilas.warehouse.glob("**/*.parquet"))
    nilas("delete", "db.t", "--where", "id = 1")
    (deletes,) = set(nilas.warehouse.glob("**/*.parquet")) - {data}
    paths = [f"file://{data}", None, str(data), str(data), "/another.parquet"]
    pq.write_table(pa.table({"file_path": paths, "pos": [2, 1, 2, 99, 0]}), deletes)
    result = nilas("scan", "db.t")
    assert (result.stdout, nilas.count("db.t")) == ("id\n0\n1\n", 2)
    assert "name no data file" in result.stderr
    pq.write_table(pa.table({"file_path": [str(data)], "pos": [-1]}), deletes)
    assert deletes.name in nilas.fails("scan", "db.t")


def test_equality_deletes_follow_their_key_through_evolution(nilas):
    """Our position delete file is turned into one that deletes by (id, at.x)."""
    nilas("table", "create", "db.t", "--schema", "id:int,at:struct<x:string,y:int>,n:int")
    rows = [
        '{"id":1,"at":{"x":"a","y":5},"n":0}',
        '{"id":1,"at":{"x":"b"},"n":1}',
        '{"id":2,"n":2}',
        '{"n":3}',
    ]
    first = nilas.json("load", "db.t", nilas.file("rows.jsonl", "\n".join(rows)))["snapshot_id"]
    before = set(nilas.warehouse.glob("**/*"))
    nilas("delete", "db.t", "--where", "n = 3")
    added = set(nilas.warehouse.glob("**/*")) - before

    def field(name, kind, field_id):
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(field_id)})

    schema = pa.schema([field("id", pa.int32(), 1), field("at", pa.struct([field("x", pa.string(), 4)]), 2)])
    keys = pa.table([[1, 2], [{"x": "a"}, {"x": None}]], schema=schema)
    pq.write_table(keys, next(file for file in added if file.suffix == ".parquet"))
    change = {"content": 2, "equality_ids": [1, 4], "lower_bounds": None, "upper_bounds": None}
    edit_entries(next(file for file in added if file.name.endswith("-m0.avro")), change)

    nilas("table", "alter", "db.t", "--widen", "id:long")
    nilas("load", "db.t", nilas.file("rows.jsonl", '{"id":1,"at":{"x":"a"},"n":4}'))
    nilas("table", "alter", "db.t", "--drop", "at")
    assert nilas("scan", "db.t", "--columns", "n").stdout.split() == ["n", "1", "3", "4"]
    assert nilas.count("db.t", "--where", "id = 1") == 2
    assert nilas("changes", "db.t", "--from", first).stdout.split()[1:] == [
        "1,0,delete",
        "2,2,delete",
        "1,4,insert",
    ]
