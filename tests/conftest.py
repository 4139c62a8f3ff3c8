import contextlib

import pytest

from support import engines, needs, sanitizers
from support.cli import Nilas


def pytest_addoption(parser):
    parser.addoption("--minio", action="store_true", help="test S3 on MinIO over HTTPS, not on SeaweedFS")
    parser.addoption(
        "--java",
        action="store_true",
        help="of tests/e2e, run only the random tests, and have Iceberg's Java library read the tables they leave",
    )
    parser.addoption(
        "--postgres",
        action="store_true",
        help="keep the catalogs of tests/e2e in PostgreSQL, and leave out the tests marked `embedded`",
    )


def is_judged_by_java(item):
    makes_tables = not item.path.name.startswith(("test_graph", "test_archive"))
    return item.config.getoption("--java") and makes_tables and {"seed", "tmp_path"} <= set(item.fixturenames)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--postgres"):
        items[:] = [item for item in items if not item.get_closest_marker("embedded")]
    if config.getoption("--java"):
        items[:] = [item for item in items if item.path.parent.name != "e2e" or is_judged_by_java(item)]


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    result = yield
    if is_judged_by_java(pyfuncitem):
        folder = pyfuncitem.funcargs["tmp_path"]
        for catalog in folder.rglob(".nilas"):
            pyfuncitem.funcargs["_java_if_asked"].check_warehouse(Nilas(folder, catalog.parent))
    return result


def pytest_configure():
    sanitizers.collect_reports()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    """A sanitizer's report fails the test, whatever exit status the test expected or ignored."""
    try:
        return (yield)
    finally:
        if reports := sanitizers.take_reports():
            pytest.fail(reports, pytrace=False)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", []) if reporter else []
    needs.log_skips(skipped)
    if any(needs.NO_DEVICE not in str(report.longrepr) for report in skipped) and needs.everything_must_run():
        reporter.write_line("\nNo test may be skipped in CI where the shared data exists.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def java():
    from support.java import Judge

    with Judge() as judge:
        yield judge


@pytest.fixture(scope="session", autouse=True)
def _java_if_asked(request):
    return request.getfixturevalue("java") if request.config.getoption("--java") else None


@pytest.fixture(scope="session")
def postgres():
    from support.postgres import Postgres

    with Postgres(wal_level="replica", autovacuum="off") as server:
        yield server


@pytest.fixture(scope="module", autouse=True)
def _postgres_if_asked(request):
    if request.config.getoption("--postgres") and request.path.parent.name == "e2e":
        Nilas.new_database = request.getfixturevalue("postgres").new_database
    yield
    Nilas.new_database = None


@pytest.fixture(autouse=True)
def _databases_of_one_test(request):
    uses_postgres = Nilas.new_database or request.path.parent.name == "postgres"
    with request.getfixturevalue("postgres").lending() if uses_postgres else contextlib.nullcontext():
        yield


@pytest.fixture
def cli(tmp_path):
    """Runs the binary in an empty folder, with no warehouse."""
    return Nilas(tmp_path)


@pytest.fixture
def nilas(cli):
    """Runs the binary on a new warehouse."""
    return cli.init("warehouse")


@pytest.fixture
def server(nilas):
    """`nilas serve` on the warehouse of `nilas`."""
    from support.server import Server

    with Server(nilas) as running:
        yield running


@pytest.fixture(scope="session")
def shared_data():
    return needs.shared_data()


@pytest.fixture(scope="session")
def start_falkordb():
    """The class, for a test that needs a server with other options: `with start_falkordb(...) as server`."""
    from support import falkordb

    if not falkordb.MODULE.exists():
        needs.missing("FalkorDB; run `scripts/tools.sh falkordb`")
    return falkordb.FalkorDB


@pytest.fixture(scope="session")
def _running_falkordb(start_falkordb):
    with start_falkordb() as server:
        yield server


@pytest.fixture
def falkordb(_running_falkordb):
    """An empty FalkorDB, which the test may stop and restart, but not crash."""
    server = _running_falkordb
    if server.process.poll() is not None:
        server.start()
    server.client.flushall()
    (server.folder / "dump.rdb").unlink(missing_ok=True)
    yield server
    report = server.crash_report()
    (server.folder / "log").unlink(missing_ok=True)
    if report:
        pytest.fail(f"FalkorDB crashed:{report}", pytrace=False)


@pytest.fixture(scope="session")
def s3(request):
    from support.minio import MinIO
    from support.s3 import S3

    with MinIO() if request.config.getoption("--minio") else S3() as server:
        yield server


@pytest.fixture(scope="session")
def _duckdb_database():
    with engines.duckdb_connect() as connection:
        yield connection


@pytest.fixture
def duckdb(_duckdb_database):
    with _duckdb_database.cursor() as cursor:
        cursor.execute("SET TimeZone = 'UTC'")
        yield cursor


@pytest.fixture
def pyiceberg(nilas):
    """`pyiceberg("db.t")` is PyIceberg's table; further arguments go to `nilas table show`."""
    return lambda table, *args: engines.static_table(nilas.metadata_location(table, *args))


@pytest.fixture
def sql_catalog(tmp_path):
    return engines.sql_catalog(tmp_path / "peer")
