"""Requests that do not depend on each other are in flight together, and no byte is fetched twice."""

import collections
import gzip
import itertools
import random
import re
import threading
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.relay import Relay, Reply

FILES = 20
ONE_CORE = ("--threads", "1")
LISTING = """<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>{}rows.csv</Key><Size>5</Size>
<LastModified>2024-05-01T00:00:00Z</LastModified></Contents></ListBucketResult>"""


class Watch:
    """Records the bytes that each read gave. `together` holds back requests until so many have come."""

    def __init__(self, relay):
        self.relay, self.gates, self.reads = relay, {}, collections.defaultdict(list)
        self.env = {"AWS_ENDPOINT_URL": relay.url, "AWS_MAX_ATTEMPTS": "1"}
        relay.answer = self.answer

    def together(self, pattern, count):
        self.gates[pattern] = (count, set(), threading.Event())

    def answer(self, request):
        for pattern, (count, come, opened) in self.gates.items():
            if re.match(pattern, f"{request.method} {request.target}"):
                come.add(request.target)
                if len(come) >= count:
                    opened.set()
                if not opened.wait(30):
                    return Reply(400)
        reply = self.relay.forward(request)
        if span := re.match(r"bytes (\d+)-(\d+)", reply.headers.get("content-range", "")):
            self.reads[request.target].append((int(span[1]), int(span[2])))
        return reply

    def check(self):
        assert all(opened.is_set() for _, _, opened in self.gates.values())
        assert self.reads
        for target, spans in self.reads.items():
            spans.sort()
            assert all(a[1] < b[0] for a, b in itertools.pairwise(spans)), (target, spans)
        self.gates.clear()
        self.reads.clear()


@pytest.fixture
def storage(s3):
    return s3.prefix()


@pytest.fixture
def nilas(cli, s3, storage):
    return replace(cli, extra_env=s3.env).init("warehouse", "--storage", storage)


@pytest.fixture
def watch(s3):
    with Relay(s3.endpoint) as relay:
        yield Watch(relay)


def csv(ids, note):
    return "id,part,note\n" + "".join(f"{i},{i % FILES},{note}\n" for i in ids)


@pytest.mark.parametrize("memory", ["256", "2"])
def test_a_folder_of_every_kind_loads_in_order(nilas, s3, watch, tmp_path, memory):
    r, folder, expected = random.Random(1), s3.prefix(), []
    for number in range(FILES):
        count = {0: 45_000, 1: 3000, 2: 8000, 3: 8000}.get(number, 3)
        rows = [{"id": len(expected) + i, "note": f"x{r.randbytes(64).hex()}"} for i in range(count)]
        expected += rows
        text = ("id,note\n" + "".join(f"{row['id']},{row['note']}\n" for row in rows)).encode()
        if number % 3 == 1 or number == 3:
            pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{number}.parquet", row_group_size=2000)
        else:
            name, content = (
                (f"{number}.csv.gz", gzip.compress(text, 1)) if number % 3 else (f"{number}.csv", text)
            )
            (tmp_path / name).write_bytes(content)
    s3.put_files({f"{folder}/{file.name}": file for file in tmp_path.glob("[0-9]*")})
    if memory == "256":
        watch.together(r"GET .*/\d+\.(csv|parquet)", FILES)
    nilas("load", "db.t", folder, *ONE_CORE, env={**watch.env, "NILAS_MEMORY_MB": memory})
    if memory == "256":
        watch.check()
    assert nilas.rows("db.t") == expected


def test_a_folder_is_listed_while_its_name_is_tried_and_an_object_of_that_name_wins(
    nilas, s3, watch, tmp_path
):
    folder = s3.prefix()
    for name in ("in", "named"):
        (tmp_path / name).write_text(csv([1], name))
    s3.put_files({f"{folder}/a/rows.csv": tmp_path / "in", f"{folder}/b": tmp_path / "named"})
    watch.together(r"GET .*(/a$|prefix=.*%2Fa%2F$)", 2)
    nilas("load", "db.t", f"{folder}/a", *ONE_CORE, env=watch.env)
    watch.check()
    # Unlike S3, SeaweedFS cannot hold an object and a folder of one name.
    watch.relay.answer = lambda r: (
        Reply(200, body=LISTING.format(re.search(r"prefix=(.*)", r.target)[1]).encode())
        if r.target.endswith("%2Fb%2F")
        else watch.answer(r)
    )
    nilas("load", "db.t", f"{folder}/b", env=watch.env)
    assert [row["note"] for row in nilas.rows("db.t")] == ["in", "named"]


@pytest.mark.parametrize("version", [2, 3])
def test_many_files_are_written_upserted_and_scanned_together(nilas, watch, version):
    def load(*args, ids, note):
        nilas("load", "db.t", "-", *args, *ONE_CORE, input=csv(ids, note), env=watch.env)
        watch.check()

    watch.together(r"PUT .*\.parquet", FILES)
    load("--partition-by", "part", "--key", "id", "--format-version", version, ids=range(200), note="old")
    for start in (0, FILES):
        watch.together(r"GET .*\.parquet", FILES)
        if version == 2:
            watch.together(r"PUT .*-deletes-", FILES)
        load("--mode", "upsert", ids=range(start, start + FILES), note="new")
    watch.together(r"GET .*\.parquet", FILES)
    rows = nilas("scan", "db.t", "--columns", "id,note", "--format", "csv", *ONE_CORE, env=watch.env).stdout
    watch.check()
    assert sorted(rows.split()[1:]) == sorted(f"{i},{'new' if i < 2 * FILES else 'old'}" for i in range(200))


def test_an_upload_that_fails_in_the_background_fails_the_load(nilas, s3, storage, watch):
    watch.relay.answer = lambda r: (
        Reply(403) if "-00007-" in r.target and r.method == "PUT" else watch.answer(r)
    )
    error = nilas.fails(
        "load", "db.t", "-", "--partition-by", "part", input=csv(range(99), "a"), env=watch.env
    )
    assert "-00007-00000.parquet: S3 answered 403" in error
    assert not [file for file in s3.list(storage) if "/tables/" in file]


def test_a_load_sends_its_data_and_its_manifests_together(nilas, watch):
    watch.together(r"PUT .*\.(parquet|avro)", 3)
    nilas("load", "db.t", "-", input=csv(range(9), "a"), env=watch.env)
    assert all(opened.is_set() for _, _, opened in watch.gates.values())
    assert nilas.count("db.t") == 9


@pytest.mark.parametrize("refused", ["-00000.parquet", "-deletes-", "-m0.avro", "/snap-", ".metadata.json"])
def test_no_commit_is_made_while_one_of_its_files_is_missing(nilas, s3, storage, watch, refused):
    nilas.load(
        "db.t", csv([*range(4), *range(FILES, FILES + 4)], "old"), "--partition-by", "part", "--key", "id"
    )
    before = s3.list(storage), nilas.rows("db.t")
    watch.relay.answer = lambda r: (
        Reply(403) if refused in r.target and r.method == "PUT" else watch.answer(r)
    )
    error = nilas.fails("load", "db.t", "-", "--mode", "upsert", input=csv(range(4), "new"), env=watch.env)
    assert refused in error
    assert (s3.list(storage), nilas.rows("db.t")) == before


def test_tables_merge_together_and_conflicts_leave_nothing(nilas, s3, storage, watch):
    tables = ["db.a", "db.b", "db.c"]
    for table in tables:
        nilas.load(table, csv(range(4), "base"), "--key", "id")
    nilas("branch", "side")
    for table in tables:
        nilas.load(table, csv([0], "main"), "--mode", "upsert")
        nilas.at("side").load(table, csv([1, 0] if table == "db.b" else [1], "side"), "--mode", "upsert")
    before = s3.list(storage)
    watch.together(r"GET .*/snap-", 3 * len(tables))
    done = nilas("merge", "side", "--conflicts", "conflicts.jsonl", *ONE_CORE, env=watch.env, code=None)
    assert done.returncode != 0
    assert "1 conflict" in done.stdout + done.stderr
    assert len((nilas.cwd / "conflicts.jsonl").read_text().splitlines()) == 1
    assert s3.list(storage) == before
    watch.gates.clear()
    watch.reads.clear()

    watch.together(r"PUT .*/snap-", len(tables))
    nilas("merge", "side", "--prefer", "theirs", *ONE_CORE, env=watch.env)
    watch.check()
    for table in tables:
        notes = {row["id"]: row["note"] for row in nilas.rows(table)}
        assert notes == {0: "side" if table == "db.b" else "main", 1: "side", 2: "base", 3: "base"}
    nilas("fsck")
