"""Builds archive plugins, as their authors would."""

import subprocess

from support.cli import Nilas
from support.paths import ROOT


def build_plugin(cli: Nilas, name: str, source: str) -> tuple[str, str]:
    """Returns the option that loads it."""
    path = cli.file(f"{name}.c", source)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", ROOT / "include", path, "-o", path.with_suffix(".so")], check=True
    )
    return "--plugin", f"{name}.so"
