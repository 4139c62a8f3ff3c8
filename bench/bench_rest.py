"""The REST catalog beside Apache Iceberg's Java server and Nessie.

Each client has a table. It commits snapshots that name no real files, since no server reads them, and then
loads the table. Every server gets the same requests, first on other tables, so that a JVM has compiled its code.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import requests

from harness import MIB, Bench, duration, measure, nilas
from support import nessie
from support.paths import NILAS, ROOT, TOOLS, built
from support.processes import free_port, stop
from support.s3 import S3, WEED
from support.server import SCHEMA

CLIENTS = 64
COMMITS_EACH = 20
LOADS_EACH = 200
WARM_UP_ROUNDS = 3
TABLE: dict[str, Any] = {
    "schema": {**SCHEMA, "schema-id": 0},
    "partition-spec": {"spec-id": 0, "fields": []},
    "write-order": {"order-id": 0, "fields": []},
    "stage-create": False,
}
JAVA = "Iceberg's Java server"


@dataclass
class Rate:
    per_second: float = 0
    p99_seconds: float = 0


@dataclass
class Running:
    port: int
    pid: int
    ready_seconds: float
    base: str
    """What comes before /v1 in its paths."""
    load_requests: Sequence[str] = ()
    loads: list[Rate] = field(default_factory=list)
    commits: list[Rate] = field(default_factory=list)

    writers: Sequence[str] = ("",) * CLIENTS
    readers: Sequence[str] = ("",) * CLIENTS
    """Each client's token, or none."""

    peak_bytes: int = 0
    """Resident, with the pages of mapped files, such as the catalog's."""
    private_bytes: int = 0
    """Without them: the most seen after any phase."""

    def note_memory(self) -> None:
        sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text()))
        self.peak_bytes = int(sizes["VmHWM"]) * 1024
        self.private_bytes = max(self.private_bytes, int(sizes["RssAnon"]) * 1024)


def _answers(port: int, path: str) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return connection.recv(12) == b"HTTP/1.1 200"
    return False


@contextlib.contextmanager
def serve(
    command: Sequence[object],
    port: int,
    folder: Path,
    env: Mapping[str, str],
    base: str = "",
    ready_path: str = "/v1/config",
) -> Iterator[Running]:
    with (folder / "log").open("w") as log:
        words = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        start = time.perf_counter()
        process = subprocess.Popen(words, env={**os.environ, **env}, cwd=folder, stdout=log, stderr=log)
    try:
        while not _answers(port, base + ready_path):
            if process.poll() is not None or time.perf_counter() - start > 120:
                raise RuntimeError(f"{command[0]} did not start:\n{(folder / 'log').read_text()[-3000:]}")
            time.sleep(0.0005)
        yield Running(port, process.pid, time.perf_counter() - start, base)
    finally:
        stop(process)


def start_nilas(folder: Path) -> contextlib.AbstractContextManager[Running]:
    port = free_port()
    nilas("init", folder / "warehouse")
    return serve([NILAS, "serve", "-w", "warehouse", "--listen", f"127.0.0.1:{port}"], port, folder, {})


def start_java(
    folder: Path, settings: Mapping[str, str] | None = None, *jars: Path
) -> contextlib.AbstractContextManager[Running]:
    """By default on SQLite, as its image runs. It writes plain files, since Hadoop's would fork for each."""
    port = free_port()
    env = {
        "CATALOG_REST_PORT": str(port),
        "CATALOG_URI": f"jdbc:sqlite:{folder}/catalog.db?journal_mode=WAL&busy_timeout=60000",
        "CATALOG_WAREHOUSE": str(folder / "warehouse"),
        "CATALOG_IO__IMPL": "org.apache.iceberg.TestTables$LocalFileIO",
        **(settings or {}),
    }
    return serve(
        [
            "java",
            "-cp",
            ":".join([f"{TOOLS}/jars/kit/*", *map(str, jars)]),
            "org.apache.iceberg.rest.RESTCatalogServer",
        ],
        port,
        folder,
        env,
    )


@contextlib.contextmanager
def _nessie(folder: Path) -> Iterator[Running]:
    """It takes only object storage, so its files go to SeaweedFS. Its own store is in memory."""
    port = free_port()
    with S3() as s3:
        with serve(
            [nessie.java_21(), *nessie.arguments(s3, port)], port, folder, s3.env, nessie.BASE_PATH
        ) as server:
            yield server


def _http(token: str, method: str, path: str, body: Any = None) -> str:
    text = json.dumps(body) if body else ""
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    headers += f"\r\nAuthorization: Bearer {token}" if token else ""
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{text}\0"


def _append(table: Mapping[str, Any], number: int) -> dict[str, Any]:
    parent = number - 1 or None
    snapshot = {
        "snapshot-id": number,
        **({"parent-snapshot-id": parent} if parent else {}),
        "sequence-number": number,
        "timestamp-ms": int(time.time() * 1000) + 30_000 + number,
        "manifest-list": f"{table['location']}/metadata/snap-{number}.avro",
        "summary": {"operation": "append", "added-records": "1", "total-records": str(number)},
        "schema-id": 0,
    }
    return {
        "requirements": [
            {"type": "assert-table-uuid", "uuid": table["table-uuid"]},
            {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent},
        ],
        "updates": [
            {"action": "add-snapshot", "snapshot": snapshot},
            {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": number},
        ],
    }


def _replay(server: Running, folder: Path, scripts: Sequence[str], repeat: int) -> Rate:
    files = [folder / f"client-{index}" for index in range(len(scripts))]
    for file, script in zip(files, scripts):
        file.write_bytes(script.encode())
    sample = measure(built("http_replay"), server.port, repeat, *files)
    replies, seconds, p99 = map(float, sample.stdout.split())
    server.note_memory()
    return Rate(replies / seconds, p99)


def play_round(bench: Bench, server: Running, namespace: str) -> None:
    origin = f"http://127.0.0.1:{server.port}"
    headers = {"Authorization": f"Bearer {server.writers[0]}"} if server.writers[0] else {}
    config = requests.get(f"{origin}{server.base}/v1/config", headers=headers).json()
    prefix = {**config["defaults"], **config["overrides"]}.get("prefix")
    namespaces = "/".join(filter(None, [f"{server.base}/v1", prefix, "namespaces"]))
    requests.post(origin + namespaces, json={"namespace": [namespace]}, headers=headers).raise_for_status()
    commits, loads = [], []
    for client in range(CLIENTS):
        tables = f"{namespaces}/{namespace}/tables"
        created = requests.post(origin + tables, json={"name": f"t{client}", **TABLE}, headers=headers)
        if not created.ok:
            raise RuntimeError(f"could not create a table at {origin}: {created.text}")
        bodies = (
            _append(created.json()["metadata"], number + 1) for number in range(bench.scaled(COMMITS_EACH))
        )
        commits.append(
            "".join(_http(server.writers[client], "POST", f"{tables}/t{client}", body) for body in bodies)
        )
        loads.append(_http(server.readers[client], "GET", f"{tables}/t{client}"))
    folder = bench.folder("requests")
    os.sync()
    server.commits.append(_replay(server, folder, commits, 1))
    server.load_requests = loads
    play_loads(bench, server)


def play_loads(bench: Bench, server: Running) -> None:
    """Of the last round's tables."""
    server.loads.append(
        _replay(server, bench.folder("requests"), server.load_requests, bench.scaled(LOADS_EACH))
    )


def best(rates: Sequence[Rate]) -> Rate:
    return max(rates[WARM_UP_ROUNDS:], key=lambda rate: rate.per_second)


def note_figures(bench: Bench, servers: Mapping[str, Running]) -> None:
    bench.note(
        f"{'':<24}{'loads/s':>9}{'p99':>11}{'commits/s':>11}{'p99':>11}{'resident':>11}{'private':>11}{'ready':>11}"
    )
    for name, server in servers.items():
        loads, commits = best(server.loads), best(server.commits)
        bench.note(
            f"{name:<24}{loads.per_second:9.0f}{duration(loads.p99_seconds):>11}{commits.per_second:11.0f}"
            f"{duration(commits.p99_seconds):>11}{server.peak_bytes / MIB:7.0f} MiB{server.private_bytes / MIB:7.0f} MiB{duration(server.ready_seconds):>11}"
        )


def run(bench: Bench) -> None:
    subprocess.run([ROOT / "scripts/tools.sh", "kit", "nessie", "seaweedfs"], check=True)
    starters: dict[str, Callable[[Path], contextlib.AbstractContextManager[Running]]] = {
        "nilas": start_nilas,
        JAVA: start_java,
    }
    if nessie.java_21() and WEED.exists():
        starters["Nessie, on S3"] = _nessie
    else:
        bench.note("Nessie is left out: it needs SeaweedFS, and Java 21 or later in /usr/lib/jvm.")
    with contextlib.ExitStack() as stack:
        servers = {
            name: stack.enter_context(start(bench.folder(f"server-{index}")))
            for index, (name, start) in enumerate(starters.items())
        }
        for number in range(WARM_UP_ROUNDS + bench.rounds):
            for server in servers.values():
                play_round(bench, server, f"round{number}")

    bench.heading(f"REST catalog, {CLIENTS} clients; tables of {bench.scaled(COMMITS_EACH)} snapshots")
    note_figures(bench, servers)
    bench.note("Only nilas syncs its metadata files.")
    ours, java = servers["nilas"], servers[JAVA]
    bench.target("loads over Java's", best(ours.loads).per_second / best(java.loads).per_second, at_least=10)
    bench.target(
        "commits over Java's", best(ours.commits).per_second / best(java.commits).per_second, at_least=3
    )
    bench.target("Java's resident memory over ours", java.peak_bytes / ours.peak_bytes, at_least=20)
    bench.note(f"       Java's private memory over ours: {java.private_bytes / ours.private_bytes:.2f}x")
    bench.target("Java's time to be ready over ours", java.ready_seconds / ours.ready_seconds, at_least=100)
