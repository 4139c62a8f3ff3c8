"""How long the binary takes to start."""

import os

from harness import Bench
from support.paths import NILAS


def _spawn(*command: str) -> None:
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status = os.waitpid(os.posix_spawn(command[0], command, {}, file_actions=quiet), 0)
    if status != 0:
        raise RuntimeError(f"{command[0]} failed")


def run(bench: Bench) -> None:
    best = bench.race(
        "Starting a process",
        {
            "nilas --version": lambda: _spawn(str(NILAS), "--version"),
            "/bin/true": lambda: _spawn("/bin/true"),
        },
        rounds=100,
    )
    bench.target(
        "start-up over /bin/true", best["nilas --version"].seconds / best["/bin/true"].seconds, at_most=8
    )
