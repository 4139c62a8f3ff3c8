"""Runs steps on a real warehouse, through the Python package or as commands. Nothing here knows the model."""

import contextlib
import csv
import io
import json
import os
import random
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from support.cli import Nilas
from support.merge_model.states import ID, PART
from support.merge_model.steps import COLUMNS, MERGES
from support.package import import_nilas

TYPES = {"int": pa.int32(), "long": pa.int64(), "string": pa.string()}
TYPE_NAMES = {pa.int32(): "int", pa.int64(): "long"}
LOADS = ("append", "overwrite", "upsert")
FLAGS = ("squash", "strict", "keep_added_rows", "prefer")


@dataclass
class Answer:
    """`refusal` is the message, `tables` are those in conflict, and `lines` the conflicts file."""

    refusal: str | None = None
    tables: list = field(default_factory=list)
    lines: list = field(default_factory=list)


def scratch_folder():
    return tempfile.TemporaryDirectory(
        prefix="nilas-merges-", dir="/dev/shm" if Path("/dev/shm").is_dir() else None
    )


def as_rows(version):
    return version if isinstance(version, list) else [] if version is None else [version]


def decide(line, seed, may_pass):
    """A conflict's line with a decision, which depends only on the seed and on the two sides' rows."""
    rows = sorted(
        (dict(sorted(row.items())) for side in ("ours", "theirs") for row in as_rows(line[side])), key=repr
    )
    rng = random.Random(f"{seed}{rows}")
    choices = [{"take": "ours"}, {"take": "theirs"}, {"take": "base"}] * 2 + [{"row": None}] + [{}] * may_pass
    if rows:
        choices += [{"row": rows}, {"row": {name: rng.choice(rows)[name] for name in rows[0]}}]
    return line | rng.choice(choices)


def _spec(kind, names):
    return {"none": "none", "identity": names[PART], "truncate": f"truncate(2,{names[ID]})"}[kind]


def _condition(step):
    value = step["value"]
    return f"{step['column']} is null" if value is None else f"{step['column']} = {value!r}"


def _feed(step, columns):
    """A load's columns and rows."""
    columns = [*columns, *([step["add"]] if "add" in step else [])]
    if step.get("deletes"):
        return [*columns, ("gone", "int")], step["rows"] + [row | {"gone": 1} for row in step["deletes"]]
    return columns, step["rows"]


def _load_options(step, names):
    return {
        "mode": step["op"],
        "key": ",".join(names[i] for i in step["key"]) if "key" in step else None,
        "evolve": "add" in step,
        "delete_when": "gone = 1" if step.get("deletes") else None,
    }


def _alteration(step, names):
    match step["op"]:
        case "add":
            return "add", ":".join(step["add"])
        case "drop":
            return "drop", step["column"]
        case "rename":
            return "rename", f"{step['column']}:{step['to']}"
        case "widen":
            return "widen", f"{step['column']}:long"
    return "partition_by", _spec(step["spec"], names)


def _words(options):
    for name, value in options.items():
        if value:
            yield "--" + name.replace("_", "-")
            if value is not True:
                yield str(value)


def commands(step, columns, commit=None):
    """A step as a list of (arguments, input). `columns` are the table's names and types before it."""
    op, table, ref = step["op"], step.get("table"), ["--ref", step["on"]]
    names = [name for name, _ in columns]
    if op == "create":
        schema = ",".join(map(":".join, COLUMNS))
        options = {
            name: {"partition_by": _spec(t["spec"], ["id", "p"]), "format_version": t["version"]}
            for name, t in step["tables"].items()
        }
        return [
            (["table", "create", name, "--schema", schema, *_words(o)], None) for name, o in options.items()
        ]
    if op in LOADS:
        fed, rows = _feed(step, columns)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [[n for n, _ in fed], *([r.get(n) for n, _ in fed] for r in rows)]
        )
        options = _load_options(step, names) | {"types": ":".join(step.get("add", ()))}
        return [(["load", table, "-", *_words(options), *ref], text.getvalue())]
    if op in MERGES:
        words = ["cherry-pick" if op == "pick" else op, step.get("from", commit)]
        words += _words({name: step.get(name) for name in (*FLAGS, "message")})
        words += [word for name in step.get("key", ()) for word in ("--key", f"{name}={names[ID]}")]
        return [([*words, *ref], None)]
    words = {
        "branch": ["branch", step["on"], step.get("from")],
        "unbranch": ["branch", step["on"], "--drop"],
        "gc": ["gc", "--keep", "0", "--grace", "0"],
        "compact": ["table", "compact", table, *ref],
        "expire": ["table", "expire", table, "--older-than", "0", *ref],
    }.get(op)
    if op == "delete":
        words = ["delete", table, "--where", _condition(step), *ref]
    return [(words or ["table", "alter", table, *_words(dict([_alteration(step, names)])), *ref], None)]


def shell_line(words, text):
    piped = f"printf {shlex.quote(text.replace(chr(10), chr(92) + 'n'))} | " if text else ""
    return piped + "nilas " + " ".join(w if w.startswith("$") else shlex.quote(w) for w in words)


class Package:
    """A new warehouse in `folder`, used through the Python package."""

    def __init__(self, folder):
        self.nilas = import_nilas()
        self.folder = Path(folder)
        if Nilas.new_database:
            self.warehouse = self.nilas.init(
                Nilas.new_database(), storage=self.folder / "warehouse", threads=1
            )
        else:
            self.warehouse = self.nilas.init(self.folder / "warehouse", threads=1)
        self.branches = {"main"}

    def head(self, branch):
        return self.warehouse.at(branch).log(limit=1)[0]["commit"]

    def table(self, branch, name):
        return self.warehouse.at(branch).table(name)

    def read(self, branch, name):
        """The columns' names and types, and the rows in table order."""
        rows = self.table(branch, name).scan().to_arrow()
        return [(f.name, TYPE_NAMES.get(f.type, "string")) for f in rows.schema], rows.to_pylist()

    def write(self, step, columns):
        """Any step but a merge, a pick or a revert."""
        op, table, at = step["op"], step.get("table"), self.warehouse.at(step["on"])
        names = [name for name, _ in columns]
        if op in ("branch", "unbranch"):
            if step["on"] in self.branches:
                self.warehouse.drop_branch(step["on"])
            self.branches.discard(step["on"])
            if op == "branch":
                self.warehouse.at(step["from"]).branch(step["on"])
                self.branches.add(step["on"])
            return
        if op == "gc":
            self.warehouse.gc(keep="0", grace="0")
            return
        with at.transaction() as transaction:
            if op == "create":
                for name, t in step["tables"].items():
                    spec = _spec(t["spec"], ["id", "p"])
                    transaction.create_table(
                        name, dict(COLUMNS), partition_by=spec, format_version=t["version"]
                    )
            elif op in LOADS:
                fed, rows = _feed(step, columns)
                data = pa.Table.from_pylist(rows, pa.schema([(name, TYPES[kind]) for name, kind in fed]))
                transaction.load(table, data, **_load_options(step, names))
            elif op == "delete":
                transaction.delete(table, _condition(step))
            elif op == "compact":
                transaction.compact(table)
            elif op == "expire":
                transaction.expire(table, older_than="0")
            elif op == "rename":
                transaction.alter_table(table, rename={step["column"]: step["to"]})
            else:
                transaction.alter_table(table, **dict([_alteration(step, names)]))

    def merge(self, step, commit=None, decisions=None, **overrides):
        """A merge, a pick or a revert. Any failure but a conflict is raised."""
        at = self.warehouse.at(step["on"])
        conflicts, resolve = self.folder / "conflicts.jsonl", self.folder / "resolve.jsonl"
        options = {name: step[name] for name in (*FLAGS, "message") if name in step} | overrides
        if "key" in step:
            options["key"] = {name: self.read(step["on"], name)[0][ID][0] for name in step["key"]}
        if decisions:
            resolve.write_text("".join(json.dumps(line) + "\n" for line in decisions))
            options["resolve"] = resolve
        call = {"merge": at.merge, "pick": at.cherry_pick, "revert": at.revert}[step["op"]]
        try:
            call(step.get("from", commit), conflicts=conflicts, **options)
        except self.nilas.ConflictError as error:
            lines = []
            with contextlib.suppress(FileNotFoundError):
                lines = [json.loads(line) for line in conflicts.read_text().splitlines()]
                conflicts.unlink()
            return Answer(str(error), [c["name"] for c in (error.result or {}).get("conflicts", ())], lines)
        return Answer()


class Binary:
    """The same, through the commands of any build, and with only the options of the first release."""

    def __init__(self, folder, binary):
        self.binary = str(binary)
        self.env = {**os.environ, "NILAS_WAREHOUSE": f"{folder}/warehouse", "NILAS_THREADS": "1"}
        self.env.pop("NILAS_REF", None)
        self._run(["init", self.env["NILAS_WAREHOUSE"]])
        self.branches = {"main"}

    def _run(self, words, text=None, allowed=(0,)):
        done = subprocess.run(
            [self.binary, *words], input=text or "", env=self.env, text=True, capture_output=True, check=False
        )
        assert done.returncode in allowed, f"{shell_line(words, text)}: exit {done.returncode}\n{done.stderr}"
        return done

    def head(self, branch):
        return json.loads(self._run(["log", branch, "-n", "1", "--json"]).stdout)[0]["commit"]

    def read(self, branch, name):
        shown = json.loads(self._run(["table", "show", name, "--ref", branch, "--json"]).stdout)
        metadata = json.loads(Path(shown["metadata_location"].removeprefix("file://")).read_text())
        (schema,) = (s for s in metadata["schemas"] if s["schema-id"] == metadata["current-schema-id"])
        rows = json.loads(self._run(["scan", name, "--ref", branch, "--json"]).stdout)
        return [(f["name"], f["type"]) for f in schema["fields"]], rows

    def write(self, step, columns):
        if step["op"] == "branch" and step["on"] in self.branches:
            self._run(["branch", step["on"], "--drop"])
        for words, text in commands(step, columns):
            self._run(words, text)
        self.branches = (
            self.branches - {step["on"]} if step["op"] == "unbranch" else self.branches | {step["on"]}
        )

    def merge(self, step, commit=None):
        ((words, _),) = commands(step, (), commit)
        done = self._run(words, allowed=(0, 3))
        return Answer(done.stderr if done.returncode else None)
