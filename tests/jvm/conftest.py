import os

import pytest

from support import engines, needs
from support.paths import TOOLS


@pytest.fixture(scope="session")
def spark_folder(tmp_path_factory):
    """Spark's table local.db.t lies in spark_folder/warehouse/db/t."""
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark(spark_folder):
    """One session for all tests, with two executor processes unless SPARK_MASTER says otherwise."""
    if not (TOOLS / "jars" / "spark").is_dir():
        needs.missing("Spark; run `scripts/tools.sh venv spark`")
    session = engines.spark_session(spark_folder, os.environ.get("SPARK_MASTER", "local-cluster[2,1,1024]"))
    yield session
    session.stop()
