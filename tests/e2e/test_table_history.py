"""One table's own branches, tags, staged snapshots and retention, and what other engines see of them."""

import json
import shutil
import time
from pathlib import Path

import pytest

T = "db.t"


def add(nilas, row, *options):
    return nilas.load(T, f"id\n{row}\n", *options)["snapshot_id"]


def ids(nilas, *options, table=T):
    return sorted(row["id"] for row in nilas.rows(table, *options))


def table(nilas, command, *args):
    return nilas.json("table", command, T, *args)


def refs(nilas):
    return {ref["name"]: ref["snapshot_id"] for ref in table(nilas, "refs")}


def log(nilas, *options):
    return [snapshot["snapshot_id"] for snapshot in table(nilas, "log", *options)]


@pytest.fixture
def three(nilas):
    return [add(nilas, row) for row in (1, 2, 3)]


def test_the_log_is_newest_first(nilas, three):
    entries = table(nilas, "log")
    assert [(e["snapshot_id"], e["parent_id"]) for e in entries] == list(
        zip(three[::-1], [three[1], three[0], None])
    )
    assert all(e["operation"] == "append" and 0 < e["snapshot_id"] < 2**53 for e in entries)
    lines = nilas("table", "log", T).stdout.splitlines()
    assert lines[1].split() == [str(three[2]), entries[0]["timestamp"], "append", "+1", "row", "main"]


def test_diff_lists_files_with_their_rows(nilas, three):
    nilas.load(T, "id\n4\n5\n")
    nilas("delete", T, "--where", "id in (1, 4)")
    diff = table(nilas, "diff", three[1], "main")
    added = sorted((file["content"], file["rows"]) for file in diff["added_files"])
    assert added == [("data", 1), ("data", 2), ("position_deletes", 1)]
    assert [file["rows"] for file in diff["deleted_files"]] == [1]
    assert all(Path(file["path"]).stat().st_size == file["bytes"] for file in diff["added_files"])
    assert table(nilas, "diff", "main", three[1])["deleted_files"] == diff["added_files"]


def test_pyiceberg_reads_our_branches_and_tags(nilas, three, pyiceberg):
    table(nilas, "tag", "v1", "--at", three[0], "--max-ref-age", "7d")
    table(nilas, "branch", "audit", "--at", "v1", "--max-snapshot-age", "1d", "--min-snapshots", 2)
    head = add(nilas, 9, "--table-branch", "audit")
    peer = pyiceberg(T)
    assert {name: ref.snapshot_id for name, ref in peer.refs().items()} == {
        "main": three[2],
        "v1": three[0],
        "audit": head,
    }
    assert (peer.refs()["v1"].snapshot_ref_type, peer.refs()["v1"].max_ref_age_ms) == ("tag", 7 * 86400000)
    assert (peer.refs()["audit"].max_snapshot_age_ms, peer.refs()["audit"].min_snapshots_to_keep) == (
        86400000,
        2,
    )
    for name, rows in (("main", [1, 2, 3]), ("v1", [1]), ("audit", [1, 9])):
        assert (
            sorted(peer.scan().use_ref(name).to_arrow()["id"].to_pylist())
            == rows
            == ids(nilas, "--as-of", name)
        )
    assert [entry.snapshot_id for entry in peer.history()] == three


@pytest.mark.parametrize("version", [1, 2])
def test_we_read_and_extend_the_branches_and_tags_of_pyiceberg(nilas, sql_catalog, pyiceberg, version):
    import pyarrow as pa

    peer = sql_catalog.create_table(
        T, pa.schema([("id", pa.int64())]), properties={"format-version": version}
    )
    peer.append(pa.table({"id": [1]}))
    first = peer.current_snapshot().snapshot_id
    peer.manage_snapshots().create_tag(first, "v1").create_branch(first, "audit").commit()
    peer.append(pa.table({"id": [2]}))
    peer.append(pa.table({"id": [9]}), branch="audit")
    peer.manage_snapshots().create_branch(first, "old", min_snapshots_to_keep=3).commit()
    listed = nilas.json("table", "refs", peer.metadata_location)
    assert {ref["name"]: ref["snapshot_id"] for ref in listed} == {
        k: v.snapshot_id for k, v in peer.refs().items()
    }
    nilas("table", "register", T, peer.metadata_location)
    assert [ids(nilas, "--as-of", name) for name in ("main", "v1", "audit")] == [[1, 2], [1], [1, 9]]
    table(nilas, "cherry-pick", "audit")
    assert sorted(pyiceberg(T).scan().to_arrow()["id"].to_pylist()) == [1, 2, 9]
    assert (pyiceberg(T).format_version, pyiceberg(T).refs()["old"].min_snapshots_to_keep) == (version, 3)


def test_a_branch_has_the_current_schema_and_all_else_its_own(nilas, three):
    table(nilas, "tag", "tagged")
    table(nilas, "branch", "branched")
    table(nilas, "alter", "--add", "x:int")
    assert list(nilas.rows(T, "--as-of", "branched")[0]) == ["id", "x"]
    for version in ("tagged", three[2], table(nilas, "log")[0]["timestamp"]):
        assert list(nilas.rows(T, "--as-of", version)[0]) == ["id"]


def test_a_time_goes_by_the_snapshot_log(nilas, three):
    before_rollback = table(nilas, "log")[0]["timestamp"]
    table(nilas, "rollback", three[0])
    assert ids(nilas, "--as-of", before_rollback) == [1, 2, 3]
    assert ids(nilas, "--as-of", "2999-01-01") == [1]
    assert "its history starts at" in nilas.fails("scan", T, "--as-of", "2001-01-01")


def test_fast_forward_needs_an_ancestor(nilas, three):
    table(nilas, "branch", "audit")
    head = add(nilas, 4, "--table-branch", "audit")
    assert table(nilas, "fast-forward", "main", "audit")["snapshot_id"] == head == refs(nilas)["main"]
    add(nilas, 5, "--table-branch", "audit")
    add(nilas, 6)
    assert "not ahead" in nilas.fails("table", "fast-forward", T, "main", "audit", code=3)


def test_rollback_takes_only_ancestors_and_set_current_any(nilas, three):
    table(nilas, "rollback", three[0])
    assert (log(nilas), log(nilas, "--all")) == ([three[0]], three[::-1])
    assert "not an ancestor" in nilas.fails("table", "rollback", T, three[2])
    table(nilas, "set-current", three[2])
    assert ids(nilas) == [1, 2, 3]


@pytest.mark.parametrize("main_moves", [False, True])
def test_a_staged_snapshot_is_published_once(nilas, three, main_moves):
    staged = add(nilas, 9, "--stage", "job")
    assert (ids(nilas), ids(nilas, "--as-of", staged)) == ([1, 2, 3], [1, 2, 3, 9])
    if main_moves:
        add(nilas, 4)
    published = table(nilas, "cherry-pick", "--wap-id", "job")["snapshot_id"]
    assert (published != staged) == main_moves
    assert table(nilas, "log")[0]["summary"]["published-wap-id" if main_moves else "wap.id"] == "job"
    table(nilas, "compact")
    for again in (["--wap-id", "job"], [staged]):
        assert "already" in nilas.fails("table", "cherry-pick", T, *again, code=3)
    assert ids(nilas) == [1, 2, 3, *[4] * main_moves, 9]


def test_cherry_pick_takes_one_snapshot_of_a_branch(nilas):
    nilas.load(T, "id\n1\n2\n")
    add(nilas, 8, "--table-branch", "audit")
    picked = add(nilas, 9, "--table-branch", "audit")
    nilas("delete", T, "--where", "id = 1", "--table-branch", "audit")
    table(nilas, "cherry-pick", "audit")
    assert ids(nilas) == [2]
    table(nilas, "tag", "keep", "--at", picked)
    table(nilas, "expire", "--older-than", "0")
    table(nilas, "cherry-pick", picked)
    assert ids(nilas) == [2, 9]


def test_expiry_honours_each_refs_retention(nilas, three, pyiceberg):
    table(nilas, "tag", "kept", "--at", three[0])
    table(nilas, "tag", "brief", "--at", three[1], "--max-ref-age", "1ms")
    table(nilas, "branch", "two", "--min-snapshots", 2)
    on_two = [add(nilas, row, "--table-branch", "two") for row in (4, 5, 6)]
    staged = add(nilas, 7, "--stage", "job")
    head = add(nilas, 8)
    time.sleep(0.002)
    result = table(nilas, "expire")
    assert (result["expired_snapshots"], result["expired_refs"]) == (0, 1)
    assert staged in log(nilas, "--all")
    assert table(nilas, "expire", "--older-than", "0")["expired_snapshots"] == 4
    assert set(log(nilas, "--all")) == {three[0], *on_two[1:], head}
    assert [entry.snapshot_id for entry in pyiceberg(T).history()] == [head]
    assert sorted(pyiceberg(T).scan().to_arrow()["id"].to_pylist()) == [1, 2, 3, 8]
    assert "may have expired" in nilas.fails("scan", T, "--as-of", three[1])
    table(nilas, "rollback", "kept")


def test_expiry_takes_defaults_from_the_table_and_a_branchs_own_age_wins(nilas, three):
    table(
        nilas,
        "alter",
        "--set",
        "history.expire.max-snapshot-age-ms=1",
        "--set",
        "history.expire.min-snapshots-to-keep=2",
    )
    table(nilas, "expire")
    assert log(nilas) == [three[2], three[1]]
    table(nilas, "branch", "main", "--max-snapshot-age", "1h")
    add(nilas, 4)
    assert table(nilas, "expire", "--older-than", "0")["expired_snapshots"] == 0


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["tag", T, "v1"], 1, "already has a tag 'v1'"),
        (["tag", T, "main"], 1, "already has a branch 'main'"),
        (["branch", T, "v1", "--drop"], 1, "is a tag, not a branch"),
        (["branch", T, "main", "--drop"], 1, "cannot be dropped"),
        (["branch", T, "b", "--at", "nope"], 1, "it has main, v1"),
        (["branch", T, "b", "--max-ref-age", "0"], 2, "above 0"),
        (["fast-forward", T, "v1", "main"], 1, "a tag does not move"),
        (["cherry-pick", T], 2, "--wap-id"),
        (["cherry-pick", T, "--wap-id", "nope"], 1, "no snapshot is staged"),
        (["expire", "db.nope"], 1, "db.nope"),
    ],
)
def test_refusals_name_the_cause(nilas, args, code, message):
    add(nilas, 1)
    table(nilas, "tag", "v1")
    assert message in nilas.fails("table", *args, code=code)


def test_manifests_stay_few_and_every_file_stays_with_its_snapshot(nilas, pyiceberg):
    snapshots = [add(nilas, row) for row in range(70)]
    peer = pyiceberg(T)
    assert max(len(snapshot.manifests(peer.io)) for snapshot in peer.snapshots()) <= 14
    entries = [e for m in peer.current_snapshot().manifests(peer.io) for e in m.fetch_manifest_entry(peer.io)]
    assert sorted((e.sequence_number, e.snapshot_id) for e in entries) == list(enumerate(snapshots, 1))
    summary = peer.current_snapshot().summary
    assert (summary["total-records"], summary["total-data-files"], summary["added-records"]) == (
        "70",
        "70",
        "1",
    )
    assert int(summary["total-files-size"]) == sum(e.data_file.file_size_in_bytes for e in entries)


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_go_with_their_data_file(nilas, version):
    nilas.load(T, "id\n1\n2\n", "--format-version", version)
    add(nilas, 3)
    nilas("delete", T, "--where", "id = 1")
    nilas("delete", T, "--where", "id = 2")
    summary = table(nilas, "log")[0]["summary"]
    assert [summary[f"total-{key}"] for key in ("data-files", "delete-files", "position-deletes")] == [
        "1",
        "0",
        "0",
    ]


def test_a_folder_of_ours_is_never_guessed(nilas, three, tmp_path):
    copy = shutil.copytree(table(nilas, "show")["location"], tmp_path / "copy")
    shutil.rmtree(nilas.warehouse)
    assert ids(nilas, table=copy) == [1, 2, 3]
    (copy / "metadata/version-hint.text").unlink()
    assert "may belong to any branch" in nilas.fails("scan", copy)


def test_a_moved_table_keeps_its_files_and_unknown_members_through_commits(nilas, shared_data, tmp_path):
    copy = shutil.copytree(shared_data / "iceberg/spark_position_deletes", tmp_path / "copy")
    file = copy / "metadata/v2.metadata.json"
    metadata = json.loads(file.read_text())
    metadata["from-the-future"] = metadata["snapshots"][0]["from-the-future"] = {"a": [1]}
    file.chmod(0o644)
    file.write_text(json.dumps(metadata))
    nilas("table", "register", T, copy)
    rows = nilas.rows(T)
    table(nilas, "tag", "v1")
    table(nilas, "alter", "--set", "a=1")
    assert nilas.rows(T) == rows == nilas.rows(nilas.metadata_location(T))
    written = json.loads(Path(nilas.metadata_location(T)).read_text())
    assert written["from-the-future"] == written["snapshots"][0]["from-the-future"] == {"a": [1]}


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_manifests_of_another_writer_in_many_blocks_read_alike(nilas, three, codec):
    import fastavro

    for path in nilas.warehouse.rglob("*.avro"):
        with path.open("rb") as file:
            reader = fastavro.reader(file)
            records = list(reader)
        with path.open("wb") as file:
            fastavro.writer(
                file, json.loads(reader.metadata["avro.schema"]), records, codec=codec, sync_interval=1
            )
    assert ids(nilas) == [1, 2, 3]


def test_a_cut_off_manifest_list_or_metadata_file_is_named(nilas):
    add(nilas, 1)
    paths = [*nilas.warehouse.rglob("*.avro"), Path(nilas.metadata_location(T))]
    assert len(paths) == 3
    for path in paths:
        whole = path.read_bytes()
        end_of_header = whole.find(whole[-16:]) + 16
        for size in {0, 3, 200, min(end_of_header, len(whole) - 1), len(whole) - 20, len(whole) - 1}:
            path.write_bytes(whole[:size])
            assert path.name in nilas.fails("scan", T)
        path.write_bytes(whole)


@pytest.mark.parametrize("version", [2, 3])
def test_a_restored_table_has_true_paths_in_every_snapshot_and_still_merges(nilas, cli, duckdb, version):
    from support.engines import static_table

    nilas.load(
        T, "id,part\n1,0\n2,0\n3,0\n4,1\n5,1\n6,1\n", "--partition-by", "part", "--format-version", version
    )
    earlier = nilas.json("delete", T, "--where", "id in (1, 4)")["snapshot_id"]
    nilas("branch", "dev")
    nilas("delete", T, "--where", "id = 2")
    nilas.at("dev")("delete", T, "--where", "id = 5")
    row_ids = nilas.rows(T, "--columns", "id,_row_id")
    nilas("backup", cli.cwd / "backup")
    restored = cli.init("restored", "--from", cli.cwd / "backup")
    shutil.rmtree(nilas.warehouse)
    shutil.rmtree(cli.cwd / "backup")
    assert restored.rows(T, "--columns", "id,_row_id") == row_ids
    restored("merge", "dev")
    location = restored.metadata_location(T)
    assert sorted(static_table(location).scan().to_arrow()["id"].to_pylist()) == [3, 6]
    assert sorted(static_table(location).scan(snapshot_id=earlier).to_arrow()["id"].to_pylist()) == [
        2,
        3,
        5,
        6,
    ]
    assert duckdb.execute("SELECT id FROM iceberg_scan(?) ORDER BY id", [location]).fetchall() == [(3,), (6,)]


@pytest.mark.parametrize(
    "name",
    ["column_defaults", "spark_v1_inline_manifests", "v1_upgraded_to_v3", "hive_partition_type_promotion"],
)
def test_real_tables_take_appends_on_two_branches(nilas, shared_data, name):
    nilas("table", "register", T, shared_data / "iceberg" / name)
    count = nilas.count(T)
    nilas("scan", T, "--limit", 1, "-o", "row.parquet")
    nilas("branch", "dev")
    for ref in ["main", *["dev"] * 8]:
        nilas.at(ref)("load", T, "row.parquet")
    nilas("merge", "dev")
    assert len(nilas.rows(T)) == count + 9


def test_a_long_history_brings_advice(nilas, tmp_path):
    add(nilas, 1)
    metadata = json.loads(Path(nilas.metadata_location(T)).read_text())
    metadata["snapshots"] += [{**metadata["snapshots"][0], "snapshot-id": n} for n in range(1, 999)]
    nilas("table", "register", "db.long", nilas.file("long.metadata.json", json.dumps(metadata)))
    advice = ["nilas maintain" in nilas("load", "db.long", "-", input="id\n2\n").stderr for _ in range(3)]
    assert advice == [False, True, False]


@pytest.mark.parametrize("kind", ["double", "decimal(38,2)"])
@pytest.mark.parametrize("way", ["rollback", "set-current", "branch", "engine"])
def test_a_branch_that_goes_back_to_before_fractions_keeps_its_values(nilas, pyiceberg, server, way, kind):
    nilas.load(T, "id,n\n1,10\n2,20\n3,30\n", "--key", "id")
    before = nilas.json("delete", T, "--where", "id = 3")["snapshot_id"]
    after = nilas.load(T, "id,n\n2,2.5\n", "--mode", "upsert", "--evolve", "--types", f"n:{kind}")[
        "snapshot_id"
    ]
    table(nilas, "alter", "--rename", "n:weight")

    def weights(branch):
        read = pyiceberg(T)
        rows = read.scan(snapshot_id=read.refs()[branch].snapshot_id).to_arrow().to_pydict()
        theirs = dict(zip(*rows.values()))
        assert {r["id"]: float(r["weight"]) for r in nilas.rows(T, "--as-of", branch)} == theirs
        return theirs

    if way == "branch":
        table(nilas, "branch", "old", "--at", before)
    elif way == "engine":
        server.catalog().load_table(T).manage_snapshots().rollback_to_snapshot(before).commit()
    else:
        table(nilas, way, before)
    assert weights("old" if way == "branch" else "main") == {1: 10, 2: 20}
    table(nilas, "set-current", after)
    assert weights("main") == {1: 10, 2: 2.5}


@pytest.mark.parametrize("expired", [False, True])
def test_rows_appended_before_fractions_keep_their_values_when_published(nilas, pyiceberg, expired):
    first = nilas.load(T, "id,n\n1,10\n")["snapshot_id"]
    staged = nilas.load(T, "id,n\n2,20\n", "--stage", "nightly")["snapshot_id"]
    table(nilas, "tag", "kept", "--at", staged)
    nilas.load(T, "id,n\n3,0.5\n", "--evolve")
    table(nilas, "alter", "--rename", "n:weight")
    if expired:
        table(nilas, "expire", "--older-than", 0)
    assert (first in log(nilas, "--all")) != expired
    table(nilas, "cherry-pick", "--wap-id", "nightly")
    read = pyiceberg(T).scan().to_arrow().to_pylist()
    assert {row["id"]: row["weight"] for row in read} == {1: 10, 2: 20, 3: 0.5}


def test_an_upsert_staged_before_fractions_merges_by_rows_when_published(nilas):
    nilas.load(T, "id,n,by\n1,10,a\n2,20,a\n3,30,a\n", "--key", "id")
    nilas.load(T, "id,n,by\n1,11,a\n2,20,b\n4,40,b\n", "--mode", "upsert", "--stage", "nightly")
    nilas.load(T, "id,n,by\n2,0.5,a\n", "--mode", "upsert", "--evolve")
    table(nilas, "cherry-pick", "--wap-id", "nightly")
    rows = sorted(tuple(row.values()) for row in nilas.rows(T))
    assert rows == [(1, 11, "a"), (2, 0.5, "b"), (3, 30, "a"), (4, 40, "b")]
