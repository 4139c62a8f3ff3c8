"""Files into tables and back out, through the binary. Spellings of single files are in tests/c/test_csv.c."""

import csv
import gzip
import io
import json
import os
import random
import threading
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from support.package import import_nilas

ROWS = [
    {"id": 1, "name": 'Zoë, "Z"\nMüller', "zip": "01234", "price": 1234.5, "day": "2024-01-31"},
    {"id": 2, "name": "NA", "zip": "99501", "price": None, "day": "2024-02-01"},
]
CLEAN = 'id,name,zip,price,day\n1,"Zoë, ""Z""\nMüller",01234,1234.5,2024-01-31\n2,NA,99501,,2024-02-01\n'
GERMAN = 'sep=;\r\nListe\r\n\r\nid ;name;zip;price;day\r\n1;"Zoë, ""Z""\nMüller";01234;1.234,5;31.01.2024\r\n2;NA;99501;;01.02.2024\r\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "bom.CSV": CLEAN.encode("utf-8-sig"),
    "excel.txt": GERMAN.encode("utf-16"),
    "ansi.csv": GERMAN.encode("cp1252"),
    "members.csv.gz": gzip.compress(CLEAN.encode()[:30]) + gzip.compress(CLEAN.encode()[30:]),
    "padded.csv.gz": gzip.compress(CLEAN.encode()) + bytes(1000),
    "unnamed": zstandard.compress(JSONL.encode("utf-16-le")),
    "array.json": json.dumps(ROWS, indent=2).encode(),
}


def types(nilas, table):
    return {field["name"]: field["type"] for field in nilas.json("table", "show", table)["schema"]["fields"]}


def parquet_bytes(columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


@pytest.mark.parametrize("name", SAVED)
def test_saved_copies_make_and_extend_a_table(nilas, name):
    nilas("load", "db.t", nilas.file(name, SAVED[name]))
    nilas("load", "db.t", "-", input=SAVED[name])
    assert nilas.rows("db.t") == ROWS * 2
    assert list(types(nilas, "db.t").values()) == ["long", "string", "string", "double", "date"]


@pytest.mark.parametrize("row", [3, 90_000])
def test_a_bad_row_of_a_damaged_gzip_file_is_put_down_to_the_damage(nilas, row):
    text = "id,name\n" + "".join(f"{i},n{i}\n" for i in range(200_000))
    stored = gzip.compress(text.encode(), compresslevel=0)
    cell = f"\n{row},".encode()
    damaged = nilas.file("a.csv.gz", stored.replace(cell, cell[:-1] + b"-"))
    said = nilas.fails("load", "db.t", damaged)
    assert "a.csv.gz: cannot unpack this gzip file: incorrect data check" in said and "ragged" not in said
    sound = nilas.file("b.csv.gz", gzip.compress(text.encode().replace(cell, cell[:-1] + b"-")))
    assert f"b.csv.gz, line {row + 2}:" in nilas.fails("load", "db.t", sound)


def test_late_values_widen_from_a_pipe(nilas):
    text = "a,b,c,d\n" + "1,1.50,,plain\n" * 150_000 + "2.5,N/A,7,caf\xe9\n"
    result = nilas("load", "db.t", "-", input=text.encode("cp1252"))
    assert "line 150002: column 'b' is loaded as text because of 'N/A'" in result.stderr
    assert nilas.count("db.t") == 150_001
    assert nilas.rows("db.t", "--limit", 1) == [{"a": 1.0, "b": "1.50", "c": None, "d": "plain"}]
    assert nilas.rows("db.t", "--where", "a > 1") == [{"a": 2.5, "b": "N/A", "c": 7, "d": "café"}]
    assert len(list(nilas.warehouse.rglob("*.parquet"))) == 1


@pytest.mark.parametrize("after", [0, 20_000])
def test_a_long_file_widens_alike_wherever_the_value_is(nilas, after):
    """Its end is tried first, from a line that here lies inside quotes and looks like a row."""
    row = '1,1.50,,"' + "x,y,z,w\n" * 5 + '"\n'
    text = "a,b,c,d\n" + row * (100_000 - after) + "2.5,N/A,7,last\n" + row * after
    result = nilas("load", "db.t", nilas.file("late.csv", text))
    assert f"line {6 * (100_000 - after) + 2}: column 'b' is loaded as text" in result.stderr
    assert nilas.count("db.t") == 100_001
    assert nilas.rows("db.t", "--where", "a > 1") == [{"a": 2.5, "b": "N/A", "c": 7, "d": "last"}]
    nilas("load", "db.clean", nilas.file("clean.csv", "a,b,c,d\n" + row * 100_000))
    assert nilas.rows("db.clean", "--limit", 1) == [{"a": 1, "b": 1.5, "c": None, "d": "x,y,z,w\n" * 5}]


@pytest.mark.parametrize("after", [0, 20_000])
@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("9007199254740993", "0.5"),
        ("0.123456789012345678", "123456789012345678"),
        ("0.5", "007"),
        ("", "1e3"),
        ("1234567890123", "0.25"),
    ],
)
def test_what_lies_between_the_first_rows_and_a_late_value_counts_too(nilas, earlier, later, after):
    def load(table, before, between, after):
        row = "1," + "x" * 40 + "\n"
        text = "a,b\n" + row * before + f"{earlier},e\n" + row * between + f"{later},l\n" + row * after
        nilas("load", table, nilas.file("rows.csv", text))
        return nilas("scan", table, "--where", "b IN ('e', 'l')", "--format", "csv").stdout, nilas.json(
            "table", "show", table
        )["schema"]

    assert load("db.long", 30_000, 120_000, after) == load("db.short", 1, 1, 1)


def test_late_bad_value_commits_nothing(nilas):
    nilas.load("db.t", "a,b\n1,x\n")
    message = nilas.fails(
        "load", "db.t", nilas.file("late.csv", "a,b\n" + "1,plain text\n" * 150_000 + "one,x\n")
    )
    assert "late.csv, line 150002: column 'a': 'one' is not a valid long" in message
    assert nilas.count("db.t") == 1


@pytest.mark.parametrize("simd", ["on", "off"])
def test_quoted_line_ends_across_chunks(nilas, simd):
    draw = random.Random(5)
    rows = [
        {"id": i, "text": "x" + "".join(draw.choices('",\n\r a', k=draw.randrange(60)))} for i in range(8000)
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", "text"])
    writer.writeheader()
    writer.writerows(rows)
    nilas(
        "load", "db.t", nilas.file("q.csv", text.getvalue()), env={"NILAS_MEMORY_MB": "1", "NILAS_SIMD": simd}
    )
    assert nilas.rows("db.t") == rows


def test_folder_of_mixed_files(nilas):
    nilas.file("in/day=2024-01-02/part-10.csv", "NAME;Id\nc;3.5\n")
    nilas.file("in/day=2024-01-02/part-9.jsonl", '{"id": 2, "extra": true}\n')
    nilas.file("in/day=2024-01-01/part-1.csv", "id,name\n1,a\n")
    nilas.file("in/day=__HIVE_DEFAULT_PARTITION__/part.parquet", parquet_bytes({"name": ["d"]}))
    for ignored in ("_SUCCESS", ".part.csv.crc", "_temporary/part.csv", "README.md"):
        nilas.file(f"in/{ignored}", "not,rows\n")
    assert "README.md" in nilas("load", "db.t", "in/").stderr
    assert nilas.rows("db.t") == [
        {"id": 1, "name": "a", "extra": None, "day": "2024-01-01"},
        {"id": 2, "name": None, "extra": True, "day": "2024-01-02"},
        {"id": 3.5, "name": "c", "extra": None, "day": "2024-01-02"},
        {"id": None, "name": "d", "extra": None, "day": None},
    ]
    assert "holds a table" in nilas.fails("load", "db.u", nilas.warehouse)


def test_parquet_files_of_different_types(nilas):
    first = nilas.file(
        "a.parquet", parquet_bytes({"n": pa.array([1], pa.int32()), "s": [{"x": 1}], "drop": [1]})
    )
    second = parquet_bytes({"S": [{"y": "z"}], "N": [2**40]})
    nilas("load", "db.t", first, "-", "--exclude", "drop", input=second)
    assert nilas.rows("db.t") == [
        {"n": 1, "s": {"x": 1, "y": None}},
        {"n": 2**40, "s": {"x": None, "y": "z"}},
    ]
    text = nilas.file("c.parquet", parquet_bytes({"n": ["7", "many"]}))
    assert "--types" in nilas.fails("load", "db.u", first, text)
    assert "c.parquet: row 2, column 'n': 'many'" in nilas.fails("load", "db.t", text)


def test_timezone_applies_to_parquet(nilas):
    local = pa.array([1_719_835_200_000_000, None], pa.timestamp("us"))
    nilas("load", "db.t", "-", "--timezone", "Europe/Paris", input=parquet_bytes({"at": local}))
    assert nilas.rows("db.t") == [{"at": "2024-07-01T10:00:00+00:00"}, {"at": None}]


def test_named_pipe(nilas):
    pipe = nilas.cwd / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=(CLEAN,), daemon=True).start()
    nilas("load", "db.t", pipe)
    assert nilas.rows("db.t") == ROWS


def test_objects_with_many_keys_become_maps(nilas):
    rows = [{"m": {f"key{i}": f"v{i}"}} for i in range(1500)]
    nilas("load", "db.t", "-", input="".join(json.dumps(row) + "\n" for row in rows))
    assert nilas.rows("db.t") == rows


def test_refusals_name_the_file_and_the_cause(nilas):
    sheet = io.BytesIO()
    with zipfile.ZipFile(sheet, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    for name, content, cause in [
        ("sheet.xlsx", sheet.getvalue(), "spreadsheet (.xlsx)"),
        ("cut.csv.gz", SAVED["members.csv.gz"][:-4], "cut off"),
        ("cut.jsonl.zst", SAVED["unnamed"][:-4], "cut off"),
        ("cut.jsonl", JSONL[:-5], "line 2"),
        ("empty.csv", "", "is empty"),
        ("wide.csv", ",".join(f"c{i}" for i in range(10_001)), "limit is 10000"),
        (
            "open.csv.zst",
            zstandard.compress(b'a,b\n1,2\n3,"' + b"x\n" * (33 << 20)),
            "line 3: a row is longer",
        ),
    ]:
        message = nilas.fails("load", "db.t", nilas.file(name, content))
        assert name in message and cause in message
    rows = nilas.file("rows.csv", CLEAN)
    for flag, value in [("--types", "prise:long"), ("--delimiter", "ab"), ("--encoding", "klingon"),
                        ("--timezone", "Mars/Base"), ("--date-format", "%Q"), ("--header", "0")]:  # fmt: skip
        assert flag in nilas("load", "db.t", rows, flag, value, code=None).stderr
    assert nilas.json("table", "list") == []


def test_air_routes_load_as_duckdb_reads_them(nilas, shared_data):
    import duckdb

    for name in ("nodes", "edges"):
        path = shared_data / "graph" / f"air-routes-latest-{name}.csv"
        nilas("load", f"air.{name}", path)
        text = {"date:string": "VARCHAR"} if name == "nodes" else {"~label": "VARCHAR"}
        assert nilas.rows(f"air.{name}") == duckdb.read_csv(path, dtype=text).to_arrow_table().to_pylist()


@pytest.mark.parametrize("format_", ["csv", "jsonl", "parquet"])
def test_what_scan_prints_loads_back(nilas, format_):
    columns = {
        "b": pa.array([True, False]),
        "i": pa.array([-(2**31), 2**31 - 1], pa.int32()),
        "l": pa.array([-(2**63), 2**63 - 1]),
        "f": pa.array([0.1, float("-inf")], pa.float32()),
        "d": pa.array([5e-324, float("nan")]),
        "n": pa.array([Decimal("-1.234"), Decimal("9" * 35 + ".999")], pa.decimal128(38, 3)),
        "day": pa.array([date.min, date.max]),
        "t": pa.array([0, 86_399_999_999], pa.time64("us")),
        "ts": pa.array([-(2**62), 2**62], pa.timestamp("us")),
        "tz": pa.array([datetime(1969, 12, 31, 23, 59, 59, 1, UTC), datetime(2024, 1, 1, tzinfo=UTC)]),
        'odd, "name"': pa.array(["", ' "a",\r\n\0😀 ']),
        "bytes": pa.array([b"", b"\xff\0"]),
        "fixed": pa.array([b"ab", b"\0\0"], pa.binary(2)),
        "list": pa.array([[], [{"x": 1.5, "y": ""}, None]]),
        "map": pa.array([[], [(date(2024, 1, 31), b"\x01")]], pa.map_(pa.date32(), pa.binary())),
    }
    padded = {name: pa.concat_arrays([values, pa.nulls(1, values.type)]) for name, values in columns.items()}
    nilas("load", "db.t", nilas.file("all.parquet", parquet_bytes(padded)))
    before = nilas("scan", "db.t", "--format", "jsonl").raw
    nilas("load", "db.t", "-", "--mode", "overwrite", input=nilas("scan", "db.t", "--format", format_).raw)
    assert nilas("scan", "db.t", "--format", "jsonl").raw == before
    assert len(before.splitlines()) == 3


def test_table_is_aligned_and_harmless(nilas):
    nilas(
        "load",
        "db.t",
        "-",
        input=json.dumps([{"s": "日本", "n": 1}, {"s": "\x1b[2J\n", "n": 20}, {"n": None}]),
    )
    assert nilas("scan", "db.t", "--format", "table", env={"LC_ALL": "C"}).stdout.splitlines() == [
        "s             n",
        "---------  ----",
        "日本          1",
        r"\x1b[2J\n    20",
        "NULL       NULL",
    ]


def test_dialect_options_of_python(nilas):
    package = import_nilas()
    path = nilas.file("rows.csv", "a,b\n% remark\n'x^'y'\n")
    lake = package.open(nilas.warehouse)
    with pytest.raises(package.InvalidError, match='comment="%"'):
        lake.load("db.t", path)
    lake.load("db.t", path, quote="'", escape="^", comment="%", ragged=True)
    assert nilas.rows("db.t") == [{"a": "x'y", "b": None}]
