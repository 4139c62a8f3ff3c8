"""A private FalkorDB on loopback and a unix socket. With NILAS_FALKORDB=newest it is 4.22, and else 4.16."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.paths import TOOLS
from support.processes import die_with_parent, free_port, stop, wait_until

SERVER = TOOLS / "bin" / "valkey-server"
MODULE = TOOLS / "falkordb" / "falkordb.so"
if os.environ.get("NILAS_FALKORDB") == "newest":
    SERVER = TOOLS / "bin" / "redis-server"
    MODULE = TOOLS / "falkordb_newest" / "redislite" / "bin" / "falkordb.so"
# What FalkorDB's Docker image starts the module with.
IMAGE_ROWS = 10000
IMAGE_SETTINGS = f"MAX_QUEUED_QUERIES 25 TIMEOUT 1000 RESULTSET_SIZE {IMAGE_ROWS}"


class FalkorDB:
    """Saves only when told to, so a restart goes back to the last SAVE. `options` go to the server, and
    `settings` to the module."""

    def __init__(self, *options: object, password: str | None = None, settings: str = IMAGE_SETTINGS) -> None:
        self.module = [str(MODULE), *settings.split()]
        self.folder = Path(tempfile.mkdtemp(prefix="falkordb-"))  # A socket's path must be short.
        self.socket = self.folder / "socket"
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.unix_url = f"unix://{self.socket}"
        self.options = [*map(str, options), *(["--requirepass", password] if password else [])]
        self.client: Any = redis.Redis(
            unix_socket_path=str(self.socket),
            password=password,
            decode_responses=True,
            protocol=2,
            socket_timeout=600,
            retry=Retry(NoBackoff(), 1),
        )
        self.start()

    def start(self) -> None:
        settings = {"port": self.port, "bind": "127.0.0.1", "unixsocket": self.socket, "dir": self.folder}
        words = [word for key, value in settings.items() for word in (f"--{key}", str(value))]
        self.process = subprocess.Popen(
            [SERVER, *words, "--save", "", "--logfile", "log", *self.options, "--loadmodule", *self.module],
            preexec_fn=die_with_parent,
        )
        wait_until(self._answers, "FalkorDB")

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"FalkorDB stopped:\n{(self.folder / 'log').read_text()}")
        try:
            return bool(self.client.ping())
        except redis.ConnectionError:
            return False

    def stop(self) -> None:
        stop(self.process)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def crash_report(self) -> str:
        """Empty unless it has crashed."""
        log = self.folder / "log"
        return log.read_text(errors="replace").partition("BUG REPORT START")[2][:8000] if log.exists() else ""

    def restart(self) -> None:
        self.stop()
        self.start()

    def query(self, graph: str, cypher: str) -> list[list[Any]]:
        """The rows of a query, as Python values of their own types. The server's limits do not bind it."""
        from falkordb import Graph

        rows = list(Graph(self.client, graph).query(cypher, timeout=0).result_set or [])
        if len(rows) != IMAGE_ROWS or "RESULTSET_SIZE" not in self.module:
            return rows
        self.client.execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", -1)
        rows = list(Graph(self.client, graph).ro_query(cypher, timeout=0).result_set)
        self.client.execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", IMAGE_ROWS)
        return rows

    def constrain(self, graph: str, entity: str, label: str, *properties: str, kind: str = "UNIQUE") -> None:
        """Adds a constraint, with the indexes that it needs, and waits for it."""
        pattern = f"(n:{label})" if entity == "NODE" else f"()-[n:{label}]-()"
        for name in properties:
            with contextlib.suppress(redis.ResponseError):  # It may be indexed already.
                self.query(graph, f"CREATE INDEX FOR {pattern} ON (n.{name})")
        for listed in ("indexes", "constraints"):
            if listed == "constraints":
                words = ["CREATE", graph, kind, entity, label, "PROPERTIES", len(properties), *properties]
                self.client.execute_command("GRAPH.CONSTRAINT", *words)
            unready = f"CALL db.{listed}() YIELD status WHERE status <> 'OPERATIONAL' RETURN 1"
            wait_until(lambda unready=unready: not self.query(graph, unready), listed)  # type: ignore[misc]

    def __enter__(self) -> "FalkorDB":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)
