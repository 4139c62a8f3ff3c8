"""Spark, with two executor processes, through the server and with the tables on S3."""

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from support.cli import Nilas
from support.paths import ROOT
from support.server import Server

MAPPING = """
graph: shop
vertices:
  - {table: shop.orders, label: Order, key: id}
"""


@pytest.fixture(scope="module")
def lake(s3, tmp_path_factory):
    return Nilas(tmp_path_factory.mktemp("lake"), extra_env=s3.env).init("lake", "--storage", s3.prefix())


@pytest.fixture(scope="module")
def attach(spark, s3, lake):
    """`attach(ref, name)` makes Spark's catalog `name` from what `nilas connect` prints."""
    with Server(lake, "--token-file", lake.file("tokens", "secret read-write spark\n")) as server:

        def attach_as(ref, name):
            lines = server.settings("spark", ref, env={"NILAS_TOKEN": "secret"}).splitlines()
            for line in (line for line in lines if line.startswith("spark.sql.catalog.nilas")):
                spark.conf.set(*line.replace("catalog.nilas", f"catalog.{name}").split("=", 1))
            for key in ("s3.access-key-id", "s3.secret-access-key"):
                spark.conf.set(f"spark.sql.catalog.{name}.{key}", s3.properties[key])
            spark.conf.set(f"spark.sql.catalog.{name}.cache-enabled", "false")

        yield attach_as


def rows(spark, table):
    return sorted(map(tuple, spark.sql(f"SELECT id, item FROM {table}").collect()))


def test_spark_fills_a_branch_that_nilas_merges_and_syncs(spark, lake, attach, falkordb):
    attach("main", "live")
    spark.sql("CREATE NAMESPACE live.shop")
    spark.sql("""CREATE TABLE live.shop.orders (id BIGINT, item STRING) PARTITIONED BY (bucket(4, id))
                 TBLPROPERTIES ('write.merge.mode' = 'merge-on-read')""")
    spark.sql("INSERT INTO live.shop.orders SELECT id, 'tea' FROM range(0, 100, 1, 4)")
    if spark.sparkContext.master.startswith("local-cluster"):
        assert len(spark._jsc.sc().statusTracker().getExecutorInfos()) == 3  # With the driver.
    sync = ("graph", "sync", lake.file("mapping.yml", MAPPING), "--url", falkordb.url)
    assert lake.json(*sync)["mode"] == "full"

    lake("branch", "etl")
    attach("etl", "nilas")
    spark.sql("ALTER TABLE nilas.shop.orders CREATE BRANCH audit")
    spark.sql("INSERT INTO nilas.shop.orders.branch_audit VALUES (200, 'jam')")
    assert lake.at("etl").count("shop.orders") == 100
    assert lake.at("etl").count("shop.orders", "--as-of", "audit") == 101
    for statement in (ROOT / "examples/engines/with_spark.sql").read_text().split(";")[:-1]:
        spark.sql(statement).collect()
    spark.conf.set("spark.wap.id", "job-7")
    spark.sql("INSERT INTO nilas.shop.orders VALUES (202, 'salt')")
    spark.conf.unset("spark.wap.id")
    assert lake.at("etl").count("shop.orders") == 102
    spark.sql("CALL nilas.system.publish_changes('shop.orders', 'job-7')").collect()
    spark.sql("CREATE TABLE nilas.shop.items AS SELECT DISTINCT item FROM nilas.shop.orders")
    spark.sql("CREATE VIEW nilas.shop.drinks AS SELECT * FROM nilas.shop.orders WHERE item = 'coffee'")
    assert rows(spark, "nilas.shop.drinks") == [(1, "coffee")]
    assert len(rows(spark, "live.shop.orders")) == 100
    assert len(rows(spark, "live.shop.`orders@etl`")) == 103

    lake.load("shop.other", "id\n1\n")
    lake("merge", "etl")
    changed = {1: "coffee", 200: "jam", 201: "bread", 202: "salt"}
    expected = sorted({**dict.fromkeys(range(100), "tea"), **changed}.items())
    assert rows(spark, "live.shop.orders") == expected
    assert sorted((row["id"], row["item"]) for row in lake.rows("shop.orders")) == expected
    assert lake.count("shop.items") == 5
    report = lake.json(*sync)
    assert (report["mode"], report["vertices"]) == ("delta", len(changed))
    assert sorted(map(tuple, falkordb.query("shop", "MATCH (o:Order) RETURN o.id, o.item"))) == expected


def test_appends_by_spark_and_by_nilas_merge(spark, lake, attach):
    lake.load("both.t", "id,item\n1,a\n")
    lake("branch", "appends")
    attach("appends", "appends")
    attach("main", "live")
    spark.sql("INSERT INTO appends.both.t VALUES (2, 'b')")
    lake.load("both.t", "id,item\n3,c\n")
    lake("merge", "appends")
    assert rows(spark, "live.both.t") == [(1, "a"), (2, "b"), (3, "c")]


def test_clean_up_on_one_branch_harms_no_other(spark, lake, s3, attach):
    lake.load("keep.t", "id,item\n1,old\n")
    lake("branch", "reckless")
    lake.load("keep.t", "id,item\n2,only on main\n")
    attach("reckless", "reckless")
    spark.sql("INSERT OVERWRITE reckless.keep.t VALUES (3, 'new')")
    folder = lake.json("table", "show", "keep.t")["location"]
    files = s3.list(folder)

    future = "older_than => TIMESTAMP '2100-01-01 00:00:00'"
    for statement, refusal in {
        f"CALL reckless.system.expire_snapshots(table => 'keep.t', {future})": "GC is disabled",
        "CALL reckless.system.remove_orphan_files(table => 'keep.t', prefix_listing => true)": "GC is disabled",
        "ALTER TABLE reckless.keep.t SET TBLPROPERTIES ('gc.enabled' = 'true')": "--allow-client-deletes",
        "DROP TABLE reckless.keep.t PURGE": "GC is disabled",
    }.items():
        with pytest.raises((Py4JJavaError, PySparkException), match=refusal):
            spark.sql(statement).collect()
    spark.sql("DROP TABLE reckless.keep.t")

    assert s3.list(folder) == files
    assert lake.rows("keep.t") == [{"id": 1, "item": "old"}, {"id": 2, "item": "only on main"}]
    assert lake.rows("keep.t", "--ref", "reckless~1") == [{"id": 3, "item": "new"}]
    lake("fsck")
