"""A watcher that is left alone: its health, reloads and rivals, and servers that are busy, fail over or move."""

import contextlib
import os
import signal
import subprocess
import threading
import urllib.error
import urllib.request

import pytest
import redis

from support.processes import die_with_parent, free_port, stop, wait_until
from support.syncing import KNOWS, PEOPLE, Syncing


@pytest.fixture
def graph(nilas, falkordb):
    return Syncing(nilas, falkordb)


def get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def metrics(url):
    lines = [line.split() for line in get(f"{url}/metrics")[1].splitlines() if not line.startswith("#")]
    return {name.removeprefix("nilas_graph_"): float(value) for name, value in lines}


def test_health_metrics_and_the_last_error(graph, nilas):
    with graph.social().watching("--listen", "127.0.0.1:0") as watcher:
        url = watcher.says("health and metrics at").split()[-1]
        watcher.next_round()
        assert get(f"{url}/health") == (200, '{"status":"ok"}\n')
        assert get(f"{url}/other")[0] == 404
        assert "cannot listen" in graph("watch", "--listen", url.removeprefix("http://"), code=1).stderr
        nilas.load("db.people", "id,name\n,Nobody\n")
        watcher.says("is null")
        assert get(f"{url}/health") == (503, '{"status":"failing"}\n')
        assert "is null" in graph.json("status")["last_error"]
        wait_until(lambda: metrics(url)["lag_seconds"] > 0, "the lag")
        nilas("delete", "db.people", "--where", "id IS NULL OR id = 1")
        watcher.next_round()
        now = metrics(url)
        assert (
            now['rounds_total{mode="full"}'],
            now['rounds_total{mode="delta"}'],
            now['changes_total{kind="vertex"}'],
        ) == (1, 1, 3)
        assert now["errors_total"] >= 1
        assert get(f"{url}/health")[0] == 200
        assert graph.json("status")["last_error"] is None


def test_the_lag_grows_while_the_server_hangs(graph):
    with graph.social().watching("--listen", "127.0.0.1:0", "--interval", "20ms") as watcher:
        url = watcher.says("health and metrics at").split()[-1]
        watcher.next_round()
        with graph.server.frozen():
            wait_until(lambda: metrics(url)["lag_seconds"] > 0.3, "the lag")
        wait_until(lambda: metrics(url)["lag_seconds"] == 0, "the next round")
        assert metrics(url)["errors_total"] == 0


def test_a_watcher_that_stands_by_shows_the_lag_of_the_other(graph, nilas):
    with graph.social().watching("--listen", "127.0.0.1:0", "--interval", "20ms") as watcher:
        url = watcher.says("health and metrics at").split()[-1]
        watcher.next_round()
        graph.map([{**PEOPLE, "properties": []}], [KNOWS]).sync("delta")
        watcher.says("standing by")
        nilas.load("db.people", "id,name\n4,Di\n")
        wait_until(lambda: metrics(url)["lag_seconds"] > 0.3, "the lag")
        graph.sync("delta")
        wait_until(lambda: metrics(url)["lag_seconds"] == 0, "no lag")
        assert metrics(url)["standby"] == 1


def test_a_watcher_takes_erased_rows_out_of_the_graph(graph, nilas):
    with graph.social().watching() as watcher:
        watcher.next_round()
        nilas("erase", "db.people", "--where", "id = 1")
        assert watcher.next_round()["reason"] == "rows were erased"
        assert graph.names() == {1: None, 2: "Bo", 3: "Cy"}


def test_a_hangup_reads_the_mapping_again_unless_it_is_wrong(graph, nilas):
    with graph.social().watching("--interval", "1h") as watcher:
        watcher.next_round()
        graph.map([{**PEOPLE, "properties": ["nmae"]}], [KNOWS])
        nilas.load("db.people", "id,name\n4,Di\n")
        watcher.process.send_signal(signal.SIGHUP)
        assert "'nmae'" in watcher.says("the old mapping stays")
        assert (watcher.next_round()["vertices"], graph.names()[4]) == (1, "Di")
        graph.map([{**PEOPLE, "properties": []}], [KNOWS])
        watcher.process.send_signal(signal.SIGHUP)
        assert (watcher.next_round()["vertices"], graph.names()[4]) == (4, None)


def test_the_watcher_with_the_older_mapping_stands_by(graph, nilas):
    old = nilas.file("old.yml", graph.social().path.read_text())
    os.utime(old, (1, 1))
    graph.map([{**PEOPLE, "properties": {"called": "name"}}], [KNOWS])
    often = ("--interval", "20ms")
    called = "MATCH (n {id: 4}) RETURN n.name, n.called"
    with graph.watching(*often, path=old) as first:
        first.next_round()
        with graph.watching(*often) as second:
            assert second.next_round()["vertices"] == 3
            first.says("standing by")
            nilas.load("db.people", "id,name\n4,Di\n")
            assert second.next_round()["vertices"] == 1
        assert graph.query(called) == [[None, "Di"]]
        nilas("graph", "sync", old)
        assert first.next_round()["mode"] == "none"
        graph.sync("delta")
        first.says("standing by")

    with contextlib.ExitStack() as newer:
        newer.enter_context(graph.watching(*often)).next_round()
        with graph.watching(*often, path=old) as late:
            late.says("standing by")
            assert graph.query(called) == [[None, "Di"]]
            newer.close()
            assert late.next_round()["vertices"] == 4
            assert graph.query(called) == [["Di", None]]


@pytest.mark.parametrize("limit", ["TIMEOUT 1", "TIMEOUT_DEFAULT 1", "TIMEOUT_DEFAULT 1 TIMEOUT_MAX 600000"])
def test_a_server_s_limits_on_time_and_rows(nilas, start_falkordb, limit):
    nilas.load("db.people", "id,name\n" + "".join(f"{i},n\n" for i in range(5000)))
    with start_falkordb(settings=f"{limit} RESULTSET_SIZE 1") as server:
        graph = Syncing(nilas, server).map([{**PEOPLE, "indexes": [{"fulltext": "name"}]}])
        graph.sync("full")
        nilas.load("db.people", "id,name\n" + "".join(f"{i},m\n" for i in range(2500)))
        graph.sync("delta", vertices=2500)
        graph.sync("full", "--full")
        assert graph.json("verify")["equal"]


def test_a_query_says_when_it_may_be_cut_and_prints_three_formats(graph):
    graph.social().sync("full")
    cut = graph("query", "UNWIND range(1, 10001) AS i RETURN i", "--json")
    assert '"truncated": true' in cut.stdout
    assert "at most 10000 rows" in cut.stderr
    query = """MATCH (n {id: 1}) RETURN n.id AS id, 'a,"b"' AS text, '' AS empty, n.age AS age"""
    printed = [graph("query", query, "--format", name) for name in ("csv", "jsonl")]
    assert [(each.stdout, each.stderr) for each in printed] == [
        ('id,text,empty,age\n1,"a,""b""","",\n', ""),
        ('{"id":1,"text":"a,\\"b\\"","empty":"","age":null}\n', ""),
    ]
    graph("query", query, "--format", "xml", code=2)


def test_queries_that_a_full_queue_turns_away_are_sent_again(nilas, start_falkordb):
    with start_falkordb(settings="MAX_QUEUED_QUERIES 1 THREAD_COUNT 1") as server:
        graph = Syncing(nilas, server).social()
        graph.sync("full")
        nilas.load("db.people", "id,name\n" + "".join(f"{i},n\n" for i in range(3, 5000)))
        done, refused = threading.Event(), threading.Event()

        def read():
            while not done.is_set():
                try:
                    server.client.execute_command(
                        "GRAPH.RO_QUERY", "g", "UNWIND range(1, 20000) AS i RETURN sum(i)"
                    )
                except redis.ResponseError:
                    refused.set()
                    done.wait(0.02)

        readers = [threading.Thread(target=read) for _ in range(4)]
        for reader in readers:
            reader.start()
        try:
            assert refused.wait(60)
            graph.sync("delta", vertices=4997)
            graph.sync("full", "--full")
        finally:
            done.set()
            for reader in readers:
                reader.join()
        assert graph.json("verify")["vertices"] == 4999


@contextlib.contextmanager
def sentinel_of(primary):
    from support.falkordb import SERVER

    port, settings = free_port(), primary.folder / "sentinel.conf"
    settings.write_text(
        f"port {port}\nbind 127.0.0.1\ndir {primary.folder}\nlogfile sentinel.log\nrequirepass w4tch\n"
        f"sentinel monitor main 127.0.0.1 {primary.port} 1\nsentinel down-after-milliseconds main 600000\n"
        "sentinel failover-timeout main 3000\n"
    )
    process = subprocess.Popen([SERVER, settings, "--sentinel"], preexec_fn=die_with_parent)
    try:
        with redis.Redis("127.0.0.1", port, password="w4tch", decode_responses=True, protocol=2) as client:

            def knows_the_replica():
                with contextlib.suppress(redis.ConnectionError):
                    return [
                        each for each in client.sentinel_slaves("main") if each["master-link-status"] == "ok"
                    ]

            wait_until(knows_the_replica, "the Sentinel")
            yield port, client
    finally:
        stop(process)


@pytest.mark.parametrize("old_primary", ["dies", "freezes", "goes on"])
def test_a_watcher_follows_a_sentinel_s_failover(nilas, start_falkordb, old_primary):
    with (
        start_falkordb("--repl-diskless-sync-delay", 0) as primary,
        start_falkordb("--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        wait_until(lambda: replica.client.info("replication")["master_link_status"] == "up", "the replica")
        with sentinel_of(primary) as (port, sentinel):
            url = f"redis+sentinel://127.0.0.1:{port}/main?sentinel_password=w4tch"
            graph = Syncing(nilas, replica).social()
            graph.map([PEOPLE], [KNOWS], url=url)
            assert (
                "knows no server by the name 'mian'"
                in graph("sync", "--url", url.replace("main", "mian"), code=1).stderr
            )
            assert (
                "redis+sentinel://"
                in graph("sync", "--url", f"redis://:w4tch@127.0.0.1:{port}", code=1).stderr
            )
            with graph.watching() as watcher, contextlib.ExitStack() as trouble:
                watcher.next_round()
                wait_until(
                    lambda: (
                        replica.client.get("nilas:{g}:ledger") and not replica.client.get("nilas:{g}:lock")
                    ),
                    "the copy",
                )
                if old_primary == "goes on":
                    primary.client.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
                    sentinel.sentinel_failover("main")
                    wait_until(
                        lambda: sentinel.sentinel_master("main")["port"] == replica.port, "the failover"
                    )
                elif old_primary == "freezes":
                    trouble.enter_context(primary.frozen())
                else:
                    primary.stop()
                if old_primary != "goes on":
                    # Set only now, so that a slow machine causes no failover of its own.
                    sentinel.sentinel_set("main", "down-after-milliseconds", 1000)
                nilas.load("db.knows", "src,dst,since\n3,4,2003\n")
                assert watcher.next_round()["mode"] == "delta"
                wait_until(lambda: graph.json("status")["state"] == "current", "the new primary")
            assert replica.client.info("replication")["role"] == "master"
            assert graph.pairs() == [(1, 2), (2, 3), (3, 4)]
            assert graph.json("verify")["equal"]


@pytest.mark.parametrize("old_node", ["redirects", "freezes"])
def test_a_cluster_s_redirections_are_followed(nilas, start_falkordb, old_node):
    buses = [free_port(), free_port()]
    options = ["--cluster-enabled", "yes", "--cluster-node-timeout", 600_000, "--cluster-port"]
    with start_falkordb(*options, buses[0]) as first, start_falkordb(*options, buses[1]) as second:

        def cluster(server, *words):
            return server.client.execute_command("CLUSTER", *words)

        for epoch, server in enumerate([first, second]):
            cluster(server, "SET-CONFIG-EPOCH", 2 - epoch)
        cluster(second, "ADDSLOTSRANGE", 0, 16383)
        cluster(first, "MEET", "127.0.0.1", second.port, buses[1])
        for server in (first, second):
            wait_until(
                lambda s=server: (
                    "cluster_state:ok" in cluster(s, "INFO")
                    and cluster(s, "NODES").count(" master") + cluster(s, "NODES").count(",master") == 2
                ),
                "the cluster",
            )
        graph = Syncing(nilas, first).social()
        with graph.watching() as watcher, contextlib.ExitStack() as trouble:
            assert watcher.next_round()["mode"] == "full"
            assert Syncing(nilas, second).pairs() == [(1, 2), (2, 3)]
            if old_node == "freezes":
                trouble.enter_context(second.frozen())
            cluster(first, "SETSLOT", cluster(first, "KEYSLOT", "g"), "NODE", cluster(first, "MYID"))
            assert watcher.next_round()["mode"] == "full"
            assert graph.pairs() == [(1, 2), (2, 3)]
        second.stop()
        assert graph.json("verify", "--url", f"{second.url},127.0.0.1:{first.port}")["equal"]
