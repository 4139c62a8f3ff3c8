"""CSV to Iceberg, beside the peers writing the same rows as Parquet at the same zstd level.

nilas syncs its files and commits. Of the peers, none syncs, and only PyIceberg makes a table.
"""

from pathlib import Path

import pyarrow.parquet

import inputs
from harness import MIB, Bench, Contender, Sample, nilas, python

ROWS = 5_000_000

PEERS = {
    "DuckDB, v2 encodings": """
import duckdb
connection = duckdb.connect()
start = time.perf_counter()
connection.execute(
    "COPY (FROM read_csv($source, nullstr = $null)) TO $target"
    " (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARQUET_VERSION v2)",
    {"source": source, "null": null, "target": f"{folder}/rows.parquet"},
)
""",
    "PyIceberg with PyArrow": """
import pyarrow.csv
from support.engines import sql_catalog
catalog = sql_catalog(pathlib.Path(folder))
level = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}
nulls = pyarrow.csv.ConvertOptions(null_values=[null], strings_can_be_null=True)
start = time.perf_counter()
rows = pyarrow.csv.read_csv(source, convert_options=nulls)
catalog.create_table("db.rows", rows.schema, properties=level).append(rows)
""",
    "Polars": """
import polars
start = time.perf_counter()
rows = polars.scan_csv(source, try_parse_dates=True, null_values=null or None)
rows.sink_parquet(f"{folder}/rows.parquet", compression="zstd", compression_level=1)
""",
}


def _nilas(bench: Bench, name: str, sources: list[Path], null: str = "") -> Contender:
    flags = ["--null", null] if null else []
    return Contender(
        lambda: nilas("load", "db.rows", *sources, "-w", bench.scratch / name, *flags),
        lambda: nilas("init", bench.folder(name)),
    )


def _peer(bench: Bench, name: str, source: Path, null: str) -> Contender:
    code = (
        "import pathlib, sys, time\nsource, folder, null = sys.argv[1:]"
        f"{PEERS[name]}print(time.perf_counter() - start)"
    )
    return Contender(lambda: python(code, source, bench.scratch / name, null), lambda: bench.folder(name))


def _written(folder: Path) -> tuple[int, int]:
    """The rows and the bytes of the Parquet files below a folder."""
    files = list(folder.rglob("*.parquet"))
    return sum(pyarrow.parquet.read_metadata(f).num_rows for f in files), sum(f.stat().st_size for f in files)


def _compare(bench: Bench, title: str, source: Path, rows: int, null: str = "") -> Sample:
    peers = {name: _peer(bench, name, source, null) for name in PEERS}
    best = bench.race(
        f"CSV to Iceberg: {title}, {rows:,} rows, {source.stat().st_size / MIB:.0f} MiB",
        {"nilas": _nilas(bench, "nilas", [source], null), **peers},
    )
    sizes = {}
    for name in best:
        written_rows, sizes[name] = _written(bench.scratch / name)
        if written_rows != rows:
            raise RuntimeError(f"{name} wrote {written_rows} rows, not {rows}")
    bench.note("Parquet MiB: " + "; ".join(f"{name} {size / MIB:.1f}" for name, size in sizes.items()))
    fastest = min(best[name].seconds for name in PEERS)
    bench.target(f"load of {title}, over the fastest peer", fastest / best["nilas"].seconds, at_least=1.5)
    bench.target(
        f"size of {title}, over DuckDB's", sizes["nilas"] / sizes["DuckDB, v2 encodings"], at_most=1.05
    )
    return best["nilas"]


def _scaling(bench: Bench, rows: int) -> None:
    source = inputs.events(rows)
    contenders = {f"{rows * times:,} rows": _nilas(bench, "nilas", [source] * times) for times in (1, 10)}
    small, large = bench.race("Loading ten times the rows", contenders).values()
    bench.target("load time at ten times the rows", large.seconds / small.seconds, at_most=11)
    bench.target("load memory at ten times the rows", large.peak_bytes / small.peak_bytes, at_most=1.25)


def run(bench: Bench) -> None:
    rows = bench.scaled(ROWS)
    sample = _compare(bench, "events", inputs.events(rows), rows)
    bench.target("peak memory of load", sample.peak_bytes / MIB, at_most=512, unit=" MiB")
    _compare(bench, "flights", inputs.flights(bench.folder("flights")), 336_776, "NA")
    _scaling(bench, rows * 2 // 5)
