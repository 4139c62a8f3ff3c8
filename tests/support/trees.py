"""Folders of files for the archive's tests: making, changing and comparing them."""

import os
import random
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

MIB = 1 << 20
ODD_NAMES = (
    "caf\udce9",
    "caf\udce8",
    "caf\\xe9",
    "a b",
    "-x",
    "tab\tnew\nline",
    "[a]*",
    "é.txt",
    "a.",
    "a-",
    "a0",
)


def write(root: Path, files: Mapping[str, bytes | str]) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def snapshot(root: Path, preserve: bool = False) -> dict[str, tuple[object, ...]]:
    """All that an archive keeps of each path."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            info = path.lstat()
            kept = (info.st_mode, info.st_mtime_ns) if preserve else (bool(info.st_mode & stat.S_IXUSR),)
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            found[str(path.relative_to(root))] = (content, *kept)
    return found


def prose(rng: random.Random, size: int) -> bytes:
    """Bytes that compress to about half."""
    return rng.randbytes(size // 2 + 1).hex().encode()[:size]


def content(rng: random.Random) -> bytes:
    if rng.random() < 0.03:
        size = rng.choice([MIB - 1, MIB, MIB + 1, 2 * MIB, 2 * MIB + 77])
    else:
        size = rng.choice([0, 1, 100, 5000, 40_000, 150_000]) + rng.choice([0, rng.randrange(1000)])
    return rng.choices([prose(rng, size), rng.randbytes(size), bytes(size)], [6, 2, 1])[0]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def mutate(root: Path, rng: random.Random, steps: int) -> None:
    """Adds, edits, copies, renames and removes files, links and folders."""
    root.mkdir(exist_ok=True)
    for _ in range(steps):
        paths = sorted(
            Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files
        )
        plain = [path for path in paths if not path.is_symlink()]
        files = [path for path in plain if path.is_file()]
        name = rng.choice([rng.choice(ODD_NAMES), f"f{rng.randrange(99)}", f"f{rng.randrange(99)}.gz", "a"])
        new = rng.choice([root, *(path for path in plain if path.is_dir())]) / name
        old = rng.choice(files) if files else None
        action = rng.choices(
            ["add", "folder", "link", "edit", "copy", "rename", "chmod", "remove"], [12, 3, 1, 3, 2, 1, 1, 2]
        )[0]
        if action in ("add", "folder", "link") or not old:
            _remove(new)
            if action == "folder":
                new.mkdir()
            elif action == "link":
                new.symlink_to(rng.choice(["../outside", "a", "caf\udce9"]))
            else:
                new.write_bytes(content(rng))
        elif action == "edit":
            before = old.stat()
            old.write_bytes(rng.randbytes(1) + old.read_bytes()[1:])
            os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))
        elif action == "chmod":
            old.chmod(old.stat().st_mode ^ 0o111)
        elif action == "remove":
            _remove(rng.choice(paths))
        elif not os.path.lexists(new):
            (shutil.copy if action == "copy" else os.rename)(old, new)
