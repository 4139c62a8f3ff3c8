"""Planning a filtered scan over 10,000 files."""

import json

from harness import Bench, nilas, python

LOADS = 20
ROWS_PER_FILE = 2

PYICEBERG = """
import sys, time
from pyiceberg.table import StaticTable
import pyiceberg.io.pyarrow

start = time.perf_counter()
tasks = StaticTable.from_metadata(sys.argv[1]).scan(row_filter=sys.argv[2]).plan_files()
rows = sum(task.file.record_count for task in tasks)
print(rows, time.perf_counter() - start)
"""


def _fill(bench: Bench, files_per_load: int) -> str:
    """Every load writes a file into each partition, so no manifest can be skipped by its summary."""
    folder = bench.folder("plan")
    warehouse, rows = folder / "warehouse", folder / "rows.csv"
    nilas("init", warehouse)
    count = files_per_load * ROWS_PER_FILE
    for load in range(LOADS):
        lines = (
            f"{n},{n // ROWS_PER_FILE % files_per_load},name {n % 5000},{n / 7},2024-05-01T12:00:{n % 60:02}\n"
            for n in range(load * count, (load + 1) * count)
        )
        rows.write_text("id,shop,name,amount,at\n" + "".join(lines))
        nilas("load", "-w", warehouse, "db.t", rows, "--partition-by", "shop")
    return str(
        json.loads(nilas("table", "show", "-w", warehouse, "db.t", "--json").stdout)["metadata_location"]
    )


def _race(bench: Bench, title: str, metadata: str, where: str) -> None:
    """Each filter takes whole files, so nilas counts from the plan and opens no data file."""
    best = bench.race(
        title,
        {
            "nilas, with its start": lambda: nilas("scan", metadata, "--count", "--where", where),
            "PyIceberg plan_files": lambda: python(PYICEBERG, metadata, where),
        },
    )
    ours, peer = best.values()
    if ours.stdout.split()[0] != peer.stdout.split()[0]:
        raise RuntimeError(f"the plans differ: {ours.stdout} and {peer.stdout}")
    bench.target("planning, faster than PyIceberg", peer.seconds / ours.seconds, at_least=20)


def run(bench: Bench) -> None:
    files_per_load = bench.scaled(10_000 // LOADS)
    metadata = _fill(bench, files_per_load)
    files = f"{files_per_load * LOADS:,} files"
    _race(bench, f"Planning over {files}, by column bounds", metadata, "id >= 100 AND id < 300")
    _race(bench, f"Planning over {files}, by partition", metadata, "shop = 7")
