"""Tables that other engines wrote, against the answers that came with them."""

import gzip
import itertools
import json
import shutil

import pyarrow as pa
import pytest

from support import needs, tables

FOLDER = needs.shared_data() / "iceberg"
EXPECTED = {entry["name"]: entry for entry in json.loads((FOLDER / "expected.json").read_text())}


def metadata_of(name):
    return FOLDER / name / EXPECTED[name]["metadata"]


def snapshots_of(name):
    raw = metadata_of(name).read_bytes()
    metadata = json.loads(gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw)
    return [snapshot["snapshot-id"] for snapshot in metadata["snapshots"]]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_table_gives_its_answer(cli, name):
    expected = EXPECTED[name]
    table = tables.read(cli, "scan", metadata_of(name))
    assert table.num_rows == cli.count(metadata_of(name)) == expected["rows"]
    assert table.column_names == expected["columns"]
    assert {column: table[column].null_count for column in table.column_names} == expected["null_counts"]
    sums = {
        field.name: sum(table[field.name].drop_null().to_pylist())
        for field in table.schema
        if pa.types.is_integer(field.type)
    }
    assert sums == expected["int_sums"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name]["int_sums"]])
def test_a_filter_prunes_no_matching_row(cli, name):
    table = tables.read(cli, "scan", metadata_of(name))
    for column in list(EXPECTED[name]["int_sums"])[:3]:
        values = sorted(table[column].drop_null().to_pylist())
        middle = values[len(values) // 2] if values else 0
        count = cli.count(metadata_of(name), "--where", f'"{column}" > {middle} OR "{column}" IS NULL')
        assert count == sum(value > middle for value in values) + table[column].null_count


@pytest.mark.parametrize(
    "name",
    [
        "flink_equality_and_position",
        "flink_equality_partitioned",
        "hive_all_rows_deleted",
        "hive_partitioned_position_deletes",
        "impala_equality_nulls",
        "java_products_equality_deletes",
        "nifi_equality_multi_ids",
        "spark_dangling_delete",
        "spark_v3_deletion_vectors",
        "spark_v3_row_lineage",
    ],
)
def test_changes_are_the_difference_of_two_scans(cli, name):
    path, ids = metadata_of(name), snapshots_of(name)
    rows = {one: tables.bag(tables.read(cli, "scan", path, "--as-of", one)) for one in ids}
    for start, end in [*itertools.pairwise(ids), (ids[0], ids[-1]), (ids[-1], ids[0])]:
        assert tables.changes(cli, path, start, end) == (rows[start] - rows[end], rows[end] - rows[start])


def damaged_copies(original):
    yield original[: len(original) // 2]
    yield original[:10]
    yield b""
    yield b"\xff" * len(original)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("spark_v3_deletion_vectors", "**/*.puffin"),
        ("spark_position_deletes", "data/00191-*.parquet"),
        ("flink_equality_and_position", "data/*.parquet"),
        ("spark_position_deletes", "metadata/snap-*.avro"),
        ("spark_position_deletes", "metadata/*-m?.avro"),
        ("spark_position_deletes", "metadata/*.metadata.json"),
        ("spark_lineitem_gzip", "metadata/*.metadata.json"),
    ],
)
def test_a_damaged_file_is_named(cli, name, pattern):
    copy = shutil.copytree(FOLDER / name, cli.cwd / name, copy_function=shutil.copyfile)
    files = {file: file.read_bytes() for file in copy.glob(pattern)}
    for copies in zip(*map(damaged_copies, files.values()), strict=True):
        if pattern.endswith("puffin") and len(copies[0]) == len(next(iter(files.values()))) // 2:
            continue  # Only the footer is lost, and the manifest says where the vector lies.
        for file, content in zip(files, copies, strict=True):
            file.write_bytes(content)
        message = cli.fails("scan", copy / EXPECTED[name]["metadata"])
        assert any(file.name in message for file in files), message
    assert files
