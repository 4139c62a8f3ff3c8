"""Tables that Spark changes sync by delta."""

import pytest

from support.syncing import Syncing


@pytest.mark.parametrize(
    ("mode", "version"), [("copy-on-write", 2), ("merge-on-read", 2), ("merge-on-read", 3)]
)
def test_merge_delete_and_rewrite(cli, falkordb, spark, spark_folder, mode, version):
    name = f"graph_{mode.replace('-', '_')}_{version}"
    table = f"local.db.{name}"
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("merge", "delete", "update"))
    spark.sql(
        f"CREATE TABLE {table} (id long, name string, friend long) USING iceberg TBLPROPERTIES ('format-version' = '{version}', {modes})"
    )
    for first in (0, 50):
        spark.sql(
            f"INSERT INTO {table} SELECT id, concat('p', id), id + 1 FROM range({first}, {first + 50}, 1, 1)"
        )
    source = {"path": str(spark_folder / "warehouse" / "db" / name)}
    ends = {"from": {"label": "Person", "column": "id"}, "to": {"label": "Person", "column": "friend"}}
    graph = Syncing(cli, falkordb).map(
        [{**source, "label": "Person", "key": "id", "properties": ["name"]}],
        [{**source, "type": "KNOWS", "properties": [], **ends}],
    )

    def check(sync_mode, **counts):
        graph.sync(sync_mode, **counts)
        rows = spark.table(table).collect()
        assert graph.names() == {row.friend: None for row in rows} | {row.id: row.name for row in rows}
        assert graph.pairs() == sorted((row.id, row.friend) for row in rows)

    check("full", vertices=100, edges=100, stubs=1)
    spark.sql(f"""MERGE INTO {table} t
        USING (SELECT * FROM VALUES (1L, 'changed', 7L), (60L, NULL, 61L), (99L, 'gone', 0L), (200L, 'new', 0L)
               AS v(id, name, friend)) s
        ON t.id = s.id WHEN MATCHED AND s.name = 'gone' THEN DELETE
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    check("delta", vertices=3, edges=2)
    spark.sql(f"DELETE FROM {table} WHERE id BETWEEN 10 AND 14")
    check("delta", vertices=0, edges=0, deleted=5 + 4, stubs=1)
    rewrite = (
        f"CALL local.system.rewrite_data_files(table => 'db.{name}', options => map('rewrite-all', 'true'))"
    )
    assert spark.sql(rewrite).first().rewritten_data_files_count > 0
    check("delta", vertices=0, edges=0, deleted=0)

    # A rewrite may put a key's older row last; the graph then follows, as a first sync would.
    spark.sql(f"INSERT INTO {table} VALUES (2, 'a newer row', 3)")
    graph.sync("delta", vertices=1)
    spark.sql(rewrite.replace("options", "strategy => 'sort', sort_order => 'name ASC', options"))
    graph.sync("delta", vertices=1, edges=0)
    assert graph.names()[2] == "p2"
    graph.assert_as_first_sync()
