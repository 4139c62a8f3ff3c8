"""Parquet beside other engines: nilas reads a file and writes it again, and they judge the result."""

import datetime
import decimal
import itertools
import json
import random
import zlib
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.parquet_samples import ENCODINGS, flat_table, nested_table

PORTABLE = {"NILAS_SIMD": "off", "NILAS_THREADS": "1"}


@pytest.fixture
def rewrite(cli):
    """Returns the path of nilas's copy of a file, or of a table that PyArrow stored with `options`."""

    def run(source, *args, env=None, **options):
        if isinstance(source, pa.Table):
            pq.write_table(source, cli.cwd / "in.parquet", **options)
            source = cli.cwd / "in.parquet"
        cli("scan", source, "-o", "out.parquet", *args, env=env)
        return cli.cwd / "out.parquet"

    return run


@pytest.fixture
def store(nilas):
    """Returns the data file of a new table with these rows. Exports use fewer encodings than tables do."""
    names = (f"db.t{number}" for number in itertools.count())

    def run(table, *properties, env=None, **options):
        name, source = next(names), nilas.cwd / "in.parquet"
        pq.write_table(table, source, **options)
        if properties:
            nilas("table", "create", name, "--schema", "x:double", "--format-version", 3)
            nilas("table", "alter", name, *(f"--set=write.parquet.{setting}" for setting in properties))
        nilas("load", name, source, "--format-version", 3, env=env)
        (path,) = Path(nilas.json("table", "show", name)["location"]).rglob("*.parquet")
        return path

    return run


def read(path):
    return pq.ParquetFile(path, page_checksum_verification=True).read()


def assert_same(path, table):
    got = read(path)
    got.validate(full=True)
    assert got.column_names == table.column_names
    for name in table.column_names:
        kind = got[name].type  # A table's nested members are all optional.
        assert got[name].equals(table[name].cast(kind) if pa.types.is_nested(kind) else table[name]), name


def test_files_of_other_engines_give_their_answers(shared_data, rewrite, cli):
    for expected in json.loads((shared_data / "parquet" / "expected.json").read_text()):
        path = shared_data / "parquet" / expected["file"]
        table = read(rewrite(path))

        def present(name, table=table):
            return table[name].drop_null().to_pylist()

        assert expected == {
            "file": path.name,
            "rows": table.num_rows,
            "columns": table.column_names,
            "null_counts": {name: table[name].null_count for name in table.column_names},
            "int_sums": {name: sum(map(int, present(name))) for name in expected["int_sums"]},
            "text_crc_sums": {
                name: sum(zlib.crc32(text.encode()) for text in present(name))
                for name in expected["text_crc_sums"]
            },
        }
        assert cli.count(path) == expected["rows"]


def test_files_of_other_engines_agree_with_pyarrow_in_every_value(shared_data, rewrite):
    for path in sorted((shared_data / "parquet").glob("*.parquet")):
        if path.name == "int96_from_spark.parquet":
            continue  # PyArrow overflows; see the next test.
        theirs = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
        ours = read(rewrite(path))
        for mine, other in zip(ours.columns, theirs.columns, strict=True):
            same = mine.cast(other.type)
            assert same.equals(other) or repr(same.to_pylist()) == repr(other.to_pylist()), path.name


def test_sparks_farthest_int96_timestamps_keep_their_microseconds(shared_data, rewrite):
    micros = read(rewrite(shared_data / "parquet" / "int96_from_spark.parquet"))["a"].cast(pa.int64())
    assert micros.to_pylist() == [
        1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000
    ]  # fmt: skip


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_in_both_page_versions(rewrite, encoding):
    for version, nulls, env in [
        ("1.0", 0, None),
        ("2.0", 0.3, None),
        ("1.0", 0.3, PORTABLE),
        ("2.0", 1, None),
    ]:
        table = flat_table(7, 700, nulls, distinct=400)
        options = {
            "data_page_size": 600,
            "write_batch_size": 150,
            "row_group_size": 500,
            **ENCODINGS[encoding],
        }
        assert_same(rewrite(table, env=env, data_page_version=version, **options), table)


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_every_codec(rewrite, codec):
    table = flat_table(8, 300)
    assert_same(rewrite(table, compression=codec, write_page_checksum=True), table)


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_a_tables_codec_and_sizes_are_honoured(store, codec):
    table = pa.table({"x": [float(i) for i in range(1000)]})
    path = store(table, f"compression-codec={codec}", "row-group-limit=400", "page-size-bytes=1000")
    metadata = pq.read_metadata(path)
    assert (metadata.num_row_groups, metadata.row_group(0).column(0).compression) == (3, codec.upper())
    assert_same(path, table)


def test_a_higher_level_gives_a_smaller_file(store):
    table = pa.table({"x": [i * i % 50021 / 100 for i in range(20_000)]})
    low, high = (store(table, f"compression-level={level}").stat().st_size for level in (-20, 15))
    assert high < 0.9 * low


def test_random_nested_schemas(rewrite):
    for seed in range(16):
        table = nested_table(seed, 150)
        options = {"data_page_size": 200, "write_batch_size": 16, "data_page_version": f"{seed % 2 + 1}.0"}
        assert_same(rewrite(table, env=PORTABLE if seed % 4 == 3 else None, **options), table)


@pytest.mark.parametrize("env", [None, PORTABLE])
def test_rows_cross_pages_batches_and_groups(rewrite, store, env):
    small = flat_table(9, 997).select(["bool", "long", "double", "large_decimal", "string"])
    small = small.append_column("nested", nested_table(2, 997)["c0"])
    table = pa.concat_tables([small] * 150).combine_chunks()
    table = table.append_column("unique", pa.array(range(len(table))).cast(pa.string()))
    path = store(table, env=env, row_group_size=100_000, data_page_size=50_000)
    assert pq.read_metadata(path).num_row_groups == 2
    assert_same(path, table)
    assert_same(rewrite(path, env=env), table)


def test_types_that_iceberg_lacks_are_widened(rewrite):
    moment = datetime.datetime(1969, 7, 20, 20, 17, 40, 123000)
    cases = {
        "int8": (pa.int8(), [-128, 127], pa.int32()),
        "uint16": (pa.uint16(), [0, 65535], pa.int32()),
        "uint32": (pa.uint32(), [0, 2**32 - 1], pa.int64()),
        "uint64": (pa.uint64(), [0, 2**64 - 1], pa.decimal128(20, 0)),
        "half": (pa.float16(), [-(2.0**-24), 65504.0], pa.float32()),
        "time_ms": (pa.time32("ms"), [moment.time(), None], pa.time64("us")),
        "time_ns": (pa.time64("ns"), [moment.time(), None], pa.time64("us")),
        "stamp_ms": (pa.timestamp("ms"), [moment, None], pa.timestamp("us")),
        "wide": (pa.decimal256(50, 2), [decimal.Decimal("-1.25"), None], pa.decimal128(38, 2)),
        "nothing": (pa.null(), [None, None], pa.null()),
    }
    table = pa.table({name: pa.array(values, kind) for name, (kind, values, _) in cases.items()})
    got = read(rewrite(table))
    assert got.schema.types == [kind for _, _, kind in cases.values()]
    assert got.to_pydict() == table.to_pydict()


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pa.array([10**39], pa.decimal256(50, 0)), "more than 38 digits"),
        (pa.array([2**62], pa.timestamp("ms")), "too far from 1970"),
    ],
)
def test_a_value_that_cannot_be_widened_is_refused(cli, column, cause):
    pq.write_table(pa.table({"odd": column}), cli.cwd / "odd.parquet")
    message = cli.fails("scan", "odd.parquet")
    assert "odd.parquet" in message
    assert "column 'odd'" in message
    assert cause in message


def test_duckdb_and_polars_read_each_encoding_that_is_chosen(store, rewrite, duckdb, tmp_path):
    r = random.Random(1)
    used = set()
    for table in (
        flat_table(3, 3000),
        flat_table(4, 3000, distinct=20),
        nested_table(5, 300),
        flat_table(6, 3),
    ):
        table = table.append_column("walk", pa.array([1000 + r.random() for _ in range(len(table))]))
        path = store(table)
        assert_same(path, table)
        assert_same(rewrite(path), table)
        first = pq.read_metadata(path).row_group(0)
        used |= {name for i in range(first.num_columns) for name in first.column(i).encodings}
        theirs = tmp_path / "in.parquet"
        assert (
            pl.read_parquet(path)
            .select(pl.exclude("uuid"))
            .equals(pl.read_parquet(theirs).select(pl.exclude("uuid")))
        )
        query = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?)"
        assert (
            duckdb.execute(query, [str(path)]).fetchall() == duckdb.execute(query, [str(theirs)]).fetchall()
        )
    assert used == {
        "PLAIN",
        "RLE",
        "RLE_DICTIONARY",
        "DELTA_BINARY_PACKED",
        "DELTA_LENGTH_BYTE_ARRAY",
        "BYTE_STREAM_SPLIT",
    }


def test_noise_in_floats_is_stored_as_it_is_for_every_reader(store, duckdb):
    r = random.Random(2)
    count = 30_000
    table = pa.table(
        {
            "noise": [r.random() for _ in range(count)],
            "single": pa.array([r.gauss(0, 1) for _ in range(count)], pa.float32()),
            "widened": pa.array([r.random() for _ in range(count)], pa.float32()).cast(pa.float64()),
            "gaps": [None if r.random() < 0.1 else r.random() for _ in range(count)],
            "flag": [r.choice("YN") for _ in range(count)],
            "uneven": ["", "ab"] * (count // 2),
        }
    )
    path = store(table)
    assert_same(path, table)
    assert pl.read_parquet(path).equals(pl.DataFrame(table))
    assert duckdb.read_parquet(str(path)).to_arrow_table().equals(table)
    sizes = [pq.read_metadata(path).row_group(0).column(i).total_compressed_size / count for i in range(3)]
    assert sizes[0] < 6.9
    assert sizes[2] < 3.9


def test_words_that_differ_in_little_keep_their_own_dictionary_entries(store):
    r = random.Random(3)
    few = ["", "\0", "a", "a\0", "a\0\0", *("x" * 30 + end for end in ("", "a", "b"))]
    few += [first * 16 + second * 15 for first, second in ("ab", "ba")]
    words = {"few": few, "long": [*few, "x" * 32], "many": [f"word {n}" for n in range(129)]}
    table = pa.table({name: r.choices(choices, k=5000) for name, choices in words.items()})
    path = store(table)
    assert_same(path, table)
    assert path.read_bytes() == store(table, env=PORTABLE).read_bytes()


@pytest.mark.parametrize("page_rows", [10_000, 24_000])
def test_a_file_of_hundreds_of_columns_keeps_its_rows_in_order(store, page_rows):
    ids = pa.array(range(50_200))
    holes = pa.array([None if 100 < i < 9000 else i for i in range(50_000)])
    columns = {f"c{i}": ids.slice(i, 50_000) for i in range(200)}
    table = pa.table({**columns, "holes": holes, "text": holes.cast(pa.string())})
    layout = {"row_group_size": 24_000, "max_rows_per_page": page_rows}
    assert_same(store(table, use_dictionary=False, compression="none", **layout), table)


def test_statistics_are_those_that_pyarrow_finds(rewrite):
    for distinct in (0, 30):
        path = rewrite(
            flat_table(10, 500, distinct=distinct).drop_columns(["string", "binary"]),
            store_decimal_as_integer=True,
        )
        ours, theirs = (pq.read_metadata(file).row_group(0) for file in (path, path.with_name("in.parquet")))
        for i in range(ours.num_columns):
            mine, other = ours.column(i).statistics, theirs.column(i).statistics
            if mine.logical_type.type == "UUID":  # No bounds hold in both of the orders that engines use.
                assert (mine.has_min_max, mine.null_count) == (False, other.null_count)
                continue
            assert (mine.min_raw, mine.max_raw, mine.null_count) == (
                other.min_raw,
                other.max_raw,
                other.null_count,
            )


def test_bounds_hide_no_rows_from_a_filter(rewrite, duckdb):
    long_text = "é" * 40
    path = rewrite(pa.table({"x": [1.0, float("nan"), -0.0], "s": ["a", long_text + "z", long_text + "a"]}))
    assert duckdb.execute("SELECT count(*) FROM read_parquet(?) WHERE x > 5", [str(path)]).fetchone() == (1,)
    assert len(pq.read_table(path, filters=[("s", "==", long_text + "z")])) == 1


def test_files_are_no_larger_than_duckdbs(store, duckdb, tmp_path):
    theirs = tmp_path / "duckdb.parquet"
    duckdb.execute(
        """COPY (SELECT i, 'c' || hash(i) % 5000 AS c, md5(i::VARCHAR) AS h, hash(i, 1) % 10000000 / 100 AS x,
                        make_timestamp(i * 1000000 + (hash(i, 2) % 999)::BIGINT) AS t FROM range(150000) AS r(i))
           TO ? (FORMAT parquet, PARQUET_VERSION v2, COMPRESSION zstd, COMPRESSION_LEVEL 1)""",
        [str(theirs)],
    )
    ours = store(pq.read_table(theirs))
    assert_same(ours, pq.read_table(theirs))
    assert ours.stat().st_size <= 1.05 * theirs.stat().st_size
