"""The REST catalog on PostgreSQL, beside Iceberg's Java server on the same one. The requests are those of `rest`."""

import contextlib
import subprocess
from pathlib import Path

from bench_rest import CLIENTS, JAVA, WARM_UP_ROUNDS, best, note_figures, play_round, serve, start_java
from harness import Bench, nilas
from support.cli import Nilas
from support.paths import NILAS, ROOT, TOOLS
from support.postgres import USER, Postgres
from support.processes import free_port
from support.server import Server, set_properties, table_path
from support.wire import Wire

REQUESTS = 500
EXTRA_ROUNDS = 4
"""Java goes on gaining speed after the usual warm-up."""


def _round_trips(postgres: Postgres, folder: Path) -> tuple[float, float]:
    """Of a commit and of a load, for one client: the median, since a lease is taken and renewed now and then."""
    with Wire(postgres.new_database()) as wire, Server(Nilas(folder).init_in(wire.url, "storage")) as server:
        server.create_table("t")
        medians = []
        for method in ("POST", "GET"):
            counts = []
            for number in range(REQUESTS):
                wire.seen.clear()
                server.request(
                    method, table_path("t"), set_properties(n=str(number)) if method == "POST" else None
                )
                counts.append(len(wire.seen))
            medians.append(sorted(counts)[REQUESTS // 2])
    return medians[0], medians[1]


def run(bench: Bench) -> None:
    subprocess.run([ROOT / "scripts/packages.sh", "postgres"], check=True)
    subprocess.run([ROOT / "scripts/tools.sh", "kit", "debezium"], check=True)
    driver = next((TOOLS / "jars/debezium").glob("postgresql-*.jar"))
    with (
        Postgres(fsync="on", wal_level="replica", deadlock_timeout="1s") as postgres,
        contextlib.ExitStack() as stack,
    ):
        commit_trips, load_trips = _round_trips(postgres, bench.folder("trips"))
        folder, port, url = bench.folder("nilas"), free_port(), postgres.new_database()
        nilas("init", url, "--storage", folder / "storage")
        jdbc = f"jdbc:{url.replace(f'{USER}@', '')}"
        settings = {"CATALOG_URI": jdbc, "CATALOG_JDBC_USER": USER, "CATALOG_CLIENTS": "8"}
        servers = {
            "nilas": stack.enter_context(
                serve([NILAS, "serve", "-w", url, "--listen", f"127.0.0.1:{port}"], port, folder, {})
            ),
            JAVA: stack.enter_context(start_java(bench.folder("java"), settings, driver)),
        }
        for number in range(WARM_UP_ROUNDS + EXTRA_ROUNDS + bench.rounds):
            for server in servers.values():
                play_round(bench, server, f"round{number}")

    bench.heading(f"REST catalog on PostgreSQL, {CLIENTS} clients; each server has up to 8 connections")
    note_figures(bench, servers)
    bench.note("Only nilas syncs its metadata files, and writes a journal.")
    ratio = best(servers["nilas"].commits).per_second / best(servers[JAVA].commits).per_second
    bench.target("commits over Java's", ratio, at_least=2)
    bench.target("round trips for a commit", commit_trips, at_most=3, unit="")
    bench.target("round trips for a cached load", load_trips, at_most=1, unit="")
