"""--exact, tar in both directions, and inputs other than one folder. GNU tar is the judge."""

import bz2
import gzip
import io
import lzma
import os
import random
import stat
import struct
import subprocess
import tarfile

import pytest
import zstandard

from support import trees
from support.trees import MIB

ROOT_USER = os.geteuid() == 0
XATTRS = ("--xattrs", "--xattrs-include=*")
# The owner may read and write, and user 1234 may read.
ACL = struct.pack("<I" + "HHi" * 5, 2, 1, 6, -1, 2, 4, 1234, 4, 0, -1, 16, 4, -1, 32, 0, -1)


@pytest.fixture
def tree(cli):
    rng = random.Random(1)
    files = {name: f"content of {index}" for index, name in enumerate(trees.ODD_NAMES)}
    files |= {
        "a/b": "b",
        "a.txt": "a",
        f"{'long/' * 60}{'n' * 200}": "deep",
        "tool": "x",
        "empty": "",
        "twin": "b",
    }
    root = trees.write(
        cli.cwd / "tree", {**files, "large": trees.prose(rng, 2 * MIB), "zeros": bytes(20_000)}
    )
    for name, size, spots in [
        ("sparse", 9 * MIB + 5, range(MIB // 2, 8 * MIB, 200_000)),
        ("hole", 99_000, []),
    ]:
        with (root / name).open("wb") as file:
            file.truncate(size)
            for spot in spots:
                file.seek(spot)
                file.write(rng.randbytes(100))
    (root / "link").symlink_to("t" * 150)
    os.mkfifo(root / "pipe")
    for first, second in [("a/b", "z"), ("large", "a/large"), ("link", "link2")]:
        os.link(root / first, root / second, follow_symlinks=False)
    for name, key, value in [
        ("a", "user.a=b%3D", b""),
        ("a/b", "user.bytes", b"\0\n\xff"),
        (".", "user.top", b"1"),
    ]:
        os.setxattr(root / name, key, value)
    os.setxattr(root / "a.txt", "system.posix_acl_access", ACL)
    if ROOT_USER:
        os.mknod(root / "null", stat.S_IFCHR | 0o640, os.makedev(1, 3))
        for name, owner in {"tool": 1234, "a": 1, "link": 3_000_000, ".": 2}.items():
            os.lchown(root / name, owner, owner + 1)
    for name, mode in {"tool": 0o6750, "a": 0o2750, "a/b": 0o400, "empty": 0o444, ".": 0o710}.items():
        (root / name).chmod(mode)
    os.utime(root / "empty", ns=(0, -1_250_000_000))
    return root


def everything(root):
    found, files = {}, {}
    for path in [root, *sorted(root.rglob("*"))]:
        info = path.lstat()
        regular = stat.S_ISREG(info.st_mode)
        found[str(path.relative_to(root))] = (
            (info.st_mode, info.st_uid, info.st_gid, info.st_mtime_ns, info.st_rdev),
            os.readlink(path) if path.is_symlink() else regular and hash(path.read_bytes()),
            {
                key: os.getxattr(path, key, follow_symlinks=False)
                for key in os.listxattr(path, follow_symlinks=False)
            },
            files.setdefault(info.st_ino, path.relative_to(root)),
            regular and info.st_blocks * 512 < info.st_size / 4,
        )
    return found


def tar(cli, *args, **options):
    done = subprocess.run(["tar", *args], cwd=cli.cwd, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-999:] + done.stderr
    return done.stdout


def pack(cli, *args, **options):
    cli("archive", "compress", "-o", "a.nar", *args, **options)
    return (cli.cwd / "a.nar").read_bytes()


def test_exact_gives_everything_back(cli, tree):
    tar(cli, "-cSf", "a.tar", "--format=pax", *XATTRS, "-C", "tree", ".")
    assert len(pack(cli, "-i", tree, "--exact")) < 1.3 * MIB
    cli("archive", "verify", "a.nar")
    for _ in range(2):
        assert cli("archive", "extract", "-i", "a.nar", "-o", "out", "--exact").stderr == ""
        assert everything(cli.cwd / "out") == everything(tree)
    assert tar(cli, "--compare", "-f", "a.tar", "-C", "out") == b""
    assert cli.json("archive", "diff", "a.nar", "out")["changes"] == []


def test_without_its_own_exact_extract_restores_links_but_no_owners(cli, tree):
    pack(cli, "-i", tree, "--exact")
    cli("archive", "extract", "-i", "a.nar", "-o", "out", "--set-id")
    out = cli.cwd / "out"
    assert (out / "z").samefile(out / "a/b")
    assert not (out / "twin").samefile(out / "a/b")
    assert (os.listxattr(out / "z"), (out / "tool").stat().st_uid, (out / "null").exists()) == (
        [],
        os.geteuid(),
        False,
    )
    assert (out / "tool").stat().st_mode & 0o7777 == (0o750 if ROOT_USER else 0o6750)
    with tarfile.open(
        fileobj=io.BytesIO(cli("archive", "extract", "-i", "a.nar", "--tar", "-o", "-", "tool").raw)
    ) as file:
        assert [(member.name, member.uid, member.mode) for member in file] == [("tool", 0, 0o750)]


def test_an_exact_update_mends_links_attributes_and_owners(cli, tree):
    pack(cli, "-i", tree, "--exact")
    update = ("archive", "extract", "-i", "a.nar", "-o", "out", "--exact", "--delete")
    cli(*update)
    assert cli.json(*update)["written"] == 0
    out = cli.cwd / "out"
    subprocess.run("cp -a z copy && mv -f copy z && ln -f a. a-", shell=True, cwd=out, check=True)
    os.setxattr(out / "a", "user.extra", b"1")
    os.removexattr(out / "a.txt", "system.posix_acl_access")
    assert cli.json("archive", "diff", "a.nar", "out")["changed"] == 6
    assert cli.json(*update)["written"] == 3
    assert everything(out) == everything(tree)


def test_an_exact_update_reports_no_set_id_bits_that_it_restores(cli, tree):
    pack(cli, "-i", tree, "--exact")
    update = ("archive", "extract", "-i", "a.nar", "-o", "out", "--delete")
    cli(*update)
    assert "--set-id restores" in cli(*update).stderr
    assert cli(*update, "--exact").stderr == ""
    assert (cli.cwd / "out/tool").stat().st_mode & 0o7777 == 0o6750


def test_devices_are_listed_as_such_and_not_counted_when_left_out(cli):
    with tarfile.open(cli.cwd / "a.tar", "w") as file:
        for name, kind in [
            ("f", tarfile.REGTYPE),
            ("n", tarfile.CHRTYPE),
            ("o", tarfile.LNKTYPE),
            ("p", tarfile.FIFOTYPE),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.devmajor, member.devminor, member.linkname = kind, 1, 3, "n"
            file.addfile(member)
    pack(cli, "--tar", "-i", "a.tar", "--exact")
    assert [line.split("Z  ")[1] for line in cli("archive", "list", "a.nar", "-l").stdout.splitlines()] == [
        "f",
        "n  kind=char-device  device=1,3",
        "o  kind=char-device  device=1,3",
        "p  kind=pipe",
    ]
    extract = ("archive", "extract", "-i", "a.nar", "-o")
    assert cli.json(*extract, "out")["files"] == cli.json(*extract, "out.tar", "--tar")["files"] == 2
    assert cli.json(*extract, "out", "--delete")["written"] == 0


@pytest.mark.parametrize("options", [(), ("--tar",)])
def test_an_exact_extract_says_when_the_archive_has_no_owners(cli, options):
    pack(cli, "-i", trees.write(cli.cwd / "tree", {"a": "a"}), "--preserve")
    done = cli("archive", "extract", "-i", "a.nar", "-o", "out", "--exact", *options)
    assert "a.nar has no owners" in done.stderr


def test_hard_links_survive_the_loss_of_their_first_name(cli, tree):
    os.link(tree / "z", tree / "y")
    pack(cli, "-i", tree, "--exact")
    cli("archive", "extract", "-i", "a.nar", "-o", "out", "y", "z")
    assert (cli.cwd / "out/y").samefile(cli.cwd / "out/z")
    cli("archive", "remove", "a.nar", "a/b", "link")
    cli("archive", "append", "-i", tree / "large", "-o", "a.nar")
    linked = cli.json("archive", "list", "a.nar", "--where", "hard_link IS NOT NULL")
    assert {entry["path"]: entry["hard_link"] for entry in linked} == {"y": "y", "z": "y"}


def test_tar_out_is_what_gnu_tar_compares_equal_and_restores(cli, tree):
    packed = pack(cli, "-i", tree, "--exact")
    stream = cli("archive", "extract", "-i", "a.nar", "--tar", "--exact", "-o", "-").raw
    assert len(stream) < 3 * MIB
    assert tar(cli, "--compare", "-C", "tree", input=stream) == b""
    (cli.cwd / "out").mkdir()
    tar(cli, "-xp", *XATTRS, "-C", "out", input=stream)
    assert everything(cli.cwd / "out") == everything(tree)
    assert pack(cli, "--tar", "--exact", "-i", "-", input=stream) == packed


@pytest.mark.parametrize("version", ["0.0", "0.1", "1.0"])
def test_a_pax_stream_gives_the_bytes_of_its_folder(cli, tree, version):
    stream = tar(cli, "-cS", "--format=pax", f"--sparse-version={version}", *XATTRS, "-C", "tree", ".")
    assert pack(cli, "--tar", "--exact", "-i", "-", input=stream) == pack(cli, "-i", tree, "--exact")


@pytest.mark.parametrize("options", [(), ("--exclude", "a", "--exclude", "*.txt")])
def test_a_gnu_stream_gives_the_bytes_of_its_folder(cli, tree, options):
    tar(cli, "-cSf", "a.tar", "--format=gnu", "--sort=name", "-C", "tree", ".")
    assert pack(cli, "--tar", "-i", "a.tar", *options) == pack(cli, "-i", tree, *options)
    cli("archive", "extract", "-i", "a.nar", "--tar", "-o", "b.tar")
    cli("archive", "extract", "-i", "a.nar", "-o", "out")
    assert (cli.cwd / "out/sparse").stat().st_blocks * 512 < MIB
    assert (cli.cwd / "a.nar").read_bytes() == pack(cli, "--tar", "-i", "b.tar")


def stream_of(*members, form=tarfile.PAX_FORMAT):
    """Each is a name and a content, or a name, a type and a target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=form) as file:
        for name, *rest in members:
            member = tarfile.TarInfo(name)
            if len(rest) == 2:
                member.type, member.linkname = rest
            else:
                member.size = len(rest[0])
            file.addfile(member, io.BytesIO(rest[0]))
    return data.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress, lzma.compress, bz2.compress])
def test_a_compressed_stream_is_read_and_a_cut_one_refused(cli, compress):
    plain = stream_of(
        (f"{'d' * 90}/{'f' * 90}", trees.prose(random.Random(1), 300_000)), form=tarfile.USTAR_FORMAT
    )
    data = compress(plain[:9999]) + compress(plain[9999:])
    assert pack(cli, "--tar", "-i", "-", input=data) == pack(cli, "--tar", "-i", "-", input=plain)
    assert len(cli.json("archive", "list", "a.nar")[0]["path"]) == 181
    assert "cut off" in cli.fails("archive", "compress", "--tar", "-i", "-", "-o", "b.nar", input=data[:-2])


def test_later_members_win_and_absolute_names_stay_inside(cli):
    first = stream_of(("a", b"one"), ("b", tarfile.LNKTYPE, "./a"), ("/etc//c", b"three"))
    done = cli(
        "archive",
        "compress",
        "--tar",
        "--exact",
        "-i",
        "-",
        "-o",
        "a.nar",
        input=first + stream_of(("a", b"two")),
    )
    assert "leading '/'" in done.stderr
    cli("archive", "extract", "-i", "a.nar", "-o", "out")
    assert {name: kept[0] for name, kept in trees.snapshot(cli.cwd / "out").items()} == {
        "a": b"two",
        "b": b"one",
        "etc": None,
        "etc/c": b"three",
    }


WHOLE = stream_of(("a", b"x" * 600), ("b", b"y"))
REFUSED = {
    "'..'": stream_of(("d/../../up", b"x")),
    "leads out": stream_of(("a", tarfile.LNKTYPE, "../outside")),
    "no earlier file": stream_of(("a", tarfile.LNKTYPE, "/etc/hostname")),
    "members below 'd'": stream_of(("d", tarfile.SYMTYPE, ".."), ("d/up", b"x")),
    "another volume": stream_of(("a", b"M", "")),
    "passes 4,095 bytes": stream_of(("n" * 5000, b"x")),
    "at byte 0 is cut off": WHOLE[:900],
    "no end mark": WHOLE[:1536],
    "at byte 1536 has a damaged header": WHOLE[:1540] + b"?" + WHOLE[1541:],
    "not a tar stream": b"id,name\n" * 100,
    "empty": b"",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_stream_is_refused_and_nothing_is_written(cli, cause):
    message = cli.fails("archive", "compress", "--tar", "-i", "-", "-o", "a.nar", input=REFUSED[cause])
    assert cause in message
    assert "standard input" in message
    assert os.listdir(cli.cwd) == []


def test_files_and_several_inputs_keep_their_names(cli):
    trees.write(cli.cwd, {"both/d/a": "one", "both/f": "two", "else/f": "three"})
    assert (
        pack(cli, "-i", "both/d/", "both/f")
        == pack(cli, "-i", "both/f", "-i", "both/d")
        == pack(cli, "-i", "both")
    )
    (cli.cwd / "latest").symlink_to("else/f")
    for args, name, content in [
        ("both/f", "f", "two"),
        ("latest", "latest", "three"),
        ("-", "stdin", "piped"),
    ]:
        pack(cli, "-i", args, input="piped")
        assert cli("archive", "list", "a.nar").stdout == f"{name}\n"
        assert cli("archive", "cat", "a.nar", name).stdout == content
    for args, cause in [
        ("both/f else/f", "both be called 'f'"),
        ("a.nar", "would be lost"),
        ("both absent", "absent"),
        ("both -", "pipe"),
    ]:
        assert cause in cli.fails("archive", "compress", "-o", "a.nar", "-i", *args.split())
