"""Spark reads our tables with filters, and we read Spark's."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import tables
from support.tables import bag

ROWS = """
    SELECT id, CAST(id * 37 - 500 AS INT) AS i, CAST((id - 20) * 1.37 AS DECIMAL(9, 2)) AS n,
           IF(id % 11 = 0, NULL, concat('é', id % 13, 'x', id)) AS s, CAST(concat(id % 7, 'b', id) AS BINARY) AS y,
           date_add(DATE '1968-12-15', CAST(id * 23 AS INT)) AS d,
           timestamp_micros((id - 20) * 5000000007) AS z,
           named_struct('m', id % 5, 'tags', array('a', NULL)) AS r, map('k', id) AS kv
    FROM range(40)
"""
SCHEMA = (
    "id:long,i:int,n:decimal(9,2),s:string,y:binary,d:date,z:timestamptz,"
    "r:struct<m:long,tags:list<string>>,kv:map<string,long>"
)
SPECS = [
    ["bucket(4, id)", "truncate(100, i)", "year(d)", "hour(z)"],
    ["bucket(3, s)", "truncate(1000, n)", "month(d)", "day(z)", "bucket(5, y)"],
    ["truncate(2, s)", "bucket(3, n)", "bucket(4, z)", "bucket(3, d)", "truncate(1, y)", "i"],
]
FILTERS = [
    "id IN (3, 17, 38) OR i = -463",
    "s = 'é3x16' OR s IS NULL",
    "s LIKE 'é1%' AND n < -1.37",
    "n = 13.70 OR y = X'32623233'",
    "d = DATE '1969-12-18' OR d > DATE '1971-03-01'",
    "z = TIMESTAMP '1970-01-01 01:23:20.000007' OR z < TIMESTAMP '1969-12-31 00:00:00'",
    "r.m = 2 AND i > 0",
]


@pytest.mark.parametrize("version", [2, 3])
def test_spark_reads_our_partitioned_and_deleted_from_table(nilas, spark, version):
    source = spark.sql(ROWS).toArrow()
    nilas("table", "create", "db.t", "--schema", SCHEMA, "--format-version", version)
    pq.write_table(source, nilas.cwd / "rows.parquet")
    for spec in ["none", *map(",".join, SPECS)]:
        nilas("table", "alter", "db.t", "--partition-by", spec)
        nilas("load", "db.t", "rows.parquet")
    nilas("delete", "db.t", "--where", "id IN (5, 6, 38)")
    expected = spark.sql(ROWS).where("id NOT IN (5, 6, 38)")
    ours = spark.read.format("iceberg").load(nilas.metadata_location("db.t"))
    for where in ["true", *FILTERS]:
        rows = expected.where(where).toArrow()
        assert rows.num_rows, where
        assert bag(ours.where(where).toArrow()) == bag(pa.concat_tables([rows] * 4)), where


@pytest.mark.parametrize("number", range(len(SPECS)))
def test_we_read_and_prune_every_transform(cli, spark, spark_folder, number):
    name = f"transforms{number}"
    spark.sql(
        f"CREATE TABLE local.db.{name} USING iceberg PARTITIONED BY ({','.join(SPECS[number])}) AS {ROWS}"
    )
    for where in ["true", *FILTERS]:
        ours = tables.read(cli, "scan", spark_folder / "warehouse" / "db" / name, "--where", where)
        assert bag(ours) == bag(spark.sql(ROWS).where(where).toArrow()), where


@pytest.mark.parametrize(
    ("version", "mode"), [(2, "merge-on-read"), (3, "merge-on-read"), (3, "copy-on-write")]
)
def test_we_read_large_deletes_and_their_changes(cli, spark, spark_folder, version, mode):
    """The deletes make array, bitset and run containers."""
    name = f"deletes{version}{mode[0]}"
    table, folder = f"local.db.{name}", spark_folder / "warehouse" / "db" / name
    spark.sql(f"""
        CREATE TABLE {table} USING iceberg
        TBLPROPERTIES ('format-version' = {version}, 'write.delete.mode' = '{mode}', 'write.update.mode' = '{mode}',
                       'write.parquet.row-group-size-bytes' = 100000)
        AS SELECT id, id % 9 AS v FROM range(0, 400000, 1, 1)
    """)
    spark.sql(
        f"DELETE FROM {table} WHERE id < 100000 AND id % 2 = 0 OR id % 1000 = 1 OR id BETWEEN 200000 AND 340000"
    )
    spark.sql(f"UPDATE {table} SET v = -1 WHERE id IN (3, 399999)")
    spark.sql(
        f"CALL local.system.rewrite_data_files(table => 'db.{name}', options => map('rewrite-all', 'true'))"
    )
    ids = [
        row[0]
        for row in spark.sql(f"SELECT snapshot_id FROM {table}.snapshots ORDER BY committed_at").collect()
    ]

    columns = ["id", "v", *(["_row_id", "_last_updated_sequence_number"] if version == 3 else [])]
    for snapshot in ids[2:]:
        theirs = (
            spark.sql(f"SELECT {','.join(columns)} FROM {table} VERSION AS OF {snapshot}")
            .toArrow()
            .sort_by("id")
        )
        ours = tables.read(cli, "scan", folder, "--as-of", snapshot, "--columns", ",".join(columns)).sort_by(
            "id"
        )
        assert all(ours[column].equals(theirs[column]) for column in columns)
        assert cli.count(folder, "--as-of", snapshot) == theirs.num_rows == 209_739

    deleted = tables.read(cli, "changes", folder, "--from", ids[0], "--to", ids[1])
    assert sorted(deleted["id"].to_pylist() + ours["id"].to_pylist()) == list(range(400_000))
    lines = cli("changes", folder, "--from", ids[1]).stdout.splitlines()[1:]
    assert sorted(lines) == ["3,-1,insert", "3,3,delete", "399999,-1,insert", "399999,3,delete"]


def test_we_read_shredded_variants(cli, spark, spark_folder, duckdb):
    values = [{"a": n, "b": {"c": [1, "x", None]}, f"rare{n}": n % 2 == 0} for n in range(30)] + [
        "text",
        [],
        None,
    ]
    rows = ",".join(f"({n}, '{json.dumps(value)}')" for n, value in enumerate(values))
    spark.sql(f"""
        CREATE TABLE local.db.variants USING iceberg
        TBLPROPERTIES ('format-version' = 3, 'write.parquet.shred-variants' = 'true')
        AS SELECT id, parse_json(text) AS v FROM VALUES {rows} AS t(id, text)
    """)
    folder = spark_folder / "warehouse" / "db" / "variants"
    assert any("typed_value" in str(pq.ParquetFile(file).schema) for file in folder.glob("data/*.parquet"))
    cli("scan", folder, "-o", "joined.parquet")
    joined = duckdb.sql(f"SELECT v::JSON FROM '{cli.cwd}/joined.parquet' ORDER BY id").fetchall()
    assert [json.loads(text or "null") for (text,) in joined] == values
