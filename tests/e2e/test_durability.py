"""Crashes, full disks and races: no acknowledged commit is lost, and none is seen in part."""

import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import faults
from support.cli import Nilas
from support.engines import static_table

FAULTS = ["kill", "power", "power-names", "full", "eio"]
EVERYTHING = ("gc", "--keep", "0", "--grace", "0")


def ids(nilas, table, *args):
    return sorted(row["id"] for row in nilas.rows(table, *args))


def survives(nilas, fault, command, read, before, after):
    seen = []
    for outcome in nilas.with_faults(fault, *command):
        seen.append(read())
        assert seen[-1] in ([after] if outcome.acknowledged else [before, after]), outcome
        if fault in ("full", "eio") and not outcome.acknowledged:
            assert (outcome.returncode, str(nilas.warehouse) in outcome.stderr) == (1, True), outcome
        nilas("fsck")
    assert before in seen
    assert after in seen


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_each_write_of_a_load(nilas, fault):
    def read():
        return ids(nilas, "db.t") if nilas.json("table", "list") else []

    survives(nilas, fault, ["load", "db.t", nilas.file("new.csv", "id\n1\n2\n")], read, [], [1, 2])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_each_write_of_a_merge(nilas, fault):
    nilas.load("db.t", "id\n1\n")
    nilas("branch", "dev")
    nilas.load("db.t", "id\n2\n")
    nilas.at("dev").load("db.t", "id\n3\n")
    nilas.at("dev").load("db.u", "id\n4\n")

    def read():
        return ids(nilas, "db.t"), nilas.json("table", "list")

    survives(nilas, fault, ["merge", "dev"], read, ([1, 2], ["db.t"]), ([1, 2, 3], ["db.t", "db.u"]))


@pytest.mark.parametrize("fault", ["power", "power-names", "full"])
def test_a_fault_at_each_write_of_gc(nilas, fault):
    old = nilas.load("db.t", "id\n1\n")["commit"]
    nilas("table", "drop", "db.t")
    nilas.load("db.t", "id\n2\n")

    def read():
        past = nilas("scan", "db.t", "--ref", old, code=None)
        return ids(nilas, "db.t"), past.stdout, "gc has collected" in past.stderr

    survives(nilas, fault, EVERYTHING, read, ([2], "id\n1\n", False), ([2], "", True))


def test_power_loss_during_init(cli):
    root = cli.file("root/keep", "").parent
    lake = Nilas(cli.cwd, root / "lake")
    for outcome in cli.with_faults("power", "init", root / "lake", root=root):
        if not outcome.acknowledged:
            cli("init", root / "lake", code=None)
        assert len(lake.json("log")) == 1, outcome


def test_power_loss_during_a_backup_leaves_the_earlier_one(nilas, cli):
    nilas.load("db.t", "id\n1\n")
    nilas("backup", "saved")
    nilas.load("db.t", "id\n2\n")
    for outcome in nilas.with_faults("power", "backup", "saved", root=cli.cwd / "saved", stride=3):
        restored = cli.init("restored", "--from", "saved")
        assert ids(restored, "db.t") in ([[1, 2]] if outcome.acknowledged else [[1], [1, 2]]), outcome
        shutil.rmtree(restored.warehouse)


def test_kill_9_at_random_moments_of_loads_and_merges(nilas):
    nilas.load("db.t", "id\n0\n")
    nilas("branch", "dev")
    chance, acknowledged, kills, row, window = random.Random(9), {0}, 0, 0, 0.01
    while kills < 70:
        row += 1
        load = ("load", "db.t", nilas.file("row.csv", f"id\n{row}\n"))
        if row % 2:
            nilas(*load, "--ref", "dev")
        process = nilas.start(*(("merge", "dev") if row % 2 else load))
        time.sleep(chance.random() * window)
        process.kill()
        process.communicate()
        assert process.returncode in (0, -9)
        kills += process.returncode == -9
        # The window follows how long a command takes on this machine.
        window *= 1.1 if process.returncode else 0.7
        if process.returncode == 0:
            acknowledged.add(row)
    found = ids(nilas, "db.t")
    assert acknowledged <= set(found)
    assert len(found) == len(set(found))
    nilas("merge", "dev")
    assert ids(nilas, "db.t") == sorted({*found, *range(1, row + 1, 2)})
    nilas("fsck")


def test_eight_processes_append_to_one_table(nilas):
    def append(writer):
        for row in range(writer * 10, writer * 10 + 10):
            nilas("load", "db.t", "-", input=f"id\n{row}\n")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(8)))
    assert ids(nilas, "db.t") == list(range(80))
    assert len(nilas.json("log")) == 81
    assert ids(nilas, nilas.json("table", "show", "db.t")["location"]) == list(range(80))


class Storm:
    """Runs commands, some of which are killed at a random moment or meet a full disk."""

    def __init__(self, nilas):
        self.nilas = nilas
        self.over = threading.Event()
        self.failures = 0

    def attempt(self, chance, *args):
        fate = chance.random()
        if fate < 0.15:
            step = chance.randint(1, 20)
            command = self.nilas.command(*args)
            outcome = faults.run(command, self.nilas.warehouse, "full", step, self.nilas.env)
            code, message = outcome.returncode, outcome.stderr
        else:
            process = self.nilas.start(*args)
            if fate < 0.5:
                time.sleep(chance.random() * 0.02)
                process.kill()
            message = process.communicate(timeout=120)[1]
            code = process.returncode
        assert code in (0, -9) or "No space left" in message or "Input/output" in message, message
        self.failures += code != 0
        return code == 0

    def append(self, writer):
        """Returns the acknowledged rows."""
        chance = random.Random(writer)
        rows = range(writer * 1000, writer * 1000 + 40)
        file = f"rows{writer}.csv"
        return [
            row
            for row in rows
            if self.attempt(chance, "load", "db.log", self.nilas.file(file, f"id\n{row}\n"))
        ]

    def publish_pairs(self, writer):
        """Each merge adds one row to two tables."""
        chance, done = random.Random(writer), []
        for row in range(writer * 1000, writer * 1000 + 15):
            self.nilas("branch", f"b{row}")
            for table in ("db.left", "db.right"):
                self.nilas("load", table, "-", "--ref", f"b{row}", input=f"id\n{row}\n")
            if self.attempt(chance, "merge", f"b{row}", "--squash"):
                done.append(row)
            self.nilas("branch", f"b{row}", "--drop")
        return done

    def collect(self):
        chance = random.Random(0)
        while not self.over.wait(0.1):
            self.attempt(chance, *EVERYTHING)

    def read(self):
        reads = 0
        while not self.over.wait(0.1):
            self.nilas("tag", "reading")
            assert ids(self.nilas, "db.left", "--ref", "reading") == ids(
                self.nilas, "db.right", "--ref", "reading"
            )
            self.nilas("tag", "reading", "--drop")
            reads += 1
            if reads % 4 == 1:
                self.nilas("backup", "saved")
        return reads


def test_writers_merges_gc_and_backups_in_a_storm(nilas, cli):
    for table in ("db.log", "db.left", "db.right"):
        nilas.load(table, "id\n0\n")
    faults.run(nilas.command("tag", "start"), nilas.warehouse, "full", 0, nilas.env)
    storm = Storm(nilas)
    with ThreadPoolExecutor(7) as pool:
        collector, reader = pool.submit(storm.collect), pool.submit(storm.read)
        appends = [pool.submit(storm.append, writer) for writer in (1, 2, 3)]
        pairs = [pool.submit(storm.publish_pairs, writer) for writer in (4, 5)]
        try:
            expected = {
                "db.log": [job.result() for job in appends],
                "db.left": [job.result() for job in pairs],
            }
        finally:
            storm.over.set()
        collector.result()
        assert reader.result() > 0
    assert storm.failures >= 10
    nilas(*EVERYTHING)
    nilas("fsck")
    for table, acknowledged in expected.items():
        found = ids(nilas, table)
        assert all(acknowledged)
        assert len(found) == len(set(found))
        assert {row for rows in acknowledged for row in rows} <= set(found)
    final = ids(nilas, "db.left")
    assert final == ids(nilas, "db.right")

    shutil.rmtree(nilas.warehouse)
    restored = cli.init("restored", "--from", "saved")
    left, right = (
        static_table(restored.metadata_location(table)).scan().to_arrow() for table in ("db.left", "db.right")
    )
    assert sorted(left["id"].to_pylist()) == sorted(right["id"].to_pylist()) == ids(restored, "db.left")
    assert {0} <= set(left["id"].to_pylist()) <= set(final)
