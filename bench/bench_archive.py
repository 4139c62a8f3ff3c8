"""Archives of format 2 against tar with zstd, zip, squashfs and restic, on a real tree and on large files.

nilas syncs the archive that it writes, and its peers do not.
"""

import os
import random
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import inputs
from harness import MIB, Bench, Contender, Sample, measure, nilas
from support.paths import NILAS, built
from support.web import serving_files

THREADS = len(os.sched_getaffinity(0))
ZSTD = f"zstd -3 -T{THREADS}"
TREE_FILES = 20_000
LARGE_BYTES = 8 * MIB
FORMAT_2 = ("--format-version", 2)
SOURCES = (Path("/usr/include"), Path(sysconfig.get_path("purelib")), Path("/usr/share"))


def _real_files() -> Iterator[tuple[Path, Path]]:
    """The system's C headers and the test tools' Python packages: each file, and a path for it."""
    for source in SOURCES:
        for folder, folders, names in os.walk(source):
            folders.sort()
            for path in (Path(folder, name) for name in sorted(names)):
                if not path.is_symlink() and os.access(path, os.R_OK):
                    yield path, path.relative_to(source.parent)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def _tree(bench: Bench, with_jars: bool = False) -> Path:
    """Spark's jars are a third of the bytes, and compressed already, so they hide what an archiver does."""
    root = bench.folder("tree-with-jars" if with_jars else "tree")
    small = (
        pair
        for pair in _real_files()
        if pair[0].stat().st_size < LARGE_BYTES and (with_jars or pair[0].suffix != ".jar")
    )
    for _, (path, name) in zip(range(bench.scaled(TREE_FILES)), small, strict=False):
        _copy(path, root / name)
    return root


def _large_files(bench: Bench) -> Path:
    """Native libraries, a CSV file, and bytes that do not compress."""
    root = bench.folder("large")
    _copy(inputs.events(bench.scaled(2_000_000)), root / "events.csv")
    (root / "noise.bin").write_bytes(random.Random(1).randbytes(bench.scaled(100 * MIB)))
    room = bench.scaled(250 * MIB)
    for path, _ in _real_files():
        if LARGE_BYTES <= path.stat().st_size <= room:
            room -= path.stat().st_size
            _copy(path, root / path.name)
    return root


def _files(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.is_file())


def _fresh(path: Path, run: Callable[[], object]) -> Contender:
    """Runs with no output in the way, and no other contender's writes still on their way to the disk."""

    def prepare() -> None:
        subprocess.run(["rm", "-rf", path], check=True)
        os.sync()

    return Contender(run, prepare)


def _spawn_each(commands: Sequence[Sequence[object]]) -> Sample:
    """The mean time of a whole process, with its output thrown away."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    for command in commands:
        words = [str(word) for word in command]
        if os.waitpid(os.posix_spawnp(words[0], words, os.environ, file_actions=quiet), 0)[1] != 0:
            raise RuntimeError(f"{' '.join(words)} failed")
    return Sample((time.perf_counter() - start) / len(commands))


def _faster(bench: Bench, what: str, best: dict[str, Sample], peer: str, at_least: float = 1) -> None:
    bench.target(f"{what}, speed over {peer}", best[peer].seconds / best["nilas"].seconds, at_least=at_least)


def _compress(bench: Bench, name: str, root: Path, out: Path) -> None:
    files = _files(root)
    total = sum(path.stat().st_size for path in files)
    ours, tar = out / "a.nar", out / "a.tar.zst"
    best = bench.race(
        f"Archive: compress {name} ({len(files):,} files, {total / MIB:.0f} MiB; level 3, {THREADS} threads)",
        {
            "nilas": _fresh(
                ours,
                lambda: nilas("archive", "compress", "-i", root, "-o", ours, "--threads", THREADS, *FORMAT_2),
            ),
            "tar+zstd": _fresh(
                tar, lambda: measure("tar", "--sort=name", "-I", ZSTD, "-cf", tar, "-C", root, ".")
            ),
        },
    )
    _faster(bench, f"compress {name}", best, "tar+zstd")
    rate = float(measure(built("archive_probe", "archive_probe"), "hash").stdout)
    hashing = (total + ours.stat().st_size) / rate / THREADS / best["nilas"].seconds
    bench.note(f"SHA-256 runs at {rate / 1e9:.2f} GB/s a core here: about {hashing:.0%} of the compress")

    measure("zip", "-qr", out / "a.zip", ".", cwd=root)
    sizes = {path.name: path.stat().st_size for path in (ours, tar, out / "a.zip")}
    bench.note(", ".join(f"{file} {size / MIB:.1f} MiB" for file, size in sizes.items()))
    bench.target(f"size of {name} over tar+zstd", sizes["a.nar"] / sizes["a.tar.zst"], at_most=1.05)
    bench.target(f"size of {name} over zip", sizes["a.nar"] / sizes["a.zip"], at_most=0.85)


def _extract(bench: Bench, name: str, out: Path, place: str, parent: Path) -> None:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        target = Path(folder, "x")
        untar = (
            "tar",
            "-I",
            ZSTD,
            "--no-same-owner",
            "-mxf",
            out / "a.tar.zst",
            f"--one-top-level={target.name}",
        )
        best = bench.race(
            f"Archive: extract {name} to {place}",
            {
                "nilas": _fresh(
                    target, lambda: nilas("archive", "extract", "-i", out / "a.nar", "-o", target)
                ),
                "tar+zstd": _fresh(target, lambda: measure(*untar, cwd=Path(folder))),
            },
        )
    _faster(bench, f"extract {name} to {place}", best, "tar+zstd")


def _one_file(bench: Bench, root: Path, out: Path) -> None:
    measure(
        "mksquashfs",
        root,
        out / "a.sqfs",
        "-comp",
        "zstd",
        "-Xcompression-level",
        3,
        "-quiet",
        "-no-progress",
    )
    names = [str(path.relative_to(root)) for path in _files(root) if not set("[]*?\\") & set(str(path))]
    picks = names[len(names) // 40 :: max(1, len(names) // 20)]
    commands: dict[str, Callable[[str], Sequence[object]]] = {
        "nilas": lambda name: (NILAS, "archive", "cat", out / "a.nar", name),
        "unzip": lambda name: ("unzip", "-p", out / "a.zip", name),
        "unsquashfs": lambda name: ("unsquashfs", "-cat", out / "a.sqfs", name),
        "tar+zstd": lambda name: (
            "tar",
            "-I",
            "zstd",
            "--occurrence",
            "-xOf",
            out / "a.tar.zst",
            f"./{name}",
        ),
    }
    best = bench.race(
        f"Archive: one file out (whole process; the mean over {len(picks)} files, evenly spread)",
        {name: partial(_spawn_each, [command(pick) for pick in picks]) for name, command in commands.items()},
    )
    _faster(bench, "one file", best, "tar+zstd", at_least=30)
    _faster(bench, "one file", best, "unzip")
    _faster(bench, "one file", best, "unsquashfs")


def _seal(bench: Bench, name: str, root: Path, out: Path) -> None:
    sidecar, lake, sealed = out / "a.blobs", ("-w", out / "lake"), out / "sealed.nar"
    live = nilas(
        "archive", "compress", "-i", root, "-o", sidecar, "--meta-format", "iceberg", *lake, *FORMAT_2
    )
    best = bench.race(
        f"Archive: seal {name} (growing it live took {live.seconds:.2f} s)",
        {
            "nilas": _fresh(sealed, lambda: nilas("archive", "seal", "-i", sidecar, *lake, "-o", sealed)),
            "cp+openssl": _fresh(
                out / "copy",
                lambda: measure("sh", "-c", "cp a.blobs copy && openssl dgst -sha256 copy", cwd=out),
            ),
        },
    )
    measure("cmp", sealed, out / "a.nar")
    _faster(bench, f"seal {name}", best, "cp+openssl")


def _lookup(bench: Bench) -> None:
    out, probe = bench.folder("lookup"), built("archive_probe", "archive_probe")
    few, many = bench.scaled(100_000), bench.scaled(1_000_000)

    def look_up(count: int) -> Sample:
        return Sample(float(measure(probe, "find", out / str(count), count).stdout))

    written = [measure(probe, "write", out / str(count), count) for count in (few, many)][-1]
    best = bench.race(
        "Archive: open it, find one file and read it (in process; the mean of 500)",
        {f"{count:,} files": partial(look_up, count) for count in (few, many)},
    )
    bench.note(f"writing {many:,} files took {written.seconds:.1f} s and {written.peak_bytes / MIB:.0f} MiB")
    bench.target(
        "lookup in ten times the files",
        best[f"{many:,} files"].seconds / best[f"{few:,} files"].seconds,
        at_most=2,
    )


def _carry(bench: Bench, root: Path, change: Callable[[], object]) -> tuple[int, int]:
    """The bytes of a patch for a change to `root`, and those that a second backup adds to restic's repository."""
    out = bench.folder("patches")
    (out / "password").write_text("bench")
    restic = ("restic", "--quiet", "--no-cache", "--repo", out / "repo", "--password-file", out / "password")
    measure(*restic, "init", "--repository-version", 2)
    stored: list[int] = []
    for name in ("old.nar", "new.nar"):
        if stored:
            change()
        nilas("archive", "compress", "-i", root, "-o", out / name, *FORMAT_2)
        measure(*restic, "backup", ".", cwd=root)
        stored.append(sum(path.stat().st_size for path in _files(out / "repo")))
    pair = (out / "old.nar", out / "new.nar")
    nilas("archive", "delta", *pair, "-o", out / "portable", "--portable")
    made = nilas("archive", "delta", *pair, "-o", out / "patch")
    applied = nilas("archive", "apply", pair[0], out / "patch", "-o", out / "got.nar")
    measure("cmp", out / "got.nar", pair[1])
    size, portable, whole = ((out / name).stat().st_size for name in ("patch", "portable", "new.nar"))
    bench.note(
        f"patch {size:,} bytes, portable {portable:,}, restic {stored[1] - stored[0]:,}, archive {whole:,}; "
        f"delta {made.seconds:.2f} s, apply {applied.seconds:.2f} s"
    )
    return size, stored[1] - stored[0]


def _patches(bench: Bench) -> None:
    rng, root = random.Random(1), _tree(bench)

    def change(edit: Callable[[bytes], bytes]) -> None:
        files = _files(root)
        for path in rng.sample(files, max(len(files) // 100, 1)):
            path.write_bytes(edit(path.read_bytes()))

    edits: dict[str, Callable[[bytes], bytes]] = {
        "adding a line to": lambda old: old[: len(old) // 2] + b"one more line\n" + old[len(old) // 2 :],
        "rewriting": lambda old: rng.randbytes(len(old) // 2).hex().encode(),
    }
    for name, edit in edits.items():
        ours, theirs = _carry(bench, root, partial(change, edit))
        bench.target(
            f"patch after {name} 1% of the files, over restic's added bytes", ours / theirs, at_most=1.5
        )

    noise, file = rng.randbytes(bench.scaled(40 * MIB)), bench.folder("insertion") / "noise.bin"
    file.write_bytes(noise)
    ours, _ = _carry(bench, file.parent, lambda: file.write_bytes(b"x" + noise))
    bench.target("patch after putting a byte before 40 MiB, in MiB", ours / MIB, at_most=2)


def _requests(bench: Bench, root: Path, out: Path) -> None:
    files, counts = _files(root), []
    with serving_files(out) as web:
        for path in [*files[:: max(1, len(files) // 20)], max(files, key=lambda each: each.stat().st_size)]:
            web.sent.clear()
            _spawn_each([(NILAS, "archive", "cat", f"{web.url}/a.nar", path.relative_to(root))])
            counts.append(len(web.sent))
    bench.target(f"requests for one file over HTTP, the most of {len(counts)} files", max(counts), at_most=3)


def _suite(bench: Bench, name: str, root: Path) -> Path:
    out = bench.folder("archives")
    _compress(bench, name, root, out)
    _extract(bench, name, out, "disk", out)
    if Path("/dev/shm").is_dir():
        _extract(bench, name, out, "memory", Path("/dev/shm"))
    _seal(bench, name, root, out)
    return out


def run(bench: Bench) -> None:
    if bench.chosen(tree=True):
        root = _tree(bench)
        out = _suite(bench, "the tree", root)
        _one_file(bench, root, out)
        _requests(bench, root, out)
    if bench.chosen(jars=True):
        root = _tree(bench, with_jars=True)
        if any(root.rglob("*.jar")):
            _compress(bench, "the tree with jars", root, bench.folder("archives"))
        else:
            bench.note("The tree with jars is left out: it needs `scripts/tools.sh spark`.")
    if bench.chosen(large=True):
        _suite(bench, "the large files", _large_files(bench))
    if bench.chosen(patches=True):
        _patches(bench)
    if bench.chosen(lookup=True):
        _lookup(bench)
