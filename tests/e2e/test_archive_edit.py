"""append, remove and compact."""

import random
import shutil

import pytest

from support import trees
from support.archive_forge import Forge
from support.archive_reader import Archive, sha256
from support.trees import MIB


def one_shot(cli, folder, *args):
    cli("archive", "compress", "-i", folder, "-o", "one-shot.nar", *args)
    return (cli.cwd / "one-shot.nar").read_bytes()


def append(cli, files):
    shutil.rmtree(cli.cwd / "more", ignore_errors=True)
    return cli.json("archive", "append", "-i", trees.write(cli.cwd / "more", files), "-o", "a.nar")


def listed(cli):
    return cli("archive", "list", "a.nar").stdout.split()


@pytest.fixture
def tree(cli):
    rng = random.Random(1)
    files = {"a": "first", "d/b": trees.prose(rng, 20_000), "d/c": "c", "large": rng.randbytes(2 * MIB + 1)}
    root = trees.write(cli.cwd / "tree", files)
    (root / "hollow").mkdir()
    cli("archive", "compress", "-i", root, "-o", "a.nar")
    return root


def test_append_replaces_and_leaves_old_bytes(cli, tree):
    before = (cli.cwd / "a.nar").read_bytes()
    result = append(cli, {"a": "second", "d/c": "c", "new": "new"})
    after = (cli.cwd / "a.nar").read_bytes()
    assert (result["files"], result["bytes_in"], result["rows_replaced"]) == (3, 10, 2)
    assert result["bytes_written"] == len(after) - len(before) < 1500
    assert after[48 : len(before)] == before[48:]
    assert cli("archive", "cat", "a.nar", "a").stdout == "second"
    assert 0 < cli.json("archive", "info", "a.nar")["dead_bytes"] <= len("first")
    [(offset, size, kind, digest)] = Archive(cli.cwd / "a.nar").dead_regions()
    assert (offset + size, kind, digest) == (len(before), 2, sha256(before[offset:]))
    cli("archive", "verify", "a.nar")


def test_an_append_that_changes_nothing_writes_nothing(cli, tree):
    path = cli.cwd / "a.nar"
    before = (path.read_bytes(), path.stat().st_mtime_ns)
    result = cli.json("archive", "append", "-i", tree, "-o", "a.nar")
    assert (result["rows_replaced"], result["bytes_written"]) == (4, 0)
    assert cli.json("archive", "compact", "a.nar")["bytes_written"] == 0
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before


def test_known_content_is_not_stored_again(cli, tree):
    large = (tree / "large").read_bytes()
    assert append(cli, {"copy": large, "x": (tree / "d/b").read_bytes()})["bytes_written"] < 1500
    assert cli.json("archive", "info", "a.nar")["dead_bytes"] == 0
    assert MIB < append(cli, {"large": b"!" + large[1:]})["bytes_written"] < MIB + 1500
    assert cli.json("archive", "info", "a.nar")["dead_bytes"] == 0
    cli("archive", "remove", "a.nar", "copy")
    assert cli.json("archive", "info", "a.nar")["dead_bytes"] == MIB


def test_files_and_folders_displace_each_other(cli, tree):
    assert append(cli, {"a/inner": "", "d": "now a file", "hollow/filled": ""})["rows_removed"] == 3
    assert listed(cli) == ["a/inner", "d", "hollow/filled", "large"]
    shutil.rmtree(cli.cwd / "more")
    (cli.cwd / "more/a").mkdir(parents=True)
    assert cli.json("archive", "append", "-i", "more", "-o", "a.nar")["bytes_written"] == 0
    cli("archive", "verify", "a.nar")


def test_remove(cli, tree):
    before = (cli.cwd / "a.nar").read_bytes()
    assert "matches 'typo'" in cli.fails("archive", "remove", "a.nar", "a", "typo")
    assert (cli.cwd / "a.nar").read_bytes() == before
    assert cli.json("archive", "remove", "a.nar", "d", "l*e")["rows_removed"] == 3
    assert listed(cli) == ["a", "hollow/"]
    cli("archive", "remove", "a.nar", "*")
    cli("archive", "verify", "a.nar")
    cli("archive", "compact", "a.nar")
    assert (cli.cwd / "a.nar").read_bytes() == one_shot(cli, trees.write(cli.cwd / "nothing", {}))


@pytest.mark.parametrize(("seed", "options"), [(1, ()), (2, ("--level", 1)), (3, ("--preserve",))])
def test_compact_equals_one_shot_after_random_edits(cli, seed, options):
    rng = random.Random(seed)
    tree = cli.cwd / "tree"
    trees.mutate(tree, rng, 80)
    cli("archive", "compress", "-i", tree, "-o", "a.nar", *options)
    (cli.cwd / "a.nar").chmod(0o640)
    for _ in range(3):
        before = trees.snapshot(tree)
        trees.mutate(tree, rng, 30)
        if gone := sorted(set(before) - set(trees.snapshot(tree))):
            cli("archive", "remove", "a.nar", "--", *gone)
        cli("archive", "append", "-i", tree, "-o", "a.nar")
        cli("archive", "verify", "a.nar")
    cli("archive", "extract", "-i", "a.nar", "-o", "out")
    assert trees.snapshot(cli.cwd / "out") == trees.snapshot(tree)
    cli("archive", "compact", "a.nar")
    assert (cli.cwd / "a.nar").read_bytes() == one_shot(cli, tree, *options)
    assert (cli.cwd / "a.nar").stat().st_mode & 0o777 == 0o640


def test_blobs_of_another_zstd_are_compressed_again(cli):
    forge = Forge()
    forge.save(cli.cwd / "a.nar", forge.leaf(forge.file(b"old.gz", b"old" * 9000)))
    append(cli, {"new": "new"})
    assert cli.json("archive", "info", "a.nar")["profile"]["zstd"] == "mixed"
    assert "another version of zstd" in cli("archive", "compact", "a.nar").stderr
    assert (cli.cwd / "a.nar").read_bytes() == one_shot(
        cli, trees.write(cli.cwd / "more", {"old.gz": "old" * 9000})
    )


def test_writers_take_turns(cli, tree):
    folders = [trees.write(cli.cwd / f"w{index}", {f"w{index}": str(index)}) for index in range(5)]
    commands = [("append", "-i", folder, "-o", "a.nar") for folder in folders]
    commands.insert(3, ("compact", "a.nar"))
    for process in [cli.start("archive", *command) for command in commands]:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    assert listed(cli)[-5:] == [folder.name for folder in folders]
    cli("archive", "verify", "a.nar")
