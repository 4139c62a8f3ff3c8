"""`changes --cursor` and `--follow`, and the same from Python."""

import csv
import json
import random
from collections import Counter

import pytest

from support.feeding import Running
from support.package import import_nilas

T = "db.t"
UPSERT = ("--mode", "upsert", "--key", "id")


def changes(nilas, *args):
    lines = nilas("changes", T, "--cursor", "cursor", "--format", "jsonl", *args).stdout.splitlines()
    return [tuple(json.loads(line).values()) for line in lines]


def position(nilas):
    return json.loads((nilas.cwd / "cursor").read_text())["commit"]


def head(nilas):
    return nilas.json("log")[0]["commit"]


def test_it_starts_with_all_rows_and_then_gives_each_commit_in_turn(nilas):
    nilas.load(T, "id,v\n1,a\n2,b\n")
    nilas("delete", T, "--where", "id = 2")
    assert changes(nilas) == [(1, "a", "insert")]
    assert changes(nilas) == []
    nilas.load(T, "id,v\n3,c\n")
    nilas.load(T, "id,v\n3,d\n", *UPSERT)
    nilas("table", "compact", T)
    nilas("delete", T, "--where", "id = 3")
    nilas.load("db.other", "id\n1\n")
    assert changes(nilas) == [(3, "c", "insert"), (3, "c", "delete"), (3, "d", "insert"), (3, "d", "delete")]
    assert position(nilas) == head(nilas)


def test_a_fast_forward_through_a_second_parent_takes_back_nothing(nilas):
    nilas.load(T, "id\n1\n")
    nilas("branch", "dev")
    nilas.at("dev").load(T, "id\n2\n")
    nilas.load(T, "id\n3\n")
    changes(nilas)
    nilas.at("dev")("merge", "main")
    nilas.at("dev").load(T, "id\n4\n")
    nilas("reset", "dev")
    assert changes(nilas) == [(2, "insert"), (4, "insert")]


def test_formats_with_one_header_have_the_last_columns(nilas):
    nilas.load(T, "id\n1\n")
    assert nilas("changes", T, "--cursor", "cursor").stdout == "id,_change\n1,insert\n"
    assert nilas.json("changes", T, "--cursor", "cursor") == []
    nilas.load(T, "id\n2\n")
    nilas.load(T, "id,v\n3,c\n", "--evolve")
    nilas("delete", T, "--where", "id = 3")
    out = nilas("changes", T, "--cursor", "cursor").stdout
    assert out == "id,v,_change\n2,,insert\n3,c,insert\n3,c,delete\n"
    nilas("delete", T, "--where", "id = 1")
    assert nilas.json("changes", T, "--cursor", "cursor", "-o", "out.parquet")["rows"] == 1
    assert nilas.rows("out.parquet") == [{"id": 1, "v": None, "_change": "delete"}]


def test_a_table_that_another_replaced_is_emptied_first(nilas):
    nilas.load(T, "id\n1\n")
    changes(nilas)
    nilas("branch", "dev")
    nilas.at("dev")("table", "drop", T)
    nilas.at("dev").load(T, "name\nx\n")
    nilas("restore", T, "--from", "dev")
    before = (nilas.cwd / "cursor").read_text()
    assert changes(nilas) == [(1, "delete"), ("x", "insert")]
    nilas.file("cursor", before)
    first = nilas("changes", T, "--cursor", "cursor", code=3)
    assert (first.stdout, "run it again" in first.stderr) == ("id,_change\n1,delete\n", True)
    assert nilas("changes", T, "--cursor", "cursor").stdout == "name,_change\nx,insert\n"


def test_the_cursor_stays_if_the_output_fails(nilas):
    nilas.load(T, "id\n1\n")
    changes(nilas)
    before = position(nilas)
    nilas.load(T, "id\n2\n")
    for form in ("csv", "jsonl"):
        with open("/dev/full", "w") as full:
            failed = nilas.start("changes", T, "--cursor", "cursor", "--format", form, stdout=full)
            assert "No space" in failed.communicate()[1]
        assert (failed.returncode, position(nilas)) == (1, before)
    assert changes(nilas) == [(2, "insert")]


def test_a_collected_cursor_names_the_remedy_which_works(nilas):
    nilas.load(T, "id\n1\n")
    changes(nilas)
    nilas.load(T, "id\n2\n", "--mode", "overwrite")
    nilas("maintain", "--keep", "0", "--grace", "0")
    assert "delete the cursor file cursor" in nilas.fails("changes", T, "--cursor", "cursor")
    (nilas.cwd / "cursor").unlink()
    assert changes(nilas) == [(2, "insert")]


def test_commits_that_were_collected_after_a_tagged_cursor_are_joined(nilas):
    nilas.load(T, "id\n1\n")
    changes(nilas)
    nilas("tag", "consumer")
    for number in (2, 3):
        nilas.load(T, f"id\n{number}\n", "--mode", "overwrite")
    nilas("maintain", "--keep", "0", "--grace", "0")
    assert changes(nilas) == [(1, "delete"), (3, "insert")]


def test_a_file_that_is_not_this_cursor_is_refused_and_left(nilas):
    nilas.load(T, "id\n1\n")
    changes(nilas)
    good = json.loads((nilas.cwd / "cursor").read_text())
    assert good.keys() == {"version", "warehouse", "table", "commit"}
    for text, problem in [
        (json.dumps({**good, "version": 2}), "version 2"),
        (json.dumps({**good, "table": "db.other"}), "a cursor of db.other"),
        (json.dumps({**good, "warehouse": "x"}), "another warehouse"),
        (json.dumps({**good, "commit": "main"}), "is not a cursor"),
        ("", "is not a cursor"),
    ]:
        path = nilas.file("cursor", text)
        assert problem in nilas.fails("changes", T, "--cursor", "cursor")
        assert path.read_text() == text
    assert "db.typo" in nilas.fails("changes", "db.typo", "--cursor", "new")
    assert not (nilas.cwd / "new").exists()


def test_following_waits_for_the_table_and_saves_on_sigterm(nilas):
    with Running(nilas, "changes", T, "--cursor", "cursor", "--follow") as log:
        nilas.load(T, "id\n1\n")
        assert [log.line(), log.line()] == ["id,_change\n", "1,insert\n"]
        nilas.load(T, "id\n2\n")
        assert log.line() == "2,insert\n"
        assert log.end(terminate=True) == ("", "")
    assert position(nilas) == head(nilas)
    with Running(nilas, "changes", T, "--cursor", "cursor", "--follow") as log:
        assert log.line() == "id,_change\n"
        nilas.load(T, "id,v\n3,c\n", "--evolve")
        assert "columns have changed" in log.end(3)[1]
    with Running(nilas, "changes", T, "--cursor", "cursor", "--follow", "--json") as log:
        assert log.json() == {"id": 3, "v": "c", "_change": "insert"}


def test_python_repeats_a_step_that_was_not_finished(nilas, duckdb):
    lake = import_nilas().open(nilas.warehouse)
    cursor = nilas.cwd / "cursor"
    commits = [nilas.load(T, f"id,v\n{number},a\n")["commit"] for number in range(3)]
    found = []
    for step in lake.changes(T, cursor, after=commits[0], columns=["id"], follow=True):
        found.append((step.commit, duckdb.sql("FROM step").fetchall()))
        if step.commit == commits[2]:
            break
    assert found == [(commits[1], [(1, "insert")]), (commits[2], [(2, "insert")])]
    assert position(nilas) == commits[1]
    [again] = lake.changes(T, cursor)
    assert again.rows.to_arrow().to_pylist() == [{"id": 2, "v": "a", "_change": "insert"}]
    assert list(lake.changes(T, cursor)) == changes(nilas) == []


@pytest.mark.parametrize("seed", range(2))
def test_a_replica_follows_any_history(nilas, seed):
    chance = random.Random(seed)
    replica = Counter()
    nilas.load(T, "id,v\n0,0\n", "--key", "id")
    nilas("branch", "dev")
    for turn in range(1, 50):
        ref, other = chance.sample(["main", "dev"], 2)
        at = nilas.at(ref)
        upsert = nilas.file("rows.csv", f"id,v\n{chance.randrange(6)},{turn}\n{turn + 9},{turn}\n")
        action = chance.choice(
            [
                *[("load", T, upsert, *UPSERT)] * 4,
                ("delete", T, "--where", f"id = {chance.randrange(turn + 9)}"),
                ("merge", other, "--prefer", "theirs"),
                ("reset", other),
                ("reset", chance.choice(at.json("log")[:-1][:4])["commit"]),
                ("table", "compact", T),
                ("table", "expire", T, "--older-than", "0"),
                ("maintain", "--grace", "0"),
            ]
        )
        at(*action)
        if chance.random() < 0.7 and turn < 49:
            continue
        if chance.random() < 0.5:
            found = changes(nilas)
        else:
            lines = nilas("changes", T, "--cursor", "cursor").stdout.splitlines()[1:]
            found = [(int(key), int(value), kind) for key, value, kind in csv.reader(lines)]
        for *row, kind in found:
            replica[tuple(row)] += 1 if kind == "insert" else -1
            assert replica[tuple(row)] in (0, 1)
        assert +replica == Counter(tuple(row.values()) for row in nilas.rows(T))


def test_rows_are_deleted_with_the_values_they_had_before_a_column_took_fractions(nilas):
    nilas.load(T, "id,n,blank\n1,5,\n", "--key", "id")
    changes(nilas)
    nilas.load(T, "id,n,blank\n2,6,7\n", "--evolve")
    assert changes(nilas) == [(2, 6, 7, "insert")]
    nilas.load(T, "id,n,blank\n2,1.5,7\n", *UPSERT, "--evolve")
    found = changes(nilas)
    assert set(found[:2]) == {(1, 5, None, "delete"), (2, 6, 7, "delete")}
    assert set(found[2:]) == {(1, 5.0, None, "insert"), (2, 1.5, 7, "insert")}


def test_a_copy_is_made_anew_for_a_column_that_took_fractions_and_another_name(nilas):
    nilas.load(T, "id,n\n1,5\n")
    changes(nilas)
    nilas("branch", "dev")
    nilas.at("dev").load(T, "id,n\n2,1.5\n", "--evolve")
    nilas.at("dev")("table", "alter", T, "--rename", "n:m")
    nilas("merge", "dev", "--squash")
    found = changes(nilas)
    assert found[0] == (1, 5, "delete")
    assert sorted(found[1:]) == [(1, 5.0, "insert"), (2, 1.5, "insert")]


def test_columns_that_go_are_named_and_one_that_comes_back_brings_its_values(nilas):
    nilas.load(T, "id,v\n1,a\n")
    changes(nilas)
    nilas("table", "alter", T, "--drop", "v", "--rename", "id:k")
    gone = nilas("changes", T, "--cursor", "cursor")
    assert gone.stdout == "k,_change\n"
    assert "column 'v' is gone" in gone.stderr
    assert "column 'id' is now 'k'" in gone.stderr
    nilas("revert", "main")
    assert changes(nilas) == [(1, "delete"), (1, "a", "insert")]
    nilas("table", "alter", T, "--drop", "v")
    nilas("table", "alter", T, "--add", "v:string")
    assert nilas("changes", T, "--cursor", "cursor", code=3).stdout == "id,v,_change\n1,a,delete\n"
    assert nilas("changes", T, "--cursor", "cursor").stdout == "id,v,_change\n1,,insert\n"


def test_erase_says_that_copies_keep_the_rows(nilas):
    nilas.load(T, "id\n1\n2\n")
    changes(nilas)
    assert "copies kept by `changes`" in nilas("erase", T, "--where", "id = 1").stdout
    assert changes(nilas) == []


def test_changes_between_two_versions_say_when_a_column_was_replaced(nilas):
    nilas.load("db.t", "id,n\n1,5\n")
    nilas("table", "tag", "db.t", "whole")
    nilas.load("db.t", "id,n\n2,1.5\n", "--evolve")
    for command in [("changes", "db.t", "--from", "whole"), ("diff", "main~1", "main", "--rows")]:
        result = nilas(*command)
        assert "column 'n' is now double" in result.stderr
        assert result.stdout.endswith("id,n,_change\n2,1.5,insert\n")
    assert nilas("changes", "db.t", "--from", "main").stderr == ""
