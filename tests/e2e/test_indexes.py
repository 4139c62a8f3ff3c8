"""The Bloom filters and page indexes that nilas writes. Other engines use them, and lose no row by them."""

import hashlib
import random
import struct
import zlib
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from support import engines, indexed, tables
from support.package import import_nilas
from support.paths import ROOT

package = import_nilas()

ROWS = 20_000


@pytest.fixture
def lake(tmp_path):
    return package.init(tmp_path / "lake")


def data_files(folder):
    return {str(path) for path in folder.rglob("*.parquet") if "deletes" not in path.name}


def indexes(path):
    """The columns of the first row group that have a Bloom filter, a column index and an offset index."""
    query = (
        "SELECT path_in_schema FROM parquet_metadata(?) WHERE bloom_filter_length > 0 AND row_group_id = 0"
    )
    group = pq.read_metadata(path).row_group(0)
    chunks = [group.column(i) for i in range(group.num_columns)]
    return (
        {name for (name,) in duckdb.connect().execute(query, [path]).fetchall()},
        {chunk.path_in_schema for chunk in chunks if chunk.has_column_index},
        {chunk.path_in_schema for chunk in chunks if chunk.has_offset_index},
    )


def some_rows():
    r = random.Random(1)
    return pa.table({"name": [r.randbytes(16).hex() for _ in range(ROWS)], "n": range(ROWS)})


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (None, (set(), set(), set())),
        ("n", (set(), {"n"}, {"name", "n"})),
        ("name", ({"name"}, {"name"}, {"name", "n"})),
    ],
)
def test_a_key_gets_the_indexes_that_help(lake, tmp_path, key, expected):
    lake.load("db.t", some_rows(), key=key)
    (path,) = data_files(tmp_path)
    assert indexes(path) == expected


def test_a_random_key_is_found_by_the_filters_of_its_pages(lake, tmp_path):
    rows = some_rows()
    lake.load("db.t", rows, key="name")
    path = Path(*data_files(tmp_path))
    whole = path.read_bytes()
    names = rows["name"].to_pylist()

    def find(*numbers):
        listed = ", ".join(f"'{names[n]}'" for n in numbers)
        return lake.scan("db.t", "n", where=f"name IN ({listed}, 'absent')").to_arrow()["n"].to_pylist()

    edges = sorted({0, ROWS - 1, *range(2047, ROWS, 2048), *range(2048, ROWS, 2048), *range(0, ROWS, 301)})
    assert [find(n) for n in edges] == [[n] for n in edges]
    assert find(*edges) == edges
    assert lake.table("db.t").count(where=f"name NOT IN ('{names[5]}')") == ROWS - 1

    # The checksum pins the layout and the hash, by which files that exist are read.
    start = whole.index(b"NLPF")
    checksum, version, pages, size = struct.unpack_from("<4I", whole, start + 4)
    end = start + 20 + pages * size
    assert (checksum, version, pages, size) == (140919014, 1, 10, 2592)

    # With its first page damaged, the column still gives the keys of the others.
    damaged = bytearray(whole)
    damaged[1000] ^= 1
    path.write_bytes(damaged)
    assert find(ROWS - 1) == [ROWS - 1]
    with pytest.raises(OSError, match="checksum"):
        find(0)

    # Filters that are damaged are not believed.
    path.write_bytes(whole[: start + 20] + bytes(pages * size) + whole[end:])
    assert find(7, ROWS - 1) == [7, ROWS - 1]


def test_stored_page_filters_are_used_and_those_of_a_later_version_passed_over(tmp_path):
    whole = (ROOT / "tests/fixtures/page-filters/version-1.parquet").read_bytes()
    names = [hashlib.sha256(b"%d" % n).hexdigest()[:16] for n in range(320)]
    start = whole.index(b"NLPF")
    version, pages, size = struct.unpack_from("<3I", whole, start + 8)
    assert (version, pages) == (1, 10)

    def with_empty_filters(version):
        filters = struct.pack("<3I", version, pages, size) + bytes(pages * size)
        return (
            whole[: start + 4]
            + struct.pack("<I", zlib.crc32(filters))
            + filters
            + whole[start + 8 + len(filters) :]
        )

    def found(content):
        (tmp_path / "t.parquet").write_bytes(content)
        table = package.read_table(tmp_path / "t.parquet")
        return [
            n for name in names for n in table.scan("n", where=f"name = '{name}'").to_arrow()["n"].to_pylist()
        ]

    assert found(whole) == list(range(320))
    assert found(with_empty_filters(1)) == []
    assert found(with_empty_filters(2)) == list(range(320))
    assert pq.read_table(tmp_path / "t.parquet")["name"].to_pylist() == names


def test_a_damaged_offset_index_leads_to_no_wrong_row(lake, tmp_path):
    rows = some_rows()
    lake.load("db.t", rows, key="n")
    path = Path(*data_files(tmp_path))
    whole = path.read_bytes()
    chunk = pq.read_metadata(path).row_group(0).column(1)
    start = chunk.data_page_offset + chunk.total_compressed_size
    # The index of `name` comes first: a list of ten structs, of about twelve bytes each.
    assert whole[start : start + 2] == b"\x19\xac"
    for at in range(start, start + 110):
        for bit in (2, 64):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
            found = lake.scan("db.t", "name", where="n IN (9000, 19999)").to_arrow()["name"]
            assert found.to_pylist() == rows["name"].take([9000, 19999]).to_pylist()


def test_duckdb_finds_keys_in_the_filter_and_few_others(lake, tmp_path):
    rows, connection = some_rows(), duckdb.connect()
    lake.load("db.t", rows, key="name")
    names = rows["name"].to_pylist()[::400]

    def excluded(name):
        (path,) = data_files(tmp_path)
        query = f"SELECT bloom_filter_excludes FROM parquet_bloom_probe('{path}', 'name', '{name}')"
        return connection.execute(query).fetchone()[0]

    assert not any(map(excluded, names))
    assert sum(excluded(name[::-1]) for name in names) >= len(names) - 2
    assert [lake.scan("db.t", where=f"name = '{name}'").to_arrow()["n"].to_pylist() for name in names] == [
        [n] for n in range(0, ROWS, 400)
    ]
    lake.erase("db.t", f"name = '{names[1]}'")
    assert [excluded(name) for name in names[:3]] == [False, True, False]


def test_properties_choose_the_filters_and_follow_a_rename(lake, tmp_path):
    rows, enabled = some_rows(), "write.parquet.bloom-filter-enabled.column."
    lake.load("db.t", rows.slice(0, 0), key="name")
    with lake.transaction() as change:
        wishes = {
            f"{enabled}name": "false",
            f"{enabled}n": "true",
            "write.parquet.bloom-filter-max-bytes": 5000,
        }
        change.alter_table("db.t", set=wishes)
        change.alter_table("db.t", rename={"n": "m"})
        change.load("db.t", rows.rename_columns(["name", "m"]))
    (path,) = data_files(tmp_path)
    assert indexes(path)[0] == {"m"}
    (size,) = duckdb.sql(f"SELECT max(bloom_filter_length) FROM parquet_metadata('{path}')").fetchone()
    assert 4096 < size < 4200


def test_other_engines_find_the_values_of_every_type(lake, tmp_path):
    kinds = {f"c{i}": kind for i, kind in enumerate(tables.FLAT)}
    rows = indexed.load(lake, kinds, {})
    (path,) = data_files(tmp_path)
    reals, flag, uuid, binary = {"c3", "c4"}, {"c0"}, {"c13"}, {"c14", "c15"}
    blooms, by_page, _ = indexes(path)
    assert blooms == {*kinds, "list, list, element"} - reals - flag - binary
    assert by_page == set(kinds) - reals - uuid
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    for name, kind in kinds.items():
        for value, expected in indexed.lookups(rows, name, 4):
            literal = (
                f"from_hex('{value.hex()}')"
                if kind in ("binary", "fixed[3]")
                else tables.literal(kind, value)
            )
            found = connection.execute(f"SELECT row FROM '{path}' WHERE {name} = {literal} ORDER BY 1")
            assert [row for (row,) in found.fetchall()] == expected, (kind, value)
            if kind == "uuid":
                continue
            scalar = rows[name][expected[0]]
            assert pq.read_table(path, filters=pc.field(name) == scalar)["row"].to_pylist() == expected
            wanted = polars.col(name) == polars.lit(polars.Series(rows[name].take(expected[:1]))).first()
            assert (
                polars.scan_parquet(path).filter(wanted).select("row").collect()["row"].to_list() == expected
            )


def test_filters_written_before_a_column_widened_still_find_its_rows(lake):
    rows = indexed.load(lake, {"a": "int", "b": "decimal(9,2)"}, {})
    with lake.transaction() as change:
        change.alter_table("db.t", widen={"a": "long", "b": "decimal(30,2)"})
    table, connection = lake.table("db.t"), engines.duckdb_connect()
    for name in "ab":
        for value, expected in indexed.lookups(rows, name, 2):
            where = f"{name} = {value}"
            query = f"SELECT row FROM iceberg_scan('{table.metadata_location}') WHERE {where} ORDER BY 1"
            assert [row for (row,) in connection.execute(query).fetchall()] == expected
            assert table.scan(["row"], where=where).to_arrow()["row"].to_pylist() == expected
