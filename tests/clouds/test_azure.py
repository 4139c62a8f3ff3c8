"""A warehouse on Azure, by each way to sign in, and what happens when the way there is rough."""

import io
import json
import random
from dataclasses import replace
from urllib.parse import parse_qsl

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import azurite
from support.azurite import ACCOUNT, KEY, ROOT
from support.relay import Relay, Reply

ODD = ["a b+c", "é/=&?#%2F", "<x>", ".."]
ODD_CSV = "id,tag\n" + "".join(f"{i},{tag}\n" for i, tag in enumerate(ODD))
BY_SAS = {"AZURE_STORAGE_KEY": "", "AZURE_STORAGE_SAS_TOKEN": f"?{azurite.sas()}"}


@pytest.fixture(scope="session")
def azure():
    with azurite.Azurite() as server:
        yield server


@pytest.fixture
def cli(cli, azure):
    return replace(cli, extra_env=azure.env)


@pytest.fixture
def storage(azure):
    return azure.prefix()


@pytest.fixture
def nilas(cli, storage):
    return cli.init("warehouse", "--storage", storage)


@pytest.fixture
def relay(azure):
    with Relay(azure.endpoint) as running:
        yield running


@pytest.fixture
def via(relay):
    return {"AZURE_STORAGE_SERVICE_ENDPOINT": f"{relay.url}/{ACCOUNT}"}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """20 MB that do not compress: three blocks."""
    r = random.Random(1)
    path = tmp_path_factory.mktemp("large") / "large.parquet"
    pq.write_table(pa.table({"id": range(20_000), "blob": [r.randbytes(1000) for _ in range(20_000)]}), path)
    return path


def ids(nilas, table, *args):
    return sorted(row["id"] for row in nilas.rows(table, "--columns", "id", *args))


def test_a_warehouses_whole_life(cli, nilas, azure, storage):
    nilas.load("db.t", ODD_CSV, "--partition-by", "tag")
    nilas("branch", "dev")
    nilas.at("dev").load("db.t", "id,tag\n10,x\n")
    nilas.load("db.t", "id,tag\n11,x\n")
    nilas("merge", "dev")
    nilas("delete", "db.t", "--where", "id = 0")
    nilas("table", "compact", "db.t")
    before = azure.list(storage)
    nilas("branch", "dev", "--drop")
    nilas("table", "expire", "db.t", "--older-than", "0")
    nilas("gc", "--keep", "0")
    assert set(before) <= set(azure.list(storage)), "the grace age spares new files"
    nilas("gc", "--keep", "0", "--grace", "0")
    nilas("fsck")

    files = [azure.get(file) for file in azure.list(storage) if file.endswith(".parquet")]
    theirs = pa.concat_tables(pq.read_table(io.BytesIO(file)) for file in files)
    assert sorted(theirs["id"].to_pylist()) == ids(nilas, "db.t") == [1, 2, 3, 10, 11]
    folder = nilas.json("table", "show", "db.t")["location"]
    assert ids(cli, folder.replace("abfss:", "abfs:").replace(".dfs.", ".blob.")) == [1, 2, 3, 10, 11]
    assert str(nilas.warehouse) in cli.fails("init", "other", "--storage", storage)


def test_backups_and_recovery(cli, nilas, azure, storage):
    nilas.load("db.t", ODD_CSV)
    backup = azure.prefix()
    nilas("backup", backup)
    assert ids(cli.init("restored", "--from", backup), "db.t") == [0, 1, 2, 3]
    recovered = cli.init("recovered", "--recover", storage)
    recovered.load("db.t", "id,tag\n4,x\n")
    nilas.fails("branch", "late", code=None)
    assert "late" not in nilas("branch").stdout, "the former owner is shut out"
    assert ids(recovered, "db.t") == [0, 1, 2, 3, 4]


def test_large_files_go_in_blocks_and_come_back_in_ranges(cli, azure, storage, relay, via, large):
    cli("scan", large, "-o", f"{storage}/large.parquet", env=via)
    assert sum("blockid=" in request.target for request in relay.seen) == 3
    assert (
        pq.read_table(io.BytesIO(azure.get(f"{storage}/large.parquet")))["blob"]
        == pq.read_table(large)["blob"]
    )
    cli("scan", f"{storage}/large.parquet", "-o", "back.parquet")
    assert pq.read_table(cli.cwd / "back.parquet")["blob"] == pq.read_table(large)["blob"]


def test_an_empty_blob_is_read_as_an_empty_file(nilas, azure):
    location = f"{azure.prefix()}/empty.csv"
    azure.put(location, b"")
    local = nilas.file("empty.csv", "")
    here, there = (nilas("load", "db.t", file, code=None) for file in (local, location))
    assert (there.returncode, there.stderr.replace(location, str(local))) == (here.returncode, here.stderr)


def test_the_reply_to_each_write_may_be_lost_once(nilas, relay, via, large):
    lost = set()

    def answer(request):
        reply = relay.forward(request)
        if request.method != "PUT" or request.target in lost:
            return reply
        lost.add(request.target)
        return None

    relay.answer = answer
    nilas("load", "db.t", large, env=via)
    assert any("blocklist" in target for target in lost)
    assert nilas.count("db.t") == 20_000
    nilas("fsck")


def test_a_failed_block_commits_nothing(nilas, azure, storage, relay, via, large):
    relay.answer = lambda request: Reply(400) if "00000001&" in request.target else relay.forward(request)
    assert "Azure answered 400" in nilas.fails("load", "db.t", large, env=via)
    assert not [file for file in azure.list(storage) if file.endswith(".parquet")]
    nilas.fails("scan", "db.t")


def test_listings_have_pages_and_pass_over_marks_of_folders(nilas, azure, relay, via):
    folder = azure.prefix()
    azure.put(folder, b"", hdi_isfolder="true")
    azure.put(f"{folder}/a.csv", b"", hdi_isfolder="true")
    for i in range(5):
        azure.put(f"{folder}/a.csv/{i} &é.csv", f"id\n{i}\n".encode())

    def in_twos(request):
        is_whole_listing = "comp=list" in request.target and "maxresults" not in request.target
        return relay.forward(replace(request, target=request.target + "&maxresults=2" * is_whole_listing))

    relay.answer = in_twos
    nilas("load", "db.t", folder, env={**via, **BY_SAS})
    assert ids(nilas, "db.t") == [0, 1, 2, 3, 4]
    assert any("marker=" in request.target for request in relay.seen)


def test_gc_deletes_nothing_on_a_listing_that_is_cut_short(nilas, azure, storage, relay, via):
    nilas.load("db.t", ODD_CSV)
    before = azure.list(storage)

    def cut(request):
        reply = relay.forward(request)
        return Reply(200, reply.body[:-30]) if "comp=list" in request.target else reply

    relay.answer = cut
    assert "malformed" in nilas.fails("gc", "--keep", "0", "--grace", "0", env=via)
    assert set(before) <= set(azure.list(storage))


def test_a_sas_allows_what_it_says(nilas, azure):
    rows = nilas.file("rows.csv", ODD_CSV)
    nilas("load", "db.t", rows, env=BY_SAS)
    text = f"BlobEndpoint={azure.endpoint}/;SharedAccessSignature={azurite.sas('rl')}"
    reader = {"AZURE_STORAGE_KEY": "", "AZURE_STORAGE_CONNECTION_STRING": text}
    assert nilas("scan", "db.t", "--count", env=reader).stdout == "4\n"
    message = nilas.fails("load", "db.t", rows, env=reader)
    assert "403" in message
    assert "sig=" not in message


def test_a_service_principals_token_is_renewed(nilas, relay, via):
    lifetimes = [3600, -60]
    forms = []

    def answer(request):
        if request.target != "/tenant/oauth2/v2.0/token":
            reply = relay.forward(request)
            # Azure answers 401 to a token that has expired.
            return replace(reply, status=401) if reply.status == 403 else reply
        forms.append(dict(parse_qsl(request.body.decode())))
        if forms[-1]["client_secret"] != "a&secret":
            return Reply(401, b'{"error_description": "AADSTS7000215: Wrong.\\r\\nTrace"}')
        return Reply(
            200, json.dumps({"access_token": azurite.token(lifetimes.pop()), "expires_in": 3600}).encode()
        )

    relay.answer = answer
    env = {**via, "AZURE_STORAGE_KEY": "", "AZURE_AUTHORITY_HOST": relay.url, "AZURE_TENANT_ID": "tenant"}
    env |= {"AZURE_CLIENT_ID": "me", "AZURE_CLIENT_SECRET": "a&secret"}
    nilas("load", "db.t", nilas.file("rows.csv", ODD_CSV), env=env)
    assert nilas.count("db.t") == 4
    assert [(form["client_id"], form["scope"]) for form in forms] == [
        ("me", "https://storage.azure.com/.default")
    ] * 2
    message = nilas.fails("scan", "db.t", env={**env, "AZURE_CLIENT_SECRET": "hidden"})
    assert "AADSTS7000215" in message
    assert "hidden" not in message


@pytest.mark.parametrize(
    ("location", "env", "cause"),
    [
        (f"{ROOT}/absent.csv", {}, "no file to load"),
        (f"{ROOT}/a/../b.csv", {}, "'..' part"),
        (ROOT.replace("lake", "absent") + "/a.csv", {}, "create the container"),
        (ROOT.replace(ACCOUNT, "other") + "/a.csv", {}, f"for the account '{ACCOUNT}'"),
        ("abfss://lake/a.csv", {}, "not of the form"),
        (f"{ROOT}.invalid/a.csv", {}, "not of the form"),
        (f"{ROOT}/a.csv", {"AZURE_STORAGE_KEY": KEY[4:]}, "check the credentials"),
        (f"{ROOT}/a.csv", {"AZURE_STORAGE_KEY": "?"}, "base64"),
        (f"{ROOT}/a.csv", {"AZURE_STORAGE_KEY": ""}, "no credentials"),
    ],
)
def test_mistakes_are_named(cli, location, env, cause):
    assert cause in cli.init("warehouse").fails("load", "db.t", location, env=env)


@pytest.mark.parametrize(
    "command",
    ["scan {}", "load db.t {}", "scan db.t -o {}", "backup {}", "init w --storage {}", "archive list {}"],
)
def test_a_signed_url_is_refused_without_its_signature(nilas, azure, command):
    nilas.load("db.t", ODD_CSV)
    for url in (
        f"{ROOT}/a.parquet?sv=1&sig=hidden%3D&sp=r",
        f"{azure.endpoint}/lake/a.parquet?sig=hidden",
        f"{azure.endpoint}/lake/a.parquet?X-Amz-Security-Token=hidden&X-Amz-Signature=hidden",
    ):
        result = nilas(*command.format(url).split(), code=None)
        assert result.returncode
        assert "a.parquet" in result.stderr
        assert "hidden" not in result.stdout + result.stderr


def test_merges_upkeep_erasure_and_archives_by_sas(cli, nilas, azure, storage):
    nilas = replace(nilas, extra_env={**azure.env, **BY_SAS})
    nilas.load("db.t", "id,a,b\n1,ann@example.com,x\n2,bo,x\n", "--key", "id")
    nilas("branch", "dev")
    nilas.at("dev").load("db.t", "id,a,b\n2,cy,x\n", "--mode", "upsert")
    nilas.load("db.t", "id,a,b\n2,bo,y\n", "--mode", "upsert")
    nilas("merge", "dev")
    nilas("maintain")

    def holders():
        return [file for file in azure.list(storage) if b"ann@example" in azure.get(file)]

    assert holders()
    nilas("erase", "db.t", "--where", "id = 1")
    assert holders() == []
    assert cli.init("again", "--recover", storage).rows("db.t") == [{"id": 2, "a": "cy", "b": "y"}]
    archive = f"{azure.prefix()}/a.nar"
    nilas("archive", "compress", "-i", nilas.file("note", "salt"), "-o", archive)
    assert nilas("archive", "cat", archive, "note").stdout == "salt"
