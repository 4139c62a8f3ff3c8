"""A private FalkorDB on loopback and a unix socket."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.paths import TOOLS
from support.processes import die_with_parent, free_port, stop, wait_until

SERVER = TOOLS / "bin" / "valkey-server"
MODULE = TOOLS / "falkordb" / "falkordb.so"


class FalkorDB:
    """Saves only when told to, so a restart goes back to the last SAVE. `options` go to the server."""

    def __init__(self, *options: object, password: str | None = None) -> None:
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
            [SERVER, *words, "--save", "", "--logfile", "log", *self.options, "--loadmodule", MODULE],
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

    def restart(self) -> None:
        self.stop()
        self.start()

    def query(self, graph: str, cypher: str) -> list[list[Any]]:
        """The rows of a query, as Python values of their own types."""
        from falkordb import Graph

        return list(Graph(self.client, graph).query(cypher).result_set or [])

    def __enter__(self) -> "FalkorDB":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)
