"""gc, fsck, backups, and warehouses that move."""

import os
import shutil
from pathlib import Path

import pytest

from support.cli import Nilas
from support.engines import static_table

EVERYTHING = ("gc", "--keep", "0", "--grace", "0")


def ids(nilas, table, *args):
    return sorted(row["id"] for row in nilas.rows(table, *args))


def files(folder, pattern="*"):
    return {path for path in Path(folder).rglob(pattern) if path.is_file()}


def contents(folder):
    return {path: path.read_bytes() for path in files(folder) if not path.name.endswith("-lock")}


def test_gc_frees_a_dropped_branch_once_it_is_old_enough(nilas):
    nilas.load("db.t", "id\n1\n")
    own = [nilas.file("warehouse/notes.txt", "mine"), nilas.file("outside/data.parquet", "mine")]
    (nilas.warehouse / "tables" / "link").symlink_to(own[1].parent)
    needed = files(nilas.warehouse / "tables")
    nilas("branch", "dev")
    nilas.at("dev").load("db.t", "id\n2\n")
    last = nilas.at("dev").load("db.u", "id\n3\n")["commit"]
    nilas("branch", "dev", "--drop")
    garbage = files(nilas.warehouse / "tables") - needed
    assert nilas.json("gc", "--grace", "0")["deleted_files"] == 0
    assert ids(nilas, "db.u", "--ref", last) == [3]
    assert set(map(Path, nilas.json(*EVERYTHING, "--dry-run")["files"])) == garbage
    assert nilas.json("gc", "--keep", "0")["young_files"] == len(garbage) == 8
    assert "no branch, tag or commit" in nilas.fails("branch", "late", last)
    assert nilas.json(*EVERYTHING)["deleted_files"] == 8
    assert files(nilas.warehouse / "tables") == needed
    assert not list(nilas.warehouse.glob("tables/db.u*"))
    assert all(path.exists() for path in own)
    assert (nilas.warehouse / "tables" / "link").is_symlink()


def test_gc_keeps_tags_and_merge_bases_and_the_log(nilas):
    nilas.load("db.t", "id\n1\n")
    nilas("tag", "v1")
    collected = nilas.load("db.t", "id\n2\n", "--mode", "overwrite")["commit"]
    nilas.load("db.t", "id\n3\n", "--mode", "overwrite")
    nilas("table", "expire", "db.t", "--older-than", "0")
    nilas("branch", "dev")
    for side, row in [(nilas, 4), (nilas.at("dev"), 5)]:
        side.load("db.t", f"id\n{row}\n")
        side("table", "expire", "db.t", "--older-than", "0")
    nilas(*EVERYTHING)
    assert len(files(nilas.warehouse, "*.parquet")) == 4
    assert "gc has collected" in nilas.fails("tag", "late", collected)
    assert nilas.json("show", collected)["changes"] is None
    nilas("merge", "dev")
    assert (ids(nilas, "db.t"), ids(nilas, "db.t", "--ref", "v1")) == ([3, 4, 5], [1])
    nilas("fsck")


def test_gc_repairs_a_version_hint(nilas):
    nilas.load("db.t", "id\n1\n")
    [hint] = files(nilas.warehouse, "version-hint.text")
    old = hint.read_bytes()
    nilas.load("db.t", "id\n2\n")
    hint.write_bytes(old)
    nilas(*EVERYTHING)
    assert ids(nilas, hint.parents[1]) == [1, 2]


@pytest.mark.parametrize("pattern", ["*.parquet", "*-m0.avro", "snap-*", "*.nilas.metadata.json"])
def test_fsck_names_a_missing_or_cut_file(nilas, pattern):
    nilas.load("db.t", "id\n1\n")
    [victim] = files(nilas.warehouse, pattern)
    os.truncate(victim, victim.stat().st_size // 2)
    assert victim.name in nilas.fails("fsck", code=4)
    victim.unlink()
    [problem] = nilas.json("fsck", code=4)["problems"]
    assert victim.name in problem
    if pattern != "*.parquet":
        left = files(nilas.warehouse)
        assert "nothing was deleted" in nilas.fails(*EVERYTHING)
        assert files(nilas.warehouse) == left


@pytest.mark.parametrize("pattern", ["*-m0.avro", "snap-*", "*.nilas.metadata.json"])
def test_a_registered_tables_losses_stop_neither_gc_nor_backup(nilas, cli, pattern):
    other = cli.init("other")
    other.load("db.r", "id\n1\n")
    nilas("table", "register", "db.r", other.metadata_location("db.r"))
    for row in (2, 3):
        nilas.load("db.r", f"id\n{row}\n")
    nilas.load("db.t", "id\n4\n")
    nilas("gc", "--grace", "0")
    needed = files(nilas.warehouse / "tables")
    [victim] = files(other.warehouse, pattern)
    victim.unlink()
    assert victim.name in nilas("gc", "--grace", "0").stderr
    assert files(nilas.warehouse / "tables") == needed
    nilas("backup", "saved")
    assert len(files(cli.cwd / "saved", "*.parquet")) == 3
    assert victim.name in cli.fails("init", "restored", "--from", "saved", code=4)
    assert ids(cli, "db.t", "-w", "restored") == [4]


@pytest.mark.embedded
def test_a_damaged_catalog_is_never_misread(nilas):
    nilas.load("db.unmistakable", "id\n1\n")
    store = nilas.warehouse / ".nilas" / "catalog.mdb"
    sound = store.read_bytes()
    store.write_bytes(sound.replace(b"unmistakable", b"unmistakablf"))
    assert "does not match its hash" in nilas.fails("fsck", code=4)
    assert "does not match its hash" in nilas.fails("table", "list")
    for damaged in [sound[:8192], sound[:100], b"", bytes(len(sound))]:
        store.write_bytes(damaged)
        assert "catalog.mdb is damaged" in nilas.fails("log")


@pytest.mark.embedded
def test_a_copy_leaves_the_original_alone_and_outlives_it(nilas, tmp_path):
    nilas.load("db.t", "id\n1\n2\n3\n")
    nilas("delete", "db.t", "--where", "id = 1")
    nilas.load("db.gone", "id\n9\n")
    nilas("branch", "dev")
    copy = Nilas(tmp_path, Path(shutil.copytree(nilas.warehouse, tmp_path / "copy")))
    original = contents(nilas.warehouse)
    copy.load("db.t", "id\n4\n")
    copy("delete", "db.t", "--where", "id = 2")
    copy.at("dev")("table", "drop", "db.gone")
    copy("merge", "dev")
    copy("branch", "dev", "--drop")
    assert copy.json(*EVERYTHING)["deleted_files"] >= 4
    assert contents(nilas.warehouse) == original
    shutil.rmtree(nilas.warehouse)
    moved = Nilas(tmp_path, copy.warehouse.rename(tmp_path / "moved"))
    moved(*EVERYTHING)
    assert ids(moved, "db.t") == [3, 4]
    moved("fsck")


@pytest.mark.embedded
def test_a_backup_is_incremental_and_restores_anywhere(nilas, cli, duckdb, tmp_path):
    for table, version in [("db.v2", 2), ("db.v3", 3)]:
        nilas.load(table, "id\n1\n2\n3\n", "--format-version", version)
        nilas("delete", table, "--where", "id = 1")
    nilas("tag", "v1")
    nilas("backup", "saved")
    nilas.load("db.v2", "id\n4\n")
    assert nilas.json("backup", "saved")["copied_files"] == 4
    assert "backup of another warehouse" in cli.init("other").fails("backup", "saved")
    for place in [nilas.warehouse / "tables" / "inside", "other"]:
        assert "back up elsewhere" in nilas.fails("backup", place)
    log = nilas.json("log")
    shutil.rmtree(nilas.warehouse)
    restored = cli.init("restored", "--from", "saved")
    shutil.rmtree(tmp_path / "saved")
    assert restored.json("log") == log
    assert restored.json("gc", "--grace", "0")["deleted_files"] == 0
    for table, ref, expected in [
        ("db.v2", "main", [2, 3, 4]),
        ("db.v2", "v1", [2, 3]),
        ("db.v3", "main", [2, 3]),
    ]:
        rows = static_table(restored.metadata_location(table, "--ref", ref)).scan().to_arrow()
        assert sorted(rows["id"].to_pylist()) == expected
    folder = restored.json("table", "show", "db.v2")["location"]
    assert duckdb.sql(f"SELECT sum(id) FROM iceberg_scan('{folder}')").fetchone() == (9,)


def test_a_damaged_backup_is_reported(nilas, cli, tmp_path):
    nilas.load("db.t", "id\n1\n")
    nilas("backup", "saved")
    dump = tmp_path / "saved" / "catalog.dump"
    sound = dump.read_bytes()
    for damaged in [sound[:-1], sound.replace(b"main", b"mein")]:
        dump.write_bytes(damaged)
        assert "catalog.dump" in cli.fails("init", "restored", "--from", "saved")
    dump.write_bytes(sound)
    [data] = files(tmp_path / "saved", "*.parquet")
    os.truncate(data, 10)
    assert files(tmp_path / "restored") == set()
    assert data.name in cli.fails("init", "salvaged", "--from", "saved", code=4)
    assert cli.json("table", "list", "-w", "salvaged") == ["db.t"]
    nilas("backup", "saved")
    assert ids(cli.init("restored", "--from", "saved"), "db.t") == [1]


@pytest.mark.embedded
def test_separate_storage_has_one_owner(cli, tmp_path):
    first = cli.init("first", "--storage", tmp_path / "storage")
    first.load("db.t", "id\n1\n")
    assert "belongs to the warehouse" in cli.fails("init", "second", "--storage", tmp_path / "storage")
    copy = Nilas(tmp_path, Path(shutil.copytree(first.warehouse, tmp_path / "copy")))
    assert ids(copy, "db.t") == [1]
    for command in [EVERYTHING, ("load", "db.t", "rows.csv")]:
        assert "--take-over" in copy.fails(*command)
    cli("init", "copy", "--take-over")
    Nilas(tmp_path, copy.warehouse.rename(tmp_path / "moved")).load("db.t", "id\n2\n")
    assert "may only read" in first.fails(*EVERYTHING)


@pytest.mark.embedded
def test_gc_spares_a_warehouse_or_a_backup_that_lies_among_its_tables(nilas, cli):
    nilas.load("db.t", "id\n1\n")
    tables = nilas.warehouse / "tables"
    guests = [cli.init(tables / "whole"), cli.init("apart", "--storage", tables / "deep" / "storage")]
    for guest in guests:
        guest.load("db.t", "id\n2\n")
    guests[0]("backup", tables / "saved")
    orphan = tables / "whole-not.parquet"
    orphan.write_text("x")
    before = set(tables.rglob("*"))
    said = nilas(*EVERYTHING).stderr
    assert all(f"{tables / name} holds another" in said for name in ("whole", "deep/storage", "saved"))
    assert not orphan.exists()
    assert {path for path in before - set(tables.rglob("*")) if "/tables/db.t-" not in str(path)} == {orphan}
    for guest in [*guests, cli.init("restored", "--from", tables / "saved")]:
        assert ids(guest, "db.t") == [2]
        guest("fsck")


def test_a_restore_keeps_each_branchs_row_ids_and_types(nilas, cli):
    nilas.load("db.t", "id,k\n1,5\n2,6\n", "--types", "k:int", "--partition-by", "k")
    nilas("tag", "v2")
    nilas("table", "alter", "db.t", "--set", "format-version=3")
    for branch, rows in [("a", "10,5\n"), ("z", "20,5\n21,5\n22,7\n")]:
        nilas("branch", branch)
        nilas.at(branch).load("db.t", "id,k\n" + rows)
        nilas.at(branch)("table", "alter", "db.t", "--widen", "k:long")
    nilas(*EVERYTHING)
    nilas("backup", "saved")
    restored = cli.init("restored", "--from", "saved")
    for branch in "az":
        old, new = (lake.at(branch).rows("db.t", "--columns", "id,_row_id") for lake in (nilas, restored))
        assert new == old
    for ref, rows in [("v2", 1), ("main", 1), ("a", 2), ("z", 3)]:
        table = static_table(restored.metadata_location("db.t", "--ref", ref))
        assert table.scan(row_filter="k = 5").to_arrow().num_rows == rows
