"""The Python package of this checkout."""

import importlib
import sys
from types import ModuleType

from support.paths import BUILD, built

PACKAGE_FOLDER = BUILD / "python"


def import_nilas() -> ModuleType:
    built("nilas_python")
    if str(PACKAGE_FOLDER) not in sys.path:
        sys.path.insert(0, str(PACKAGE_FOLDER))
    return importlib.import_module("nilas")
