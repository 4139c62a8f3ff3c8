"""Several servers on one catalog."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import pytest
import requests

from support.postgres import Postgres
from support.processes import stop, wait_until
from support.relay import Relay
from support.remote import through
from support.server import Server, set_properties, table_path
from support.wire import Wire

CLIENTS = 64
TABLES = 16


def properties(server, table="t"):
    return server.get(table_path(table))["metadata"]["properties"]


@pytest.fixture
def pair(nilas):
    with Server(nilas) as first, Server(nilas) as second:
        first.create_table("t")
        yield first, second


def test_a_commit_through_one_server_is_seen_by_the_next_request_to_another(pair):
    for number, (one, other) in enumerate([pair, pair[::-1]] * 2):
        one.create_table(f"t{number}")
        other.request("HEAD", table_path(f"t{number}"))
        # It may not know the table yet, and may believe that the property has that value.
        one.create_table(f"u{number}")
        other.post(table_path(f"u{number}"), set_properties(n="0"))
        one.post(table_path("t"), set_properties(n="1"))
        other.post(table_path("t"), set_properties(n="0"))
        assert properties(one)["n"] == "0"
        schema = {
            "type": "struct",
            "fields": [{"id": 1, "name": f"c{number}", "type": "long", "required": False}],
        }
        for server, wanted, code in [(one, number, 200), (other, number, 409), (other, number + 1, 200)]:
            body = {
                "requirements": [{"type": "assert-current-schema-id", "current-schema-id": wanted}],
                "updates": [
                    {"action": "add-schema", "schema": schema},
                    {"action": "set-current-schema", "schema-id": -1},
                ],
            }
            server.request("POST", table_path("t"), body, code)


def test_a_commit_takes_three_round_trips_and_a_load_one(nilas, open_transaction):
    with Wire(nilas.database) as wire, Server(replace(nilas, database=wire.url)) as server:
        server.create_table("other")
        # So that the lease which commits share does not end between them.
        open_transaction(through(nilas, server.url))
        server.post(table_path("other"), set_properties(n="first"))

        def trips(method, body=None):
            wire.seen.clear()
            server.request(method, table_path("other"), body)
            return sum(b"tend_leases" not in request for request in wire.seen)

        # After a pause of seconds a server would ask for news once more.
        assert min(trips("POST", set_properties(n=str(number))) for number in range(5)) == 3
        assert min(trips("GET") for _ in range(5)) == 1


def test_a_server_follows_when_old_writes_are_dropped_and_when_the_database_goes_back(nilas, sql, pair):
    server, other = pair
    for number in range(3):
        other.post(table_path("t"), set_properties(n=str(number)))
    sql("UPDATE nilas.writes SET at = at - interval '2 h'")
    other.post(table_path("t"), set_properties(n="new"))
    assert sql("SELECT count(*), (SELECT count(DISTINCT died) FROM nilas.former) FROM nilas.writes") == "2|1"
    assert properties(server)["n"] == "new"

    tables = ["head", "records", "former", "writes"]
    sql("".join(f"CREATE TABLE {name} AS TABLE nilas.{name};" for name in tables))
    for number in range(2):
        server.post(table_path("t"), set_properties(n=f"lost {number}"))
    sql("".join(f"DELETE FROM nilas.{name}; INSERT INTO nilas.{name} TABLE {name};" for name in tables))
    assert properties(server)["n"] == "new"
    assert "has commits that the catalog" in nilas.fails("branch", "dev")

    sql("DROP SCHEMA nilas CASCADE")
    nilas("init", nilas.database, "--recover", nilas.warehouse)
    assert "replaced while in use" in server.session.get(server.url + table_path("t")).text
    with Server(nilas) as restarted:
        assert properties(restarted)["n"] == "lost 1"


@pytest.mark.parametrize("by", ["the database", "a server"])
def test_a_follower_hears_of_anothers_commit(nilas, server, by):
    nilas.load("db.t", "id\n0\n")
    runner = through(nilas, server.url) if by == "a server" else nilas
    follower = runner.start("changes", "db.t", "--cursor", "cursor", "--follow", "--format", "jsonl")
    try:
        for number in range(3):
            assert json.loads(follower.stdout.readline())["id"] == number
            nilas.load("db.t", f"id\n{number + 1}\n")
    finally:
        stop(follower)


@contextmanager
def watching(nilas):
    """Keeps a request waiting at a server for main to move. Gives a function that commits, and sees it answered."""
    with Server(nilas) as server, ThreadPoolExecutor(1) as pool:
        seen = nilas.json("log")[0]["commit"]
        waiting = pool.submit(requests.get, f"{server.url}/api/v1/revision?seen={seen}&wait_ms=25000")

        def commit():
            made = nilas.load("db.t", "id\n1\n")["commit"]
            assert waiting.result().json()["commit"] == made

        yield commit


def test_a_watcher_listens_but_not_behind_a_pooler(cli):
    with Postgres(log_statement="all") as postgres:

        def count(words):
            return (postgres.folder / "log").read_text(errors="replace").count(words)

        nilas = cli.init_in(postgres.new_database(), "storage")
        with watching(nilas) as commit:
            wait_until(lambda: count("LISTEN nilas") == 1, "a listener")
            # Unprompted, it would ask once in five seconds.
            wanted = count("nilas.news(") + 10
            notify = partial(postgres.run, "NOTIFY nilas", nilas.database)
            wait_until(lambda: notify() or count("nilas.news(") >= wanted, "questions", 15)

            postgres.crash()
            postgres.start()
            wait_until(lambda: count("LISTEN nilas") == 2, "another listener")
            notices = count("NOTIFY nilas")
            commit()
            assert count("NOTIFY nilas") == notices + 1

        with postgres.pooler(connections=3) as port:
            pooled = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
            with watching(cli.init_in(pooled, "pooled")) as commit:
                wanted = count("nilas.news(") + 10
                wait_until(lambda: count("nilas.news(") >= wanted, "polls", 15)
                commit()
        assert count("LISTEN nilas") == 2


def test_a_server_answers_while_its_database_is_away(cli):
    with Postgres() as postgres, Server(cli.init_in(postgres.new_database(), "storage")) as server:
        server.create_table("t")
        postgres.crash()
        with ThreadPoolExecutor(16) as pool:
            loads = [pool.submit(requests.get, server.url + table_path("t")) for _ in range(16)]
            for _ in range(16):
                assert requests.get(f"{server.url}/health").status_code == 500
            assert not any(load.done() for load in loads)
            postgres.start()
            assert {load.result().status_code for load in loads} == {200}
        assert server.get("/health") == {"status": "ok"}


@pytest.mark.parametrize("first_server", ["got it", "did not"])
def test_a_job_that_a_balancer_sends_to_another_server_is_never_done_twice(nilas, pair, first_server):
    nilas.load("db.n", "id\n1\n")
    before = len(nilas.json("log"))
    with Relay(pair[0].url) as first, Relay(pair[1].url) as second:

        def fail_over(request):
            if request.method != "POST":
                return second.forward(request)
            while first_server == "got it" and "status" not in json.loads(first.forward(request).body):
                pass
            # The balancer's own retry, which does not look like one.
            return second.forward(request)

        first.answer = fail_over
        done = through(nilas, first.url)("revert", "main", code=None)
    assert len(nilas.json("log")) == before + 1
    assert (
        ("another server has this job" in done.stderr) == (done.returncode == 1) == (first_server == "got it")
    )


def test_no_commit_is_lost_or_doubled_while_servers_and_the_database_fail(cli):
    """Each commit sets a property of its own. A client that gets no answer sends it again to another server."""
    with Postgres() as postgres, ExitStack() as stack:
        nilas = cli.init_in(postgres.new_database(), "storage")
        postgres.run("UPDATE nilas.head SET lease = '4 s'", nilas.database)
        servers = [stack.enter_context(Server(nilas)) for _ in range(3)]
        urls = [server.url for server in servers]
        for table in range(TABLES):
            servers[0].create_table(f"t{table}")
        start = nilas.json("log")[0]["commit"]
        acknowledged = []
        finished = threading.Event()

        def insist(session, chance, method, path, **options):
            for _ in range(600):
                try:
                    reply = session.request(method, chance.choice(urls) + path, timeout=120, **options)
                except requests.RequestException:
                    continue
                if reply.status_code == 200:
                    return reply.json()
                assert reply.status_code in (409, 500, 503), reply.text
            raise AssertionError(f"no server answers {method} {path}")

        def client(number):
            chance = random.Random(number)
            path = table_path(f"t{number % TABLES}")
            with requests.Session() as session:
                session.trust_env = False
                for count in itertools.takewhile(lambda _: not finished.is_set(), itertools.count()):
                    key = f"c{number}-{count}"
                    body = set_properties(**{key: "", "last": key})
                    insist(session, chance, "POST", path, json=body, headers={"Idempotency-Key": key})
                    acknowledged.append(key)
                    assert key in insist(session, chance, "GET", path)["metadata"]["properties"]

        def maintain():
            runs = 0
            while not finished.is_set() or not runs:
                done = nilas("maintain", "--grace", "0", code=None, timeout=300)
                assert done.returncode == 0 or f":{postgres.port}/" in done.stderr + done.stdout, done.stderr
                runs += done.returncode == 0

        def await_commits():
            wanted = len(acknowledged) + CLIENTS
            wait_until(
                lambda: len(acknowledged) >= wanted or any(task.done() for task in tasks), "commits", 300
            )

        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            tasks = [pool.submit(maintain), *(pool.submit(client, number) for number in range(CLIENTS))]
            try:
                for victim in [*servers, postgres, servers[0], postgres]:
                    await_commits()
                    victim.crash() if victim is postgres else victim.kill()
                    victim.start()
                await_commits()
            finally:
                finished.set()
            for task in tasks:
                task.result()

        found = [key for n in range(TABLES) for key in properties(servers[n % 3], f"t{n}") if key[0] == "c"]
        assert sorted(found) == sorted(acknowledged)
        log = nilas.json("log")
        made = itertools.takewhile(lambda commit: commit["commit"] != start, log)
        assert sum(commit["message"].startswith("Update db.t") for commit in made) == len(acknowledged)
        assert nilas.json("fsck")["ok"]
        assert cli.init("recovered", "--recover", nilas.warehouse).json("log") == log
