"""watch, passwords, ACL users, TLS, and the demo."""

import json
import signal
import subprocess

import pytest

from support.paths import ROOT, TOOLS
from support.processes import free_port, stop
from support.syncing import Syncing


@pytest.fixture
def graph(nilas, falkordb):
    return Syncing(nilas, falkordb)


def test_watch_follows_commits_outlives_failures_and_stops_cleanly(graph, nilas):
    watcher = nilas.start("graph", "watch", graph.social().path, "--interval", "10ms", "--json")

    def next_round():
        result = json.loads(watcher.stdout.readline())
        return result["mode"], result["vertices"]

    try:
        assert next_round() == ("full", 3)
        nilas.load("db.people", "id,name\n4,Di\n")
        assert next_round() == ("delta", 1)
        nilas.load("db.people", "id,name\n,Nobody\n")
        assert "is null" in watcher.stderr.readline()
        nilas.load("db.people", "id,name\n5,Ed\n", "--mode", "overwrite")
        assert next_round() == ("delta", 1)
        graph.server.restart()
        assert next_round() == ("full", 1)
        assert graph.names() == {1: None, 2: None, 3: None, 5: "Ed"}
        watcher.send_signal(signal.SIGTERM)
        assert watcher.wait(30) == 0
        assert "will be tried again" in watcher.stderr.read()
    finally:
        stop(watcher)


def test_watch_gives_up_on_what_waiting_cannot_cure(graph, nilas):
    graph.social().sync("full")
    nilas("branch", "trial")
    assert "bound to the branch" in graph("watch", "--ref", "trial", code=3).stderr
    nilas("table", "alter", "db.people", "--rename", "id:key")
    assert "'id'" in graph("watch", code=1).stderr


def test_an_unreachable_server_is_named_without_its_password(graph):
    graph.social().server.stop()
    address = f"127.0.0.1:{graph.server.port}"
    message = graph("sync", "--url", f"redis://me:hunter@2/x?y@{address}", code=1).stderr
    assert f"cannot connect to FalkorDB at redis://{address}" in message
    assert "refused" in message
    assert "hunter" not in message


@pytest.fixture(scope="module")
def guarded(start_falkordb, tmp_path_factory):
    """A server with a password, that also speaks TLS with a certificate for localhost."""
    folder = tmp_path_factory.mktemp("tls")
    certificate, key, port = folder / "cert.pem", folder / "key.pem", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = ["-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(
        [*request.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    with start_falkordb(*tls, "--tls-ca-cert-file", certificate, password="s3cr/et") as server:
        yield server, port, certificate, key


def test_passwords_and_acl_users_work_and_stay_secret(nilas, guarded):
    server = guarded[0]
    server.client.flushall()
    rights = [
        "~g",
        "~nilas:{g}:*",
        "+@read",
        "+@write",
        "+eval",
        "+ping",
        "+graph.query",
        "+graph.ro_query",
        "+graph.bulk",
    ]
    server.client.execute_command("ACL", "SETUSER", "loader", "on", ">l0ader", *rights)
    graph = Syncing(nilas, server).social()
    graph.path.write_text(graph.path.read_text().replace("redis://", "redis://${LOGIN}@"))
    said = [graph("sync", "--url", server.url, code=1)]
    assert "needs authentication" in said[0].stderr
    for command in ("sync", "watch"):
        said.append(graph(command, env={"LOGIN": ":wr0ng"}, code=1))
        assert "refused authentication" in said[-1].stderr
    said.append(graph("sync", "--graph", "other", env={"LOGIN": "loader:l0ader"}, code=1))
    assert "denies this user" in said[-1].stderr
    for number, login in enumerate(["loader:l0ader", ":s3cr%2Fet", "loader:l0ader"]):
        nilas.load("db.people", f"id,name\n1,v{number}\n")
        said += [graph(command, "--json", env={"LOGIN": login}) for command in ("sync", "status", "verify")]
        assert graph.names()[1] == f"v{number}"
    everything = "".join(result.stdout + result.stderr for result in said) + server.client.get(
        "nilas:{g}:ledger"
    )
    assert not any(secret in everything for secret in ("s3cr", "l0ader", "wr0ng"))


def test_tls_checks_the_server_and_shows_a_client_certificate(nilas, guarded):
    server, port, certificate, key = guarded
    server.client.flushall()
    graph = Syncing(nilas, server).social()
    nilas.load("db.people", "id,name\n" + "".join(f"{i},{'x' * 100}\n" for i in range(4, 5000)))
    url = f"rediss://:s3cr%2Fet@localhost:{port}"
    trusting = f"{url}?ssl_ca_certs={certificate}"
    complete = f"{trusting}&ssl_certfile={certificate}&ssl_keyfile={key}"
    assert "not trusted" in graph.refused("--url", url)
    assert "mismatch" in graph.refused("--url", complete.replace("localhost", "127.0.0.1"))
    assert "cannot use absent.pem" in graph.refused("--url", f"{url}?ssl_ca_certs=absent.pem")
    assert f"localhost:{port}" in graph.refused("--url", trusting)
    graph.sync("full", "--url", complete, vertices=4999)
    assert graph.json("verify", "--url", complete)["equal"]


@pytest.mark.parametrize("own_server", [False, True])
def test_the_demo(cli, falkordb, own_server):
    env = {**cli.env, "NILAS_TOOLS": str(TOOLS), "FALKORDB_URL": falkordb.url if own_server else ""}
    done = subprocess.run(
        [ROOT / "examples" / "demo.sh"], env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    for line in ("nilas_demo: full load", "nilas_demo: delta", "equals its tables", "libc"):
        assert line in done.stdout
    assert not [key for key in falkordb.client.scan_iter() if not key.startswith("telemetry")]
