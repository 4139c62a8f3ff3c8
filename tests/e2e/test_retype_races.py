"""A column changes its type, and so its field id, while another writer is under way."""

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.types import StringType

from support.package import import_nilas

package = import_nilas()

T = "db.t"
NO_METRICS = ("--set", "write.metadata.metrics.default=none")
# The first row, and a value for the column as it then is.
STARTS = {"whole": ("1,10", 20), "empty": ("1,", "text")}


def values(nilas):
    return {row["id"]: row["n"] for row in nilas.rows(T)}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("way", ["append", "upsert", "sequence", "no metrics"])
def test_a_load_that_would_lose_values_is_refused(nilas, start, way):
    row, value = STARTS[start]
    nilas.load(T, f"id,n,v\n{row},1\n", "--key", "id", *(["--sequence", "v"] if way == "sequence" else []))
    if way == "no metrics":
        nilas("table", "alter", T, *NO_METRICS)
    mode = "upsert" if way in ("upsert", "sequence") else "append"
    with (
        pytest.raises(package.ConflictError, match="column 'n' changed its type"),
        package.open(nilas.address).transaction() as late,
    ):
        late.load(T, pa.table({"id": [2], "n": [value], "v": [1]}), mode=mode)
        nilas.load(T, "id,n,v\n3,0.5,1\n", "--evolve")
    assert values(nilas) == {1: 10 if start == "whole" else None, 3: 0.5}


@pytest.mark.parametrize("start", STARTS)
def test_a_load_with_no_value_in_the_column_goes_in(nilas, start):
    nilas.load(T, f"id,n\n{STARTS[start][0]}\n")
    with package.open(nilas.address).transaction() as late:
        late.load(T, nilas.file("late.csv", "id,n\n2,\n"))
        nilas.load(T, "id,n\n3,0.5\n", "--evolve")
    assert values(nilas) == {1: 10 if start == "whole" else None, 2: None, 3: 0.5}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("settings", [(), NO_METRICS])
def test_an_engine_that_retries_with_its_old_files_is_refused(nilas, server, start, settings):
    """As Java does after a conflict: the same data files, on the table as it now is."""
    row, value = STARTS[start]
    nilas.load(T, f"id,n\n{row}\n")
    if settings:
        nilas("table", "alter", T, *settings)
    table = server.catalog().load_table(T)
    (file,) = _dataframe_to_data_files(table.metadata, pa.table({"id": [2], "n": [value]}), table.io)
    nilas.load(T, "id,n\n3,0.5\n", "--evolve")
    with (
        pytest.raises(CommitFailedException, match="column 'n' changed its type"),
        table.refresh().transaction() as retry,
        retry.update_snapshot().fast_append() as append,
    ):
        append.append_data_file(file)
    table.refresh().append(pa.table({"id": [2], "n": [2.5]}))
    assert values(nilas) == {1: 10 if start == "whole" else None, 2: 2.5, 3: 0.5}


def test_an_engine_goes_back_and_adds_a_column_in_one_commit(nilas, server):
    before = nilas.load(T, "id,n\n1,10\n")["snapshot_id"]
    nilas.load(T, "id,n\n2,0.5\n", "--evolve")
    with server.catalog().load_table(T).transaction() as both:
        both.update_schema().add_column("note", StringType()).commit()
        both._apply(*both._set_ref_snapshot(before, "main", "branch"))
    assert nilas.rows(T) == [{"id": 1, "n": 10.0, "note": None}]


@pytest.mark.parametrize("way", ["staged", "deleted"])
def test_a_column_keeps_its_type_while_another_snapshot_has_a_value_in_it(nilas, way):
    nilas.load(T, "id,n\n1,\n")
    held = nilas.load(T, "id,n\n3,seven\n", *(["--stage", "s"] if way == "staged" else []))["snapshot_id"]
    if way == "deleted":
        nilas("delete", T, "--where", "id = 3")
    nilas.load(T, "id,n\n4,\n")
    nilas.load(T, "id,n\n2,5\n", "--evolve")
    assert values(nilas) == {1: None, 4: None, 2: "5"}
    nilas("table", "cherry-pick" if way == "staged" else "rollback", T, held)
    assert values(nilas)[3] == "seven"


@pytest.mark.parametrize("way", ["revert", "merge a revert", "merge into a revert"])
def test_a_revert_does_not_hide_the_values_of_a_column_that_was_taken_for_empty(nilas, way):
    nilas.load(T, "id,n\n1,\n")
    nilas.load(T, "id,n\n2,seven\n")
    nilas("delete", T, "--where", "id = 2")
    nilas("tag", "deleted")
    nilas.load(T, "id,n\n4,\n")
    nilas("table", "expire", T, "--older-than", "0s")
    nilas("branch", "side")
    retyped, other = ("side", "main") if way == "merge into a revert" else ("main", "side")
    nilas.load(T, "id,n\n3,5\n", "--evolve", "--ref", retyped)
    nilas("revert", "deleted", "--ref", other)
    command = ("revert", "deleted") if way == "revert" else ("merge", "side")
    assert "new column 'n' in the old one's place" in nilas(*command, code=3).stderr
    nilas("table", "alter", T, "--rename", "n:number", "--ref", retyped)
    nilas(*command, "--prefer", "theirs" if retyped == "main" else "ours")
    assert {row["id"]: (row["n"], row["number"]) for row in nilas.rows(T)} == {
        1: (None, None),
        2: ("seven", None),
        3: (None, 5),
        4: (None, None),
    }


def test_a_preference_says_how_many_values_it_leaves_out(nilas):
    nilas.load(T, "id,n\n1,\n")
    nilas("branch", "side")
    nilas.load(T, "id,n\n2,seven\n4,eight\n", "--ref", "side")
    nilas.load(T, "id,n\n3,5\n", "--evolve")
    told = nilas("merge", "side", "--prefer", "ours").stderr
    assert told.count("2 values that their side wrote in column 'n' are left out") == 1
    assert values(nilas) == {1: None, 2: None, 3: 5, 4: None}
