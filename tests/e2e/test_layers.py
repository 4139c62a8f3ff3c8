"""The layering that docs/architecture.md draws."""

import re

from support.docs import blocks_of
from support.paths import ROOT

# A layer's neighbour on the same line that it may use.
SIDEWAYS = {("ops", "source")}


def test_each_layer_includes_only_those_below_it():
    lines = blocks_of(ROOT / "docs/architecture.md")[0].code.splitlines()
    depth = {name: number for number, line in enumerate(lines) for name in re.findall(r"(\w+)/ ", line)}
    assert set(depth) == {folder.name for folder in (ROOT / "src").iterdir()}
    upward = []
    for file in (ROOT / "src").rglob("*.[ch]"):
        own = file.relative_to(ROOT / "src").parts[0]
        for used in re.findall(r'^#include "(\w+)/', file.read_text(), re.MULTILINE):
            if used not in (own, "nilas") and depth[used] <= depth[own] and (own, used) not in SIDEWAYS:
                upward.append(f"{file.relative_to(ROOT)} uses {used}/")
    assert upward == []
