"""Live archives: the index in Iceberg, resuming, and seal."""

import hashlib
import json
import os
import random
import shutil
import signal

import pytest

from support import faults, trees
from support.plugins import build_plugin
from support.trees import MIB

GROW = (
    "archive",
    "compress",
    "-i",
    "tree",
    "-o",
    "disk/a.blobs",
    "--meta-format",
    "iceberg",
    "-w",
    "disk/lake",
)
OFTEN = ("--commit-every", "1ms")
SEAL = ("archive", "seal", "-i", "disk/a.blobs", "-w", "disk/lake", "-o", "sealed.nar")
LAKE = ("-w", "disk/lake")
# A plugin that holds a compress at each *.gate file, for as long as the test keeps a pipe of that name open.
GATE = r"""
#include <nilas/archive_plugin.h>
#include <stdio.h>

static nilas_status wait(void *user, nilas_archive_file *file)
{
    FILE *pipe = fopen(file->path, "r");
    if (pipe && fgetc(pipe) == EOF) fclose(pipe);
    return NILAS_OK;
}

const nilas_archive_plugin nilas_plugin = {sizeof nilas_plugin, "gate", 1, (const char *[]){".gate", NULL},
                                           (const char *[]){NULL}, wait};
"""


@pytest.fixture
def tree(cli):
    (cli.cwd / "disk").mkdir()
    rng = random.Random(1)
    files = {f"d{index % 4}/f{index:02}": trees.prose(rng, 100_000) for index in range(40)}
    return trees.write(cli.cwd / "tree", {**files, "large": trees.prose(rng, 2 * MIB + 1)})


def one_shot(cli, *args):
    cli("archive", "compress", "-i", "tree", "-o", "one-shot.nar", *args)
    return (cli.cwd / "one-shot.nar").read_bytes()


def sealed(cli, *args):
    cli(*SEAL, *args)
    return (cli.cwd / "sealed.nar").read_bytes()


pytestmark = pytest.mark.filterwarnings("ignore:Iceberg scan planning")


@pytest.mark.parametrize(
    ("seed", "options"), [(1, ()), (2, ()), (3, ("--preserve", "--level", 1)), (4, ("--exact",))]
)
def test_seal_equals_one_shot_after_kills_edits_and_removals(cli, seed, options):
    rng = random.Random(seed)
    tree, disk = cli.cwd / "tree", trees.write(cli.cwd / "disk", {})
    kills = 0
    for run in range(3):
        for _ in range(2):
            trees.mutate(tree, rng, 20 if run else 50)
            command = cli.command(*GROW, *OFTEN, *options, "--threads", rng.randint(1, 4))
            outcome = faults.run(command, disk, "kill", rng.randint(1, 45), cli.env, cli.cwd)
            assert outcome.returncode in (0, -signal.SIGKILL), outcome.stderr
            kills += outcome.fired
        cli(*GROW, *options)
        assert sealed(cli) == one_shot(cli, *options)
    assert kills >= 2
    cli("archive", "extract", "-i", "sealed.nar", "-o", "out")
    assert trees.snapshot(cli.cwd / "out", bool(options)) == trees.snapshot(tree, bool(options))


@pytest.mark.parametrize("fault", ["power", "full"])
def test_a_fault_loses_no_commit(cli, fault):
    rng = random.Random(4)
    disk = trees.write(cli.cwd / "disk", {})
    trees.write(cli.cwd / "tree", {"a": "one", "b.gz": rng.randbytes(70_000)})
    first, before = cli.json(*GROW)["commit"], one_shot(cli)
    trees.write(cli.cwd / "tree", {"a": "two", "c.gz": rng.randbytes(70_000)})
    after = one_shot(cli)
    for outcome in cli.with_faults(fault, *GROW, "--commit-every", "1h", root=disk, stride=5):
        assert sealed(cli) in ([after] if outcome.acknowledged else [before, after])
        cli(*GROW)
        assert (sealed(cli), sealed(cli, "--ref", first)) == (after, before)


def test_other_engines_see_the_count_rise_and_a_resume_redoes_nothing(cli, duckdb):
    import polars

    rng = random.Random(2)
    (cli.cwd / "disk").mkdir()
    gates = ["f050.gate", "f100.gate"]
    files = {f"f{index:03}.gz": trees.prose(rng, 100_000) for index in range(148)}
    trees.write(cli.cwd / "tree", files | dict.fromkeys(gates, ""))
    plugin = build_plugin(cli, "gate", GATE)
    for gate in gates:
        os.mkfifo(cli.cwd / gate)
    counts, tables = [0], set()
    with cli.start(*GROW, *OFTEN, *plugin, "--threads", 1) as process:
        try:
            for gate in gates:
                with (cli.cwd / gate).open("w"):
                    table = cli.json("table", "show", "archive.files", *LAKE)["location"]
                    [(count,)] = duckdb.execute("SELECT count(path) FROM iceberg_scan(?)", [table]).fetchall()
                    assert polars.scan_iceberg(table).select("path").collect().height == count > counts[-1]
                    counts.append(count)
                    tables.add(table)
                    if gate == gates[-1]:
                        process.kill()
                (cli.cwd / gate).unlink()
        finally:
            process.kill()
    assert len(tables) == 1
    assert "resume" in cli.fails(*SEAL)
    committed = counts[-1]
    resumed = cli.json(*GROW, *plugin)
    assert resumed["files_read"] == 150 - committed
    assert resumed["bytes_written"] < (150 - committed + 2) * resumed["size"] / 150
    assert resumed["dead_bytes"] < resumed["size"] / 10


def test_a_second_run_does_only_the_changes(cli, tree, duckdb):
    import polars

    first = cli.json(*GROW, "-m", "First", "--meta", "run=1")
    assert (first["files"], first["files_read"], first["dead_bytes"]) == (41, 41, 0)
    again = cli.json(*GROW)
    assert (again["files_read"], again["bytes_written"], again["commits"], again["commit"]) == (
        0,
        0,
        0,
        first["commit"],
    )
    before = one_shot(cli)

    (tree / "large").touch()
    assert cli.json(*GROW)["bytes_written"] == 0
    trees.write(tree, {"d1/f01": "edited", "caf\udce9": "new"})
    (tree / "d1/f05").unlink()
    changed = cli.json(*GROW)
    assert (changed["files_read"], changed["rows_replaced"], changed["rows_removed"]) == (2, 1, 1)
    assert 0 < changed["bytes_written"] < first["bytes_written"] / 2
    assert changed["dead_bytes"] > 0

    table = cli.json("table", "show", "archive.files", *LAKE)["location"]
    expected = sorted(
        (name.replace("\udce9", "\\xe9"), len(content), hashlib.sha256(content).hexdigest())
        for name, (content, _) in trees.snapshot(tree).items()
        if content is not None
    )
    assert (
        sorted(duckdb.execute("SELECT path, size, hash FROM iceberg_scan(?)", [table]).fetchall()) == expected
    )
    assert sorted(polars.scan_iceberg(table).select("path", "size", "hash").collect().rows()) == expected
    after = one_shot(cli)
    shutil.rmtree(tree)
    assert (sealed(cli), sealed(cli, "--ref", "meta:run=1")) == (after, before)


def test_branches_share_a_sidecar(cli, tree):
    cli(*GROW)
    cli("branch", "side", *LAKE)
    trees.write(tree, {"d0/f00": "on the side"})
    cli(*GROW, "--ref", "side")
    side = one_shot(cli)
    trees.write(tree, {"d0/f00": "on main"})
    cli(*GROW)
    assert (sealed(cli), sealed(cli, "--ref", "side")) == (one_shot(cli), side)


def test_other_settings_start_afresh(cli, tree):
    cli(*GROW)
    assert "compressing everything again" in cli(*GROW, "--level", 1, "--preserve").stderr
    assert sealed(cli) == one_shot(cli, "--level", 1, "--preserve")


def test_an_empty_folder_and_one_that_holds_the_warehouse(cli):
    trees.write(cli.cwd / "tree", {})
    inside = ("-w", "tree/lake", "--namespace", "my.mirror")
    for _ in range(2):
        assert (
            cli.json(
                "archive", "compress", "-i", "tree", "-o", "tree/a.blobs", "--meta-format", "iceberg", *inside
            )["files"]
            == 0
        )
    assert cli.count("my.mirror.files", "-w", "tree/lake") == 0
    assert cli.json("archive", "seal", "-i", "tree/a.blobs", "-o", "a.nar", *inside)["files"] == 0


def test_a_sidecar_and_its_index_belong_together(cli, tree):
    def grow(sidecar, *args):
        return (*GROW[:5], sidecar, *GROW[6:], *args)

    cli(*GROW)
    sidecar = cli.cwd / "disk/a.blobs"
    before = sidecar.read_bytes()
    assert "another sidecar" in cli.fails(*grow("b.blobs", "--namespace", "archive"))
    cli(*grow("b.blobs", "--namespace", "second"))
    assert "another sidecar" in cli.fails(*grow("b.blobs", "--namespace", "archive"))
    assert "another sidecar" in cli.fails(*SEAL, "--namespace", "second")
    assert "no table third.files" in cli.fails(*SEAL, "--namespace", "third")
    cli("load", "third.files", cli.file("rows.csv", "a\n1\n"), *LAKE)
    assert "not part of a live archive" in cli.fails(*GROW, "--namespace", "third")
    assert "would be lost" in cli.fails(*SEAL[:-1], sidecar)
    assert "would be lost" in cli.fails(*GROW[:6])
    assert "nilas archive seal" in cli.fails("archive", "list", sidecar)
    one_shot(cli)
    assert "is a sealed archive" in cli.fails(*grow("one-shot.nar"))
    assert sidecar.read_bytes() == before

    sidecar.write_bytes(before[:-1])
    assert "cut off" in cli.fails(*GROW)
    sidecar.write_bytes(before[:100] + bytes([before[100] ^ 1]) + before[101:])
    assert "is damaged" in cli.fails(*SEAL)
    assert not (cli.cwd / "sealed.nar").exists()


def test_a_second_archive_gets_a_namespace_of_its_own(cli, tree):
    trees.write(cli.cwd / "other", {"a": "one"})
    other = ("archive", "compress", "-i", "other", "--meta-format", "iceberg", *LAKE, "-o")
    assert cli.json(*GROW)["namespace"] == "archive"
    own = cli.json(*other, "b.blobs")["namespace"]
    assert own.startswith("archive_")
    assert cli.json(*other, "c.blobs")["namespace"] not in ("archive", own)
    (cli.cwd / "b.blobs").rename(cli.cwd / "moved.blobs")
    again = cli.json(*other, "moved.blobs")
    assert (again["namespace"], again["files_read"]) == (own, 0)
    assert [row["path"] for row in cli.rows(f"{own}.files", *LAKE)] == ["a"]
    assert cli.json("archive", "seal", "-i", "moved.blobs", *LAKE, "-o", "b.nar")["files"] == 1
    assert sealed(cli) == one_shot(cli)


def test_format_2_stores_an_insertion_once_and_seals_with_labels(cli, tree):
    content = random.Random(2).randbytes(6 * MIB)
    (tree / "large").write_bytes(content)
    cli(*GROW)
    assert sealed(cli, "--meta", "k=v") == one_shot(cli, "--meta", "k=v")
    cli(*GROW, "--format-version", 2, "--meta", "run=2")
    (tree / "large").write_bytes(b"x" + content)
    assert 0 < cli.json(*GROW)["bytes_written"] <= MIB
    assert sealed(cli) == one_shot(cli, "--format-version", 2)
    assert sealed(cli, "--meta", "k=v") == one_shot(cli, "--meta", "k=v", "--format-version", 2)
    assert cli.json("log", *LAKE, "--ref", "meta:run=2")[0]["meta"]["run"] == "2"


def replace_large(cli, tree, seed):
    (tree / "large").write_bytes(random.Random(seed).randbytes(2 * MIB))
    cli(*GROW, "--format-version", 2)
    return sealed(cli)


COMPACT = ("archive", "compact", "disk/a.blobs", *LAKE)
COLLECT = ("gc", "--keep", "0", "--grace", "0", *LAKE)


def test_compact_frees_only_what_no_commit_can_seal(cli, tree):
    sidecar = cli.cwd / "disk/a.blobs"
    first = replace_large(cli, tree, 1)
    tagged = replace_large(cli, tree, 2)
    cli("tag", "kept", *LAKE)
    replace_large(cli, tree, 3)
    last = replace_large(cli, tree, 4)
    assert cli.json(*COMPACT)["freed_bytes"] == 0
    cli(*COLLECT)
    before = sidecar.read_bytes()
    cli("init", "other")
    assert "left as it is" in cli.fails(*COMPACT[:3], "-w", "other")
    assert 4 * MIB - 200 < cli.json(*COMPACT)["freed_bytes"] == len(before) - sidecar.stat().st_size
    assert (sealed(cli), sealed(cli, "--ref", "kept")) == (last, tagged)
    assert cli.json(*GROW)["bytes_written"] == 0

    assert replace_large(cli, tree, 1) == first  # Its blocks have rows, but are gone.
    cli("tag", "--drop", "kept", *LAKE)
    cli(*COLLECT)
    assert cli.json(*COMPACT)["freed_bytes"] > 4 * MIB - 200
    assert (sealed(cli), cli.json(*GROW)["dead_bytes"]) == (first, 0)
    compacted = sidecar.read_bytes()
    sidecar.write_bytes(compacted[:85] + b"?" + compacted[86:])
    assert "list of ranges" in cli.fails(*SEAL)
    sidecar.write_bytes(before)
    assert "old copy" in cli.fails(*COMPACT)


def test_a_power_loss_while_compacting_loses_nothing(cli):
    tree = trees.write(cli.cwd / "tree", {})
    (cli.cwd / "disk").mkdir()
    expected = [replace_large(cli, tree, seed) for seed in range(2)][-1]
    cli(*COLLECT)
    sizes = set()
    for _ in cli.with_faults("power", *COMPACT, root=cli.cwd / "disk"):
        assert sealed(cli) == expected
        sizes.add((cli.cwd / "disk/a.blobs").stat().st_size // MIB)
    assert sizes == {2, 4}


def test_a_backup_has_the_sidecar_and_a_restore_goes_on_with_it(cli, tree):
    backup = ("backup", "saved", *LAKE)
    replace_large(cli, tree, 1)
    assert cli.json(*backup)["sidecars"] == 1
    assert cli.json(*backup)["copied_bytes"] == 0
    for seed in (2, 3):
        expected = replace_large(cli, tree, seed)
        if seed == 3:
            cli(*COLLECT)
            cli(*COMPACT)
        assert cli.json(*backup)["copied_bytes"] > 3 * MIB
    (cli.cwd / "disk/a.blobs").write_text("another file, which must not be copied" * 9)
    done = cli(*backup, "--json")
    assert ("no longer at" in done.stderr, json.loads(done.raw)["missing_sidecars"]) == (True, 1)

    shutil.rmtree(cli.cwd / "disk")
    said = cli("init", "again", "--from", "saved").stderr
    [sidecar] = (cli.cwd / "again/sidecars").iterdir()
    assert f"disk/a.blobs is restored as again/sidecars/{sidecar.name}" in said
    cli("archive", "seal", "-i", sidecar, "-w", "again", "-o", "again.nar")
    assert (cli.cwd / "again.nar").read_bytes() == expected
    assert cli.json("backup", "second", "-w", "again")["sidecars"] == 1
    assert cli.json(*GROW[:5], sidecar, *GROW[6:8], "-w", "again")["bytes_written"] == 0


def test_hard_links_follow_a_renamed_folder(cli, tree):
    os.link(tree / "d0/f00", tree / "d1/same")
    cli(*GROW, "--exact")
    (tree / "d0").rename(tree / "z")
    cli(*GROW, "--exact")
    linked = cli.rows("archive.files", *LAKE, "--where", "hard_link IS NOT NULL")
    assert {row["path"]: row["hard_link"] for row in linked} == {"d1/same": "d1/same", "z/f00": "d1/same"}
    assert sealed(cli) == one_shot(cli, "--exact")


def test_one_writer_at_a_time(cli, tree):
    import fcntl

    cli(*GROW)
    with (cli.cwd / "disk/a.blobs").open("rb") as sidecar:
        fcntl.flock(sidecar, fcntl.LOCK_EX)
        assert "another process" in cli.fails(*GROW, code=3)
        assert sealed(cli) == one_shot(cli)


def test_rows_changed_by_hand_are_never_sealed_wrongly(cli, tree):
    cli(*GROW)
    cli("delete", "archive.files", "--where", "path = 'd1/f05'", *LAKE)
    assert "changed by other means" in cli.fails(*SEAL)
    cli(
        "scan",
        "archive.files",
        "--where",
        "path = 'large'",
        "--format",
        "parquet",
        "-o",
        "row.parquet",
        *LAKE,
    )
    cli("load", "archive.files", "row.parquet", *LAKE)
    assert "disagree on 'large'" in cli.fails(*SEAL)
    cli(*GROW)
    assert sealed(cli) == one_shot(cli)
    cli("table", "alter", "archive.files", "--set", "nilas.archive.version=3", *LAKE)
    assert "format version 3" in cli.fails(*SEAL)
