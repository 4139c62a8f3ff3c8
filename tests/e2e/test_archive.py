"""Sealed archives: compress, list, cat and extract."""

import hashlib
import os
import random
import shutil

import pytest

from support import trees
from support.archive_reader import FILE, LINK, Archive
from support.trees import MIB


@pytest.fixture
def tree(tmp_path):
    rng = random.Random(1)
    files = {name: f"content of {index}" for index, name in enumerate(trees.ODD_NAMES)}
    files |= {
        "src/main.c": trees.prose(rng, 9000),
        "src/lib/util.c": "util",
        "empty": "",
        "run.sh": "#!/bin/sh",
    }
    files |= {"big.log": trees.prose(rng, 3 * MIB + 5), "photo.jpg": rng.randbytes(50_000)}
    root = trees.write(tmp_path / "tree", files)
    (root / "run.sh").chmod(0o755)
    (root / "hollow/inner").mkdir(parents=True)
    (root / "link").symlink_to("src")
    (root / "dangling").symlink_to("../caf\udce9")
    return root


def compress(cli, folder, *args, name="a.nar"):
    cli("archive", "compress", "-i", folder, "-o", name, *args)
    return cli.cwd / name


def paths(cli, *args):
    return [entry["path"] for entry in cli.json("archive", "list", "a.nar", *args)]


def test_extract_gives_the_tree_back(cli, tree):
    result = cli.json("archive", "compress", "-i", tree, "-o", "a.nar")
    files = [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()]
    assert result["files"] == len(files) + 2
    assert result["bytes_in"] == sum(path.stat().st_size for path in files)
    assert result["bytes_written"] == (cli.cwd / "a.nar").stat().st_size
    for _ in range(2):
        cli("archive", "extract", "-i", "a.nar", "-o", "out/deep")
        assert trees.snapshot(cli.cwd / "out/deep") == trees.snapshot(tree)
    info = cli.json("archive", "info", "a.nar")
    assert (info["id"], info["files"], info["dead_bytes"]) == (result["id"], result["files"], 0)


def test_preserve_keeps_modes_and_times(cli, tree):
    (tree / "src/main.c").chmod(0o440)
    (tree / "big.log").chmod(0o600)
    (tree / "hollow").chmod(0o1750)
    os.utime(tree / "src", ns=(0, 1_234_567_890_123_456_789))
    os.utime(tree / "empty", ns=(0, -86_400_000_000_001))
    os.utime(tree / "link", ns=(0, 5_000_000_007), follow_symlinks=False)
    compress(cli, tree, "--preserve")
    cli("archive", "extract", "-i", "a.nar", "-o", "out")
    assert trees.snapshot(cli.cwd / "out", preserve=True) == trees.snapshot(tree, preserve=True)
    assert paths(cli, "--where", "modified < '1971-01-01T00:00:00Z'") == ["empty", "link"]


def test_bytes_depend_only_on_content(cli, tree):
    trees.mutate(tree, random.Random(2), 120)
    copy = cli.cwd / "copy"
    for path in sorted(trees.snapshot(tree), reverse=True):
        if (tree / path).is_dir() and not (tree / path).is_symlink():
            (copy / path).mkdir(parents=True, exist_ok=True)
            continue
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / path, copy / path, follow_symlinks=False)
    (copy / "same").touch(0o600)
    (tree / "same").touch(0o664)
    expected = compress(cli, tree, "--threads", 1).read_bytes()
    assert compress(cli, copy, "--threads", 7, name="b.nar").read_bytes() == expected
    cli("archive", "compress", "-i", copy, "-o", "c.nar", env={"NILAS_MEMORY_MB": "1"})
    assert (cli.cwd / "c.nar").read_bytes() == expected
    assert compress(cli, tree, "--level", 5, name="d.nar").read_bytes() != expected
    assert cli.json("archive", "info", "d.nar")["id"] == cli.json("archive", "info", "a.nar")["id"]


def test_content_is_stored_once_and_raw_when_it_does_not_shrink(cli):
    rng = random.Random(3)
    small, large = rng.randbytes(300_000), rng.randbytes(2 * MIB)
    files = {"a": small, "b/a": small, "c.zip": small, "large": large, "longer": large + b"x", "same": large}
    data = compress(cli, trees.write(cli.cwd / "tree", files)).read_bytes()
    assert len(data) < len(small) + len(large) + 2000
    assert small in data
    assert large in data


def test_zeros_come_back_as_holes(cli):
    tree = trees.write(cli.cwd / "tree", {"disk": b"boot"})
    os.truncate(tree / "disk", 24 * MIB)
    assert compress(cli, tree).stat().st_size < 2000
    cli("archive", "extract", "-i", "a.nar", "-o", "out")
    assert trees.snapshot(cli.cwd / "out") == trees.snapshot(tree)
    assert (cli.cwd / "out/disk").stat().st_blocks * 512 < 2 * MIB


def test_an_independent_reader_agrees(cli, tree):
    archive = Archive(compress(cli, tree))
    expected = trees.snapshot(tree)
    entries = list(archive.entries())
    assert [entry.path for entry in entries] == sorted(
        os.fsencode(path) for path in expected if path not in ("src", "src/lib", "hollow")
    )
    for entry in entries:
        content = {FILE: archive.read, LINK: lambda link: os.fsdecode(link.target)}.get(
            entry.kind, lambda _: None
        )
        assert (content(entry), bool(entry.mode & 0o100)) == expected[os.fsdecode(entry.path)]
    assert archive.content_id() == archive.id == bytes.fromhex(cli.json("archive", "info", "a.nar")["id"])


def test_a_lookup_or_a_prefix_needs_only_its_own_pages(cli):
    names = [f"d{index % 7}/{index:04}{'x' * 200}" for index in range(1500)]
    path = compress(cli, trees.write(cli.cwd / "tree", {name: name for name in names}))
    archive = Archive(path)
    assert archive.read(archive.find(names[704].encode())) == names[704].encode()
    assert archive.pages_read == 2
    assert paths(cli) == sorted(names)

    damaged = bytearray(archive.data)
    damaged[archive.tail + 20] ^= 1
    path.write_bytes(damaged)
    assert cli("archive", "cat", "a.nar", names[704]).stdout == names[704]
    assert paths(cli, "d5/*") == paths(cli, "d5") == sorted(names[5::7])
    assert "index of a.nar is damaged" in cli.fails("archive", "list", "a.nar")
    assert "for the paths from 'd0/0000" in cli.fails("archive", "extract", "-i", "a.nar", "-o", "out")
    assert (cli.cwd / "out" / names[704]).exists()


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("0-0", slice(0, 1)),
        (f"{MIB - 2}-{2 * MIB}", slice(MIB - 2, 2 * MIB + 1)),
        (f"{3 * MIB}-", slice(3 * MIB, None)),
        ("-7", slice(-7, None)),
        ("5-9223372036854775807", slice(5, None)),
    ],
)
def test_cat_ranges(cli, tree, text, part):
    compress(cli, tree)
    assert (
        cli("archive", "cat", "a.nar", "big.log", f"--range={text}").raw
        == (tree / "big.log").read_bytes()[part]
    )


def test_cat_says_what_is_wrong(cli, tree):
    compress(cli, tree)
    assert cli("archive", "cat", "a.nar", "./caf\udce8").stdout == "content of 1"
    assert cli("archive", "cat", "a.nar", "empty").raw == b""
    assert "no file 'src/main'" in cli.fails("archive", "cat", "a.nar", "src/main")
    assert "link to 'src'" in cli.fails("archive", "cat", "a.nar", "link")
    assert "past the end" in cli.fails("archive", "cat", "a.nar", "run.sh", "--range", "10-20")
    for bad in ("5-2", "x-1", "-", "3", "1-2-3", "0-99999999999999999999"):
        assert "--range takes" in cli.fails("archive", "cat", "a.nar", "run.sh", f"--range={bad}", code=2)


def test_list_by_pattern_and_expression(cli, tree):
    compress(cli, tree)
    assert paths(cli, "*.c") == paths(cli, "./src/") == ["src/lib/util.c", "src/main.c"]
    assert paths(cli, "[a]*") == ["[a]*"]
    assert paths(cli, "sr") == []
    assert paths(cli, "--where", "size > 9000 AND kind = 'file'") == ["big.log", "photo.jpg"]
    assert paths(cli, "src", "--where", f"hash = '{hashlib.sha256(b'util').hexdigest()}'") == [
        "src/lib/util.c"
    ]
    assert "size" in cli.fails("archive", "list", "a.nar", "--where", "sise > 1")
    lines = cli("archive", "list", "a.nar").stdout.splitlines()
    assert {"tab\\x09new\\x0aline", "caf\\xe8", "hollow/inner/", "é.txt"} <= set(lines)
    assert cli("archive", "list", "a.nar", "link", "--long").stdout.split() == [
        "0777",
        "3",
        "link",
        "->",
        "src",
    ]


def test_extract_by_pattern(cli, tree):
    compress(cli, tree)
    cli("archive", "extract", "-i", "a.nar", "-o", "out", "src/lib", "*.sh")
    assert set(trees.snapshot(cli.cwd / "out")) == {"src", "src/lib", "src/lib/util.c", "run.sh"}
    assert "matches 'nope'" in cli.fails("archive", "extract", "-i", "a.nar", "-o", "none", "src", "nope")
    assert not (cli.cwd / "none").exists()


def test_what_is_left_out(cli):
    tree = trees.write(
        cli.cwd / "tree", {"a.o": "", "x/b.o": "", "x/.git/c": "", "x/keep": "", "top": "", "x/top": ""}
    )
    os.mkfifo(tree / "pipe")
    for _ in range(2):
        excludes = ("--exclude", "*.o", "--exclude", ".git/", "--exclude", "./top")
        done = cli("archive", "compress", "-i", "tree/", "-o", "tree/self.nar", *excludes)
        assert "left out tree/pipe" in done.stderr
        assert cli("archive", "list", "tree/self.nar").stdout.split() == ["x/keep", "x/top"]


def test_an_empty_folder_makes_an_empty_archive(cli):
    assert list(Archive(compress(cli, trees.write(cli.cwd / "tree", {}))).entries()) == []
    assert paths(cli) == []
    assert cli.json("archive", "verify", "a.nar")["ok"]
    assert cli.json("archive", "extract", "-i", "a.nar", "-o", "out")["files"] == 0


def test_bad_requests_leave_nothing_behind(cli, tree):
    before = compress(cli, tree).read_bytes()
    assert "missing" in cli.fails("archive", "compress", "-i", "missing", "-o", "a.nar")
    assert "not a regular file" in cli.fails("archive", "compress", "-i", tree, "-o", tree)
    assert "--level" in cli.fails("archive", "compress", "-i", tree, "-o", "a.nar", "--level", 23, code=2)
    assert "--output" in cli.fails("archive", "compress", "-i", tree, code=2)
    assert "not a nilas archive" in cli.fails("archive", "list", tree / "run.sh")
    assert "not a nilas archive" in cli.fails("archive", "append", "-i", tree, "-o", tree / "empty")
    assert (cli.cwd / "a.nar").read_bytes() == before
    assert sorted(os.listdir(cli.cwd)) == ["a.nar", "tree"]
