"""Every command on a real S3 server, and what happens when the way there is rough."""

import base64
import collections
import hashlib
import random
import signal
import threading
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import engines, trees
from support.relay import Relay, Reply
from support.s3 import ACCESS_KEY, SECRET_KEY
from support.server import Server, set_properties, table_path

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
ODD = ["a b+c", "é/=&?#%2F", "<x>", ".."]
ODD_CSV = "id,tag\n" + "".join(f"{i},{tag}\n" for i, tag in enumerate(ODD))


def error(status, code, **headers):
    return Reply(status, f"<Error><Code>{code}</Code><Message>It failed.</Message></Error>".encode(), headers)


@pytest.fixture
def cli(cli, s3):
    return replace(cli, extra_env=s3.env)


@pytest.fixture
def storage(s3):
    return s3.prefix()


@pytest.fixture
def nilas(cli, storage):
    return cli.init("warehouse", "--storage", storage)


@pytest.fixture
def relay(s3):
    with Relay(s3.endpoint) as running:
        yield running


@pytest.fixture
def via(relay):
    return {"AWS_ENDPOINT_URL": relay.url}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """20 MB that do not compress: three parts."""
    r = random.Random(1)
    path = tmp_path_factory.mktemp("large") / "large.parquet"
    pq.write_table(pa.table({"id": range(20_000), "blob": [r.randbytes(1000) for _ in range(20_000)]}), path)
    return path


def ids(nilas, table, *args):
    return sorted(row["id"] for row in nilas.rows(table, "--columns", "id", *args))


def test_a_warehouses_whole_life(nilas, s3, storage):
    first = nilas.load("db.t", ODD_CSV, "--partition-by", "tag")["snapshot_id"]
    nilas("branch", "dev")
    nilas.at("dev").load("db.t", "id,tag\n10,x\n")
    nilas.load("db.t", "id,tag\n11,x\n")
    nilas("merge", "dev")
    nilas("delete", "db.t", "--where", "id = 0")
    nilas("table", "compact", "db.t")
    assert ids(nilas, "db.t") == [1, 2, 3, 10, 11]
    assert nilas("changes", "db.t", "--from", first, "--columns", "id").stdout.count("insert") == 2
    assert not list(nilas.warehouse.rglob("*.parquet"))

    before = s3.list(storage)
    nilas("branch", "dev", "--drop")
    nilas("table", "expire", "db.t", "--older-than", "0")
    nilas("gc", "--keep", "0")
    assert set(before) <= set(s3.list(storage)), "the grace age spares new files"
    nilas("gc", "--keep", "0", "--grace", "0")
    assert len(s3.list(storage)) < len(before)
    nilas("fsck")

    table = nilas.json("table", "show", "db.t")
    theirs = engines.static_table(table["metadata_location"], s3.properties).scan().to_arrow()
    assert sorted(theirs["tag"].to_pylist()) == sorted([*ODD[1:], "x", "x"])
    assert ids(nilas, table["location"].replace("s3:", "s3a:")) == [1, 2, 3, 10, 11]

    lost = next(file for file in s3.list(storage) if file.endswith(".parquet"))
    s3.remove(lost)
    report = nilas("fsck", code=None)
    assert report.returncode != 0
    assert lost.rsplit("/")[-1] in report.stdout + report.stderr


def test_gs_goes_through_the_s3_interface_with_keys_of_its_own(cli, s3, storage, relay, large):
    place = storage.replace("s3:", "gs:")
    keys = {"NILAS_GCS_ACCESS_KEY_ID": ACCESS_KEY, "NILAS_GCS_SECRET": SECRET_KEY}
    env = {**s3.env, **keys, "NILAS_GCS_ENDPOINT": relay.url, "AWS_ACCESS_KEY_ID": "amazons"}
    nilas = replace(cli, extra_env=env).init("warehouse", "--storage", place)
    nilas.load("db.t", ODD_CSV, "--partition-by", "tag")
    nilas("load", "db.large", large)
    nilas("delete", "db.t", "--where", "id = 0")
    nilas("gc", "--keep", "0", "--grace", "0")
    nilas("fsck")
    table = nilas.json("table", "show", "db.t")["location"]
    assert table.startswith(place)
    assert (ids(nilas, table), nilas.count("db.large")) == ([1, 2, 3], 20_000)
    assert all("/auto/s3/" in request.headers["authorization"] for request in relay.seen)
    assert not any("if-none-match" in request.headers for request in relay.seen)

    def taken(request):
        return (
            Reply(200)
            if request.method == "HEAD" and ".parquet" in request.target
            else relay.forward(request)
        )

    relay.answer = taken
    assert "already exists" in nilas.fails("load", "db.t", cli.file("more.csv", "id,tag\n9,x\n"))
    assert "HMAC key" in nilas.fails("scan", "db.t", env=dict.fromkeys(keys, ""))
    assert "authorization" not in relay.seen[-1].headers


def test_backups_go_from_and_to_s3(cli, nilas, s3):
    nilas.load("db.t", ODD_CSV, "--partition-by", "tag")
    for number, (destination, options) in enumerate(
        [(cli.cwd / "backup", []), (s3.prefix(), ["--storage", s3.prefix()])]
    ):
        nilas("backup", destination)
        nilas("backup", destination)
        restored = cli.init(f"restored-{number}", "--from", destination, *options)
        restored("fsck")
        assert ids(restored, "db.t") == [0, 1, 2, 3]


def test_a_second_warehouse_cannot_take_the_same_storage(cli, nilas, storage):
    assert str(nilas.warehouse) in cli.fails("init", "other", "--storage", storage)


def test_files_load_from_s3_and_scans_export_to_it(nilas, s3):
    folder = s3.prefix()
    s3.put(f"{folder}/in/a b.csv", b"id\n1\n")
    s3.put(f"{folder}/in/c+d.csv", b"id\n2\n")
    nilas("load", "db.t", f"{folder}/in")
    nilas("scan", "db.t", "-o", f"{folder}/out.parquet")
    assert pq.read_table(pa.BufferReader(s3.get(f"{folder}/out.parquet"))).to_pydict() == {"id": [1, 2]}
    s3.put(f"{folder}/empty.parquet", b"")
    assert "0 bytes" in nilas.fails("scan", f"{folder}/empty.parquet")


def test_a_graph_syncs_from_s3(nilas, falkordb):
    mapping = nilas.file(
        "g.yml", f"graph: g\nurl: {falkordb.url}\nvertices: [{{table: db.t, label: T, key: id}}]"
    )
    for rows, mode, total in [("id\n1\n2\n", "full", 2), ("id\n3\n", "delta", 3)]:
        nilas.load("db.t", rows)
        assert nilas.json("graph", "sync", mapping)["mode"] == mode
        assert falkordb.query("g", "MATCH (t:T) RETURN count(t)") == [[total]]


def test_listings_go_past_the_first_page(nilas, s3, relay, via):
    folder = s3.prefix()
    s3.put_empty(f"{folder}/_{i}" for i in range(1000))
    for i in range(3):
        s3.put(f"{folder}/z{i}.csv", b"id\n1\n")
    assert nilas.json("load", "db.t", folder, env=via)["rows"] == 3
    assert any("continuation-token" in request.target for request in relay.seen)


def test_large_files_go_in_parts_and_come_back_in_ranges(cli, s3, relay, via, large):
    target = f"{s3.prefix()}/large.parquet"
    cli("scan", large, "-o", target, env=via)
    assert sum("partNumber" in request.target for request in relay.seen) == 3
    assert pq.read_table(pa.BufferReader(s3.get(target))).equals(pq.read_table(large))
    cli("scan", target, "-o", "copy.parquet")
    assert pq.read_table(cli.cwd / "copy.parquet").equals(pq.read_table(large))

    sizes = []
    relay.answer = lambda request: (sizes.append(len((reply := relay.forward(request)).body)), reply)[1]
    assert len(cli("scan", target, "--columns", "id", env=via).stdout.split()) == 20_001
    assert sum(sizes) < 1_000_000


@pytest.mark.parametrize("trouble", ["busy", "reply lost", "reply cut"])
def test_each_request_may_fail_once(nilas, relay, via, large, trouble):
    attempts = collections.Counter()

    def answer(request):
        key = (request.method, request.target, request.headers.get("range"))
        attempts[key] += 1
        if attempts[key] > 1:
            return relay.forward(request)
        if trouble == "busy":
            return (
                error(200, "InternalError")
                if request.body.startswith(b"<Complete")
                else error(503, "SlowDown")
            )
        reply = relay.forward(request)
        return (
            replace(reply, body=reply.body[:-1])
            if trouble == "reply cut" and "content-length" in reply.headers
            else None
        )

    relay.answer = answer
    nilas("load", "db.t", large, env=via)
    nilas("scan", "db.t", "-o", "copy.parquet", env=via)
    assert pq.read_table(nilas.cwd / "copy.parquet").equals(pq.read_table(large))
    assert len(nilas.json("table", "log", "db.t")) == 1


@pytest.mark.parametrize("spoilt", ["partNumber=2", ".avro", ".metadata.json"])
def test_a_failed_upload_commits_nothing_and_leaves_nothing(nilas, s3, storage, relay, via, large, spoilt):
    before = s3.list(storage)
    relay.answer = lambda r: (
        error(500, "InternalError") if r.method == "PUT" and spoilt in r.target else relay.forward(r)
    )
    message = nilas.fails("load", "db.t", large, env={**via, "AWS_MAX_ATTEMPTS": "2"})
    assert storage in message
    assert "500 InternalError: It failed (after 2 attempts)" in message
    assert nilas.json("table", "list") == []
    assert s3.list(storage) == before
    aborted = any(r.method == "DELETE" and "uploadId" in r.target for r in relay.seen)
    assert aborted == spoilt.startswith("part")


def test_an_interrupt_ends_a_stalled_upload_and_cleans_up(cli, s3, relay, via, large):
    stalled, released = threading.Event(), threading.Event()

    def answer(request):
        if "partNumber" not in request.target:
            return relay.forward(request)
        stalled.set()
        released.wait(60)
        return None

    relay.answer = answer
    with cli.start("scan", large, "-o", f"{s3.prefix()}/x.parquet", env={**cli.env, **via}) as process:
        assert stalled.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) != 0
    released.set()
    assert any(request.method == "DELETE" for request in relay.seen)


def test_a_file_that_is_replaced_during_a_scan_is_noticed(cli, s3, relay, via, large):
    target = f"{s3.prefix()}/large.parquet"
    s3.put(target, large.read_bytes())

    def answer(request):
        if "if-match" in request.headers:
            s3.put(target, b"another file".ljust(large.stat().st_size))
        return relay.forward(request)

    relay.answer = answer
    assert "replaced while it was being read" in cli.fails("scan", target, "-o", "copy.parquet", env=via)


def test_gc_deletes_nothing_on_a_listing_that_is_cut_short(nilas, s3, storage, relay, via):
    nilas.load("db.t", "id\n1\n")
    before = s3.list(storage)
    relay.answer = lambda r: (
        Reply(200, b"<ListBucketResult><Name>") if "list-type" in r.target else relay.forward(r)
    )
    assert "listing is malformed" in nilas.fails("gc", "--grace", "0", env=via)
    assert s3.list(storage) == before


def test_a_bucket_in_another_region_is_followed_once(nilas, relay, via):
    moved = error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-3"})
    relay.answer = lambda r: relay.forward(r) if "/eu-west-3/" in r.headers["authorization"] else moved
    nilas("load", "db.t", nilas.file("t.csv", "id\n1\n"), env=via)
    assert sum("/us-east-1/" in request.headers["authorization"] for request in relay.seen) == 1


def test_a_server_without_conditional_writes(nilas, relay, via):
    relay.answer = lambda r: (
        error(501, "NotImplemented") if "if-none-match" in r.headers else relay.forward(r)
    )
    nilas("load", "db.t", nilas.file("t.csv", "id\n1\n"), env=via)
    assert nilas.count("db.t") == 1


def test_a_session_token_is_sent_and_signed(cli, relay, via):
    relay.answer = lambda _: error(400, "ExpiredToken")
    assert "get new credentials" in cli.fails(
        "scan", "s3://lake/x.parquet", env={**via, "AWS_SESSION_TOKEN": "t0k/en="}
    )
    assert relay.seen[0].headers["x-amz-security-token"] == "t0k/en="
    assert "x-amz-security-token" in relay.seen[0].headers["authorization"]


def test_profiles_supply_what_the_environment_lacks(nilas, s3, relay):
    nilas.load("db.t", "id\n1\n")
    config = f"""[default]\nendpoint_url = {s3.endpoint}\n[profile work]  # mine\r\nregion=us-east-1
s3 =\n  endpoint_url = {s3.endpoint}/\nsqs =\n  endpoint_url = no-url\n[profile sso]\nsso_session = corp\nendpoint_url = {s3.endpoint}"""
    keys = f"[default]\naws_access_key_id = wrong\naws_secret_access_key = wrong\n; note\n[work]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}"
    nilas.file(".aws/config", config)
    nilas.file(".aws/credentials", keys)
    env = {**NO_KEYS, "HOME": str(nilas.cwd), "AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": ""}
    env["https_proxy"] = relay.url  # So that a misread endpoint cannot lead to AWS.
    assert (
        nilas("scan", "db.t", env={**env, "AWS_PROFILE": "work", "AWS_ENDPOINT_URL": ""}).stdout == "id\n1\n"
    )
    assert "403" in nilas.fails("scan", "db.t", env=env)
    assert "export-credentials" in nilas.fails("scan", "db.t", env={**env, "AWS_PROFILE": "sso"})
    assert "no such profile" in nilas.fails("scan", "db.t", env={**env, "AWS_PROFILE": "typo"})


@pytest.mark.parametrize(
    ("location", "env", "cause"),
    [
        ("s3://lake/absent.parquet", {}, "no such object"),
        ("s3://no-bucket/x.parquet", {}, "create the bucket"),
        ("s3://bad bucket/x.parquet", {}, "no name for a bucket"),
        ("s3://lake/x.parquet", NO_KEYS, "no credentials were found"),
        ("s3://lake/x.parquet", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "check the credentials"),
        ("s3://lake/x.parquet", {"AWS_SECRET_ACCESS_KEY": ""}, "has no secret"),
        ("s3://lake/x.parquet", {"AWS_SESSION_TOKEN": "a\r\nX: b"}, "control character"),
        ("s3://lake/x.parquet", {"AWS_ENDPOINT_URL": "127.0.0.1"}, "must start with http"),
    ],
)
def test_mistakes_are_named(cli, location, env, cause):
    message = cli.fails("scan", location, env=env)
    assert location in message
    assert cause in message
    assert SECRET_KEY not in message


def test_a_server_that_hangs_up_is_given_up_on(cli, relay, via):
    relay.answer = lambda _: None
    assert "after 3 attempts" in cli.fails(
        "scan", "s3://lake/x.parquet", env={**via, "AWS_MAX_ATTEMPTS": "3"}
    )
    assert len(relay.seen) == 3


@pytest.fixture
def archived(cli, s3, storage):
    """A signed archive in the bucket, and the files in it: 3 MiB that do not compress, and a small one."""
    files = {"large.bin": random.Random(2).randbytes(3 << 20), "docs/small.txt": b"thin ice\n"}
    cli("archive", "compress", "-i", trees.write(cli.cwd / "site", files), "-o", "site.nar")
    cli("archive", "keygen", "release")
    cli("archive", "sign", "site.nar", "--key", "release.key")
    s3.put(f"{storage}/site.nar", (cli.cwd / "site.nar").read_bytes())
    return f"{storage}/site.nar", files


def test_an_archive_reads_from_s3_as_from_disk(cli, s3, archived):
    location, files = archived
    assert cli.json("archive", "list", location) == cli.json("archive", "list", "site.nar")
    assert cli.json("archive", "info", location)["id"] == cli.json("archive", "info", "site.nar")["id"]
    cli("archive", "verify", location, "--key", "release.pub")
    cli("archive", "extract", "-i", location, "-o", "copy")
    assert {name: (cli.cwd / "copy" / name).read_bytes() for name in files} == files

    damaged = bytearray(s3.get(location))
    damaged[1 << 20] ^= 1
    s3.put(location, bytes(damaged))
    assert "large.bin" in cli.fails("archive", "verify", location, code=4)


def test_one_file_of_an_archive_is_read_without_the_rest(cli, archived, relay, via):
    location, _ = archived
    fetched = []

    def count(request):
        reply = relay.forward(request)
        fetched.append(len(reply.body))
        return reply

    relay.answer = count
    assert cli("archive", "cat", location, "docs/small.txt", env=via).stdout == "thin ice\n"
    assert 0 < sum(fetched) < 1 << 20


@pytest.mark.parametrize("version", [1, 2])
def test_an_archive_is_written_to_s3_with_the_bytes_of_a_file(cli, s3, archived, version):
    location, _ = archived
    for output in (f"{location}.new", "new.nar"):
        cli("archive", "compress", "-i", "site", "-o", output, "--format-version", version)
    assert s3.get(f"{location}.new") == (cli.cwd / "new.nar").read_bytes()
    cli("archive", "delta", "new.nar", location, "-o", f"{location}.patch")
    cli("archive", "apply", f"{location}.new", f"{location}.patch", "-o", f"{location}.again")
    assert s3.get(f"{location}.again") == s3.get(location)


def test_an_archive_on_s3_is_not_changed_in_place(cli, s3, archived):
    location, _ = archived
    before = s3.get(location)
    for command in (
        ["append", "-i", "site", "-o", location],
        ["remove", location, "docs"],
        ["compact", location],
        ["sign", location, "--key", "release.key"],
    ):
        assert "local" in cli.fails("archive", *command)
    assert s3.get(location) == before


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("body", [b"", b'<?xml version="1.0"?>\n   ', b"<CompleteMultipartUploadResult><Loc"])
def test_an_upload_ends_only_with_its_result_or_its_object(cli, s3, relay, via, large, body, joined):
    def answer(request):
        if not request.body.startswith(b"<Complete"):
            return relay.forward(request)
        if joined:
            relay.forward(request)
        return Reply(200, body)

    relay.answer = answer
    folder = s3.prefix()
    env = {**via, "AWS_MAX_ATTEMPTS": "1"}
    done = cli("scan", large, "-o", f"{folder}/x.parquet", env=env, code=0 if joined else 1)
    assert (len(s3.list(folder)), "no result" in done.stderr) == (joined, not joined)


@pytest.mark.parametrize("stage", ["list-type", "DELETE"])
def test_writers_go_on_while_gc_lists_and_deletes(nilas, relay, via, stage):
    nilas.load("db.gone", "id\n1\n")
    gone = nilas.metadata_location("db.gone")
    nilas("table", "drop", "db.gone")
    stalled, released = threading.Event(), threading.Event()

    def answer(request):
        if stage in request.method + request.target and "tables" in request.target:
            stalled.set()
            released.wait(60)
        return relay.forward(request)

    relay.answer = answer
    with nilas.start("gc", "--keep", "0", "--grace", "0", env={**nilas.env, **via}) as gc:
        assert stalled.wait(60)
        nilas("load", "db.t", "-", input="id\n2\n", timeout=30)
        nilas("branch", "dev", timeout=30)
        # It saves the table's files if it comes first, and else waits to find them gone.
        with nilas.start("table", "register", "db.back", gone) as register:
            if stage == "list-type":
                register.wait(30)
            else:
                assert "waiting for gc" in register.stderr.readline()
            released.set()
            assert (gc.wait(60), register.wait(60)) == (0, 0 if stage == "list-type" else 1)
    assert ids(nilas, "db.t") == [2]
    nilas("fsck")


def test_every_upload_has_a_checksum_and_parts_are_equal(nilas, relay, via, large):
    nilas("load", "db.t", large, env=via)
    uploads = [r for r in relay.seen if r.method == "PUT"]
    assert all(base64.b64decode(r.headers["content-md5"]) == hashlib.md5(r.body).digest() for r in uploads)
    parts = sorted((r.target, len(r.body)) for r in uploads if "partNumber" in r.target)
    assert {size for _, size in parts[:-1]} == {5 << 20}


def test_the_folder_shows_main_and_a_run_of_commits_reads_no_hint(nilas, s3, relay, via):
    with Server(replace(nilas, extra_env={**nilas.extra_env, **via})) as server:
        server.create_table("t")
        relay.seen.clear()
        for number in range(5):
            server.post(table_path("t"), set_properties(step=str(number)))
        # What the server remembers lapses twice a minute.
        assert sum(r.method == "GET" and "version-hint" in r.target for r in relay.seen) <= 1
        nilas.load("db.t", "id\n1\n")
        server.post(table_path("t"), set_properties(step="last"))
    nilas("gc", "--keep", "0", "--grace", "0")
    folder = nilas.json("table", "show", "db.t")["location"]
    assert [key.rpartition("/")[2] for key in s3.list(folder) if "/v1" in key] == [
        "v1000000007.metadata.json"
    ]
    assert engines.static_table(folder, s3.properties).properties["step"] == "last"
