"""Upkeep: what a long run of small commits costs with `maintain`, against its own start and a fresh load."""

import logging
import os
import random
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from harness import Bench, duration
from support.package import import_nilas

nilas = import_nilas()
COMMITS_BETWEEN_UPKEEP = 500
UPSERTS_BETWEEN_UPKEEP = 50
ROWS_PER_UPSERT = 100


def _bytes_on_disk(folder: Path) -> int:
    """In whole blocks, as `du` counts."""
    return sum(
        os.lstat(os.path.join(parent, name)).st_blocks * 512
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )


def _small_commits(bench: Bench) -> None:
    rounds = max(bench.scaled(20_000) // COMMITS_BETWEEN_UPKEEP, 4)
    lake = nilas.init(bench.folder("upkeep-commits"))
    commits: list[str] = []
    writing, upkeep = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(COMMITS_BETWEEN_UPKEEP):
            commits.append(lake.load("db.events", pa.table({"id": [len(commits)]}))["commit"])
        writing.append(time.perf_counter() - start)
        lake.maintain(grace="0")
        upkeep.append(time.perf_counter() - start - writing[-1])
    start = time.perf_counter()
    for count, commit in enumerate(commits, 1):
        rows = lake.at(commit).scan("db.events").to_arrow()["id"]
        if (len(rows), pc.sum(rows).as_py()) != (count, count * (count - 1) // 2):
            raise RuntimeError(f"commit {commit} does not have its {count} rows")
    reading = (time.perf_counter() - start) / len(commits)
    first, last = sum(writing[:2]), sum(writing[-2:])
    bench.heading(
        f"{len(commits):,} one-row commits, with `maintain --grace 0` every {COMMITS_BETWEEN_UPKEEP}"
    )
    bench.note(
        f"a commit: {duration(first / 1000)} in the first thousand, {duration(last / 1000)} in the last"
    )
    bench.note(f"maintain: {duration(upkeep[0])} the first time, {duration(upkeep[-1])} the last")
    bench.note(f"every commit was read by its ref, in {duration(reading)} on average")
    bench.target(
        "disk for each commit", _bytes_on_disk(lake.folder) / len(commits) / 1000, at_most=15, unit=" KB"
    )
    bench.target("the last thousand commits over the first", last / first, at_most=1.5)


def _rows(ids: list[int], version: int) -> pa.Table:
    keys = pa.array(ids, pa.int64())
    noise = pc.random(len(keys), initializer=version)
    customers = pc.cast(pc.cast(pc.floor(pc.multiply(noise, 50_000)), pa.int64()), pa.string())
    return pa.table({"id": keys, "amount": noise, "customer": customers, "part": pc.bit_wise_and(keys, 7)})


def _upserts(bench: Bench) -> None:
    size = max(bench.scaled(2_000_000), ROWS_PER_UPSERT)
    upserts = bench.scaled(1000)
    chance = random.Random(1)
    lake = nilas.init(bench.folder("upkeep-upserts"))
    lake.load("db.fed", _rows(list(range(size)), 0), key="id", partition_by="part")
    for number in range(1, upserts + 1):
        lake.load("db.fed", _rows(chance.sample(range(size), ROWS_PER_UPSERT), number), mode="upsert")
        if number % UPSERTS_BETWEEN_UPKEEP == 0 or number == upserts:
            lake.maintain(grace="0")
    lake.load("db.fresh", lake.scan("db.fed").to_arrow().sort_by("id"), partition_by="part")
    best = bench.race(
        f"Scanning {size:,} rows after {upserts:,} scattered upserts, with `maintain` every {UPSERTS_BETWEEN_UPKEEP}",
        {
            "the upserted table": lambda: lake.scan("db.fed").to_arrow(),
            "a fresh load of its rows": lambda: lake.scan("db.fresh").to_arrow(),
        },
        rounds=5 * bench.rounds,
    )
    ratio = best["the upserted table"].seconds / best["a fresh load of its rows"].seconds
    bench.target("a scan after upserts over one of a fresh load", ratio, at_most=1.3)


def run(bench: Bench) -> None:
    logging.getLogger("nilas").setLevel(logging.ERROR)  # It would advise upkeep, hundreds of times.
    _small_commits(bench)
    _upserts(bench)
