"""A graph that people work in: their properties, indexes and constraints, changed mappings and atomic deltas."""

import json
import math
import random
import threading
from datetime import UTC, datetime

import pytest

from support import graphs, sanitizers
from support.syncing import KNOWS, PEOPLE, Syncing

UPSERT = ("--mode", "upsert", "--key", "id")
OVERWRITE = ("--mode", "overwrite")
TRANSFERS = 20 if sanitizers.ACTIVE else 200


@pytest.fixture
def graph(nilas, falkordb):
    return Syncing(nilas, falkordb)


def test_users_properties_survive_deltas_reloads_and_changed_mappings(graph, nilas):
    graph.social().map([PEOPLE], [KNOWS], own="mapped").sync("full")
    graph.query("MATCH (n) SET n.score = n.id * 10")
    graph.query("MATCH ()-[e]->() SET e.score = e.src")

    def check(label, *properties):
        assert graph.query(f"MATCH (n:{label}) RETURN properties(n) ORDER BY n.id") == [
            [{"id": i + 1, "score": 10 * (i + 1), **each}] for i, each in enumerate(properties)
        ]
        assert graph.query("MATCH ()-[e]->() RETURN e.score ORDER BY e.score") == [[1], [2]]
        assert graph.json("verify")["equal"]

    nilas.load("db.people", "id,name\n1,Anna\n2,\n", *UPSERT)
    nilas.load("db.knows", "src,dst,since\n1,2,1999\n")
    nilas("delete", "db.people", "--where", "id = 3")
    graph.sync("delta", vertices=2, stubs=1, edges=1)
    check("Person", {"name": "Anna"}, {}, {})
    graph.sync("full", "--full")
    check("Person", {"name": "Anna"}, {}, {})
    renamed = {**PEOPLE, "properties": {"called": "name"}}
    graph.map([renamed], [KNOWS], own="mapped").sync("delta", edges=0)
    check("Person", {"called": "Anna"}, {}, {})
    ends = {side: {**KNOWS[side], "label": "Member"} for side in ("from", "to")}
    graph.map([{**PEOPLE, "label": ["Member", "Person"]}], [{**KNOWS, **ends}], own="mapped").sync(
        "full", deleted=0
    )
    check("Member", {"name": "Anna"}, {}, {})

    graph.query("MATCH (n {id: 2}) SET n.name = 'mine'")
    assert "changed node: Member 2, in name" in graph("verify", code=4).stdout
    nilas("delete", "db.knows", "--where", "src = 2")
    graph.sync("delta", deleted=2)
    graph.map([{**PEOPLE, "label": "Member"}], [{**KNOWS, **ends}]).sync("full")
    assert graph.query("MATCH (n) RETURN labels(n), n.score") == [[["Member"], None]] * 2


def test_only_a_mapping_that_keeps_users_properties_raises_the_ledger_s_version(graph):
    for own, version in [("all", 1), ("mapped", 2), ("all", 1)]:
        graph.social().map([PEOPLE], own=own)("sync")
        assert json.loads(graph.server.client.get("nilas:{g}:ledger"))["version"] == version


def test_a_skipped_edge_comes_and_goes_with_its_ends(graph, nilas):
    graph.social().map([{**PEOPLE, "where": "name <> 'Cy'"}], [{**KNOWS, "missing": "skip"}])
    graph.sync("full", vertices=2, edges=1, stubs=0, dangling=1)
    nilas.load("db.people", "id,name\n3,Cyd\n", *UPSERT)
    graph.sync("delta", vertices=1, edges=1)
    assert graph.pairs() == [(1, 2), (2, 3)]
    nilas("delete", "db.people", "--where", "id = 1")
    graph.sync("delta", deleted=2, stubs=0)
    assert (graph.pairs(), graph.names()) == ([(2, 3)], {2: "Bo", 3: "Cyd"})
    graph.assert_as_first_sync()


@pytest.mark.parametrize("route", ["bulk", "delta", "atomic"])
def test_times_points_labels_and_members(graph, nilas, route):
    schema = "id:long,seen:timestamptz,day:date,lat:double,lon:decimal(5,2),home:struct<city:string,at:struct<zip:int>>"
    nilas("table", "create", "db.t", "--schema", schema)
    nilas("table", "create", "db.knows", "--schema", "src:long,dst:long,at:timestamp")
    properties = {
        "seen": "seen",
        "ms": "seen",
        "us": "seen",
        "s": "day",
        "at": ["lat", "lon"],
        "zip": "home.at.zip",
        "city": "home.city",
    }
    types = {"seen": "datetime", "ms": "epoch-ms", "us": "epoch-us", "s": "epoch-s", "at": "point"}
    vertices = {
        "table": "db.t",
        "label": ["Customer", "Person"],
        "key": "id",
        "properties": properties,
        "types": types,
    }
    graph.map([vertices], [{**KNOWS, "types": {"at": "datetime"}}], atomic=route == "atomic")
    if route != "bulk":
        graph.sync("full")
    rows = [
        {
            "id": 1,
            "seen": "2024-05-01T14:30:00.123456+02:00",
            "day": "1970-01-02",
            "lat": 59.5,
            "lon": 10.25,
            "home": {"city": "Oslo", "at": {"zip": 150}},
        },
        {"id": 2, "seen": "1969-12-31T23:59:59.9995Z", "lat": 1.0, "home": {"city": "Rome"}},
        {"id": 3},
    ]
    nilas("load", "db.t", nilas.file("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows)))
    nilas.load("db.knows", "src,dst,at\n1,9,2020-01-01T00:00:01\n")
    graph.sync("full" if route == "bulk" else "delta", vertices=3, stubs=1)
    seen = [datetime(2024, 5, 1, 12, 30, tzinfo=UTC), datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)]
    assert graph.query(
        "MATCH (n:Customer:Person) RETURN n.seen, n.ms, n.us, n.s, n.at.latitude, n.at.longitude, n.city, n.zip ORDER BY n.id"
    ) == [
        [seen[0], 1714566600123, 1714566600123456, 86400, 59.5, 10.25, "Oslo", 150],
        [seen[1], -1, -500, None, None, None, "Rome", None],
        [None] * 8,
    ]
    later = "MATCH (a)-[e]->(b) WHERE a.seen > localdatetime('2024-01-01T00:00:00') AND e.at < a.seen RETURN labels(b)"
    assert graph.query(later) == [[["Customer"]]]
    assert graph.json("verify")["equal"]
    for edit, report in [
        ("SET n.at = point({latitude: 1, longitude: 1})", "in at"),
        ("REMOVE n:Person", "in its labels"),
    ]:
        graph.query(f"MATCH (n {{id: 1}}) {edit}")
        assert report in graph("verify", code=4).stdout
        graph.sync("full", "--full")
    nilas.load("db.t", "id,lat,lon\n4,91,0\n")
    assert "latitude outside -90 to 90" in graph.refused()
    graph.query("CREATE (:Person {id: 1})")
    assert graph.json("drop")["deleted"] == 5
    assert graph.query("MATCH (n) RETURN labels(n)") == [[["Person"]]]


def indexes(graph):
    listed = "CALL db.indexes() YIELD label, properties, types WHERE label = 'Person' UNWIND properties AS p UNWIND types[p] AS t RETURN p, t"
    constraints = "CALL db.constraints() YIELD properties, status RETURN properties[0], status"
    return {" ".join(row) for row in graph.query(listed) + graph.query(constraints)}


@pytest.mark.parametrize("own", ["all", "mapped"])
def test_declared_indexes_come_and_go_and_others_stay(graph, nilas, own):
    rows = [{"id": i, "name": name, "age": i, "v": [i, 1.5]} for i, name in enumerate(["Ann Lee", "Bo"])]
    nilas("load", "db.people", nilas.file("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows)))

    def declare(*declared):
        return graph.map([{**PEOPLE, "types": {"v": "vector"}, "indexes": list(declared)}], own=own)

    declare("id", {"fulltext": "name"}, {"vector": "v"}, {"unique": "name"}).sync("full")
    graph.query("CREATE INDEX FOR (n:Person) ON (n.mine)")
    rest = {"id RANGE", "mine RANGE"}
    assert indexes(graph) == rest | {"name FULLTEXT", "v VECTOR", "name RANGE", "name OPERATIONAL"}
    assert graph.query("CALL db.idx.fulltext.queryNodes('Person', 'lee') YIELD node RETURN node.id") == [[0]]
    assert graph.query(
        "CALL db.idx.vector.queryNodes('Person', 'v', 1, vecf32([1, 1])) YIELD node RETURN node.id"
    ) == [[1]]
    declare("age", {"vector": "v"}, {"unique": "name"}).sync("delta", vertices=0, files_read=0)
    assert indexes(graph) == rest | {"age RANGE", "v VECTOR", "name RANGE", "name OPERATIONAL"}
    nilas.load("db.people", "id,name\n7,Bo\n")
    assert "break a constraint" in graph("sync", code=1).stderr
    declare({"vector": "v", "dimension": 2, "similarity": "cosine"}).sync("full")
    assert indexes(graph) == rest | {"v VECTOR"}
    assert graph.query(
        "CALL db.indexes() YIELD label, options WHERE label = 'Person' RETURN options.v.similarityFunction"
    ) == [["cosine"]]
    assert "on Person(name)" in declare({"unique": "name"})("sync", code=1).stderr
    assert "another dimension" in declare({"vector": "v", "dimension": 3})("sync", code=1).stderr


def test_an_index_that_is_declared_anew_is_not_taken_for_the_dropped_one(graph, nilas):
    """The server has one thread for all indexes, and another graph keeps it busy."""
    nilas("load", "db.people", nilas.file("rows.jsonl", '{"id": 1, "v": [1, 1.5]}\n'))

    def declare(similarity):
        declared = [{"vector": "v", "similarity": similarity}]
        return graph.map([{**PEOPLE, "types": {"v": "vector"}, "indexes": declared}], own="mapped")

    declare("euclidean").sync("full")
    graph.server.query("other", "UNWIND range(1, 50000) AS i CREATE (:N {i: i})")

    def before(words):
        if b"DROP VECTOR" in b"".join(words).upper():
            graph.server.query("other", "CREATE INDEX FOR (n:N) ON (n.i)")

    with graphs.tapped(graph.server, before) as url:
        declare("cosine").sync("full", "--url", url)
    listed = (
        "CALL db.indexes() YIELD label, options WHERE label = 'Person' RETURN options.v.similarityFunction"
    )
    assert graph.query(listed) == [["cosine"]]


def test_an_index_that_a_user_adds_during_a_full_load_is_carried_once(graph):
    graph.social().map([{**PEOPLE, "indexes": [{"fulltext": "name"}]}]).sync("full")
    graph.server.query("other", "UNWIND range(1, 50000) AS i CREATE (:N {i: i})")
    counts = []

    def before(words):
        if words[0] == b"GRAPH.RO_QUERY" and words[1] == b"g" and b"db.meta.stats" in words[2]:
            counts.append(graph.server.client.exists("nilas:{g}:staging"))
            if sum(counts) == 1:
                graph.server.query("other", "CREATE INDEX FOR (n:N) ON (n.i)")
                graph.query("CREATE INDEX FOR (n:Person) ON (n.mine)")

    with graphs.tapped(graph.server, before) as url:
        graph.sync("full", "--full", "--url", url)
    assert indexes(graph) == {"id RANGE", "mine RANGE", "name FULLTEXT"}


@pytest.mark.parametrize("count", [3, 10_001], ids=["one query", "batches"])
@pytest.mark.parametrize("flags", [[], ["--full"]], ids=["delta", "in place"])
def test_unique_values_change_hands(graph, nilas, count, flags):
    def deal(first, shift):
        numbers = range(first, first + count)
        nilas.load(
            "db.people", "id,name\n" + "".join(f"{i},n{(i + shift) % count}\n" for i in numbers), *OVERWRITE
        )
        nilas.load("db.knows", f"id,src,dst,code\n1,2,{2 + shift},c{shift}\n2,2,2,c{1 - shift}\n", *OVERWRITE)

    deal(1, 0)
    graph.map([PEOPLE], [{**KNOWS, "key": "id"}]).sync("full")
    graph.query("CREATE (:Note)")
    for entity, label, name in [
        ("NODE", "Person", "name"),
        ("RELATIONSHIP", "KNOWS", "id"),
        ("RELATIONSHIP", "KNOWS", "code"),
    ]:
        graph.server.constrain("g", entity, label, name)
    graph.server.constrain("g", "NODE", "Person", "name", kind="MANDATORY")
    deal(2, 1)
    graph.sync("full" if flags else "delta", *flags, vertices=count, deleted=2)
    assert graph.query("MATCH (n:Person {id: 2}) RETURN n.name") == [[f"n{3 % count}"]]
    assert graph.json("verify")["equal"]


def test_rows_that_break_a_constraint_change_nothing_and_status_says_so(graph, nilas):
    graph.social().sync("full")
    graph.server.constrain("g", "NODE", "Person", "name")
    before = graphs.contents(graph.server)
    nilas.load("db.people", "id,name\n1,Bo\n2,Ann\n4,Di\n5,Di\n", *OVERWRITE)
    nilas("delete", "db.knows", "--where", "src = 2")
    assert (
        'the key 4 of db.people has name = "Di", and so has the key 5 of db.people'
        in graph("sync", code=1).stderr
    )
    assert graphs.contents(graph.server) == before
    assert "unique constraint violation" in graph.json("status")["last_error"]
    assert "last error: " in graph("status", "--max-lag", "0", code=4).stdout
    graph("status", "--max-lag", "1d")
    nilas.load("db.people", 'id,name\n5,"Ed "\n', *UPSERT)
    assert "'name' starts or ends with white space" in graph.refused()
    nilas.load("db.people", "id,name\n5,Ed\n", *UPSERT)
    graph.sync("delta")
    assert graph.names() == {1: "Bo", 2: "Ann", 4: "Di", 5: "Ed"}
    assert graph.json("status", "--max-lag", "0")["last_error"] is None


def test_a_broken_constraint_names_the_value(graph, nilas):
    graph.social().map([{**PEOPLE, "indexes": [{"unique": "name"}]}], [KNOWS]).sync("full")
    nilas.load("db.people", "id,name\n1,Bo\n2,Di\n4,Cy\n", *UPSERT)
    assert (
        'the key 4 of db.people has name = "Cy", and so has a node that stays' in graph("sync", code=1).stderr
    )
    assert '"Cy", and so has the key ' in graph("sync", "--full", code=1).stderr
    nilas("revert", "main")
    graph.map([PEOPLE], [{**KNOWS, "indexes": [{"unique": ["src", "since"]}]}]).sync("full")
    nilas.load("db.knows", "src,dst,since\n1,3,2001\n")
    assert "1 -> 3 of db.knows has src,since = 1,2001, and so has an edge" in graph("sync", code=1).stderr


@pytest.mark.parametrize(
    "change",
    [{"key": {"code": "id"}}, {"types": {"id": "string"}}, {"key": {"code": "id"}, "label": "Member"}],
    ids=["name", "type", "name and label"],
)
def test_users_properties_survive_a_key_s_new_name_or_type(graph, nilas, change):
    def mapped(people, edge_key):
        ends = {side: {**KNOWS[side], "label": people["label"]} for side in ("from", "to")}
        edges = {**KNOWS, **ends, "key": edge_key, "properties": []}
        return graph.map([{**people, "properties": ["name"]}], [edges], own="mapped")

    def check(key, edge_key, ids):
        assert graph.query("MATCH (n) RETURN properties(n) ORDER BY n.score") == [
            [{key: each, "score": 10 * int(each), **({"name": name} if name else {})}]
            for each, name in zip(ids, ["Ann", "Bo", None], strict=True)
        ]
        assert graph.query("MATCH ()-[e]->() RETURN properties(e) ORDER BY e.score") == [
            [{edge_key: year, "score": year}] for year in (2001, 2002)
        ]
        assert graph.json("verify")["equal"]

    graph.social()
    nilas("delete", "db.people", "--where", "id = 3")
    mapped(PEOPLE, "since").sync("full")
    graph.query("MATCH (n) SET n.score = n.id * 10")
    graph.query("MATCH ()-[e]->() SET e.score = e.since")
    mapped(PEOPLE, {"year": "since"}).sync("full", deleted=0)
    check("id", "year", [1, 2, 3])

    mapped({**PEOPLE, **change}, "since")
    with graphs.tapped(graph.server, lambda words: b"[x:`KNOWS`]" in b"".join(words)) as url:
        graph("sync", "--url", url, code=1)
    graph.sync("full", deleted=0)
    check("code" if "key" in change else "id", "since", ["1", "2", "3"] if "types" in change else [1, 2, 3])
    mapped(PEOPLE, "since").sync("full", deleted=0)
    check("id", "since", [1, 2, 3])


def test_users_properties_do_not_pass_to_the_keys_of_another_column(graph, nilas):
    nilas.load("db.people", "id,other\n1,2\n2,1\n")
    graph.map([{**PEOPLE, "properties": []}], own="mapped").sync("full")
    graph.query("MATCH (n) SET n.score = n.id")
    graph.map([{**PEOPLE, "key": "other", "properties": []}], own="mapped").sync("full", deleted=2)
    assert graph.query("MATCH (n) RETURN count(n), count(n.score)") == [[2, 0]]


def test_a_key_s_column_can_also_be_a_date_time(graph, nilas):
    nilas.load("db.hours", "hour,lat,note\n2024-05-01T12:00:00,1.5,x\n")
    hours = {"table": "db.hours", "label": "Hour", "key": "hour"}
    assert "under another name" in graph.map([{**hours, "types": {"hour": "datetime"}}]).refused()
    graph.map([{**hours, "properties": {"at": ["lat", "note"]}, "types": {"at": "point"}}])
    assert "the column 'note' is not one" in graph.refused()
    graph.map([{**hours, "properties": {"at": "hour"}, "types": {"at": "datetime"}}]).sync("full")
    later = "MATCH (n) WHERE n.at > localdatetime('2024-05-01T11:00:00') RETURN n.hour"
    assert graph.query(later) == [["2024-05-01T12:00:00"]]


def test_an_edge_that_now_ends_at_another_label_leaves_no_stub(graph, nilas):
    nilas.load("db.people", "id\n1\n")
    nilas.load("db.pets", "id\n2\n")
    nilas.load("db.knows", "id,src,dst\n7,1,2\n")
    vertices = [PEOPLE, {"table": "db.pets", "label": "Pet", "key": "id"}]
    graph.map(vertices, [{**KNOWS, "key": "id"}]).sync("full", stubs=1)
    graph.map(vertices, [{**KNOWS, "key": "id", "to": {"label": "Pet", "column": "dst"}}]).sync(
        "delta", deleted=2
    )
    graph.assert_as_first_sync()


def test_a_changed_mapping_reads_and_sends_only_its_changed_entries(graph, nilas):
    graph.social().sync("full")
    graph.remove_data_files()
    nilas.load("db.cities", "id,name,size\n1,Oslo,7\n2,Rome,28\n")
    nilas.load("db.lives", "person,city\n1,1\n2,9\n")
    cities = {"table": "db.cities", "label": "City", "key": "id", "properties": ["name"]}
    ends = {"from": {"label": "Person", "column": "person"}, "to": {"label": "City", "column": "city"}}
    lives = {"table": "db.lives", "type": "LIVES", **ends}

    def change(nodes, links, **counts):
        result = graph.map([*nodes, PEOPLE], [*links, KNOWS]).sync("delta", **counts)
        assert "the mapping" in result["reason"]
        return graph.query(
            "MATCH (c:City) OPTIONAL MATCH (p)-->(c) RETURN properties(c), p.name ORDER BY c.id"
        )

    oslo = {"id": 1, "name": "Oslo"}
    assert change([cities], [lives], vertices=2, edges=2, stubs=1) == [
        [oslo, "Ann"],
        [{"id": 2, "name": "Rome"}, None],
        [{"id": 9}, "Bo"],
    ]
    nilas("delete", "db.cities", "--where", "id = 2")
    sized = {**cities, "properties": ["size"]}
    assert change([sized], [lives], vertices=1, edges=0, deleted=1) == [
        [{"id": 1, "size": 7}, "Ann"],
        [{"id": 9}, "Bo"],
    ]
    assert change([sized], [{**lives, "missing": "skip"}], vertices=0, deleted=2) == [
        [{"id": 1, "size": 7}, "Ann"]
    ]
    assert change([{**cities, "where": "size > 9"}], [{**lives, "missing": "skip"}], deleted=2) == []
    assert change([cities], [], vertices=1, edges=0) == [[oslo, None]]
    assert change([], [], deleted=1, files_read=0) == []
    assert (graph.names(), graph.pairs()) == ({1: "Ann", 2: "Bo", 3: "Cy"}, [(1, 2), (2, 3)])


def test_under_atomic_a_reader_never_sees_another_total(graph, nilas):
    """Each transfer also opens an account and closes one, which are statements of their own."""
    rng = random.Random(1)
    balances = dict.fromkeys(range(20), 100)

    def commit():
        nilas.load(
            "db.people", "id,balance\n" + "".join(f"{i},{b}\n" for i, b in balances.items()), *OVERWRITE
        )

    commit()
    graph.map([PEOPLE], atomic=True).sync("full")
    totals, done = set(), threading.Event()

    def read():
        while not done.wait(0.0005):
            totals.add(tuple(graph.query("MATCH (n:Person) RETURN sum(n.balance), count(n)")[0]))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        with graph.watching() as watcher:
            watcher.next_round()
            for opened in range(20, 20 + TRANSFERS):
                closed, payer = rng.sample(sorted(balances), 2)
                balances[opened] = balances.pop(closed) + 7
                balances[payer] -= 7
                commit()
                assert watcher.next_round()["mode"] == "delta"
    finally:
        done.set()
        reader.join()
    assert totals == {(2000, 20)}
    assert dict(graph.query("MATCH (n) RETURN n.id, n.balance")) == balances


def test_an_atomic_delta_is_one_query_and_has_a_limit(graph, nilas):
    graph.social().map([PEOPLE], [KNOWS], atomic=True).sync("full")
    old = graphs.contents(graph.server)
    nilas.load("db.people", "id,name\n1,Anna\n4,Di\n", *OVERWRITE)
    nilas.load("db.knows", "src,dst,since\n4,5,1\n1,4,2\n", *OVERWRITE)
    seen = []
    with graphs.tapped(graph.server, lambda _: seen.append(graphs.contents(graph.server))) as url:
        graph.sync("delta", "--url", url)
    new = graphs.contents(graph.server)
    assert (graph.pairs(), old in seen, all(each in (old, new) for each in seen)) == (
        [(1, 4), (4, 5)],
        True,
        True,
    )

    nilas.load("db.people", "id\n" + "".join(f"{i}\n" for i in range(10, 100_011)))
    graph.query("CREATE (:Note)")
    assert "with atomic: true a delta may have 100000 changes" in graph.refused()
    graph.query("MATCH (n:Note) DELETE n")
    assert graph.sync("full")["reason"] == "the delta is too large to be atomic"


def test_a_sync_says_when_rows_share_a_key(graph, nilas):
    graph.social()
    nilas.load("db.people", "id,name\n2,Bob\n2,Rob\n")
    done = graph("sync")
    assert "rows share 1 key" in done.stdout
    assert "db.people has rows that share a key (1 key, such as 2)" in done.stderr
    assert graph.json("verify")["shared_keys"] == 1
    nilas.load("db.people", "id,name\n1,Anna\n4,Di\n4,Dee\n5,Ed\n")
    graph.sync("delta", shared_keys=2)
    nilas.load("db.people", "id,name\n5,Eddy\n", *UPSERT)
    graph.sync("delta", shared_keys=0)


@pytest.mark.parametrize("own", ["all", "mapped"])
def test_verify_sees_the_last_bit_and_the_type_of_each_value(graph, nilas, own):
    reals = [0.1, 1 / 3, 1.0, -2.5e-300, 1.7e308, 0.0, 2.0**53, math.nextafter(1, 0)]
    nilas.load(
        "db.people",
        "id,real,flag,text,number\n" + "".join(f"{i},{real!r},true,x,1\n" for i, real in enumerate(reals)),
    )
    graph.map([PEOPLE], own=own).sync("full")
    nearest = [
        f"{{id: {i}}}) SET n.real = {math.nextafter(real, 9)!r}".replace("e+", "e")
        for i, real in enumerate(reals)
        if real
    ]
    others = [
        "n.real = 5",
        "n.flag = 'true'",
        "n.flag = false",
        "n.number = NULL WITH n SET n.number = 1.0",
        "n.text = [['x']]",
        "n.text = NULL",
    ]
    for edit in nearest + [f"{{id: 2}}) SET {other}" for other in others]:
        graph.query(f"MATCH (n {edit}")
        assert graph.json("verify", code=4)["differences"] == 1, edit
        graph.sync("full", "--full")
    assert graph.json("verify")["equal"]


def test_verify_tells_floats_apart_at_every_scale(graph, nilas):
    """One property a column, since each is scaled by its own largest value."""
    columns = {
        "plain": [0.0, 0.1, -16.5, 999.99, -1e-9, 5.0],
        "tiny": [0.0, 5e-324, -3e-310, 1e-300, 2e-295, -1e-290],
        "wide": [0.0, 1e-30, -1.0, 2.0**61, -(2.0**62), 1e19],
    }
    rows = [",".join(map(repr, [i, *row])) for i, row in enumerate(zip(*columns.values(), strict=True))]
    for name in columns:
        nilas.load(f"db.{name}", "\n".join(["id,plain,tiny,wide", *rows]))
    graph.map([{"table": f"db.{name}", "label": name, "key": "id", "properties": [name]} for name in columns])
    graph.sync("full")
    reads = []
    with graphs.tapped(graph.server, reads.append) as url:
        assert graph.json("verify", "--url", url)["equal"]
    sent = b" ".join(word for words in reads for word in words)
    assert (b"`plain`: r[" in sent, b"`wide`: r[" in sent) == (False, True), "only what is in doubt is sent"

    for edit in [
        lambda real: math.nextafter(real, math.inf),
        lambda real: math.nextafter(real, -math.inf),
        lambda real: -real or 1e300,
        lambda _: math.nan,
    ]:
        for name, reals in columns.items():
            for i, real in enumerate(reals):
                value = "'NaN'" if math.isnan(edit(real)) else repr(edit(real)).replace("e+", "e")
                graph.query(f"CYPHER v={value} MATCH (n:{name} {{id: {i}}}) SET n.{name} = toFloat($v)")
        assert graph.json("verify", code=4)["differences"] == 18
    graph.sync("full", "--full")
    graph.query("MATCH (n:plain {id: 5}) SET n.plain = NULL WITH n SET n.plain = 5")
    assert graph.json("verify", code=4)["differences"] == 1


def test_a_rare_label_is_found_wherever_its_nodes_lie(graph, nilas):
    nilas.load("db.people", "id\n" + "".join(f"{i}\n" for i in range(21_000)))
    nilas.load("db.pets", "id,name\n1,Rex\n")
    pets = {"table": "db.pets", "label": "Pet", "key": "id"}
    graph.map([PEOPLE, pets], own="mapped").sync("full")
    nilas("delete", "db.people", "--where", "id = 5 OR id > 10500")
    graph.sync("delta", deleted=10_500)
    assert graph.json("verify")["equal"]
    nilas.load("db.pets", "id,name\n2,Tom\n")
    graph.sync("delta")
    graph.query("CREATE (:Pet {id: 3})")
    assert graph.json("verify", code=4)["differences"] == 1
    graph.sync("full", "--full", vertices=10_502, deleted=1)
