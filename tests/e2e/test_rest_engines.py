"""PyIceberg, DuckDB and Polars through the server, with the settings that `nilas connect` prints."""

import datetime
import runpy
import sys
from dataclasses import replace

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.transforms import BucketTransform, DayTransform

from support import engines
from support.paths import ROOT
from support.server import Server

ROWS = [
    {
        "id": index,
        "at": datetime.datetime(2024, 1, 1 + index % 3, 12),
        "odd name": f"ü'\"{index}",
        "tags": ["a", None][:index],
        "point": {"x": index / 2, "label": None},
    }
    for index in range(6)
]
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "at": pa.timestamp("us"),
        "odd name": pa.string(),
        "tags": pa.list_(pa.string()),
        "point": pa.struct({"x": pa.float64(), "label": pa.string()}),
    }
)


def by_id(table):
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def run_settings(server, engine, ref="main", **options):
    names = {}
    exec(server.settings(engine, ref, **options), names)
    return names


@pytest.fixture
def attach(duckdb):
    def attach_to(server, ref="main", **options):
        duckdb.execute("DETACH DATABASE IF EXISTS nilas")
        return duckdb.execute(server.settings("duckdb", ref, **options))

    yield attach_to
    duckdb.execute("DETACH DATABASE IF EXISTS nilas")


def test_pyiceberg_writes_a_partitioned_nested_table_that_all_read(server, nilas, attach):
    catalog = run_settings(server, "pyiceberg")["catalog"]
    catalog.create_namespace("db")
    with catalog.create_table_transaction("db.t", SCHEMA) as transaction:
        with transaction.update_spec() as spec:
            spec.add_field("at", DayTransform()).add_field("id", BucketTransform(2))
        transaction.append(pa.Table.from_pylist(ROWS, SCHEMA))
    table = catalog.load_table("db.t")
    table.delete("id = 0")
    with table.update_schema() as schema:
        schema.rename_column("tags", "labels")
    expected = [
        {("labels" if key == "tags" else key): value for key, value in row.items()} for row in ROWS[1:]
    ]

    assert by_id(catalog.load_table("db.t").scan().to_arrow()) == expected
    assert by_id(attach(server).sql("FROM nilas.db.t").to_arrow_table()) == expected
    assert by_id(run_settings(server, "polars")["scan"]("db.t").collect().to_arrow()) == expected
    assert nilas.rows("db.t", "--where", "id = 2", "--columns", "labels,point") == [
        {"labels": ["a", None], "point": {"x": 1.0, "label": None}}
    ]


def test_duckdb_writes_a_partitioned_nested_table_that_all_read(server, nilas, attach):
    duckdb = attach(server)
    duckdb.register("source", pa.Table.from_pylist(ROWS, SCHEMA))
    duckdb.execute("""
        CREATE SCHEMA nilas.db;
        CREATE TABLE nilas.db.t (id BIGINT, "at" TIMESTAMP, "odd name" VARCHAR, tags VARCHAR[],
                                 point STRUCT(x DOUBLE, label VARCHAR)) PARTITIONED BY (day("at"));
        INSERT INTO nilas.db.t FROM source;
        DELETE FROM nilas.db.t WHERE id = 0;
        UPDATE nilas.db.t SET "odd name" = 'new' WHERE id = 5;
        CREATE TABLE nilas.db.copy AS FROM nilas.db.t;
    """)
    expected = [*ROWS[1:5], {**ROWS[5], "odd name": "new"}]
    for name in ("db.t", "db.copy"):
        assert by_id(server.catalog().load_table(name).scan().to_arrow()) == expected
        assert sorted(row["odd name"] for row in nilas.rows(name)) == sorted(
            row["odd name"] for row in expected
        )
    duckdb.execute("DROP TABLE nilas.db.copy")
    assert server.catalog().list_tables("db") == [("db", "t")]


@pytest.mark.parametrize("name", ["a b+c", "100%2F", "x/y", "日本語?#&", "quo\"t'e", "me@main"])
def test_odd_names(server, nilas, attach, name):
    catalog = server.catalog()
    catalog.create_namespace((name, name))
    assert catalog.list_namespaces((name,)) == [(name, name)]
    catalog.create_table((name, f"{name}/../t"), SCHEMA).append(pa.Table.from_pylist(ROWS, SCHEMA))
    assert catalog.list_tables((name,)) == [(name, f"{name}/../t")]
    quoted = name.replace('"', '""')
    full_name = f'"{quoted}"."{quoted}/../t"'
    attach(server).execute(f"INSERT INTO nilas.{full_name} (id) VALUES (6)")
    assert nilas.count(full_name) == 7


def test_engines_and_the_cli_share_one_history(server, nilas, attach):
    nilas.load("db.t", "id\n1\n")
    nilas("branch", "etl")
    server.catalog("etl").load_table("db.t").append(pa.table({"id": [2]}))
    attach(server, "etl").execute("INSERT INTO nilas.db.t VALUES (3)")
    nilas.load("db.t", "id\n4\n")
    assert attach(server).sql("SELECT list(id ORDER BY id) FROM nilas.db.t").fetchone() == ([1, 4],)
    nilas("merge", "etl")
    assert by_id(server.catalog().load_table("db.t").scan().to_arrow()) == [{"id": id} for id in (1, 2, 3, 4)]
    folder = nilas.json("table", "show", "db.t")["location"]
    assert engines.static_table(folder).scan().count() == 4


def test_the_examples(server, nilas, duckdb, monkeypatch, capsys):
    nilas.load("shop.orders", "id,item\n1,tea\n")
    nilas("branch", "etl")
    monkeypatch.setattr(sys, "argv", ["", server.url, "etl"])
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "duckdb", duckdb)  # A connection that has the extensions.
        runpy.run_path(str(ROOT / "examples/engines/with_pyiceberg.py"))
        runpy.run_path(str(ROOT / "examples/engines/with_duckdb.py"))
    duckdb.execute("DETACH live; DETACH work")
    runpy.run_path(str(ROOT / "examples/engines/with_polars.py"))
    assert capsys.readouterr().out.splitlines() == [
        "3 orders on etl",
        "[(101, 'tea'), (102, 'jam')]",
        "[('jam', 1), ('tea', 2)]",
    ]


def test_engines_on_s3(cli, s3, attach, duckdb, monkeypatch):
    nilas = replace(cli, extra_env=s3.env).init("lake", "--storage", s3.prefix())
    for name, value in s3.env.items():
        if "ENDPOINT" not in name:  # The engines must learn that from the server and from connect.
            monkeypatch.setenv(name, value)
    nilas.load("db.t", "id\n1\n")
    duckdb.load_extension(str(engines.duckdb_extension("aws")))
    with Server(nilas) as server:
        defaults = server.get("/v1/config")["defaults"]
        assert defaults == {
            "client.region": "us-east-1",
            "s3.endpoint": s3.endpoint,
            "s3.path-style-access": "true",
        }
        run_settings(server, "pyiceberg")["catalog"].load_table("db.t").append(pa.table({"id": [2]}))
        attach(server).execute("INSERT INTO nilas.db.t VALUES (3); DROP SECRET nilas_storage")
        assert server.get("/api/v1/tables/db.t/rows") == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_a_stale_client_gets_a_conflict(server, nilas):
    nilas.load("db.t", "id\n1\n")
    stale = server.catalog().load_table("db.t")
    nilas("table", "alter", "db.t", "--add", "x:int")
    with pytest.raises(CommitFailedException), stale.update_schema() as schema:
        schema.rename_column("id", "key")
    assert nilas.rows("db.t") == [{"id": 1, "x": None}]


def test_engines_sign_in(nilas, attach, duckdb):
    nilas.load("db.t", "id\n1\n")
    with Server(nilas, "--token-file", nilas.file("tokens", "s3cret+/= read-write etl job\n")) as server:
        env = {"NILAS_TOKEN": "s3cret+/="}
        assert run_settings(server, "pyiceberg", env=env)["catalog"].list_tables("db") == [("db", "t")]
        assert attach(server, env=env).sql("FROM nilas.db.t").fetchall() == [(1,)]

        exchange = {"credential": "any:s3cret+/=", "oauth2-server-uri": f"{server.url}/v1/oauth/tokens"}
        server.catalog(**exchange).load_table("db.t").append(pa.table({"id": [2]}))
        duckdb.execute(f"""DETACH nilas; ATTACH 'main' AS nilas (TYPE iceberg, ENDPOINT '{server.url}',
                           CLIENT_ID 'any', CLIENT_SECRET 's3cret+/=')""")
        assert duckdb.sql("SELECT count(*) FROM nilas.db.t").fetchone() == (2,)
    assert nilas.json("log")[0]["author"] == "etl job"


def test_connect_explains_its_mistakes(cli, nilas):
    assert "http://127.0.0.1:8181" in cli("connect", "spark").stdout
    assert "duckdb" in nilas.fails("connect", "oracle", code=2)
    assert "nope" in nilas.fails("connect", "duckdb", "--ref", "nope")
