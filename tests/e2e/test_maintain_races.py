"""Commits that land while `maintain` is rewriting the same files, as those of a feed always do."""

import fcntl
import os
import random
import signal
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

from support.processes import stop, wait_until
from support.wire import Wire

T = "db.t"


@contextmanager
def held_by_a_lock(nilas, has_written):
    with (nilas.warehouse / ".nilas/locks").open("r+") as locks:
        fcntl.lockf(locks, fcntl.LOCK_EX, 2**32, 2)
        process = nilas.start("maintain", T)
        wait_until(has_written, "the compaction")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
    yield process, lambda: process.send_signal(signal.SIGCONT)


@contextmanager
def held_on_the_wire(nilas, has_written):
    held, freed = threading.Event(), threading.Event()

    def hold(exchange):
        if b"take_turn" in exchange.request and has_written():
            held.set()
            freed.wait()
        return exchange.forward()

    with Wire(nilas.database) as wire:
        wire.answer = hold
        process = replace(nilas, database=wire.url).start("maintain", T)
        wait_until(held.is_set, "the compaction")
        yield process, freed.set


@contextmanager
def compacting(nilas):
    """Stops `maintain` after it has begun to write and before it has its turn to commit, until the block ends."""
    files = set(nilas.warehouse.glob("tables/*/metadata/*"))
    held = held_on_the_wire if nilas.database else held_by_a_lock
    with held(nilas, lambda: set(nilas.warehouse.glob("tables/*/metadata/*")) - files) as (process, free):
        try:
            yield
            free()
            assert process.wait() == 0, process.stderr.read()
        finally:
            stop(process)


def upsert(nilas, ids, value, *flags):
    text = "id,part,v\n" + "".join(f"{key},{key % 2},{value}\n" for key in ids)
    return nilas.load(T, text, "--mode", "upsert", "--key", "id", *flags)


def ordered(nilas):
    return sorted(nilas.rows(T), key=lambda row: row["part"])


def delete_files(pyiceberg):
    return int(pyiceberg(T).current_snapshot().summary["total-delete-files"])


def judged(pyiceberg):
    return sorted(tuple(row.values()) for row in pyiceberg(T).scan().to_arrow().to_pylist())


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_went_meanwhile_are_deleted_from_the_new_files(nilas, pyiceberg, seed):
    chance = random.Random(seed)
    upsert(nilas, range(40_000), 0, *["--partition-by", "part"] * (seed % 2))
    settings = f"format-version={2 + seed // 2}", "write.target-file-size-bytes=20000"
    nilas("table", "alter", T, *[word for setting in settings for word in ("--set", setting)])
    for value in range(1, 6):
        upsert(nilas, chance.sample(range(41_000), 2000), value)
    upsert(nilas, [50_000, 50_001], 6)
    nilas("branch", "dev")
    upsert(nilas.at("dev"), [7, 60_000], -1)
    with compacting(nilas):
        upsert(nilas, [0, 39_999, *chance.sample(range(8, 42_000), 3000)], 7)
        nilas("delete", T, "--where", "v IN (3, 6)")
        rows = ordered(nilas)
        nilas("changes", T, "--cursor", "cursor")
    assert nilas.json("log")[0]["message"] == f"{T}: maintain"
    assert delete_files(pyiceberg) > 0
    assert ordered(nilas) == rows
    assert nilas.json("changes", T, "--cursor", "cursor") == []
    wanted = {row["id"]: tuple(row.values()) for row in rows}
    assert judged(pyiceberg) == sorted(wanted.values())
    nilas("merge", "dev", "--prefer", "theirs")
    assert judged(pyiceberg) == sorted((wanted | {7: (7, 1, -1), 60_000: (60_000, 0, -1)}).values())
    nilas("gc", "--keep", "0", "--grace", "0")
    nilas("fsck")


@pytest.mark.parametrize(
    "meanwhile",
    [
        ("reset", "main~2"),
        ("table", "compact", T),
        ("delete", T, "--where", "id >= 0"),
        ("table", "alter", T, "--partition-by", "part"),
    ],
    ids=["rows come back", "rows move", "all rows go", "another layout"],
)
def test_other_changes_meanwhile_stay_as_they_are(nilas, pyiceberg, meanwhile):
    for value in range(6):
        upsert(nilas, range(10 * value, 10 * value + 15), value)
    nilas("delete", T, "--where", "id = 1")
    with compacting(nilas):
        nilas(*meanwhile)
        rows = sorted(tuple(row.values()) for row in nilas.rows(T))
    assert judged(pyiceberg) == rows
    assert delete_files(pyiceberg) == 0
