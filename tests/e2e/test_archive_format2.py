"""Format 2: pieces cut by content, the Parquet table, labels, streams, and the bytes that its fixtures pin."""

import ctypes
import os
import random
import shutil
import subprocess
import tarfile

import numpy
import polars
import pyarrow.parquet
import pytest

from support import trees
from support.archive_reader import PIPE, REFERENCE, Archive, sha256
from support.package import import_nilas
from support.paths import ROOT
from support.trees import MIB

TWO = ("--format-version", 2)
FIXTURE = ROOT / "tests/fixtures/archive-2"


@pytest.fixture
def tree(cli):
    rng = random.Random(1)
    files = {name: f"content of {index}" for index, name in enumerate(trees.ODD_NAMES)}
    files |= {f"d/{index:04}": trees.prose(rng, 300) for index in range(1100)}
    root = trees.write(cli.cwd / "tree", {**files, "empty": "", "large": trees.prose(rng, 3 * MIB + 5)})
    (root / "hollow").mkdir()
    (root / "link").symlink_to("caf\udce9")
    return root


@pytest.fixture
def small(cli):
    (cli.cwd / "disk").mkdir()
    trees.write(cli.cwd / "more", {"a": "two", "large": random.Random(1).randbytes(MIB + 9)})
    return compress(cli, trees.write(cli.cwd / "small", {"a": "one", "b": "other"}), *TWO, name="disk/a.nar")


def compress(cli, folder, *args, name="a.nar", **options):
    cli("archive", "compress", "-i", folder, "-o", name, *args, **options)
    return cli.cwd / name


def sizes(entry):
    return [REFERENCE.unpack(blob)[2] for blob in entry.blobs]


def test_it_has_format_1s_id_and_the_pages_reader_reads_it(cli, tree):
    first, second = Archive(compress(cli, tree, name="1.nar")), Archive(compress(cli, tree, *TWO))
    assert (first.version, second.version, second.id) == (1, 2, first.id)
    assert second.content_id() == second.id
    for path in ("large", "d/0777", "caf\udce9", "empty"):
        assert second.read(second.find(os.fsencode(path))) == (tree / path).read_bytes()
    table, footer = second.manifest["table"], second.manifest["table_footer"]
    assert sha256(second.data[second.tail :][: table["size"]]).hex() == table["hash"]
    assert sha256(second.data[second.signature_at + 136 :]).hex() == footer["hash"]

    cli("archive", "verify", "a.nar")
    cli("archive", "extract", "-i", "a.nar", "-o", "out")
    assert trees.snapshot(cli.cwd / "out") == trees.snapshot(tree)
    cut, content = sizes(second.find(b"large"))[0], (tree / "large").read_bytes()
    for start, last in [(cut - 1, cut), (cut, cut), (5, 3 * MIB)]:
        assert (
            cli("archive", "cat", "a.nar", "large", "--range", f"{start}-{last}").raw
            == content[start : last + 1]
        )


def cut_by_the_page(data):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype = ctypes.c_uint64

    numbers = numpy.frombuffer(data, numpy.uint8).astype(numpy.int64)
    words, places = numbers[:-1] + 256 * numbers[1:], numpy.arange(MIB, MIB // 4, -1)
    factors = {8: 0x9E37, 6: 0x85EB, 4: 0xC2B3, 2: 0x27D5}
    sums = 0x8000 + sum(words[places - back] * factor for back, factor in factors.items())
    return min(places[sums % 65536 < 64], key=lambda at: xxh3(data[at - 64 : at], ctypes.c_size_t(64)))


def test_a_cut_falls_where_the_page_says_on_any_processor(cli):
    content = random.Random(3).randbytes(2 * MIB)
    tree = trees.write(cli.cwd / "tree", {"noise": content, "zeros": bytes(3 * MIB + 1)})
    archive = Archive(compress(cli, tree, *TWO))
    assert sizes(archive.find(b"noise"))[0] == cut_by_the_page(content)
    assert sizes(archive.find(b"zeros")) == [MIB, MIB, MIB, 1]
    plain = compress(cli, tree, *TWO, "--threads", 1, name="b.nar", env={"NILAS_SIMD": "off"})
    assert plain.read_bytes() == archive.data


@pytest.mark.parametrize(("at", "inserted"), [(0, 1), (3 * MIB, 5000)])
def test_an_insertion_stores_about_one_piece(cli, at, inserted):
    content = random.Random(4).randbytes(8 * MIB)
    compress(cli, trees.write(cli.cwd / "tree", {"large": content}), *TWO)
    trees.write(cli.cwd / "tree", {"large": content[:at] + b"x" * inserted + content[at:]})
    assert cli.json("archive", "append", "-i", "tree", "-o", "a.nar")["bytes_written"] < 1.1 * MIB
    assert cli.json("archive", "append", "-i", "tree", "-o", "a.nar")["bytes_written"] == 0
    cli("archive", "compact", "a.nar")
    assert (cli.cwd / "a.nar").read_bytes() == compress(cli, "tree", *TWO, name="b.nar").read_bytes()


@pytest.mark.parametrize("option", ["--format-version=2", "--exact"])
def test_other_engines_query_it_sealed_signed_and_appended_to(cli, tree, duckdb, option):
    cli("archive", "compress", "-i", tree, "-o", "a.blobs", "--meta-format", "iceberg", "-w", "lake", option)
    cli("archive", "seal", "-i", "a.blobs", "-w", "lake", "-o", "a.nar")
    cli("archive", "keygen", "key")
    cli("archive", "sign", "a.nar", "--key", "key.key")
    path = str(cli.cwd / "a.nar")
    cli("scan", "archive.files", "-w", "lake", "--format", "parquet", "-o", "live.parquet")
    live = pyarrow.parquet.read_table(cli.cwd / "live.parquet").sort_by("path_bytes")
    tables = [
        pyarrow.parquet.read_table(path),
        polars.read_parquet(path).to_arrow(),
        pyarrow.table(duckdb.execute("FROM read_parquet(?)", [path]).arrow()),
    ]
    for table in tables:
        assert table.column_names == live.column_names
        assert table["stamp"].null_count == table["pieces"].null_count == len(live)
        for name in set(live.column_names) - {"stamp", "pieces"}:
            assert table[name].cast(live[name].type).equals(live[name]), name

    cli("archive", "remove", "a.nar", "d", "large")
    listed = [entry["path"] for entry in cli.json("archive", "list", "a.nar")]
    assert [row[0] for row in duckdb.execute("SELECT path FROM read_parquet(?)", [path]).fetchall()] == listed


def test_an_empty_archive_is_an_empty_table(cli, duckdb):
    path = str(compress(cli, trees.write(cli.cwd / "tree", {}), *TWO))
    cli("archive", "verify", path)
    assert duckdb.execute("SELECT count(path) FROM read_parquet(?)", [path]).fetchall() == [(0,)]
    assert len(pyarrow.parquet.read_table(path)) == len(polars.read_parquet(path)) == 0


def test_the_signature_has_its_place_and_covers_the_table(cli, small):
    unsigned = small.read_bytes()
    cli("archive", "keygen", "key")
    cli("archive", "sign", small, "--key", "key.key")
    archive = Archive(small)
    at = archive.signature_at
    assert archive.data[:at] + bytes(136) + archive.data[at + 136 :] == unsigned
    assert archive.signature()[0].hex() == cli.json("archive", "info", small)["signed_by"]
    for offset in [*range(0, len(unsigned), 131), at - 1, at, at + 135, at + 136, len(unsigned) - 5]:
        small.write_bytes(
            archive.data[:offset] + bytes([archive.data[offset] ^ 4]) + archive.data[offset + 1 :]
        )
        cli("archive", "verify", small, "--key", "key.pub", code=4)
    small.write_bytes(archive.data)
    assert "dropped the signature" in cli("archive", "append", "-i", "more", "-o", small).stderr
    assert "not signed" in cli.fails("archive", "verify", small, "--key", "key.pub", code=4)


@pytest.mark.parametrize(("version", "chosen"), [(1, ()), (2, TWO)])
def test_labels_are_stored_in_any_order_and_survive_changes(cli, small, version, chosen):
    labelled = compress(cli, "small", "--meta", "b=2", "--meta", "a=é", "-m", "note", *chosen).read_bytes()
    assert (
        compress(cli, "small", "-m", "note", "--meta", "a=é", "--meta", "b=2", *chosen).read_bytes()
        == labelled
    )
    cli("archive", "append", "-i", "more", "-o", "a.nar")
    cli("archive", "compact", "a.nar")
    info = cli.json("archive", "info", "a.nar")
    assert (info["format_version"], info["meta"], info["message"]) == (version, {"a": "é", "b": "2"}, "note")
    assert "a=é" in cli("archive", "info", "a.nar").stdout
    assert "64 KiB" in cli.fails("archive", "compress", "-i", "small", "-o", "b", "-m", "x" * 70_000)


def test_labels_add_to_the_manifest_of_format_1_and_change_nothing_else(cli, tree):
    plain = Archive(compress(cli, tree))
    labelled = Archive(compress(cli, tree, "--meta", "a=1", "-m", "note"))
    assert labelled.manifest == {**plain.manifest, "meta": {"a": "1"}, "message": "note"}
    manifest_at = REFERENCE.unpack_from(plain.data, len(plain.data) - 232 + 96)[0]
    assert labelled.data[48:manifest_at] == plain.data[48:manifest_at]
    assert "--format-version 2" in cli.fails(
        "archive", "compress", "-i", tree, "-o", "b", "--format-version", 1, "--exact"
    )


def test_a_pipe_carries_the_bytes_of_a_file(cli, small):
    assert cli("archive", "compress", "-i", "small", "-o", "-").raw == small.read_bytes()
    first = cli("archive", "compress", "-i", "small", "-o", "-", "--format-version", 1).raw
    assert first == compress(cli, "small").read_bytes()
    for data in (first, small.read_bytes()):
        assert cli("archive", "cat", "-", "b", input=data).stdout == "other"
        cli("archive", "verify", "-", input=data)
        assert "cut off" in cli.fails("archive", "extract", "-i", "-", "-o", "out", input=data[:-1])
    for command, code, cause in [
        ("compress -i small -o - --json", 2, "standard output"),
        ("compress -i small -o - --meta-format iceberg -w lake", 1, "local file"),
        ("extract -i a.nar -o -", 1, "--tar"),
        ("append -i small -o -", 1, "local file"),
        ("keygen -", 1, "give a name"),
    ]:
        assert cause in cli.fails("archive", *command.split(), code=code)
    assert not [name for name in os.listdir(cli.cwd) if name.startswith(("-", "out"))]


def test_padding_is_ignored_and_an_archive_inside_is_not_taken_for_the_end(cli, small):
    inner = small.read_bytes()
    small.write_bytes(inner + bytes(9000))
    assert "ignored the last 9000 bytes" in cli("archive", "verify", small).stderr
    noise = random.Random(1).randbytes(400_000)
    outer = compress(cli, trees.write(cli.cwd / "tree", {"a.gz": noise + inner}), *TWO)
    outer.write_bytes(outer.read_bytes()[: outer.read_bytes().index(inner) + len(inner)])
    assert "cut off" in cli.fails("archive", "list", outer)


@pytest.mark.parametrize("fault", ["kill", "power", "full", "eio"])
def test_a_fault_in_the_first_append_leaves_the_old_archive_or_the_new(cli, small, fault):
    seen = set()
    for outcome in cli.with_faults(fault, "archive", "append", "-i", "more", "-o", small, root=small.parent):
        cli("archive", "verify", small)
        content = cli("archive", "cat", small, "a").stdout
        assert content == "two" or not outcome.acknowledged
        seen.add(content)
    assert seen == {"one", "two"}


def test_python_opens_a_member_as_a_file(cli, tree):
    content = (tree / "large").read_bytes()
    nilas = import_nilas()
    archive = nilas.archive.Archive(compress(cli, tree, *TWO))
    with archive.open("large") as file:
        assert (file.read(7), file.seek(-9, os.SEEK_END), file.read(99)) == (
            content[:7],
            len(content) - 9,
            content[-9:],
        )
        assert (file.seek(MIB), file.read()) == (MIB, content[MIB:])
    assert archive.open("[a]*").read() == (tree / "[a]*").read_bytes()
    with pytest.raises(nilas.NotFoundError):
        archive.open("d")


@pytest.fixture
def stored(cli):
    shutil.copytree(FIXTURE, cli.cwd, dirs_exist_ok=True)
    zstd = Archive(compress(cli, "old.tar.gz", "--tar")).manifest["profile"]["zstd"]
    return zstd == Archive(cli.cwd / "old.nar").manifest["profile"]["zstd"]


def test_the_fixtures_open_append_and_apply(cli, stored):
    cli("archive", "verify", "new.nar", "--key", "signer.pub")
    archive = Archive(cli.cwd / "new.nar")
    with tarfile.open(cli.cwd / "new.tar.gz") as tar:
        assert cli("archive", "cat", "new.nar", "large").raw == tar.extractfile("large").read()
    note = archive.find(b"notes/b").exact
    assert (note.uid, note.user, note.hard_link, note.xattrs) == (7, b"ada", b"notes/a", {b"user.k": b"v"})
    assert archive.find(b"pipe").kind == PIPE
    for patch in ("portable.patch", "small.patch")[: 1 + stored]:
        cli("archive", "apply", "old.nar", patch, "-o", "applied.nar")
        assert (cli.cwd / "applied.nar").read_bytes() == archive.data
    cli("archive", "append", "-i", "signer.pub", "-o", "new.nar")
    cli("archive", "verify", "new.nar")


@pytest.mark.parametrize("name", ["live", "compacted"])
def test_the_live_fixtures_seal(cli, name):
    shutil.copy(FIXTURE / "old.nar", cli.cwd)
    subprocess.run(["tar", "-xzf", FIXTURE / f"{name}.tar.gz"], cwd=cli.cwd, check=True)
    cli("archive", "seal", "-i", "live.blobs", "-w", "lake", "-o", "sealed.nar")
    assert cli.json("archive", "diff", "sealed.nar", "old.nar")["changes"] == []


@pytest.mark.parametrize(
    ("name", "options"), [("old.nar", ["--exact", "--meta", "release=1"]), ("format-1.nar", ["--preserve"])]
)
def test_the_same_options_give_the_fixtures_bytes(cli, stored, name, options):
    """With another zstd, all but the frames."""
    then, now = Archive(cli.cwd / name), Archive(compress(cli, "old.tar.gz", "--tar", *options))
    assert (now.id, [sizes(entry) for entry in now.entries()]) == (
        then.id,
        [sizes(entry) for entry in then.entries()],
    )
    assert now.data == then.data or not stored
