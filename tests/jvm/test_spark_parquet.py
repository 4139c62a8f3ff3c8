"""Spark's vectorised Iceberg reader takes every encoding that nilas chooses, and nilas takes Spark's."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.parquet_samples import flat_table, nested_table

V1 = {"PLAIN", "RLE", "RLE_DICTIONARY"}
V2 = V1 | {"DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY", "BYTE_STREAM_SPLIT"}


def rows_for_spark(distinct, nulls, copies):
    """Spark has no times or nanoseconds, and gives other types for the rest that are dropped."""
    table = flat_table(1, 1500, nulls, distinct).drop_columns(["time", "nanos", "uuid", "fixed"])
    table = pa.concat_tables([table] * copies)
    r = random.Random(1)
    steps = pa.array([None if r.random() < nulls else 7 * i + r.randrange(5) for i in range(len(table))])
    rising = {
        "int": steps.cast(pa.int32()),
        "long": steps,
        "date": steps.cast(pa.int32()).cast(pa.date32()),
        "stamp": steps.cast(pa.timestamp("us", "UTC")),
        "small": steps.cast(pa.decimal128(19, 0)).cast(pa.decimal128(9, 2)),
        "medium": steps.cast(pa.decimal128(19, 0)).cast(pa.decimal128(18, 0)),
        "text": steps.cast(pa.string()),
    }
    for name, column in rising.items():
        table = table.append_column(f"rising_{name}", column)
    return table.append_column("row", pa.array(range(len(table))))


@pytest.mark.parametrize(("encodings", "expected"), [("v2", V2), ("v1", V1)])
def test_spark_reads_each_encoding_by_row_and_in_batches(nilas, spark, encodings, expected):
    used = set()
    for number, shape in enumerate([(0, 0.2, 1), (0, 0, 1), (20, 0.2, 8)]):
        name, rows = f"db.t{number}", rows_for_spark(*shape)
        pq.write_table(rows, nilas.cwd / "rows.parquet")
        pq.write_table(rows.slice(0, 1), nilas.cwd / "first.parquet")
        nilas("load", name, "first.parquet")
        nilas("table", "alter", name, "--set", f"nilas.parquet.encodings={encodings}")
        nilas("load", name, "rows.parquet", "--mode", "overwrite")
        by_row = spark.read.format("iceberg").load(nilas.metadata_location(name))
        assert "ColumnarToRow" not in by_row._jdf.queryExecution().executedPlan().toString()
        assert by_row.toArrow().sort_by("row").cast(rows.schema).equals(rows)
        nilas("table", "alter", name, "--unset", "read.parquet.vectorization.enabled")
        frame = spark.read.format("iceberg").load(nilas.metadata_location(name))
        assert "ColumnarToRow" in frame._jdf.queryExecution().executedPlan().toString()
        assert frame.toArrow().sort_by("row").cast(rows.schema).equals(rows)
        assert frame.where("rising_text = '9999' OR string < 'a'").count() == sum(
            row["rising_text"] == "9999" or (row["string"] or "a") < "a" for row in rows.to_pylist()
        )
    for path in nilas.warehouse.rglob("*.parquet"):
        group = pq.read_metadata(path).row_group(0)
        used |= {name for i in range(group.num_columns) for name in group.column(i).encodings}
    assert used == expected


@pytest.mark.parametrize(("version", "legacy", "codec"), [("v1", "true", "lz4"), ("v2", "false", "gzip")])
def test_files_go_through_spark_and_back(cli, spark, version, legacy, codec):
    rows = rows_for_spark(0, 0.2, 1).drop_columns(["date", "timestamp", "timestamptz"])
    for name, column in zip("abcdef", nested_table(3, len(rows)).columns, strict=True):
        rows = rows.append_column(name, column)
    pq.write_table(rows, cli.cwd / "rows.parquet")
    cli("scan", "rows.parquet", "-o", "ours.parquet")
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", legacy)
    try:
        options = {"parquet.writer.version": version, "parquet.page.size": "2000", "compression": codec}
        spark.read.parquet(str(cli.cwd / "ours.parquet")).write.options(**options).parquet(
            str(cli.cwd / "spark")
        )
    finally:
        spark.conf.unset("spark.sql.parquet.writeLegacyFormat")
    (theirs,) = (cli.cwd / "spark").glob("*.parquet")
    cli("scan", theirs, "-o", "again.parquet")
    assert pq.read_table(cli.cwd / "again.parquet").to_pylist() == rows.to_pylist()
