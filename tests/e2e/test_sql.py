"""DuckDB and Polars on a warehouse's tables. What they push down must change no result."""

import datetime as dt
import random
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

from support import predicates, tables
from support.package import import_nilas

nl = import_nilas()
col = polars.col


@pytest.fixture
def lake(tmp_path):
    return nl.init(tmp_path / "lake")


@pytest.fixture
def scans(monkeypatch):
    """The columns and the filter of each scan that may give rows."""
    seen, start = [], nl.table._scan_options

    def record(columns, where, as_of, limit):
        if limit != 0:
            seen.append((columns, where))
        return start(columns, where, as_of, limit)

    monkeypatch.setattr(nl.table, "_scan_options", record)
    return seen


def test_sql_reads_the_tables_of_one_commit_by_name(lake, scans):
    lake.load("shop.orders", pa.table({"id": [1, 2, 3], "who": ["a", "b'", "a"], "n": [5, 6, 7]}), key="id")
    lake.load('shop.eu."v1.2 ""x"""', pa.table({"who": ["a"], 'ci"ty.x': ["Oslo"]}))
    lake.load("old.orders", pa.table({"id": [9]}))
    lake.delete("shop.orders", "id = 3")
    query = lake.sql("SELECT n FROM Shop.Orders WHERE who = ?", ["b'"])
    assert query.fetchall() == [(6,)]
    assert scans[-1][1] == "\"who\" = 'b'''"
    assert '"id"' not in scans[-1][0]
    joined = lake.sql('SELECT id, "ci""ty.x" FROM shop.orders JOIN "shop.eu"."v1.2 ""x""" USING (who)')
    lake.load("shop.orders", lake.sql("SELECT id + 10 AS id, who, n FROM shop.orders"))
    assert joined.fetchall() == [(1, "Oslo")]
    assert lake.sql('SELECT count(*) FROM "v1.2 ""x"""').fetchall() == [(1,)]
    count = "SELECT count(*) FROM shop.orders a, shop.orders b"
    assert [lake.at(ref).sql(count).fetchall() for ref in ("main", "main~1", "main~2")] == [
        [(16,)],
        [(4,)],
        [(9,)],
    ]
    for missing in ("orders", "shop.nothing", "names"):
        with pytest.raises(duckdb.CatalogException, match=missing.split(".")[-1]):
            lake.sql(f"FROM {missing}")


def test_sql_filters_mean_what_they_do_in_duckdb(lake, scans):
    r = random.Random(1)
    kinds = {
        f"c{i}": kind for i, kind in enumerate(tables.FLAT) if kind not in ("uuid", "fixed[3]", "binary")
    }
    columns = {name: predicates.column(r, kind, 200) for name, kind in kinds.items()}
    rows = pa.table({name: pa.array(columns[name], tables.FLAT[kind].arrow) for name, kind in kinds.items()})
    rows = rows.append_column("id", pa.array(range(200))).append_column(
        "s", pa.array([{"m": n % 3} for n in range(200)])
    )
    lake.load("db.t", rows)
    own = duckdb.connect()
    own.execute("CREATE TABLE t AS FROM rows")
    ours = lake.sql("FROM db.t")
    # DuckDB itself takes a comparison with NaN for true of nulls, on any Arrow source.
    texts = [
        text for _ in range(80) if "NaN" not in (text := predicates.predicate(r, kinds, columns, 1).text)
    ]
    for where in [
        *texts,
        "s.m = 1",
        "c8 < DATE '12000-01-01' AND c8 > DATE '0044-03-15 (BC)'",
        "c12 < 'b' || chr(0)",
    ]:
        expected = own.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()
        assert ours.filter(where).select("id").order("id").fetchall() == expected, where
    assert sum(where is not None for _, where in scans) > len(texts) // 3


@pytest.mark.parametrize("with_uuid", [False, True])
def test_sql_joins_and_looks_up_by_every_type(lake, with_uuid):
    kinds = {f"c{i}": kind for i, kind in enumerate(tables.FLAT) if (kind == "uuid") == with_uuid}
    columns = {
        name: pa.array([*(tables.FLAT[kind].values * 5)[:9], None], tables.FLAT[kind].arrow)
        for name, kind in kinds.items()
    }
    rows = pa.table({**columns, "id": range(10)})
    lake.load("db.t", rows)
    own = duckdb.connect()
    own.execute("CREATE TABLE t AS FROM rows")
    queries = [
        f"SELECT '{name}', a.id, z.id FROM t a JOIN t z USING ({name}) WHERE z.id {chosen}"
        for name in kinds
        for chosen in ("= 1", "> 3", "= 6")
    ]
    queries += [f"(SELECT '{name}', id, -1 FROM t ORDER BY {name} DESC, id LIMIT 2)" for name in kinds]
    query = " UNION ALL ".join(queries) + " ORDER BY ALL"
    assert lake.sql(query).fetchall() == own.sql(query).fetchall()
    if with_uuid:
        found = lake.sql("SELECT min(id) FROM t WHERE c13 = '00010203-0405-0607-0809-0a0b0c0d0e0f'")
        assert found.fetchall() == [(1,)]


def alter(lake, table, **changes):
    with lake.transaction() as txn:
        txn.alter_table(table, **changes)


def large_rows(kinds, count=40_000):
    """Over a megabyte as Parquet."""
    r = random.Random(3)
    columns = {
        f"c{i}": pa.array(predicates.column(r, kind, 200), tables.FLAT[kind].arrow).take(
            [*range(200)] * (count // 200)
        )
        for i, kind in enumerate(kinds)
    }
    return pa.table(
        {
            "id": range(count),
            "noise": [r.randbytes(16).hex() * 2 + r.randbytes(16).hex() for _ in range(count)],
            **columns,
        }
    )


def test_duckdb_reads_the_files_itself_only_while_they_are_the_table(tmp_path, scans):
    lake = nl.init(tmp_path / "id=7'")
    kinds = [kind for kind in tables.FLAT if not kind.endswith("_ns") and kind not in ("uuid", "fixed[3]")]
    rows = large_rows(kinds)
    lake.load("db.t", rows.slice(0, 30_000))
    lake.load("db.t", rows.slice(30_000))
    own = duckdb.connect()

    def check(by_files, at=lake):
        own.register("t", at.scan("db.t").to_arrow())
        scans.clear()
        query = "SELECT COLUMNS(*)::VARCHAR FROM t WHERE id % 97 < 2"
        assert at.sql(query).fetchall() == own.sql(query).fetchall()
        assert (at.sql("FROM t").columns, at.sql("FROM t").types) == (
            own.sql("FROM t").columns,
            own.sql("FROM t").types,
        )
        assert (not scans) == by_files

    check(True)
    pending = lake.sql("SELECT count(*) FROM t")
    for number, change in enumerate(
        [
            lambda side: side.delete("db.t", "id = 97"),
            lambda side: alter(side, "db.t", rename={"noise": "other"}),
            lambda side: alter(side, "db.t", add="extra:int"),
            lambda side: (alter(side, "db.t", drop=["c0"]), alter(side, "db.t", add=f"c0:{kinds[0]}")),
        ]
    ):
        side = lake.branch(f"side{number}")
        check(True, side)
        change(side)
        check(False, side)
    lake.load("db.t", rows.slice(0, 5))
    check(True)
    assert pending.fetchall() == [(40_000,)]


def test_duckdb_notices_damage_in_the_files_that_it_reads(lake, scans):
    lake.load("db.t", large_rows([]))
    (path,) = lake.folder.rglob("*.parquet")
    stored = bytearray(path.read_bytes())
    for at in range(len(stored) // 2, len(stored) // 2 + 4):
        stored[at] ^= 0x10
    path.write_bytes(stored)
    with pytest.raises(duckdb.Error, match="(?i)zstd"):
        lake.sql("SELECT max(noise) FROM t").fetchall()
    assert not scans
    lake.load("db.unguarded", large_rows([]).slice(0, 0))
    alter(lake, "db.unguarded", set={"write.parquet.compression-codec": "snappy"})
    lake.load("db.unguarded", large_rows([]))
    assert lake.sql("SELECT max(id) FROM unguarded").fetchall() == [(39_999,)]
    assert scans


def test_queries_leave_nothing_for_each_other(lake):
    lake.load("a.t", pa.table({"n": [1]}))
    assert lake.sql("FROM t").fetchall() == [(1,)]
    assert lake.sql("CREATE TABLE kept AS FROM t; DROP VIEW t; FROM kept").fetchall() == [(1,)]
    with pytest.raises(duckdb.CatalogException):
        lake.sql("FROM kept")
    lake.sql("SELECT 5 AS n").create("later")
    lake.load("a.later", pa.table({"n": [2]}))
    assert lake.sql("FROM later, t").fetchall() == [(2, 1)]
    alter(lake, "a.t", add="m:int")
    assert lake.sql("FROM t").fetchall() == [(1, None)]
    lake.load("b.t", pa.table({"n": [3]}))
    with pytest.raises(duckdb.CatalogException):
        lake.sql("FROM t")


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE a.u AS FROM a.t",
        "CREATE VIEW v AS FROM t; DROP VIEW t",
        "DELETE FROM a.t",
        "SET TimeZone = 'CET'",
    ],
)
def test_a_statement_that_would_change_nothing_is_refused(lake, statement):
    lake.load("a.t", pa.table({"n": [1]}))
    with pytest.raises(nl.InvalidError, match="no effect"):
        lake.sql(statement)


def test_sql_exports_and_lists_the_tables(lake, tmp_path):
    for name in ("a.t", "b.t", "b.u", "pg_catalog.v"):
        lake.load(name, pa.table({"n": [1]}))
    lake.sql(f"CREATE VIEW w AS FROM u, v; COPY (SELECT count(*) AS c FROM w) TO '{tmp_path}/out.csv'")
    assert (tmp_path / "out.csv").read_text() == "c\n1\n"
    assert {"u", "v"} <= {name for (name,) in lake.sql("SHOW TABLES").fetchall()}
    listing = (
        "SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema < 'c' ORDER BY ALL"
    )
    assert lake.sql(listing).fetchall() == [("a", "t"), ("b", "t"), ("b", "u")]
    with lake.transaction() as txn:
        txn.drop_table("b.u")
    assert lake.sql(listing).fetchall() == [("a", "t"), ("b", "t")]


def test_sql_names_the_tables_that_differ_only_in_case(lake):
    for name in ("a.t", "A.T", "a.é", "a.É"):
        lake.load(name, pa.table({"name": [name]}))
    assert lake.sql("FROM a.é, a.É").fetchall() == [("a.é", "a.É")]
    with pytest.raises(nl.InvalidError, match=r"A\.T from a\.t"):
        lake.sql("FROM a.t")


def test_constants_at_the_ends_of_their_types_are_pushed_down_too(lake, scans):
    """PyArrow, which gets what is not, has another order for NaN."""
    at = dt.datetime(1969, 12, 31, 23, 59, 59, 999_999)
    row = {"x": float("nan"), "day": at.date(), "ts": at, "clock": at.time(), "s": "b", "n": 0}
    lake.load("db.t", pa.Table.from_pylist([row]))
    for where, count in [
        ("day < 'infinity' AND day > '-infinity'", 1),
        ("day > '12000-01-01'", 0),
        ("day > '0044-03-15 (BC)' AND day <= '1969-12-31'", 1),
        ("ts < 'infinity' AND ts > '-infinity'", 1),
        (f"ts = '{at}'", 1),
        ("clock < '24:00:00'", 1),
        ("clock = '24:00:00'", 0),
        ("s < 'b' || chr(0)", 1),
        (" AND ".join(f"n <> {n}" for n in range(1, 150)), 1),
    ]:
        scans.clear()
        assert lake.sql(f"SELECT count(*) FROM t WHERE x > 0 AND {where}").fetchall() == [(count,)], where
        assert [pushed is not None for _, pushed in scans] == [True], where


def test_sql_filters_instants_as_duckdb_shows_them(lake):
    instants = pa.array([-1500, -1, 0, 999, 1000, 1500, None], pa.timestamp("ns", "UTC"))
    rows = pa.table({"id": range(7), "z": instants, "s": pa.StructArray.from_arrays([instants], ["z"])})
    lake.load("db.t", rows, format_version=3)
    own = duckdb.connect()
    own.execute("CREATE TABLE t AS FROM rows")
    for column in ("z", "s.z"):
        for sign in ("=", "<=", ">"):
            query = f"SELECT id FROM t WHERE {column} {sign} '1970-01-01 00:00:00.000001+00' ORDER BY id"
            assert lake.sql(query).fetchall() == own.sql(query).fetchall(), query
    assert lake.sql("SELECT count(*) FROM t WHERE z IS NULL").fetchall() == [(1,)]


def test_arrow_filters_translate_whole_or_not_at_all():
    from nilas._pushdown import of_arrow

    a, b = pyarrow.dataset.field("a"), pyarrow.dataset.field("s", "b")
    assert (
        of_arrow((a >= 1) & (b.is_null() | ~a.is_nan()))
        == '("a" >= 1 AND ("s"."b" IS NULL OR NOT ("a" = \'NaN\')))'
    )
    assert of_arrow(a.isin([b"\xff"])) == '("a" IS NOT NULL AND "a" IN (X\'ff\'))'
    for unknown in ((a > 1) & (a + 1 > 2), a.isin([1, None]), a.is_null(nan_is_null=True), a == b):
        assert of_arrow(unknown) is None


ROWS = pa.table(
    {
        "id": range(6),
        "x": pa.array([0.1, None, float("nan"), -0.0, 2.5, float("inf")], pa.float32()),
        "s": ["a%", "ab", None, "it's", "", "b"],
        "day": [dt.date(2024, 5, day) for day in range(1, 7)],
        "at": pa.array([n * 3_600_000_000 for n in range(6)], pa.timestamp("us", "UTC")),
        "price": [Decimal(n) / 4 for n in range(6)],
        "flag": [True, False, None] * 2,
        "p": [{"m": 1, "n": 2}, None, {"m": None, "n": 3}] * 2,
    }
)


@pytest.mark.parametrize(
    ("wanted", "pushed"),
    [
        ((col("id") > 1) & (col("x") != 0.1), True),
        ((col("x") == 0.1) | (col("x") > 3), True),
        (col("x").is_nan() | col("s").is_null(), True),
        (~col("s").is_in(["ab", "it's", None]), True),
        (col("s").str.starts_with("a%"), True),
        (col("day").is_between(dt.date(2024, 5, 2), dt.date(2024, 5, 4), closed="left"), True),
        (col("at") > dt.datetime(1970, 1, 1, 2, tzinfo=dt.UTC), True),
        (~(col("price") < 1) | col("flag"), True),
        (col("p").struct.field("m") == 1, True),
        ((col("id") % 2 == 0) & (col("id") < 4), True),
        ((col("id") % 2 == 0) | (col("id") < 2), False),
        (~((col("id") % 2 == 0) & (col("id") < 4)), False),
        (col("price") == 0.25, False),
        (col("x") < float("nan"), False),
        (col("s").is_in(["ab", None], nulls_equal=True), False),
    ],
)
def test_a_lazy_frame_pushes_down_what_it_can(tmp_path, scans, wanted, pushed):
    pyarrow.parquet.write_table(ROWS, tmp_path / "rows.parquet")
    lazy = nl.read_table(tmp_path / "rows.parquet").scan().to_polars(lazy=True)
    expected = polars.DataFrame(ROWS).filter(wanted)["id"].to_list()
    assert 0 < len(expected) < len(ROWS)
    assert lazy.filter(wanted).select("id").collect()["id"].to_list() == expected
    columns, where = scans[-1]
    assert len(columns.split(",")) <= 3
    assert (where is not None) == pushed


def test_a_lazy_frame_pushes_down_a_long_chain(lake, scans):
    lake.load("db.t", ROWS)
    wanted = polars.any_horizontal(col("id") == n for n in range(4, 124))
    assert lake.scan("db.t").to_polars(lazy=True).filter(wanted).collect()["id"].to_list() == [4, 5]
    assert scans[-1][1].count(" OR ") == 119


def test_a_lazy_frame_keeps_to_its_own_scan(lake):
    lake.load("db.t", ROWS)

    def ids(frame):
        return frame.select("id").collect()["id"].to_list()

    either = lake.scan("db.t", "id,p.m", where="id = 1 OR id > 2").to_polars(lazy=True)
    assert ids(either.filter(col("id") < 4)) == [1, 3]
    assert ids(either.head(2).filter(col("id") > 1)) == [3]
    assert either.select("p").collect()["p"].to_list()[1] == {"m": 1}
    assert either.select(polars.len()).collect().item() == 4
    assert ids(lake.scan("db.t", limit=3).to_polars(lazy=True).filter(col("id") > 1)) == [2]
    assert ids(lake.table("db.t").changes(None).to_polars(lazy=True).filter(col("id") > 3).head(1)) == [4]
