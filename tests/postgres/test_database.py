"""A catalog in PostgreSQL: making it, reaching it, moving it, and what belongs to the database alone."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import pytest

from support import engines
from support.clocks import off_by
from support.docs import blocks_for
from support.paths import BUILD, built
from support.postgres import Postgres
from support.remote import make_certificate
from support.server import Server

PASSWORD = "hunter/2@secret"
YEAR = 365 * 86400


def fill(nilas):
    nilas.load("db.t", "id,name\n1,tea\n2,salt\n")
    nilas("branch", "dev")
    nilas.at("dev").load("db.t", "id,name\n3,rice\n", "--once", "rice")
    nilas("tag", "start")
    nilas("delete", "db.t", "--where", "id = 2")
    nilas("merge", "dev")


def ids(nilas):
    return sorted(row["id"] for row in nilas.rows("db.t"))


def history(nilas):
    return nilas.json("log"), nilas.json("reflog"), nilas.json("branch")


def test_a_backup_moves_a_warehouse_in_and_out_with_its_commit_ids(cli, postgres, s3):
    cli = replace(cli, extra_env=s3.env)
    first = cli.init("first")
    fill(first)
    first("backup", "in")
    shared = cli.init_in(postgres.new_database(), "unused", "--storage", s3.prefix(), "--from", "in")
    assert history(shared) == history(first)
    assert shared.load("db.t", "id,name\n3,rice\n", "--once", "rice")["repeated"]
    shared.load("db.t", "id,name\n4,oats\n")
    shared("backup", "out")
    last = cli.init("last", "--from", "out")
    assert history(last) == history(shared)
    assert ids(last) == ids(shared) == [1, 3, 4]
    assert ids(last.at("start")) == ids(shared.at("start")) == [1, 2]
    assert shared.json("fsck")["ok"]
    table = engines.static_table(shared.metadata_location("db.t"), s3.properties)
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 3, 4]


def test_a_live_archive_moves_in_and_out_with_its_sidecar(cli, postgres):
    first = cli.init("first")
    cli.file("site/a.txt", "one")
    live = ["archive", "compress", "-i", "site", "--meta-format", "iceberg", "-o"]
    first(*live, "site.blobs")
    first("backup", "in")
    (cli.cwd / "site.blobs").unlink()
    shared = cli.init_in(postgres.new_database(), "storage", "--from", "in")
    assert shared.json("backup", "out")["missing_sidecars"] == 0
    cli.file("site/b.txt", "two")
    shared(*live, *cli.cwd.glob("storage/sidecars/*"))
    shared("backup", "out")
    last = cli.init("last", "--from", "out")
    last("archive", "seal", "-i", *cli.cwd.glob("last/sidecars/*"), "-o", "site.nar")
    assert [cli("archive", "cat", "site.nar", name).stdout for name in ("a.txt", "b.txt")] == ["one", "two"]


@pytest.mark.parametrize("program", ["test_catalog", "test_checked_merge", "test_pack"])
def test_the_catalogs_c_tests_pass(postgres, program):
    url = postgres.new_database()
    done = subprocess.run(
        [built(program)],
        env={**os.environ, "NILAS_TEST_DATABASE": url},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(postgres.run("SELECT stamp FROM nilas.head", url)) > 1


def test_the_storage_alone_rebuilds_the_catalog_on_either_back_end(nilas, cli, postgres, sql):
    fill(nilas)
    before = history(nilas)
    assert "ALTER SCHEMA" in cli.fails("init", nilas.database, "--recover", nilas.warehouse)
    sql("ALTER SCHEMA nilas RENAME TO nilas_old")
    assert "not a warehouse" in nilas.fails("log")
    cli("init", nilas.database, "--recover", nilas.warehouse)
    assert history(nilas) == before
    embedded = cli.init("embedded", "--recover", nilas.warehouse)
    embedded.load("db.t", "id\n4\n")
    assert "may only read it" in nilas.fails("load", "db.t", "rows.csv")
    again = cli.init_in(postgres.new_database(), "unused", "--recover", nilas.warehouse)
    assert ids(again) == [1, 3, 4]
    assert again.json("fsck")["ok"]


def test_a_copy_of_the_database_only_reads_until_it_takes_over(nilas, postgres):
    fill(nilas)
    postgres.run_alone(f"CREATE DATABASE copy TEMPLATE {nilas.database.rpartition('/')[2]}")
    copy = replace(nilas, database=postgres.url("copy"))
    assert ids(copy) == [1, 3]
    assert "may only read it" in copy.fails("gc", "--keep", "0", "--grace", "0")
    copy("init", copy.database, "--take-over")
    copy.load("db.t", "id\n4\n")
    assert "may only read it" in nilas.fails("load", "db.t", "rows.csv")
    assert ids(copy) == [1, 3, 4]


def test_init_refuses_what_cannot_work_and_one_of_a_race_wins(cli, postgres):
    url = postgres.new_database()
    assert "not a warehouse" in cli.fails("-w", url, "log")
    assert "needs --storage" in cli.fails("init", url)
    assert "neither tables nor a backup" in cli.fails("init", url, "--storage", url)
    assert 'database "none" does not exist' in cli.fails("init", postgres.url("none"), "--storage", "s")
    cli.file("used/tables/x", "")
    assert "already holds files" in cli.fails("init", url, "--storage", "used")
    assert "not a warehouse" in cli.fails("-w", url, "log")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: cli("init", url, "--storage", f"s{n}", code=None), range(4)))
    assert ["already a warehouse" in run.stderr for run in runs] == [run.returncode != 0 for run in runs]
    assert sum(run.returncode == 0 for run in runs) == len(list(cli.cwd.glob("s?/nilas-owner.json"))) == 1
    assert cli.json("-w", url, "fsck")["ok"]


def test_the_first_schema_still_works_and_a_newer_one_is_refused(cli, postgres):
    url = postgres.new_database()
    postgres.run((Path(__file__).parent / "schema-1.sql").read_text(), url)
    nilas = cli.init_in(url, "storage")
    fill(nilas)
    nilas("gc", "--keep", "0", "--grace", "0")
    assert ids(nilas) == [1, 3]
    with Server(nilas) as server:
        postgres.run("UPDATE nilas.head SET version = 2", url)
        assert "schema version 2" in server.session.get(f"{server.url}/v1/main/namespaces").text
    assert "schema version 2, and this nilas reads up to version 1" in nilas.fails("log")


def test_roles_need_only_their_rights(cli, postgres):
    url = postgres.new_database()
    postgres.run(
        "CREATE ROLE owner LOGIN; CREATE ROLE guest LOGIN; CREATE SCHEMA nilas AUTHORIZATION owner", url
    )
    owner = cli.init_in(url.replace("postgres@", "owner@"), "storage")
    fill(owner)
    postgres.run(
        "GRANT USAGE ON SCHEMA nilas TO guest; GRANT SELECT ON ALL TABLES IN SCHEMA nilas TO guest", url
    )
    guest = replace(owner, database=url.replace("postgres@", "guest@"))
    assert ids(guest) == [1, 3]
    assert guest.json("fsck")["ok"]
    guest("backup", "backup")
    assert "may only read" in guest.fails("load", "db.t", "rows.csv")

    postgres.run("GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA nilas TO guest", url)
    guest.load("db.t", "id\n4\n")
    guest("maintain", "--keep", "0", "--grace", "0")
    assert guest.json("erase", "db.t", "--where", "id = 1", "--dry-run")["stored_rows"]
    assert "nothing was erased" in guest.fails("erase", "db.t", "--where", "id = 1")
    assert ids(guest) == [1, 3, 4]
    owner("erase", "db.t", "--where", "id = 1")
    assert ids(guest) == [3, 4]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server that takes `ada` only with her password, by TLS or its socket; and its certificate."""
    cert, key = make_certificate(tmp_path_factory.mktemp("tls"))
    with Postgres() as server:
        server.run(f"CREATE ROLE ada LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
        rules = "host all postgres 127.0.0.1/32 trust\nhostssl all ada 127.0.0.1/32 scram-sha-256\nlocal all ada scram-sha-256\n"
        server.settings = {
            "ssl": "on",
            "ssl_cert_file": server.own_file("cert", cert.read_text()),
            "ssl_key_file": server.own_file("key", key.read_text()),
            "hba_file": server.own_file("rules", rules),
            "unix_socket_directories": server.folder,
        }
        server.crash()
        server.start()
        yield server, cert


def test_tls_and_sockets_work_and_the_password_is_shown_nowhere(cli, guarded):
    server, cert = guarded
    name = server.new_database().rpartition("/")[2]
    password = quote(PASSWORD, safe="")
    shown = f"postgresql://ada@127.0.0.1:{server.port}/{name}"
    url = f"{shown.replace('ada', f'ada:{password}')}?sslmode=verify-full&sslrootcert={cert}"
    made = cli.json("init", url, "--storage", "storage")
    assert made["warehouse"] == shown
    nilas = replace(cli, database=url)
    fill(nilas)
    said = [json.dumps(made), nilas("run", "--", "nilas", "load", "db.t", "rows.csv").stderr]
    socket = f"postgres:///{name}?host={server.folder}&port={server.port}&user=ada&password={password}"
    assert ids(replace(cli, database=socket)) == [1, 3, 3]
    assert ids(replace(cli, database=shown, extra_env={"PGPASSWORD": PASSWORD})) == [1, 3, 3]

    other, _ = make_certificate(cli.cwd)
    for wrong, cause in [
        (url.replace(str(cert), str(other)), "certificate verify failed"),
        (url.replace("verify-full", "disable"), "no pg_hba.conf entry"),
        (url.replace("secret", "secret2"), "password authentication failed"),
        (url.replace(name, "postgres"), "not a warehouse"),
        (url.replace(password, PASSWORD), "malformed"),
        (url.replace(password, "hunter@secret"), "malformed"),
        (url.replace(password, "12/hunter-secret"), "malformed"),
        (url.replace(password, "hunter%secret"), "malformed"),
        (f"{url}&hunter=secret", "malformed"),
        (url.replace("postgresql:", "postgresql+psycopg:"), "a warehouse is"),
        (f"host=127.0.0.1 port={server.port} dbname={name} password=hunter", "by a URL"),
        (f"jdbc:{shown}?password=hunter", "by a URL"),
    ]:
        said.append(cli.fails("-w", wrong, "log"))
        assert cause in said[-1]
    for words in (
        ["init", url, "--storage", "other"],
        ["init", url, "--recover", "storage"],
        ["init", url.replace("postgresql:", "pg:")],
        ["init", "user=ada password=hunter"],
        ["init", "other", "--storage", url],
        ["init", "other", "--from", url],
        ["init", url, "--take-over"],
        ["backup", url],
        ["connect", "spark"],
        ["erase", "db.t", "--where", "id = 1"],
        [
            "archive",
            "compress",
            "-i",
            "rows.csv",
            "-o",
            "a",
            "--meta-format",
            "iceberg",
            "-w",
            socket.replace(name, "postgres"),
        ],
    ):
        done = nilas(*words, code=None)
        said += [done.stdout, done.stderr]
    said += [path.read_text("latin-1") for path in cli.cwd.rglob("*") if path.is_file()]
    assert not [text for text in said if "hunter" in text or "secret" in text]


def test_all_works_through_transaction_pooling(cli, postgres):
    postgres.run_alone("CREATE DATABASE pooled")
    direct = postgres.url("pooled")
    # A database whose defaults would break what relied on them.
    postgres.run("ALTER DATABASE pooled SET default_transaction_isolation = serializable")
    with postgres.pooler(connections=3) as port:
        nilas = cli.init_in(direct.replace(f":{postgres.port}/", f":{port}/"), "storage")
        fill(nilas)
        jobs = [("load", "db.t", nilas.file(f"{n}.csv", f"id\n{n}\n")) for n in range(10, 26)]
        jobs[4:4] = [("maintain", "--keep", "0", "--grace", "0")] * 2
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda words: nilas(*words), jobs))
        nilas("erase", "db.t", "--where", "id = 1")
        assert ids(nilas) == [3, *range(10, 26)]
        assert nilas.json("fsck")["ok"]
    assert postgres.run("SELECT count(*) FROM nilas.leases", direct) == "0\n"


def test_no_machines_clock_decides_an_age(nilas):
    fill(nilas)
    nilas("delete", "db.t", "--where", "id = 3")
    older = nilas.json("log")[0]["commit"]
    nilas.load("db.t", "id\n3\n")
    nilas("branch", "short", "--max-age", "1d")
    orphan = nilas.file("storage/tables/new/data/file.parquet", "")
    ahead = off_by(nilas, YEAR)
    snapshots = nilas.json("table", "show", "db.t")["snapshots"]
    ahead("gc")
    ahead("table", "expire", "db.t", "--older-than", "1d")
    assert nilas.json("table", "show", "db.t")["snapshots"] == snapshots
    ahead("maintain")
    assert orphan.exists()
    assert ids(nilas.at("short")) == [1, 3]
    assert ids(nilas.at(older)) == [1]
    ahead.load("db.new", "id\n1\n")
    assert datetime.fromisoformat(nilas.json("log")[0]["timestamp"]) < datetime.now(UTC) + timedelta(days=1)


def test_erasure_reaches_the_databases_files(nilas, postgres, sql):
    nilas.load("db.t", "id,name\n1,Zebulon Quax\n2,Ann\n", "-m", "Add Zebulon Quax")
    nilas.load("db.t", "id,name\n3,Bob\n")
    sql("ANALYZE")
    folder = (
        postgres.folder / "data/base" / sql("SELECT oid FROM pg_database WHERE datname = current_database()")
    )

    def is_held():
        sql("CHECKPOINT")
        return any(b"Zebulon" in path.read_bytes() for path in folder.iterdir())

    assert is_held()
    assert "write-ahead log" in json.dumps(nilas.json("erase", "db.t", "--where", "name = 'Zebulon Quax'"))
    assert not is_held()
    assert ids(nilas) == [2, 3]
    assert nilas.json("fsck")["ok"]


def test_damage_is_named(nilas, sql):
    fill(nilas)
    sql("UPDATE nilas.records SET value = value || 'x' WHERE get_byte(key, 0) = ascii('n')")
    assert "does not match its hash" in nilas.fails("scan", "db.t")
    assert "does not match its hash" in nilas.fails("gc", "--keep", "0", "--grace", "0")


FORKS = """
import os, sys, nilas, pyarrow
lake = nilas.open()
lake.load("db.t", pyarrow.table({"id": [0]}))
children = []
for number in range(1, 5):
    if not (child := os.fork()):
        lake.load("db.t", pyarrow.table({"id": [number]}))
        os._exit(0)
    children.append(child)
    lake.load("db.t", pyarrow.table({"id": [number + 10]}))
sys.exit(any(os.waitpid(child, 0)[1] for child in children))
"""


def test_a_handle_works_on_both_sides_of_a_fork(nilas, sql):
    env = {**nilas.env, "PYTHONPATH": os.fspath(BUILD / "python")}
    subprocess.run([sys.executable, "-c", FORKS], env=env, check=True)
    assert ids(nilas) == [0, 1, 2, 3, 4, 11, 12, 13, 14]
    assert sql("SELECT count(*) FROM nilas.leases") == "0"


def test_the_docs_commands_run(cli, postgres):
    script = "".join(block.code for block in blocks_for("postgres", "postgres.md"))
    for name in ("lake", "other"):
        script = script.replace(f"postgresql://nilas@db.example.com/{name}", postgres.new_database())
    subprocess.run(["sh", "-ec", script.replace("/mnt/", "")], cwd=cli.cwd, env=cli.env, check=True)
    assert cli.rows("shop.orders", "-w", "local") == [{"id": 1, "item": "tea"}]
