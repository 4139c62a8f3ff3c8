"""Commits that nilas itself never makes, written with PyIceberg's classes and sent to a REST catalog."""

import random
import uuid
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest as m
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record


class _DeletesWriter(m.ManifestWriterV2):
    def content(self) -> m.ManifestContent:
        return m.ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def delete_by_id(table: Any, ids: Sequence[int], partition: Sequence[object] = ()) -> None:
    """Commits an equality delete on the long column with field id 1, as Flink does."""
    stem = f"{table.location()}/data/{uuid.uuid4()}"
    schema = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])
    pq.write_table(pa.table({"id": ids}, schema), f"{stem}.parquet")
    file = m.DataFile.from_args(
        content=m.DataFileContent.EQUALITY_DELETES,
        file_path=f"{stem}.parquet",
        file_format=m.FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=len(ids),
        file_size_in_bytes=len(table.io.new_input(f"{stem}.parquet")),
        null_value_counts={1: 0},
        lower_bounds={1: min(ids).to_bytes(8, "little")},
        upper_bounds={1: max(ids).to_bytes(8, "little")},
        equality_ids=[1],
    )
    snapshot_id = random.SystemRandom().getrandbits(63)
    parent = table.current_snapshot()
    number = table.metadata.last_sequence_number + 1
    output = table.io.new_output(f"{stem}-m.avro")
    with _DeletesWriter(table.spec(), table.schema(), output, snapshot_id, "deflate") as writer:
        writer.add(m.ManifestEntry.from_args(status=m.ManifestEntryStatus.ADDED, data_file=file))
    output = table.io.new_output(f"{stem}-list.avro")
    with m.write_manifest_list(2, output, snapshot_id, parent.snapshot_id, number, "deflate") as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=number,
        manifest_list=output.location,
        summary=Summary(Operation.DELETE),
        schema_id=table.schema().schema_id,
    )
    ref = SetSnapshotRefUpdate(ref_name="main", type=SnapshotRefType.BRANCH, snapshot_id=snapshot_id)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), ref))
