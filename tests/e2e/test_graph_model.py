"""Random mappings that change over random histories, with users' properties, unique constraints, syncs that
are killed and servers that restart.

NILAS_GRAPH_SEEDS=FIRST-LAST runs other seeds."""

import json
import os
import random
from collections import Counter

import pytest
import yaml

from support import graphs
from support.processes import wait_until

FIRST, LAST = map(int, os.environ.get("NILAS_GRAPH_SEEDS", "0-5").split("-"))
VERTEX_TABLES = ["g.va", "g.vb"]
EDGE_TABLES = ["g.ea", "g.eb"]


class Mappings:
    """With `plain`, no label varies, so that entries can come and go without a full load."""

    def __init__(self, rng):
        self.rng = rng
        self.key = ["id", "part"] if rng.random() < 0.25 else ["id"]
        self.edge_key = {"key": ["id"]} if rng.random() < 0.5 else {}
        self.plain = rng.random() < 0.4
        self.by_table = 0 if self.plain else rng.choice([0, 0.5, 1])
        self.time_type = rng.choice(["datetime", "epoch-ms"])
        self.declares_unique = rng.random() < 0.3

    def rows(self):
        """Which rows an entry takes."""
        rng, made = self.rng, {}
        if rng.random() < 0.3:
            made["order_by"] = rng.choice([["o"], ["o", "p"]])
        if rng.random() < 0.25:
            made["where"] = f"flag = {rng.randint(0, 1)}"
        return made

    def values(self):
        rng = self.rng
        names = [name for name in ["p", "q", "o", "t"] if rng.random() < 0.4] + ["u"] * (rng.random() < 0.8)
        indexes = [name for name in names if name in "pt" and rng.random() < 0.3]
        indexes += [{"unique": "u"}] * ("u" in names and self.declares_unique)
        return {
            "properties": names,
            "types": {"t": self.time_type} if "t" in names else {},
            "indexes": indexes,
        }

    def labels(self, first):
        extras = self.rng.sample("XY", self.rng.choice([0, 0, 1, 2]))
        return [first, *extras] if extras else first

    def vertex(self, table):
        first = self.rng.choice(["A", "B", "C" if self.plain else {"column": "kind"}])
        return {"table": table, "key": self.key, "label": self.labels(first), **self.rows(), **self.values()}

    def end(self, vertices, column):
        target = self.rng.choice(vertices)
        label = label if isinstance(label := graphs.first_label(target), str) else self.rng.choice("ABC")
        where = {"table": target["table"]} if self.rng.random() < self.by_table else {"label": label}
        return {**where, "column": [column, *self.key[1:]]}

    def missing(self):
        return self.rng.choices(["create", "skip", "error"], [12, 7, 1])[0]

    def edge(self, vertices, table):
        ends = {"from": self.end(vertices, "src"), "to": self.end(vertices, "dst"), "missing": self.missing()}
        kind = self.rng.choice(["A", "B", {"column": "kind"}])
        return {"table": table, "type": kind, **self.edge_key, **ends, **self.rows(), **self.values()}

    def first(self):
        rng = self.rng
        tables = ["g.va", *rng.choices(VERTEX_TABLES, k=rng.choice([0, 0, 1, 1, 2]))]
        vertices = [self.vertex(table) for table in tables]
        edges = [self.edge(vertices, table) for table in EDGE_TABLES[: rng.randint(1, 2)]]
        settings = {"bad_rows": "skip", "own": rng.choice(["all", "mapped"]), "atomic": rng.random() < 0.3}
        return {"graph": "g", **settings, "vertices": vertices, "edges": edges}

    def change(self, mapping):
        rng, vertices, edges = self.rng, mapping["vertices"], mapping["edges"]
        entries = rng.choice([vertices, edges or vertices])
        place = rng.randrange(len(entries))
        entry = entries[place]
        kind = rng.choice(["values", "values", "rows", "detail", "add", "remove", "replace", "own"])
        if kind == "values":
            entry.update(self.values())
        elif kind == "rows":
            entries[place] = {k: v for k, v in entry.items() if k not in ("where", "order_by")} | self.rows()
        elif kind == "detail" and entries is edges:
            entry["missing"] = self.missing()
        elif kind == "detail":
            entry["label"] = self.labels(graphs.first_label(entry))
        elif kind == "add" and rng.random() < 0.5:
            vertices.insert(rng.randint(0, len(vertices)), self.vertex(rng.choice(VERTEX_TABLES)))
        elif kind == "add":
            edges.insert(rng.randint(0, len(edges)), self.edge(vertices, rng.choice(EDGE_TABLES)))
        elif kind == "remove":
            entries.pop(place)
        elif kind == "replace":
            table = entry["table"]
            entries[place] = self.edge(vertices, table) if entries is edges else self.vertex(table)
        elif rng.random() < 0.5:
            mapping["own"] = rng.choice(["all", "mapped"])
        if not any(vertex["table"] == "g.va" for vertex in vertices):
            vertices.append(self.vertex("g.va"))
        labels, tables = [graphs.first_label(each) for each in vertices], [each["table"] for each in vertices]
        for edge, side in ((edge, side) for edge in edges for side in ("from", "to")):
            end = edge[side]
            if not (
                end["table"] in tables
                if "table" in end
                else end["label"] in labels or {"column": "kind"} in labels
            ):
                edge[side] = self.end(vertices, end["column"][0])


def without_scores(contents):
    def node(labels, properties):
        return labels, tuple(pair for pair in properties if pair[0] != "score")

    nodes, edges = (list(part.elements()) for part in contents)
    links = ((*node(kind, properties), node(*a), node(*b)) for kind, properties, a, b in edges)
    return Counter(node(*each) for each in nodes), Counter(links)


def identities(contents, having=None):
    """What stays the same while a node or an edge lives; of those that have the property `having`."""

    def identity(labels, properties, *ends):
        first = {*labels.split(":")} - {"X", "Y"}
        key = tuple(pair for pair in properties if pair[0] in ("id", "part"))
        return *first, key, *(identity(*end) for end in ends)

    return {identity(*each) for part in contents for each in part if not having or having in dict(each[1])}


def repeats_unique_values(contents):
    def values(part):
        return [
            (label, dict(each[1])["u"])
            for each in part.elements()
            if "u" in dict(each[1])
            for label in each[0].split(":")
            if label in "ABC"
        ]

    return any(len(set(values(part))) < len(values(part)) for part in contents)


class History:
    def __init__(self, nilas, server, seed):
        self.nilas, self.server, self.rng = nilas, server, random.Random(seed)
        rng = self.rng
        self.text_keys = rng.random() < 0.4
        self.mappings = Mappings(rng)
        self.mapping = self.mappings.first()
        self.path = nilas.file("mapping.yml", yaml.safe_dump(self.mapping))
        self.tables = VERTEX_TABLES + EDGE_TABLES
        self.scored = set()  # The elements that must still have a user's property.
        self.constrains = not self.mappings.declares_unique and rng.random() < 0.5
        self.ledger = ["--ledger", nilas.cwd / "ledger.json"] if rng.random() < 0.3 else []
        self.shared = rng.random() < 0.4
        self.commits = []
        self.may_reload = True
        key = "string" if self.text_keys else "long"
        schema = f"id:{key},part:int,src:{key},dst:{key},kind:string,p:long,q:string,o:long,flag:int"
        schema += ",t:timestamp,u:long"
        for table in self.tables:
            nilas("table", "create", table, "--schema", schema, "--format-version", rng.choice([2, 3]))
        if seed % 4 == 3:
            self.add_ballast()
        if self.shared:
            server.query("g", "CREATE (a:Mine {x: 1})-[:MINE]->(a)")
            server.client.save()

    def add_ballast(self):
        """Enough rows that no step touches, for a sync to go by the indexes and not scan."""
        for table, count in [("g.va", 1500), ("g.ea", 600)]:
            keys = [f"z{i}" if self.text_keys else 100 + i for i in range(count)]
            rows = (f"{key},0,{key},{key},A,{i % 2}\n" for i, key in enumerate(keys))
            self.nilas.load(table, "id,part,src,dst,kind,flag\n" + "".join(rows))

    def key(self, most=9):
        number = self.rng.randint(0, most)
        return f"k{number}" if self.text_keys else number

    def write(self, table, mode, *options):
        """An overwrite of a first table deals out the same few unique values anew. None is 0, of which
        FalkorDB dies after a restart."""
        rng = self.rng

        def maybe(value, odds=0.3):
            return "" if rng.random() < odds else value

        lines = ["id,part,src,dst,kind,p,q,o,flag,t,u"]
        for unique in rng.sample(range(1, 11), rng.randint(1, 10)):
            cells = [self.key(), rng.randint(0, 1), maybe(self.key(5), 0.03), self.key(10)]
            cells += [maybe(rng.choice("AABC"), 0.05), maybe(rng.randint(0, 2)), maybe(rng.choice("xy"))]
            cells += [maybe(rng.randint(0, 5), 0.1), rng.randint(0, 1)]
            cells += [maybe(f"2024-05-01T12:30:0{rng.randint(0, 9)}.75")]
            cells += [unique if mode == "overwrite" and table.endswith("a") else ""]
            lines.append(",".join(map(str, cells)))
        self.nilas.load(table, "\n".join(lines) + "\n", "--mode", mode, *options)

    def change(self):
        nilas, rng = self.nilas, self.rng
        table = rng.choice([entry["table"] for entry in self.mapping["vertices"] + self.mapping["edges"]])
        kind = rng.choices(
            [
                "append",
                "upsert",
                "overwrite",
                "delete",
                "compact",
                "reset",
                "revert",
                "merge",
                "rollback",
                "erase",
            ],
            [6, 3, 4, 4, 2, 1, 1, 1, 1, 1],
        )[0]
        if kind in ("append", "upsert", "overwrite"):
            self.write(table, kind, *(["--key", "id"] if kind == "upsert" else []))
        elif kind == "delete":
            where = rng.choice([f"id = {self.key()!r}", f"id <= {self.key(4)!r}", f"o = {rng.randint(0, 5)}"])
            nilas("delete", table, "--where", where)
        elif kind == "compact":
            nilas("table", "compact", table)
        elif kind == "reset" and self.commits:
            nilas("reset", rng.choice(self.commits))
        elif kind == "revert" and self.commits:
            nilas("revert", rng.choice(self.commits[-3:]), code=None)
        elif kind == "merge":
            nilas("branch", "side")
            self.write(table, "append", "--ref", "side")
            self.write(table, "append")
            nilas("merge", "side", code=None)
            nilas("branch", "side", "--drop")
        elif kind == "erase":
            nilas("erase", table, "--where", f"id = {self.key()!r}")
            self.may_reload = True
        elif kind == "rollback" and (log := nilas.json("table", "log", table)):
            nilas("table", "set-current", table, rng.choice(log)["snapshot_id"])
        if self.commits or nilas.count(table):
            self.commits.append(nilas.json("show", "main")["commit"])

    def restart(self, save):
        if save:
            self.server.client.save()
        self.server.restart()
        self.scored.clear()
        self.may_reload = True

    def expected(self):
        """None if an endpoint is missing. Any sync may remove what this lacks."""
        used = {entry["table"] for entry in self.mapping["vertices"] + self.mapping["edges"]}
        try:
            contents = graphs.expected(self.mapping, {name: self.nilas.rows(name) for name in used})
        except graphs.MissingEndpointError:
            return None
        self.scored &= identities(contents) if self.mapping["own"] == "mapped" else set()
        return contents

    def work_in_the_graph(self, contents):
        if self.mapping["own"] == "mapped":
            self.server.query("g", "MATCH (n) WHERE NOT n:Mine SET n.score = 1")
            self.server.query("g", "MATCH ()-[e]->() WHERE type(e) <> 'MINE' SET e.score = 1")
            self.scored = identities(contents)
        if self.constrains and not repeats_unique_values(contents):
            self.constrains = False
            for label in "AB":
                self.server.constrain("g", "NODE", label, "u")
                self.server.constrain("g", "RELATIONSHIP", label, "u")

    def broken_sync(self):
        """Kills the syncer, or the server, just before one of the sync's writes."""
        left = self.rng.randint(1, 7)
        self.expected()
        fault = self.rng.choices(["kill", "restart", "save and restart"], [10, 1, 1])[0]
        full = ["--full"] if self.rng.random() < 0.1 else []
        self.may_reload |= bool(full)
        syncers = []
        struck = []

        def before(words):
            nonlocal left
            left -= graphs.is_write(words)
            if left == 0:
                struck.append(True)
                if fault == "kill":
                    wait_until(lambda: syncers, "the syncer")
                    syncers[0].kill()
            return left == 0

        with graphs.tapped(self.server, before) as url:
            syncers.append(self.nilas.start("graph", "sync", self.path, "--url", url, *self.ledger, *full))
            _, message = syncers[0].communicate()
        assert syncers[0].returncode in (0, 1, -9), message
        if struck and fault != "kill":
            self.restart(save=fault != "restart")

    def sync(self):
        options = [self.path, "--url", self.server.unix_url, *self.ledger]
        if not (wanted := self.expected()):
            assert "is missing from the vertices" in self.nilas.fails("graph", "sync", *options)
            return
        before = (
            graphs.contents(self.server)
            if repeats_unique_values(wanted) and self.server.client.exists("g")
            else None
        )
        done = self.nilas(
            "graph", "sync", *options, "--json", code=None if repeats_unique_values(wanted) else 0
        )
        if done.returncode:
            assert "violation" not in done.stderr or graphs.contents(self.server) == before
            assert "break a constraint" in done.stderr
            self.may_reload = True
            return
        result = json.loads(done.stdout)
        assert result["mode"] != "full" or self.may_reload, result
        self.may_reload = False
        contents = graphs.contents(self.server)
        if self.shared:
            mine = ("Mine", (("x", "1"),))
            assert contents[0].pop(mine) == contents[1].pop(("MINE", (), mine, mine)) == 1
        assert self.scored <= identities(contents, having="score"), result
        if self.mapping["own"] == "mapped":
            contents = without_scores(contents)
        for actual, right in zip(contents, wanted, strict=True):
            assert actual == right, f"extra: {actual - right}, missing: {right - actual}, after {result}"
        self.work_in_the_graph(wanted)
        if self.rng.random() < 0.2:
            self.nilas("graph", "verify", *options)
            assert self.nilas.json("graph", "sync", *options)["mode"] == "none"

    def step(self):
        rng = self.rng
        for _ in range(rng.choice([1, 1, 2, 4])):
            self.change()
        if rng.random() < 0.3:
            self.mappings.change(self.mapping)
            self.path.write_text(yaml.safe_dump(self.mapping))
            self.may_reload = True
            print(self.mapping)
        event = rng.random()
        if event < 0.35:
            self.broken_sync()
            if rng.random() < 0.5 and len(self.commits) > 1:
                self.nilas("revert", self.commits[-1], code=None)
        elif event < 0.40:
            self.server.client.save()
        elif event < 0.43:
            self.restart(save=False)
        elif event < 0.46:
            self.expected()
            self.nilas(
                "graph", "sync", self.path, "--url", self.server.url, "--full", *self.ledger, code=None
            )
        if rng.random() < 0.8:
            self.sync()


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_the_graph_equals_the_model(nilas, falkordb, seed):
    history = History(nilas, falkordb, seed)
    print(history.mapping)
    for _ in range(20):
        history.step()
    history.sync()
