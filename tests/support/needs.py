"""What a test does when a part that it needs is absent."""

import os
from pathlib import Path
from typing import NoReturn

import pytest

from support.paths import SHARED_DATA


def missing(what: str) -> NoReturn:
    """Skips the test, or fails it when CI=true."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"missing: {what}")
    pytest.skip(f"missing: {what}", allow_module_level=True)


def shared_data() -> Path:
    if not SHARED_DATA.is_dir():
        missing(f"the files from other engines, in {SHARED_DATA}")
    return SHARED_DATA
