"""Who owns a graph, reloads, failures midway, verify, status and drop."""

import random
import shutil
import time

import pytest

from support import graphs
from support.processes import wait_until
from support.syncing import KNOWS, PEOPLE, Syncing


@pytest.fixture
def graph(nilas, falkordb):
    return Syncing(nilas, falkordb)


LEDGERS = pytest.mark.parametrize("ledger", [(), ("--ledger", "ledger.json")], ids=["server", "file"])


def cut_sync(graph, writes, *args):
    """Cuts the connection before a sync's write number `writes`. Returns whether it got that far."""
    seen = []

    def before(words):
        seen.append(graphs.is_write(words))
        return sum(seen) == writes

    with graphs.tapped(graph.server, before) as url:
        result = graph("sync", "--url", url, *args, code=None)
    assert result.returncode == (sum(seen) == writes), result.stderr
    return bool(result.returncode)


@LEDGERS
def test_a_half_applied_sync_and_then_a_revert(graph, nilas, ledger):
    graph.social().sync("full", *ledger)
    before = graphs.contents(graph.server)
    nilas("branch", "next")
    nilas.load("db.people", "id,name\n1,Anna\n4,Di\n", "--mode", "overwrite", "--ref", "next")
    nilas.load("db.knows", "src,dst,since\n1,2,1999\n4,9,2020\n", "--mode", "overwrite", "--ref", "next")
    nilas("merge", "next", "--squash")
    halves = []
    for writes in range(1, 20):
        was_cut = cut_sync(graph, writes, *ledger)
        halves.append(graphs.contents(graph.server))
        nilas("revert", "main")
        assert graph.json("sync", *ledger)["mode"] != "full"
        assert graphs.contents(graph.server) == before
        nilas("revert", "main")
        if not was_cut:
            break
    assert not was_cut
    assert sum(half not in (before, halves[-1]) for half in halves) >= 3


def test_kill_9_at_random_moments(graph, nilas):
    rng = random.Random(1)
    graph.social()
    start = time.monotonic()
    graph.sync("full")
    span = time.monotonic() - start
    names, pairs, killed = graph.names(), set(graph.pairs()), 0
    while killed < 35:
        rows = {rng.randrange(500): f"n{rng.random()}" for _ in range(60)}
        links = {(rng.choice(list(rows)), rng.choice(list(rows))) for _ in range(60)}
        nilas.load("db.people", "id,name\n" + "".join(f"{i},{name}\n" for i, name in rows.items()))
        nilas.load("db.knows", "src,dst,since\n" + "".join(f"{a},{b},1\n" for a, b in links))
        names, pairs = names | rows, pairs | links
        for _ in range(4):
            with nilas.start("graph", "sync", graph.path, *rng.choice([[], [], ["--full"]])) as syncer:
                time.sleep(rng.random() * span)
                syncer.kill()
            killed += syncer.returncode == -9
            span *= 1.1 if syncer.returncode else 0.7
        graph("sync")
        assert (graph.names(), graph.pairs()) == (names, sorted(pairs))
    graph.sync("none")
    assert graph.key_names() - {"nilas:{g}:lock"} == {"g", "nilas:{g}:ledger"}


def test_an_interrupted_load_takes_its_staging_graph_away(graph, nilas):
    syncers = []

    def interrupt(words):
        if words[0] == b"GRAPH.QUERY":
            wait_until(lambda: syncers and "nilas:{g}:staging" in graph.key_names(), "the staging graph")
            syncers[0].terminate()
            syncers[0].wait()
        return words[0] == b"GRAPH.QUERY"

    with graphs.tapped(graph.social().server, interrupt) as url:
        syncers.append(nilas.start("graph", "sync", graph.path, "--url", url))
        assert "cancelled" in syncers[0].communicate()[1]
    assert graph.key_names() == set()


@LEDGERS
def test_a_deleted_graph_and_an_older_save_are_repaired(graph, nilas, ledger):
    graph.social().sync("full", *ledger)
    graph.server.client.save()
    nilas.load("db.people", "id,name\n1,Anna\n")
    graph.sync("delta", *ledger)
    graph.server.restart()
    assert graph.names()[1] == "Ann"
    graph.sync("full" if ledger else "delta", *ledger)
    for damage in (["GRAPH.DELETE", "g"], ["FLUSHALL"], ["GRAPH.QUERY", "g", "MATCH (n {id: 3}) DELETE n"]):
        assert graph.names() == {1: "Anna", 2: "Bo", 3: "Cy"}
        graph.server.client.execute_command(*damage)
        assert len(graph.names()) < 3  # This reader creates the graph again, empty.
        graph.sync("full", *ledger)
    graph.sync("none", *ledger)


def test_the_key_0_is_found_after_a_restart(graph, nilas):
    """FalkorDB's indexes lose it when they are loaded from a save."""
    nilas.load("db.people", "id,name\n" + "".join(f"{i},old\n" for i in range(300)))
    nilas.load("db.knows", "id,src,dst\n" + "".join(f"{i},{i},{i}\n" for i in range(300)))
    graph.map([PEOPLE], [{**KNOWS, "key": "id"}]).sync("full")
    graph.server.client.save()
    graph.server.restart()
    nilas.load("db.people", "id,name\n0,new\n")
    nilas.load("db.knows", "id,src,dst\n0,0,1\n")
    graph.sync("delta", deleted=1)
    assert graph.names()[0] == "new"
    assert graph.pairs()[:2] == [(0, 1), (1, 1)]


def test_readers_never_see_half_a_reload_and_keep_their_indexes(graph, nilas):
    graph.social().sync("full")
    graph.query("CREATE INDEX FOR ()-[e:KNOWS]-() ON (e.since)")
    graph.query("CREATE INDEX FOR (n:Person) ON (n.name)")
    graph.query(
        "CREATE FULLTEXT INDEX FOR (n:Person) ON (n.name) OPTIONS {language: 'german', stopwords: ['a']}"
    )
    graph.query(
        "CREATE FULLTEXT INDEX FOR (n:Person) ON (n.bio) OPTIONS {weight: 2.5, nostem: true, phonetic: 'dm:en'}"
    )
    graph.query(
        "CREATE VECTOR INDEX FOR (n:Person) ON (n.v) OPTIONS {dimension: 2, similarityFunction: 'cosine'}"
    )
    graph.server.constrain("g", "NODE", "Person", "name")
    definitions = """CALL db.indexes() YIELD label, properties, types, options, language, stopwords, info
        WHERE NOT label STARTS WITH 'nilas' UNWIND properties AS p RETURN label, p, types[p], options[p],
        language, stopwords, [f IN info.fields WHERE f.name = p] ORDER BY label, p"""
    indexes = graph.query(definitions)
    old = graphs.contents(graph.server)
    nilas.load("db.people", "id,name\n1,Anna\n7,Gil\n", "--mode", "overwrite")
    seen = []
    with graphs.tapped(graph.server, lambda _: seen.append(graphs.contents(graph.server))) as url:
        graph.sync("full", "--full", "--url", url)
    new = graphs.contents(graph.server)
    assert new != old
    assert seen == [old] * (len(seen) - 1) + [new]
    assert graph.query(definitions) == indexes
    assert graph.query("CALL db.constraints() YIELD label, status RETURN label, status") == [
        ["Person", "OPERATIONAL"]
    ]
    nilas.load("db.people", "id,name\n8,Gil\n")
    assert "break a constraint" in graph.refused("--full")


def test_other_labels_and_types_survive_a_changed_mapping_and_a_drop(graph):
    graph.query("CREATE (:Note {text: 'mine'})")
    graph.social().sync("full")
    graph.query("MATCH (a:Note), (b:Person {id: 1}) CREATE (a)-[:ABOUT]->(b)")
    graph.map([{**PEOPLE, "properties": []}], [{**KNOWS, "type": "MET"}]).sync("full", deleted=2)
    edges = "MATCH ()-[e]->(b) RETURN type(e), properties(b) ORDER BY b.id"
    assert graph.query(edges) == [["ABOUT", {"id": 1}], ["MET", {"id": 2}], ["MET", {"id": 3}]]
    assert graph.json("drop") == {"graph": "g", "deleted": 5, "whole": False}
    assert graph.query("MATCH (n) RETURN n.text") == [["mine"]]
    assert graph.key_names() == {"g"}
    assert "no ledger" in graph("drop", code=1).stderr


def test_a_graph_that_a_user_fills_during_a_reload_is_not_swapped_away(graph):
    def add_a_note(words):
        if words[0] == b"GRAPH.BULK":
            graph.query("MERGE (:Note)")

    with graphs.tapped(graph.social().server, add_a_note) as url:
        graph.sync("full", "--url", url)
    assert graph.query("MATCH (n) RETURN count(n)") == [[4]]
    assert graph.key_names() == {"g", "nilas:{g}:ledger"}


def test_someone_else_s_nodes_are_not_replaced_without_rebind(graph):
    graph.query("CREATE (:Person {id: 1, name: 'theirs'}), (:Person {id: 99})")
    message = graph.social().refused(code=3)
    assert "2 node(s) with the label 'Person'" in message
    assert "--rebind" in message
    graph.sync("full", "--rebind", deleted=1)
    assert graph.names() == {1: "Ann", 2: "Bo", 3: "Cy"}
    graph.server.client.execute_command("GRAPH.DELETE", "g")
    graph.query("CREATE (:Person {id: 5})")
    assert "label 'Person'" in graph.refused(code=3)


@LEDGERS
def test_a_graph_is_bound_to_its_warehouse_and_branch(graph, nilas, ledger):
    graph.social().sync("full", *ledger)
    nilas("branch", "trial")
    assert "bound to the branch 'main', not 'trial'" in graph.refused("--ref", "trial", *ledger, code=3)
    assert "bound to the branch 'main'" in graph.refused("--ref", "trial", "--ledger", "other.json", code=3)
    graph.sync("full", "--ref", "trial", "--graph", "trial")
    shutil.copytree(nilas.warehouse, nilas.cwd / "copy")
    assert "another warehouse" in graph.refused("-w", "copy", *ledger, code=3)
    shutil.rmtree(nilas.warehouse)
    graph.sync("none", "-w", "copy", *ledger)
    graph.sync("full", "-w", "copy", "--ref", "trial", "--rebind", *ledger)
    assert graph.json("drop", "-w", "copy", "--ref", "trial", *ledger)["whole"]
    assert graph.key_names() == {"trial", "nilas:{trial}:ledger"}
    assert not (nilas.cwd / "ledger.json").exists()


def test_an_unrelated_mapping_is_refused(graph, nilas):
    graph.social().sync("full")
    nilas.load("db.cities", "id\n1\n")
    assert "other tables and labels" in graph.map(
        [{"table": "db.cities", "label": "City", "key": "id"}]
    ).refused(code=3)


def test_a_ledger_that_is_newer_or_damaged_is_refused(graph):
    graph.social()
    for text, message in [('{"version": 3}', "format version 3"), ("{", "--rebind"), ("[]", "not a ledger")]:
        graph.server.client.set("nilas:{g}:ledger", text)
        assert message in graph.refused()
    graph.server.client.flushall()
    graph.server.client.set("g", "text")
    assert "is not a graph" in graph.refused()


def test_a_second_syncer_waits_or_is_refused(graph, nilas):
    second = []

    def start_another(words):
        if words[0] == b"GRAPH.BULK" and not second:
            second.append(nilas.start("graph", "sync", graph.path))
            time.sleep(0.3)
            assert second[0].poll() is None

    with graphs.tapped(graph.social().server, start_another) as url:
        graph.sync("full", "--url", url)
    output, message = second[0].communicate()
    gave_up = second[0].returncode == 3 and "another nilas is syncing" in message
    assert "up to date" in output or gave_up


def test_a_syncer_that_lost_its_lock_does_not_move_the_cursor(graph):
    def steal(words):
        if words[0] == b"GRAPH.BULK":
            graph.server.client.set("nilas:{g}:lock", "0 another")

    with graphs.tapped(graph.social().server, steal) as url:
        assert "lost its lock" in graph("sync", "--url", url, code=3).stderr
    assert not graph.key_names() & {"g", "nilas:{g}:ledger"}


def test_verify_catches_each_edit_by_hand_and_a_full_sync_repairs_it(graph):
    graph.query("CREATE (:Note)")
    graph.social().sync("full")
    right = graphs.contents(graph.server)
    for edit, report in [
        ("MATCH (n {id: 1}) SET n.name = 'ann'", "changed node: Person 1, in name"),
        ("MATCH (n {id: 1}) SET n.name = NULL", "changed node: Person 1, in name"),
        ("MATCH (n {id: 2}) SET n.rank = 1", "changed node: Person 2, in rank"),
        (
            "MATCH ()-[e {src: 1}]->() SET e = {src: 1, dst: 2, since: 2001.0}",
            "changed edge: KNOWS 1 -> 2, in since",
        ),
        ("MATCH (n {id: 3}) DELETE n", "missing node: Person 3"),
        ("MATCH (n {id: 3}) SET n.id = 4", "extra node: Person with the internal id"),
        ("CREATE (:Person {id: 1, name: 'Ann'})", "extra node: Person 1"),
        ("CREATE (:Person)", "extra node: Person"),
        ("MATCH (a {id: 1})-[e]->(b) CREATE (a)-[:KNOWS]->(b)", "extra edge: KNOWS 1 -> 2"),
        ("MATCH (a {id: 3}) CREATE (a)-[:KNOWS]->(a)", "extra edge: KNOWS"),
    ]:
        graph.query(edit)
        assert report in graph("verify", code=4).stdout
        graph.sync("full", "--full")
        assert graphs.contents(graph.server) == right
    assert graph.json("verify")["equal"]


def test_status_and_dry_run_write_nothing(graph, nilas):
    graph.social()
    assert graph.json("status")["state"] == "unsynced"
    graph.sync("full", "--dry-run", vertices=3, edges=2)
    assert "missing node: Person 1" in graph("verify", code=4).stdout
    assert graph.key_names() == set()
    synced = graph.sync("full")["commit"]
    assert graph.json("status")["lag_seconds"] == 0
    nilas.load("db.people", "id,name\n4,Di\n")
    head = nilas.load("db.people", "id,name\n5,Ed\n")["commit"]
    assert "would run a delta" in graph("sync", "--dry-run").stdout
    status = graph.json("status")
    assert (status["state"], status["commit"], status["head"]) == ("behind", synced, head)
    assert [table["snapshots_behind"] for table in status["tables"]] == [2, 0]
    assert status["lag_seconds"] > 0
    graph.sync("delta", vertices=2)
    assert graph("status").stdout.startswith("g: current")


def test_a_graph_that_lost_nodes_lags_since_its_last_sync(graph):
    graph.social().sync("full")
    graph.query("MATCH (n {id: 1}) DELETE n")
    assert "someone else deleted" in graph("status", "--max-lag", "0", code=4).stdout
    graph("status", "--max-lag", "1d")


def test_an_erasure_is_seen_wherever_the_branch_has_gone_since(graph, nilas):
    graph.social().sync("full")
    nilas.load("db.people", "id,name\n4,Di\n")
    nilas("erase", "db.people", "--where", "id = 4")
    graph.sync("delta", vertices=0)

    nilas.load("db.people", "id,name\n5,Ed\n")
    graph.sync("delta")
    nilas("reset", "main~1")
    nilas("erase", "db.people", "--where", "id = 5")
    graph.sync("full", reason="rows were erased")
    assert graph.names() == {1: "Ann", 2: "Bo", 3: "Cy"}

    nilas("erase", "db.knows", "--where", "src = 1")
    graph("status", "--max-lag", "0", code=4)
    nilas.load("db.knows", "src,dst\n3,1\n")
    graph.sync("full")
    assert graph.pairs() == [(2, 3), (3, 1)]
    graph.sync("none")


def test_query_only_reads(graph):
    graph.social().sync("full")
    result = graph.json("query", "MATCH (n {id: 1}) RETURN n.id, n.name AS name, n.age")
    assert result == {"columns": ["n.id", "name", "n.age"], "rows": [[1, "Ann", None]]}
    assert "read-only" in graph("query", "MATCH (n) DELETE n", code=1).stderr
