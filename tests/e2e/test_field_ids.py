"""New columns take field ids that mean nothing else on the table's other branches."""

import pyarrow as pa
import pytest

from support.package import import_nilas


def field_ids(nilas, table="db.t"):
    return {field["name"]: field["id"] for field in nilas.json("table", "show", table)["schema"]["fields"]}


@pytest.fixture
def dev(nilas):
    nilas.load("db.t", "id\n1\n")
    nilas("branch", "dev")
    return nilas.at("dev")


def test_different_columns_get_different_ids_and_merge_with_no_rewrite(nilas, dev, pyiceberg):
    dev.load("db.t", "id,a\n2,x\n", "--evolve")
    nilas.load("db.t", "id,b\n3,y\n", "--evolve")
    dev("table", "alter", "db.t", "--add", "c:long")
    assert (field_ids(nilas), field_ids(dev)) == ({"id": 1, "b": 3}, {"id": 1, "a": 2, "c": 4})
    files = set(nilas.warehouse.rglob("*.parquet"))
    nilas("merge", "dev")
    assert set(nilas.warehouse.rglob("*.parquet")) == files
    rows = pyiceberg("db.t").scan().to_arrow().sort_by("id").to_pylist()
    assert [(row["a"], row["b"]) for row in rows] == [(None, None), ("x", None), (None, "y")]


def test_the_same_column_gets_the_same_id(nilas, dev):
    dev("table", "alter", "db.t", "--add", "a:int,b:string,s:struct<x: long, y: long>")
    nilas("table", "alter", "db.t", "--add", "b:long,a:long,s:struct<y: long, z: long>")
    assert field_ids(nilas) == {"id": 1, "b": 7, "a": 2, "s": 4}
    members = nilas.json("table", "show", "db.t")["schema"]["fields"][-1]["type"]["fields"]
    assert {field["name"]: field["id"] for field in members} == {"y": 6, "z": 8}


@pytest.mark.parametrize("first", ["10", ""])
def test_a_column_that_changes_its_type_gets_an_id_like_a_new_one(nilas, first):
    nilas.load("db.t", f"id,n\n1,{first}\n", "--key", "id")
    nilas("branch", "dev")
    dev = nilas.at("dev")
    dev.load("db.t", "id,x\n9,1\n", "--evolve")
    nilas.load("db.t", "id,n\n3,0.5\n", "--evolve")
    dev.load("db.t", "id,n\n4,2.5\n", "--evolve")
    assert (field_ids(nilas), field_ids(dev)) == ({"id": 1, "n": 4}, {"id": 1, "n": 4, "x": 3})
    changed = nilas("diff", "main", "dev", "--rows").stdout.splitlines()
    assert sorted(line for line in changed if line.endswith(("insert", "delete"))) == [
        "3,0.5,,delete",
        "4,2.5,,insert",
        "9,,1,insert",
    ]
    nilas("merge", "dev")
    found = {row["id"]: (row["n"], row["x"]) for row in nilas.rows("db.t")}
    assert found == {1: (10 if first else None, None), 3: (0.5, None), 4: (2.5, None), 9: (None, 1)}


def test_a_column_that_is_added_again_does_not_get_its_old_values(nilas):
    nilas.load("db.t", "id,a\n1,old\n")
    nilas("branch", "dev")
    nilas("table", "alter", "db.t", "--drop", "a")
    nilas("table", "alter", "db.t", "--add", "a:string")
    assert nilas.rows("db.t") == [{"id": 1, "a": None}]


def test_renamed_tables_and_dropped_columns_count_but_other_tables_do_not(nilas, dev):
    dev("table", "alter", "db.t", "--add", "a:long")
    dev("table", "alter", "db.t", "--drop", "a")
    dev("table", "rename", "db.t", "db.u")
    dev.load("db.t", "p,q,r,s,t\n1,2,3,4,5\n")
    nilas("table", "alter", "db.t", "--add", "b:long")
    assert field_ids(nilas) == {"id": 1, "b": 3}


def test_a_load_keeps_its_ids_when_both_branches_move_before_it_commits(nilas, dev):
    with import_nilas().open(nilas.warehouse).transaction() as transaction:
        transaction.load("db.t", pa.table({"id": [2], "a": ["x"]}), evolve=True)
        dev("table", "alter", "db.t", "--add", "b:long,c:long")
        nilas.load("db.t", "id\n3\n")
    assert nilas.rows("db.t", "--where", "id = 2") == [{"id": 2, "a": "x"}]
