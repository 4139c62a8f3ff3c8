"""Graph sync beside a Python UNWIND loop, FalkorDB's bulk loader, and the server's own time.

The graph has integer keys, five properties a vertex and two edges a vertex. All go over one unix socket.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import inputs
from harness import MIB, Bench, Sample, duration, measure, nilas, python
from support.engines import sql_catalog
from support.falkordb import FalkorDB
from support.paths import NILAS

PEER_VERTICES = 200_000
LARGE_VERTICES = 1_000_000
HUB_DEGREE = 100_000
SMALL_CHANGE = 1_000
ONE_ROW_COMMITS = 21

MAPPING = """
vertices:
  - {table: g.people, label: Person, key: id}
edges:
  - table: g.knows
    type: KNOWS
    from: {label: Person, column: src}
    to: {label: Person, column: dst}
    properties: [weight]
"""

# It is told which rows are new, and so prunes to the new files by their bounds.
PEER = """
import pathlib, sys, time
import falkordb
from support.engines import sql_catalog
folder, socket, first = sys.argv[1:]
catalog = sql_catalog(pathlib.Path(folder))
graph = falkordb.FalkorDB(unix_socket_path=socket).select_graph("peer")
start = time.perf_counter()
if first == "0":
    graph.query("CREATE INDEX FOR (n:Person) ON (n.id)")
for table, column, statement in [
    ("people", "id", "MERGE (n:Person {id: r.id}) SET n += r"),
    ("knows", "src", "MATCH (a:Person {id: r.src}), (b:Person {id: r.dst}) "
                     "MERGE (a)-[e:KNOWS]->(b) SET e.weight = r.weight"),
]:
    rows = catalog.load_table(f"db.{table}").scan(f"{column} >= {first}").to_arrow()
    for batch in rows.to_batches(2000):
        graph.query(f"UNWIND $rows AS r {statement}", {"rows": batch.to_pylist()})
print(time.perf_counter() - start)
"""


class Tables:
    """A warehouse, and the graph of the same name that it fills."""

    def __init__(self, bench: Bench, server: FalkorDB, name: str) -> None:
        self.server, self.name, self.folder, self.count = server, name, bench.folder(name), 0
        (self.folder / "mapping.yml").write_text(f"graph: {name}\nurl: {server.unix_url}{MAPPING}")
        nilas("init", self.folder / "warehouse")

    def run(self, *args: object) -> Sample:
        return nilas(*args, "-w", self.folder / "warehouse")

    def load(self, table: str, lines: Sequence[str], *options: object) -> None:
        (self.folder / "rows.csv").write_text("\n".join(lines) + "\n")
        self.run("load", table, self.folder / "rows.csv", *options)

    def grow(self, count: int) -> None:
        self.run("load", "g.people", inputs.vertices(count, self.count))
        self.run("load", "g.knows", inputs.edges(count, self.count))
        self.count += count

    def sync(self, mode: str, *options: object) -> Sample:
        sample = self.run("graph", "sync", self.folder / "mapping.yml", "--json", *options)
        assert json.loads(sample.stdout)["mode"] == mode, sample.stdout
        return sample

    def drop(self) -> None:
        self.run("graph", "drop", self.folder / "mapping.yml")


def _size(server: FalkorDB, graph: str) -> list[int]:
    return server.query(graph, "CALL db.meta.stats() YIELD nodeCount, relCount RETURN nodeCount, relCount")[0]


def _await_indexes(server: FalkorDB, graph: str) -> None:
    while server.query(graph, "CALL db.indexes() YIELD status WHERE status <> 'OPERATIONAL' RETURN 1"):
        time.sleep(0.02)


def _await_idle(server: FalkorDB) -> None:
    """After a full load, the server frees the graph that was replaced in the background."""

    def busy_seconds() -> float:
        cpu = server.client.info("cpu")
        return float(cpu["used_cpu_user"] + cpu["used_cpu_sys"])

    before = -1.0
    while (now := busy_seconds()) - before > 0.02:
        before = now
        time.sleep(0.2)


def _query_seconds(server: FalkorDB, graph: str) -> float:
    """How long the graph's queries since the last call took, by FalkorDB's own log, which it writes late.
    One connection's queries never overlap, so this is how long the server was busy."""
    log, mark = f"telemetry{{{graph}}}", f"RETURN {time.time_ns()}"
    server.query(graph, mark)
    while not any(mark in entry["Query"] for _, entry in server.client.xrange(log)):
        time.sleep(0.1)
    entries = server.client.xrange(log)
    server.client.xtrim(log, 0, approximate=False)
    assert len(entries) < 1000, "the log keeps only its last 1,000 entries"
    return sum(float(entry["Total duration"]) for _, entry in entries) / 1000


def _beside_python(bench: Bench, server: FalkorDB) -> None:
    import pyarrow.csv

    count = bench.scaled(PEER_VERTICES)
    tables = Tables(bench, server, "small")
    folder = bench.folder("peer")
    catalog = sql_catalog(folder)
    for mode, rows, title, goal in [
        ("full", count, "A first sync", 10),
        ("delta", count // 10, "A 10% delta", 2),
    ]:
        first = tables.count
        for name, source in [("people", inputs.vertices(rows, first)), ("knows", inputs.edges(rows, first))]:
            batch = pyarrow.csv.read_csv(source)
            catalog.create_table_if_not_exists(f"db.{name}", batch.schema).append(batch)
        tables.grow(rows)
        best = bench.race(
            f"{title}: {rows:,} vertices and {2 * rows:,} edges",
            {
                "nilas": lambda mode=mode: tables.sync(mode),
                "PyIceberg and UNWIND ... MERGE": lambda first=first: python(
                    PEER, folder, server.socket, first
                ),
            },
            rounds=1,
        )
        assert _size(server, "small") == _size(server, "peer") == [tables.count, 2 * tables.count]
        ours, peer = best.values()
        bench.target(f"{title.lower()}, against the Python loop", peer.seconds / ours.seconds, at_least=goal)
    server.client.flushall()


def _replay(server: FalkorDB, tables: Tables) -> Sample:
    """The server's own time: the commands of a first load, recorded and then sent with nothing to compute."""
    from support.graphs import tapped

    commands: list[list[bytes]] = []
    with tapped(server, commands.append) as url:
        tables.sync("full", "--url", url)
    tables.drop()
    start = time.perf_counter()
    for verb, *words in commands:
        if verb in (b"GRAPH.BULK", b"GRAPH.QUERY"):
            server.client.execute_command(verb.decode(), "replay", *words[1:])
        if verb == b"GRAPH.QUERY":
            _await_indexes(server, "replay")
    sample = Sample(time.perf_counter() - start)
    assert _size(server, "replay") == [tables.count, 2 * tables.count]
    server.client.delete("replay")
    return sample


def _bulk_loader(server: FalkorDB, count: int) -> Sample:
    start = time.perf_counter()
    files = ["-N", "Person", inputs.vertices(count), "-R", "KNOWS", inputs.edges(count)]
    program = Path(sys.executable).with_name("falkordb-bulk-insert")
    url = f"{server.unix_url}?socket_timeout=600"
    sample = measure(program, "loader", "-u", url, "-j", "INTEGER", "-i", "Person:id", *files)
    _await_indexes(server, "loader")
    sample.seconds = time.perf_counter() - start
    assert _size(server, "loader") == [count, 2 * count]
    server.client.delete("loader")
    return sample


def _first_load(bench: Bench, server: FalkorDB, tables: Tables) -> Sample:
    best = bench.race(
        f"A first load: {tables.count:,} vertices and {2 * tables.count:,} edges, with the key's index",
        {
            "the server alone": lambda: _replay(server, tables),
            "falkordb-bulk-insert": lambda: _bulk_loader(server, tables.count),
            "nilas": lambda: tables.sync("full"),
        },
        rounds=1,
    )
    alone, loader, ours = best.values()
    bench.target("a first load, over the server's own time", ours.seconds / alone.seconds, at_most=1.3)
    bench.target("a first load, against the bulk loader", loader.seconds / ours.seconds, at_least=1)
    return ours


def _large_delta(bench: Bench, server: FalkorDB, tables: Tables) -> Sample:
    bench.heading(f"A 10% delta on {tables.count:,} vertices")
    tables.grow(tables.count // 10)
    _query_seconds(server, tables.name)
    sample = tables.sync("delta")
    busy = _query_seconds(server, tables.name)
    bench.note(f"nilas took {duration(sample.seconds)}, and the server worked for {duration(busy)}")
    bench.target("the server's busy share of a delta", 100 * busy / sample.seconds, at_least=90, unit="%")
    return sample


def _small_change(tables: Tables, kind: str, round_number: int) -> Sample:
    """Upserts and deletes are spread over the whole table."""
    if kind == "append":
        tables.grow(SMALL_CHANGE)
        return tables.sync("delta")
    step = tables.count // SMALL_CHANGE
    ids = [i * step + (round_number + (kind == "delete") * step // 2) % step for i in range(SMALL_CHANGE)]
    if kind == "upsert":
        rows = [f"{i},changed,city,{round_number},1.5,true" for i in ids]
        tables.load("g.people", ["id,name,city,age,score,active", *rows], "--mode", "upsert", "--key", "id")
    else:
        tables.run("delete", "g.people", "--where", f"id IN ({','.join(map(str, ids))})")
    return tables.sync("delta")


def _small_changes(bench: Bench, small: Tables, large: Tables) -> None:
    for kind in ("append", "upsert", "delete"):
        best = {
            tables: min(_small_change(tables, kind, number).seconds for number in range(bench.rounds))
            for tables in (small, large)
        }
        bench.heading(f"The sync after a {SMALL_CHANGE:,}-vertex {kind}")
        for tables, seconds in best.items():
            bench.note(f"{f'on {tables.count:,} vertices':<44}{duration(seconds):>10}")
        if kind == "append":
            bench.target("a small append, on ten times the rows", best[large] / best[small], at_most=2)
        else:
            bench.note(f"ratio: {best[large] / best[small]:.2f}x")


def _hub(bench: Bench, tables: Tables) -> None:
    degree = min(bench.scaled(HUB_DEGREE), tables.count // 2)
    header = "src,dst,weight"
    tables.load(
        "g.knows", [header, *(f"0,{i},1" for i in range(degree)), *(f"{i},1,1" for i in range(degree))]
    )
    tables.sync("delta")
    others = range(degree, degree + SMALL_CHANGE)
    shapes = {
        "between plain nodes": [(i, i + 7) for i in others],
        "out of the hub": [(0, i) for i in others],
        "into the hub": [(i, 1) for i in others],
    }
    bench.heading(f"{SMALL_CHANGE:,} edges added, changed and deleted, beside hubs of degree {degree:,}")
    totals = []
    for name, pairs in shapes.items():
        seconds = []
        for weight in (-1, -2):
            tables.load("g.knows", [header, *(f"{src},{dst},{weight}" for src, dst in pairs)])
            seconds.append(tables.sync("delta").seconds)
        tables.run("delete", "g.knows", "--where", "weight < 0")
        seconds.append(tables.sync("delta").seconds)
        bench.note(f"{name:<24}" + "".join(f"{duration(part):>10}" for part in seconds))
        totals.append(sum(seconds))
    bench.target("edges at a hub, over edges elsewhere", max(totals[1:]) / totals[0], at_most=2)


def _verify(bench: Bench, tables: Tables, first_load: Sample) -> Sample:
    bench.heading(f"verify, on {tables.count:,} vertices and {2 * tables.count:,} edges")
    sample = tables.run("graph", "verify", tables.folder / "mapping.yml")
    bench.note(f"verify took {duration(sample.seconds)}, and the first sync {duration(first_load.seconds)}")
    bench.target("verify, over a first sync", sample.seconds / first_load.seconds, at_most=2)
    return sample


def _changed_mapping(bench: Bench, tables: Tables) -> None:
    """An entry that holds 2% of the elements gets one more property."""
    count = 3 * tables.count // 49
    mapping = tables.folder / "mapping.yml"
    before = mapping.read_text()

    def map_places(properties: str) -> None:
        entry = f"  - {{table: g.places, label: Place, key: id, properties: [{properties}]}}\n"
        mapping.write_text(before.replace("edges:", f"{entry}edges:"))

    tables.run("load", "g.places", inputs.vertices(count))
    map_places("name, city")
    full = tables.sync("full", "--full")
    map_places("name, city, age")
    _await_idle(tables.server)
    change = tables.sync("delta")
    bench.heading(f"One more property on {count:,} of {3 * tables.count + count:,} elements")
    bench.note(f"it took {duration(change.seconds)}, and a full load {duration(full.seconds)}")
    bench.target(
        "a change to 2% of the mapping, over a full load", change.seconds / full.seconds, at_most=0.1
    )


def _one_row(bench: Bench, server: FalkorDB, tables: Tables) -> None:
    """Both times run from the start of the command that commits. A reader asks every half millisecond."""
    command = [NILAS, "graph", "watch", tables.folder / "mapping.yml", "-w", tables.folder / "warehouse"]
    commits, delays = [], []
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout
        try:
            for number in range(1, ONE_ROW_COMMITS + 1):
                watcher.stdout.readline()
                rows = tables.folder / "row.csv"
                rows.write_text(f"id,name\n{-number},new\n")
                start = time.perf_counter()
                commits.append(tables.run("load", "g.people", rows).seconds)
                while not server.query(tables.name, f"MATCH (n:Person {{id: {-number}}}) RETURN 1"):
                    time.sleep(0.0005)
                delays.append(time.perf_counter() - start)
        finally:
            watcher.terminate()
    commit, delay = statistics.median(commits), statistics.median(delays)
    bench.heading(f"A commit of one row, with a watcher, on {tables.count:,} vertices")
    bench.note(f"the commit took {duration(commit)}, and its row could be read after {duration(delay)}")
    bench.target("until a row is in the graph, over its commit", delay / commit, at_most=10)


def _at_work(bench: Bench, server: FalkorDB) -> None:
    tables = Tables(bench, server, "worked")
    tables.grow(bench.scaled(LARGE_VERTICES))
    verify = _verify(bench, tables, tables.sync("full"))
    bench.target("the client's peak in verify", verify.peak_bytes / MIB, at_most=512, unit=" MiB")
    _changed_mapping(bench, tables)
    _one_row(bench, server, tables)


def _at_scale(bench: Bench, server: FalkorDB) -> None:
    large = Tables(bench, server, "large")
    large.grow(bench.scaled(LARGE_VERTICES))
    samples = [_first_load(bench, server, large), _large_delta(bench, server, large)]
    small = Tables(bench, server, "tenth")
    small.grow(large.count // 10)
    small.sync("full")
    _small_changes(bench, small, large)
    _hub(bench, large)
    large.run("graph", "verify", large.folder / "mapping.yml")
    bench.heading(f"Memory, on {large.count:,} vertices")
    for name, sample in zip(("a first load", "a delta"), samples, strict=True):
        bench.target(f"the client's peak in {name}", sample.peak_bytes / MIB, at_most=512, unit=" MiB")


def run(bench: Bench) -> None:
    for job in bench.chosen(python=_beside_python, scale=_at_scale, work=_at_work):
        with FalkorDB() as server:
            job(bench, server)
