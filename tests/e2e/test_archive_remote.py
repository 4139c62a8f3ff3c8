"""Archives where they lie: on a web server, and mounted."""

import io
import os
import random
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from support import needs, trees
from support.archive_reader import REFERENCE, Archive
from support.paths import ROOT
from support.trees import MIB
from support.web import serving_files


@pytest.fixture
def tree(cli):
    rng = random.Random(1)
    files = {f"d{index % 9}/{index}": f"file {index}" for index in range(40)}
    return trees.write(cli.cwd / "tree", {**files, "large": rng.randbytes(9 * MIB), "caf\udce9": "odd"})


@pytest.mark.parametrize("version", [1, 2])
def test_one_file_takes_three_requests(cli, tree, version):
    with tarfile.open(cli.cwd / "a.tar", "w") as tar:
        tar.add(tree, ".")
        for index in range(9000):  # So that the index does not fit in the first request.
            member = tarfile.TarInfo(f"many/{index}")
            member.size = 8
            tar.addfile(member, io.BytesIO(b"%8d" % index))
    cli("archive", "compress", "--tar", "-i", "a.tar", "-o", "a.nar", "--format-version", version)
    cli("archive", "keygen", "key")
    cli("archive", "sign", "a.nar", "--key", "key.key")
    with serving_files(cli.cwd) as web:
        for name, most_bytes in [("d3/12", MIB // 2), ("large", 10 * MIB)]:
            web.sent.clear()
            assert cli("archive", "cat", f"{web.url}/a.nar", name).raw == (tree / name).read_bytes()
            assert len(web.sent) == 3
            assert sum(web.sent) < most_bytes
        web.sent.clear()
        assert cli.json("archive", "list", f"{web.url}/a.nar") == cli.json("archive", "list", "a.nar")
        assert len(web.sent) == 2
        cli("archive", "verify", f"{web.url}/a.nar", "--key", "key.pub")


def test_extract_follows_redirects_and_failures_name_no_secret(cli, tree):
    cli("archive", "compress", "-i", tree, "-o", "a.nar", "--format-version", 2)
    with serving_files(cli.cwd) as web:
        web.moved = {"/x/latest": "v2", "/x/v2": "/v3", "/v3": f"{web.url}/a.nar", "/loop": "/loop"}
        cli("archive", "extract", "-i", f"{web.url}/x/latest", "-o", "out")
        assert trees.snapshot(cli.cwd / "out") == trees.snapshot(tree)
        assert "redirects" in cli.fails("archive", "list", f"{web.url}/loop")
        message = cli.fails("archive", "list", web.url.replace("//", "//ada:hush@") + "/absent?token=hush")
        assert (f"{web.url}/absent: the server has no such file" in message, "hush" in message) == (
            True,
            False,
        )
        assert "local file" in cli.fails("archive", "compact", f"{web.url}/a.nar")
        assert "not supported" in cli.fails("archive", "compress", "-i", tree, "-o", f"{web.url}/b.nar")
        web.serves_ranges = False
        assert "does not serve ranges" in cli.fails("archive", "list", f"{web.url}/a.nar")


def test_a_server_need_not_take_ranges_from_the_end(cli, tree):
    cli("archive", "compress", "-i", tree, "-o", "a.nar", "--format-version", 2)
    cli("archive", "compress", "-i", tree / "d3", "-o", "tiny.nar")
    with serving_files(cli.cwd) as web:
        for web.suffix_status in (200, 416, 501):
            web.sent.clear()
            assert cli("archive", "cat", f"{web.url}/a.nar", "d3/12").stdout == "file 12"
            assert len(web.sent) <= 5
            assert cli("archive", "cat", f"{web.url}/tiny.nar", "12").stdout == "file 12"


@contextmanager
def mounted(cli, location):
    needs.device("/dev/fuse")
    folder = cli.cwd / "mounted"
    folder.mkdir()
    with cli.start("archive", "mount", location, folder) as process:
        try:
            assert "Mounted" in process.stderr.readline()
            yield folder, process
        finally:
            process.terminate()
            assert process.wait(60) == 0
    assert os.listdir(folder) == []


def test_pip_installs_from_an_archive_mounted_from_the_web(cli, tree):
    [wheel] = (ROOT / "tests/packages").glob("*.whl")
    trees.write(tree, {f"wheels/{wheel.name}": wheel.read_bytes()})
    (tree / "link").symlink_to("d1/1")
    cli("archive", "compress", "-i", tree, "-o", "a.nar", "--format-version", 2)
    with serving_files(cli.cwd) as web, mounted(cli, f"{web.url}/a.nar") as (folder, _):
        assert trees.snapshot(folder) == trees.snapshot(tree)
        offline = [
            "--isolated",
            "--disable-pip-version-check",
            "--no-cache-dir",
            "--no-index",
            "--no-deps",
            "--pre",
        ]
        where = ["--find-links", folder / "wheels", "--target", cli.cwd / "site"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", *offline, *where, "ice-floe-tools"], check=True
        )
        with pytest.raises(OSError, match="Read-only"):
            (folder / "new").touch()
    assert list((cli.cwd / "site").glob("*.dist-info/METADATA"))


def test_a_mount_shows_what_exact_keeps_and_never_damaged_bytes(cli, tree):
    os.link(tree / "d1/1", tree / "same")
    os.setxattr(tree / "same", "user.k", b"v")
    cli("archive", "compress", "-i", tree, "-o", "a.nar", "--exact")
    archive = Archive(cli.cwd / "a.nar")
    at = REFERENCE.unpack(archive.find(b"large").blobs[1])[0]
    cli.file("a.nar", archive.data[:at] + bytes([archive.data[at] ^ 1]) + archive.data[at + 1 :])
    with mounted(cli, "a.nar") as (folder, process):
        assert trees.snapshot(folder / "d1", True) == trees.snapshot(tree / "d1", True)
        assert ((folder / "same").samefile(folder / "d1/1"), (folder / "same").stat().st_nlink) == (True, 2)
        assert (os.listxattr(folder / "same"), os.getxattr(folder / "same", "user.k")) == (["user.k"], b"v")
        with pytest.raises(OSError, match="Input/output"):
            (folder / "large").read_bytes()
        subprocess.run(["fusermount3", "-u", "-z", folder], check=True)
        assert process.wait(60) == 0
        assert "cannot read 'large'" in process.stderr.read()
