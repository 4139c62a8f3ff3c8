"""The append delta planner, through the C API."""

import ctypes
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.paths import built

NONE, APPENDS, FULL = range(3)
NO_SNAPSHOT = -1


@pytest.fixture(scope="module")
def delta():
    """Gives the kind of a delta, and the ids in its files."""
    library = ctypes.CDLL(str(built("nilas_shared", "libnilas.so")))
    library.nilas_delta_file.restype = c_char_p

    def plan(location, cursor, to=None):
        table, planned, ids = c_void_p(), c_void_p(), []
        assert library.nilas_table_load_path(None, location.encode(), byref(table), None) == 0
        target = to and str(to).encode()
        assert library.nilas_delta_plan(None, table, c_int64(cursor), target, byref(planned), None) == 0
        while file := library.nilas_delta_file(planned, c_size_t(len(ids))):
            ids.append(pq.ParquetFile(file.decode().removeprefix("file://")).read()["id"].to_pylist())
        kind = library.nilas_delta_kind_of(planned)
        library.nilas_delta_free(planned)
        library.nilas_table_free(table)
        return kind, [one for file in ids for one in file]

    return plan


@pytest.mark.parametrize("version", ["1", "2"])
def test_appends_survive_pyiceberg_merging_its_manifests(delta, sql_catalog, version):
    properties = {
        "format-version": version,
        "commit.manifest-merge.enabled": "true",
        "commit.manifest.min-count-to-merge": "2",
    }
    table = sql_catalog.create_table("db.t", pa.schema([("id", pa.int64())]), properties=properties)
    ids = []
    for number in range(5):
        table.append(pa.table({"id": [number]}))
        ids.append(table.current_snapshot().snapshot_id)
    assert len(table.current_snapshot().manifests(table.io)) == 1
    kind, rows = delta(table.metadata_location, ids[1])
    assert (kind, sorted(rows)) == (APPENDS, [2, 3, 4])
    assert delta(table.metadata_location, ids[1], ids[2]) == (APPENDS, [2])


def test_what_each_history_gives(delta, nilas):
    def since(cursor, to=None):
        return delta(nilas.metadata_location("db.t"), cursor, to)

    first, second = (nilas.load("db.t", f"id\n{number}\n")["snapshot_id"] for number in (1, 2))
    assert since(NO_SNAPSHOT) == since(12345) == (FULL, [1, 2])
    assert since(second) == (NONE, [])
    assert since(second, first) == (FULL, [1])

    nilas("table", "compact", "db.t")
    assert since(second) == (NONE, [])
    third = nilas.load("db.t", "id\n3\n")["snapshot_id"]
    assert since(first) == (APPENDS, [2, 3])

    nilas.load("db.t", "id\n4\n", "--mode", "overwrite")
    nilas.load("db.t", "id\n5\n")
    assert since(third) == (FULL, [4, 5])
