"""The fault shim must itself lose what a disk could lose, or the durability tests prove nothing."""

import sys

import pytest

from support import faults

PRELUDE = """
import os, sys
os.chdir(sys.argv[1])
def put(name, data, flags=0, sync=False):
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | flags)
    os.write(fd, data)
    if sync: os.fsync(fd)
def sync(name): os.fsync(os.open(name, os.O_RDONLY))
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "old").write_text("old")
    return tmp_path / "root"


def command(root, script):
    return [sys.executable, "-S", "-c", PRELUDE + script, root]


def contents(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("fault", "script", "left"),
    [
        ("power", "put('a', b'x')", {"old": "old"}),
        ("power", "put('a', b'x', sync=True)", {"old": "old"}),
        ("power", "put('a', b'x'); sync('.')", {"old": "old", "a": ""}),
        ("power", "put('a', b'x', sync=True); sync('.')", {"old": "old", "a": "x"}),
        ("power", "os.mkdir('d'); put('d/a', b'x', sync=True); sync('d')", {"old": "old"}),
        ("power", "put('old', b'ab'); put('old', b'X', os.O_DSYNC)", {"old": "Xld"}),
        ("power", "put('a', b'x', sync=True); os.rename('a', 'old')", {"old": "old"}),
        ("power", "os.unlink('old'); put('a', b'x', sync=True)", {"old": "old"}),
        ("power-names", "put('a', b'x'); os.rename('a', 'old')", {"old": ""}),
    ],
)
def test_power_loss_keeps_only_what_was_synced(root, fault, script, left):
    assert faults.run(command(root, script), root, fault, 0).acknowledged
    assert contents(root) == left


@pytest.mark.parametrize("fault", ["kill", "power", "full", "eio"])
def test_each_step_meets_the_fault(root, fault):
    script = "put('a', b'new', sync=True); os.rename('a', 'old'); sync('.')"
    seen = [
        (outcome.acknowledged, contents(root)["old"])
        for outcome in faults.at_each_step(command(root, script), root, fault)
    ]
    renamed = "old" if fault == "power" else "new"
    assert seen == [(False, "old")] * 4 + [(False, renamed), (True, "new")]
