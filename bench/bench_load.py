"""Files to Iceberg, beside the peers writing the same rows as Parquet at the same zstd level.

nilas is a whole process, syncs its files and commits. Of the peers, none syncs or keeps the order of the rows, and only
PyIceberg makes a table. Each first does the same job on a few rows, untimed, so that it has imported all that it needs.
"""

import gzip
import itertools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet

import inputs
from harness import MIB, Bench, Contender, Sample, duration, measure, nilas, python

EVENTS = 5_000_000
WIDE_ROWS = 100_000
FEW_ROWS = 100

# Each defines load(source, folder). `month` names the column to partition by, or is empty.
PEERS = {
    "DuckDB": """
import duckdb
db = duckdb.connect(config={"preserve_insertion_order": False})
def load(source, folder):
    rows = f"read_parquet('{source}')" if is_parquet else f"read_csv('{source}', nullstr = '{null}')"
    extra, layout = (f", date_trunc('month', {month})::DATE AS month", "PARTITION_BY (month)") if month else (
        "", "PER_THREAD_OUTPUT")
    db.execute(f"COPY (SELECT *{extra} FROM {rows}) TO '{folder}'"
               f" (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, PARQUET_VERSION v2, {layout})")
""",
    "Polars": """
import polars
def load(source, folder):
    rows = polars.scan_parquet(source) if is_parquet else polars.scan_csv(
        source, try_parse_dates=True, null_values=null or None)
    target = f"{folder}/rows.parquet"
    if month:
        target = polars.PartitionBy(folder, key={"month": polars.col(month).dt.month_start()}, include_key=False)
    rows.sink_parquet(target, compression="zstd", compression_level=1, maintain_order=False)
""",
    "PyArrow": """
from concurrent.futures import ThreadPoolExecutor
import pyarrow.compute, pyarrow.csv, pyarrow.dataset, pyarrow.parquet
nulls = pyarrow.csv.ConvertOptions(null_values=[null], strings_can_be_null=True)
def load(source, folder):
    rows = pyarrow.parquet.read_table(source) if is_parquet else pyarrow.csv.read_csv(source, convert_options=nulls)
    distinct = all(kind == pyarrow.float64() for kind in rows.schema.types)
    options = {"compression": "zstd", "compression_level": 1, "use_dictionary": not distinct}
    if month:
        rows = rows.append_column("month", pyarrow.compute.floor_temporal(rows[month], unit="month"))
        options = pyarrow.dataset.ParquetFileFormat().make_write_options(**options)
        pyarrow.dataset.write_dataset(rows, folder, format="parquet", file_options=options, partitioning=["month"],
                                      min_rows_per_group=65536)
        return
    share = len(rows) // cores + 1
    def write(part):
        pyarrow.parquet.write_table(rows.slice(part * share, share), f"{folder}/{part}.parquet", **options)
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(write, range(cores)))
""",
    "PyIceberg": """
import pathlib, pyarrow.csv
from support.engines import sql_catalog
catalogs = {folder: sql_catalog(pathlib.Path(folder)) for folder in (practice, folder)}
level = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}
nulls = pyarrow.csv.ConvertOptions(null_values=[null], strings_can_be_null=True)
def load(source, folder):
    rows = pyarrow.csv.read_csv(source, convert_options=nulls)
    catalogs[folder].create_table("db.rows", rows.schema, properties=level).append(rows)
""",
}
ENGINES = ("DuckDB", "Polars", "PyArrow")

PEER = """
import os, sys, time
few, practice, source, folder, null, month = sys.argv[1:]
is_parquet, cores = source.endswith(".parquet"), len(os.sched_getaffinity(0))
%s
load(few, practice)
start = time.perf_counter()
load(source, folder)
print(time.perf_counter() - start)
"""


@dataclass
class Job:
    title: str
    source: Path
    at_least: float
    """The speed over the fastest peer to aim for."""
    null: str = ""
    month: str = ""
    peers: tuple[str, ...] = ENGINES
    is_disk_bound: bool = False


def _nilas(bench: Bench, sources: list[Path], null: str = "", month: str = "") -> Contender:
    flags = [*(["--null", null] if null else []), *(["--partition-by", f"month({month})"] if month else [])]
    return Contender(
        lambda: nilas("load", "db.rows", *sources, "-w", bench.scratch / "nilas", *flags),
        lambda: nilas("init", bench.folder("nilas")),
    )


def _first_rows(source: Path, folder: Path) -> Path:
    few = folder / source.name
    if source.suffix == ".parquet":
        batch = next(pyarrow.parquet.ParquetFile(source).iter_batches(FEW_ROWS))
        pyarrow.parquet.write_table(pyarrow.table(batch), few)
        return few
    opener = gzip.open if source.suffix == ".gz" else open
    with opener(source, "rb") as lines, opener(few, "wb") as out:
        out.writelines(itertools.islice(lines, FEW_ROWS))
    return few


def _peer(bench: Bench, name: str, job: Job, few: Path) -> Contender:
    folders = [bench.scratch / "practice", bench.scratch / name]
    return Contender(
        lambda: python(PEER % PEERS[name], few, folders[0], job.source, folders[1], job.null, job.month),
        lambda: [bench.folder(folder.name) for folder in folders],
    )


def _written(folder: Path) -> tuple[int, int]:
    """The rows and the bytes of the Parquet files below a folder."""
    files = list(folder.rglob("*.parquet"))
    return sum(pyarrow.parquet.read_metadata(f).num_rows for f in files), sum(f.stat().st_size for f in files)


def _disk_seconds(bench: Bench, file: Path) -> float:
    """Of writing the file's bytes past the page cache and syncing them, with nothing else to do."""
    copy = bench.folder("disk") / file.name
    os.sync()
    return measure("dd", f"if={file}", f"of={copy}", "bs=4M", "oflag=direct", "conv=fsync").seconds


def _compare(bench: Bench, job: Job) -> None:
    few = _first_rows(job.source, bench.folder("few"))
    best = bench.race(
        f"Load {job.title}, {job.source.stat().st_size / MIB:.0f} MiB",
        {
            "nilas": _nilas(bench, [job.source], job.null, job.month),
            **{name: _peer(bench, name, job, few) for name in job.peers},
        },
    )
    written = {name: _written(bench.scratch / name) for name in best}
    if len({rows for rows, _ in written.values()}) != 1:
        raise RuntimeError(f"the contenders wrote different numbers of rows: {written}")
    sizes = "; ".join(f"{name} {size / MIB:.1f}" for name, (_, size) in written.items())
    bench.note(f"{written['nilas'][0]:,} rows. Parquet MiB: {sizes}")
    if job.is_disk_bound:
        files = list((bench.scratch / "nilas").rglob("*.parquet"))
        floor = min(sum(_disk_seconds(bench, file) for file in files) for _ in range(bench.rounds))
        bench.note(f"the disk alone takes {duration(floor)} for nilas's bytes")
    fastest = min(best[name].seconds for name in job.peers)
    ours = best["nilas"]
    bench.target(f"load of {job.title}, over the fastest peer", fastest / ours.seconds, at_least=job.at_least)
    bench.target(
        f"size of {job.title}, over DuckDB's", written["nilas"][1] / written["DuckDB"][1], at_most=1.05
    )
    bench.target(f"peak memory of {job.title}", ours.peak_bytes / MIB, at_most=512, unit=" MiB")


def _gzipped(source: Path) -> Path:
    def write(path: Path) -> None:
        with source.open("rb") as plain, gzip.open(path, "wb", compresslevel=6) as out:
            shutil.copyfileobj(plain, out)

    return inputs.cached(f"{source.name}.gz", write)


def _late_type(bench: Bench) -> None:
    clean, folder = inputs.lineitem(bench.scale / 4, "csv"), bench.folder("late")
    text = clean.read_bytes()
    cells = text[:1000].split(b"\n")[1].split(b",")
    row = b",".join([*cells[:4], b"0.5", *cells[5:]]) + b"\n"
    contenders = {"clean": _nilas(bench, [clean])}
    for name, at in {
        "in the last row": len(text),
        "at 90%": text.index(b"\n", len(text) * 9 // 10) + 1,
    }.items():
        (folder / f"{at}.csv").write_bytes(text[:at] + row + text[at:])
        contenders[f"a fraction {name}"] = _nilas(bench, [folder / f"{at}.csv"])
    os.sync()
    best = bench.race("Load a quarter of lineitem, whose l_quantity is whole", contenders)
    before = best.pop("clean")
    for name, after in best.items():
        bench.target(f"{name}, over a clean load", after.seconds / before.seconds, at_most=1.5)


def _scaling(bench: Bench) -> None:
    source = inputs.lineitem(bench.scale / 4, "csv")
    for title, month in (("one partition", ""), ("84 partitions", "l_shipdate")):
        contenders = {f"{times} x": _nilas(bench, [source] * times, month=month) for times in (1, 10)}
        samples: dict[str, Sample] = bench.race(
            f"Load ten times a quarter of lineitem, into {title}", contenders, 1
        )
        small, large = samples.values()
        bench.target(f"time at ten times the rows, {title}", large.seconds / small.seconds, at_most=11)
        bench.target(
            f"memory at ten times the rows, {title}", large.peak_bytes / small.peak_bytes, at_most=1.25
        )


def run(bench: Bench) -> None:
    scale, everyone = bench.scale, tuple(PEERS)
    for make in bench.chosen(
        csv=lambda: Job("lineitem from CSV", inputs.lineitem(scale, "csv"), 2),
        parquet=lambda: Job("lineitem from Parquet", inputs.lineitem(scale), 1.5),
        partitions=lambda: Job(
            "lineitem from CSV into months", inputs.lineitem(scale, "csv"), 1.3, month="l_shipdate"
        ),
        gzip=lambda: Job(
            "a quarter of lineitem from gzip CSV", _gzipped(inputs.lineitem(scale / 4, "csv")), 1
        ),
        wide=lambda: Job(
            "500 columns of doubles from Parquet",
            inputs.doubles(bench.scaled(WIDE_ROWS)),
            1.2,
            is_disk_bound=True,
        ),
        events=lambda: Job("events from CSV", inputs.events(bench.scaled(EVENTS)), 1.5),
        flights=lambda: Job(
            "flights from CSV", inputs.flights(bench.folder("flights")), 1.5, "NA", peers=everyone
        ),
    ):
        _compare(bench, make())
    for job in bench.chosen(late=_late_type, scaling=_scaling):
        job(bench)
