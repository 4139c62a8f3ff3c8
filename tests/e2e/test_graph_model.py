"""Random mappings over random histories, with syncs that are killed and servers that restart.

NILAS_GRAPH_SEEDS=FIRST-LAST runs other seeds."""

import os
import random

import pytest
import yaml

from support import graphs
from support.processes import wait_until

FIRST, LAST = map(int, os.environ.get("NILAS_GRAPH_SEEDS", "0-5").split("-"))
VERTEX_TABLES = ["g.va", "g.vb"]
EDGE_TABLES = ["g.ea", "g.eb"]


def random_mapping(rng, composite):
    key = ["id", "part"] if composite else ["id"]

    def entry(table, properties):
        made = {"table": table, "properties": rng.sample(properties, rng.randint(0, len(properties)))}
        if rng.random() < 0.3:
            made["order_by"] = rng.choice([["o"], ["o", "p"]])
        if rng.random() < 0.25:
            made["where"] = f"flag = {rng.randint(0, 1)}"
        return made

    vertices = [
        {**entry(table, ["p", "q", "o"]), "key": key, "label": rng.choice(["A", "B", {"column": "kind"}])}
        for table in ["g.va", *rng.choices(VERTEX_TABLES, k=rng.choice([0, 0, 1, 1, 2]))]
    ]
    by_table = rng.choice([0, 0.5, 1])

    def end(column):
        target = rng.choice(vertices)
        label = target["label"] if isinstance(target["label"], str) else rng.choice("ABC")
        where = {"table": target["table"]} if rng.random() < by_table else {"label": label}
        return {**where, "column": [column, *key[1:]]}

    keyed = {"key": ["id"]} if rng.random() < 0.5 else {}
    edges = [
        {
            **entry(table, ["p", "q"]),
            **keyed,
            "type": rng.choice(["A", "B", {"column": "kind"}]),
            "from": end("src"),
            "to": end("dst"),
            "missing": "error" if rng.random() < 0.08 else "create",
        }
        for table in EDGE_TABLES[: rng.randint(1, 2)]
    ]
    return {"graph": "g", "bad_rows": "skip", "vertices": vertices, "edges": edges}


class History:
    def __init__(self, nilas, server, seed):
        self.nilas, self.server, self.rng = nilas, server, random.Random(seed)
        rng = self.rng
        self.text_keys = rng.random() < 0.4
        self.mapping = random_mapping(rng, composite=rng.random() < 0.25)
        self.path = nilas.file("mapping.yml", yaml.safe_dump(self.mapping))
        self.tables = sorted({entry["table"] for entry in self.mapping["vertices"] + self.mapping["edges"]})
        self.ledger = ["--ledger", nilas.cwd / "ledger.json"] if rng.random() < 0.3 else []
        self.shared = rng.random() < 0.4
        self.commits = []
        self.may_reload = True
        key = "string" if self.text_keys else "long"
        schema = f"id:{key},part:int,src:{key},dst:{key},kind:string,p:long,q:string,o:long,flag:int"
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
        rng = self.rng

        def maybe(value, odds=0.3):
            return "" if rng.random() < odds else value

        lines = ["id,part,src,dst,kind,p,q,o,flag"]
        for _ in range(rng.randint(1, 10)):
            cells = [self.key(), rng.randint(0, 1), maybe(self.key(5), 0.03), self.key(10)]
            cells += [maybe(rng.choice("AABC"), 0.05), maybe(rng.randint(0, 2)), maybe(rng.choice("xy"))]
            lines.append(",".join(map(str, [*cells, maybe(rng.randint(0, 5), 0.1), rng.randint(0, 1)])))
        self.nilas.load(table, "\n".join(lines) + "\n", "--mode", mode, *options)

    def change(self):
        nilas, rng = self.nilas, self.rng
        table = rng.choice(self.tables)
        kind = rng.choices(
            ["append", "upsert", "overwrite", "delete", "compact", "reset", "revert", "merge", "rollback"],
            [6, 3, 1, 4, 2, 1, 1, 1, 1],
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
        elif kind == "rollback" and (log := nilas.json("table", "log", table)):
            nilas("table", "set-current", table, rng.choice(log)["snapshot_id"])
        if self.commits or nilas.count(table):
            self.commits.append(nilas.json("show", "main")["commit"])

    def restart(self, save):
        if save:
            self.server.client.save()
        self.server.restart()
        self.may_reload = True

    def broken_sync(self):
        """Kills the syncer, or the server, just before one of the sync's writes."""
        left = self.rng.randint(1, 7)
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
        try:
            nodes, edges = graphs.expected(
                self.mapping, {name: self.nilas.rows(name) for name in self.tables}
            )
        except graphs.MissingEndpointError:
            assert "is missing from the vertices" in self.nilas.fails("graph", "sync", *options)
            return
        result = self.nilas.json("graph", "sync", *options)
        assert result["mode"] != "full" or self.may_reload, result
        self.may_reload = False
        if self.shared:
            mine = ("Mine", (("x", "1"),))
            nodes[mine] = edges["MINE", (), mine, mine] = 1
        for actual, wanted in zip(graphs.contents(self.server), (nodes, edges), strict=True):
            assert actual == wanted, f"extra: {actual - wanted}, missing: {wanted - actual}, after {result}"
        if self.rng.random() < 0.2:
            self.nilas("graph", "verify", *options)
            assert self.nilas.json("graph", "sync", *options)["mode"] == "none"

    def step(self):
        rng = self.rng
        for _ in range(rng.choice([1, 1, 2, 4])):
            self.change()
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
