"""A load that starts again for a late value copies the columns that did not change from its first try."""

import gzip
import json
import random
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.engines import static_table

ROWS = 150_000
GROUP_ROWS = 131_072


@pytest.fixture(scope="module")
def plain():
    draw = random.Random(7)
    return {
        "id": [f"k{draw.getrandbits(100):025x}" for _ in range(ROWS)],
        "count": [draw.choice([None, draw.randrange(-99, 9999)]) for _ in range(ROWS)],
        "price": [draw.randrange(10_000) / 100 for _ in range(ROWS)],
        "day": [date(2020, 1, 1) + timedelta(draw.randrange(999)) for _ in range(ROWS)],
        "late": [None] * ROWS,
    }


def cell(name, value):
    return "" if value is None else f"{value:.2f}" if name == "price" else str(value)


def csv_of(columns, start=0, end=ROWS):
    rows = zip(*([cell(name, v) for v in values[start:end]] for name, values in columns.items()), strict=True)
    return ",".join(columns) + "\n" + "".join(",".join(row) + "\n" for row in rows)


def changed(columns, name, row, value, convert=lambda value: value):
    values = [None if old is None else convert(old) for old in columns[name]]
    return {**columns, name: [*values[:row], value, *values[row + 1 :]]}


def with_text(columns, name, row, text):
    """The input, in which only that cell differs."""
    lines = csv_of(columns).split("\n")
    cells = lines[row + 1].split(",")
    cells[list(columns).index(name)] = text
    lines[row + 1] = ",".join(cells)
    return "\n".join(lines)


def files_of(nilas, table):
    return static_table(nilas.metadata_location(table)).inspect.files().sort_by("file_path").to_pylist()


def check(nilas, table, expected):
    """PyArrow's reading, and the manifest's metrics. Returns the sizes of the row groups."""
    groups, done = [], 0
    for entry in files_of(nilas, table):
        file = pq.ParquetFile(entry["file_path"].removeprefix("file://"), page_checksum_verification=True)
        found = file.read().to_pydict()
        wanted = {name: values[done : done + entry["record_count"]] for name, values in expected.items()}
        assert [name for name in wanted if found[name] != wanted[name]] == []
        for name, metrics in entry["readable_metrics"].items():
            present = [value for value in wanted[name] if value is not None]
            assert metrics["null_value_count"] == len(wanted[name]) - len(present)
            assert (metrics["lower_bound"], metrics["upper_bound"]) == (
                min(present, default=None),
                max(present, default=None),
            )
        groups += [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        done += entry["record_count"]
    assert done == ROWS
    assert len(list(nilas.warehouse.rglob("*.parquet"))) == len(files_of(nilas, table))
    return groups


def was_copied(groups):
    """The first try's last row group ended where it failed."""
    return any(rows != GROUP_ROWS for rows in groups[:-1])


@pytest.mark.parametrize(
    ("name", "text", "value", "convert"),
    [
        ("count", "0.5", 0.5, float),
        ("count", "many", "many", str),
        ("price", "free", "free", lambda price: f"{price:.2f}"),
        ("day", "soon", "soon", str),
        ("late", "7", 7, int),
    ],
)
def test_a_column_changes_and_the_others_are_copied(nilas, plain, name, text, value, convert):
    source = nilas.file("rows.csv", with_text(plain, name, 120_000, text))
    notes = nilas("load", "db.t", source, "--dry-run").stderr.splitlines()[:-1]
    assert nilas("load", "db.t", source).stderr.splitlines() == notes
    assert was_copied(check(nilas, "db.t", changed(plain, name, 120_000, value, convert)))


def test_copied_indexes_lead_to_their_rows(nilas, plain):
    source = nilas.file("rows.csv", with_text(plain, "count", 140_000, "0.5"))
    properties = (
        "--set",
        "write.parquet.bloom-filter-enabled.column.id=true",
        "--set",
        "write.parquet.page-size-bytes=30000",
    )
    nilas("table", "create", "db.t", "--schema", "id:string", *properties)
    nilas("load", "db.t", source, "--evolve")
    assert was_copied(check(nilas, "db.t", changed(plain, "count", 140_000, 0.5, float)))
    data = next(nilas.warehouse.rglob("*.parquet")).read_bytes()
    assert b"NLPF" in data[: len(data) * 9 // 10]
    for row in range(0, ROWS, 9973):
        (found,) = nilas.rows("db.t", "--where", f"id = '{plain['id'][row]}'")
        assert found["price"] == plain["price"][row]


def test_files_still_end_at_their_size(nilas, plain):
    sizes = "--set", "write.target-file-size-bytes=500000", "--set", "write.parquet.row-group-limit=3001"
    nilas("table", "create", "db.t", "--schema", "id:string, count:int", *sizes)
    nilas("load", "db.t", nilas.file("rows.csv", with_text(plain, "count", 100_000, str(2**40))), "--evolve")
    check(nilas, "db.t", changed(plain, "count", 100_000, 2**40))
    sizes = [entry["file_size_in_bytes"] for entry in files_of(nilas, "db.t")]
    assert len(sizes) > 3 and max(sizes) < 800_000


def test_a_folder_of_several_kinds(nilas, plain):
    expected = changed(plain, "count", 140_000, 0.5, float)
    first = {name: values[:1000] for name, values in plain.items() if name not in ("count", "late")}
    expected["count"][:1000] = [None] * 1000
    nilas.file("in/part=1/a.csv", "")
    pq.write_table(pa.table(first), nilas.cwd / "in/part=1/b.parquet")
    nilas.file("in/part=2/c.csv.gz", gzip.compress(csv_of(plain, 1000, 60_000).encode(), 1))
    lines = with_text(plain, "count", 140_000, "0.5").split("\n")
    nilas.file("in/part=3/d.csv", "\n".join([lines[0], *lines[60_001:]]))
    nilas("load", "db.t", nilas.cwd / "in")
    assert was_copied(check(nilas, "db.t", {**expected, "part": [1] * 1000 + [2] * 59_000 + [3] * 90_000}))


def test_a_late_key_and_a_late_member_of_json(nilas, plain):
    rows = [{"id": key, "at": {"x": n}, "tags": [n, 1]} for n, key in enumerate(plain["id"])]
    rows[120_000] = {"new": True, **rows[120_000], "at": {"y": "up", "x": 1}}
    nilas("load", "db.t", nilas.file("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows)))
    file = pq.ParquetFile(next(nilas.warehouse.rglob("*.parquet")))
    assert file.metadata.row_group(0).num_rows < 120_000
    assert file.read().to_pylist() == [{"new": None, **row, "at": {"y": None, **row["at"]}} for row in rows]


def test_a_third_try_after_one_that_was_copying(nilas, plain):
    """No double holds the earlier value, which shows only when the column is read as doubles."""
    text = with_text(changed(plain, "count", 60_000, 2**53 + 1), "count", 140_000, "0.5")
    nilas("load", "db.t", nilas.file("rows.csv", text))
    found = pq.read_table(next(nilas.warehouse.rglob("*.parquet"))).to_pydict()
    assert found == changed(changed(plain, "count", 60_000, 2**53 + 1), "count", 140_000, 0.5)


def test_a_late_change_of_encoding_reads_everything_again(nilas, plain):
    text = with_text(plain, "id", 120_000, "café")
    nilas("load", "db.t", nilas.file("rows.csv", text.encode("cp1252")))
    assert not was_copied(check(nilas, "db.t", changed(plain, "id", 120_000, "café")))


def test_a_later_order_of_dates_and_an_earlier_note_both_count(nilas):
    rows = ["1.10,2024-02-01,5"] * 100_000 + ["1.1,2024-02-01,5"] + ["2,2024-02-01,5"] * 200_000
    text = "\n".join(["code,day,n", *rows[100_001:], *rows[:100_001], "2,13/02/2024,0.5", *rows[-9000:]])
    result = nilas("load", "db.t", nilas.file("rows.csv", text))
    assert "values such as 1.10 and 1.1 become equal" in result.stderr
    assert nilas.count("db.t", "--where", "day = '2024-02-01' AND n = 5") == 309_001
    assert nilas.rows("db.t", "--where", "n < 1") == [{"code": 2.0, "day": "2024-02-13", "n": 0.5}]


def test_a_bad_row_after_the_second_start_leaves_nothing(nilas, plain):
    text = with_text(plain, "count", 120_000, "0.5") + "x,1,1,2020-01-01,,extra\n"
    assert f"line {ROWS + 2}: the row has 6 fields" in nilas.fails(
        "load", "db.t", nilas.file("rows.csv", text)
    )
    assert not list(nilas.warehouse.rglob("*.parquet"))


def far_apart(first, later, usual):
    rows = [first, *[usual] * 200_000, later, *[usual] * 9000]
    return "id,n,pad\n" + "".join(f"{i},{n},xxxxxxxxxxxxxxxx\n" for i, n in enumerate(rows))


@pytest.mark.parametrize("late", ["9007199254740993", "0.12345678901234567891"])
def test_whole_numbers_that_take_fractions_round_no_late_value(nilas, late):
    nilas.load("db.t", "id,n,pad\n-1,1,x\n")
    nilas.load("db.t", far_apart("2.25", late, 1), "--evolve")
    (row,) = nilas("scan", "db.t", "--where", "id = 200001", "--columns", "n").stdout.split()[1:]
    assert Decimal(row) == Decimal(late)


@pytest.mark.parametrize("text", ["007", "$7"])
def test_whole_numbers_take_fractions_beside_any_spelling_that_they_took(nilas, text):
    nilas.load("db.t", "n\n1\n")
    assert "'seven' is not" in nilas.fails("load", "db.t", "-", "--evolve", input="n\n2.25\nseven\n")
    assert "would lose digits" in nilas.fails(
        "load", "db.t", "-", "--evolve", input=f"n\n2.25\n{text}\n{2**53 + 1}\n"
    )
    nilas.load("db.t", f"n\n2.25\n{text}\n", "--evolve")
    assert [row["n"] for row in nilas.rows("db.t")] == [1, 2.25, 7]


def test_values_of_two_kinds_far_apart_get_their_note(nilas):
    result = nilas("load", "db.t", nilas.file("rows.csv", far_apart("2024-01-01", "20240131", "")))
    assert "line 200003: column 'n' is loaded as text because of '20240131'" in result.stderr
