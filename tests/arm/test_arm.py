"""The command for 64-bit Arm, under qemu, beside this machine's. `make test-arm` builds it."""

import random
from dataclasses import replace

import pytest

from support.cli import Nilas
from support.paths import BUILD, TOOLS


class Arm(Nilas):
    def command(self, *args):
        qemu = [TOOLS / "bin/qemu-aarch64", "-cpu", "cortex-a53", "-L", TOOLS / "arm"]
        return [str(word) for word in (*qemu, BUILD / "arm/nilas", *args)]


@pytest.fixture
def both(cli):
    return cli, Arm(cli.cwd)


@pytest.fixture
def rows(cli):
    """With bytes over 127, numbers at their limits, and enough lines for the vector code of x86."""
    r = random.Random(1)
    reals = ["NaN", "-0.0", "Infinity", "5e-324", "1.7976931348623157e308", ""]
    words = ["é", "z", "日本", '"a,""b""\nc"', "", "\U0001f9ca"]
    lines = [
        f"{i},{r.randint(-(2**63), 2**63 - 1)},{r.choice([*reals, r.uniform(-1e9, 1e9)])},{r.uniform(-9, 9):.4f},"
        f"{r.choice(words)},é{r.getrandbits(40):x},{r.randint(1900, 2100)}-02-28T23:59:59.{i:06}\n"
        for i in range(5000)
    ]
    return cli.file("rows.csv", "id,big,real,price,word,name,at\n" + "".join(lines))


LOAD = ["--key", "id", "--partition-by", "bucket(3, name)", "--types", "price:decimal(20,4)"]


def sorted_rows(nilas, *args):
    return sorted(nilas.rows("db.t", *args), key=lambda row: row["id"])


def test_the_same_text_gives_the_same_data_files(both, rows):
    files = []
    for number, cli in enumerate(both):
        nilas = cli.init(f"lake{number}")
        nilas("load", "db.t", rows, *LOAD)
        files.append(sorted(file.read_bytes() for file in nilas.warehouse.rglob("*.parquet")))
    assert len(files[0]) == 3
    assert files[0] == files[1]


@pytest.mark.parametrize(("first", "version"), [(0, 2), (1, 3)])
def test_each_reads_merges_and_recovers_the_others_warehouse(both, rows, first, version):
    maker = both[first].init("lake")
    other = replace(both[1 - first], warehouse=maker.warehouse)
    maker("load", "db.t", rows, *LOAD, "--format-version", version)
    before = sorted_rows(maker)
    maker("branch", "dev")
    maker.at("dev").load("db.t", "id,word\n7,ü\n", "--mode", "upsert", "--partial")
    other("delete", "db.t", "--where", "id >= 4000")
    other("merge", "dev")
    expected = [{**row, "word": "ü"} if row["id"] == 7 else row for row in before[:4000]]
    assert sorted_rows(maker) == sorted_rows(other) == expected
    assert sorted_rows(other, "--where", f"name = '{before[9]['name']}'") == [before[9]]
    assert sorted_rows(other, "--where", "word > 'z'") == [r for r in expected if (r["word"] or "") > "z"]
    other("fsck")
    assert sorted_rows(other.init("again", "--recover", maker.warehouse)) == expected


@pytest.mark.parametrize("version", [1, 2])
def test_an_archive_has_the_same_bytes(both, rows, version):
    native, arm = both
    r = random.Random(2)
    tree = {"é/日本.csv": rows.read_bytes(), "z": b"", "large": r.randbytes(3 << 20) + bytes(3 << 20)}
    for name, content in tree.items():
        native.file(f"tree/{name}", content)
    for cli, output in zip(both, ("native.nar", "arm.nar"), strict=True):
        cli("archive", "compress", "-i", "tree", "-o", output, "--format-version", version)
    assert (native.cwd / "native.nar").read_bytes() == (native.cwd / "arm.nar").read_bytes()
    arm("archive", "extract", "-i", "native.nar", "-o", "out")
    assert {name: (native.cwd / "out" / name).read_bytes() for name in tree} == tree
