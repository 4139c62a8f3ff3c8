"""Changes to any number of tables that become one commit, or nothing."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from nilas._ffi import (
    Context,
    Handle,
    Json,
    StrPath,
    as_list,
    call,
    call_json,
    lib,
    names,
    pairs,
    quote,
    take_stream,
)
from nilas._structs import (
    BRANCH,
    TAG,
    AlterOptions,
    CommitOptions,
    CreateOptions,
    ExpireOptions,
    LoadOptions,
    TableRefOptions,
    WriteOptions,
)
from nilas.errors import InvalidError
from nilas.table import AsOf, Table, as_of_text

Columns = str | Iterable[str]
"""A list of names, or text as the command line takes it."""
Typed = str | Mapping[str, str]
"""A mapping from column to type, or text such as "id:long,name:string"."""


def _typed(columns: Typed | None) -> str | None:
    if columns is None or isinstance(columns, str):
        return columns
    return ",".join(f"{quote(name)}:{kind}" for name, kind in columns.items())


def _are_files(data: object) -> bool:
    items = data if isinstance(data, (list, tuple)) else [data]
    return all(isinstance(item, (str, os.PathLike)) for item in items)


class Transaction:
    """Made by `Warehouse.transaction()`. Leaving its `with` block commits, and an exception undoes it.

    `result` is then {"commit", "changed", "repeated", "changes"}."""

    def __init__(self, warehouse: Handle, branch: str, options: CommitOptions, threads: int | None) -> None:
        self.result: Json = {}
        self._options = options
        self._threads = threads
        self._lock = threading.RLock()
        self._context = Context(threads)
        self._handle = Handle(lib.nilas_txn_free, warehouse)
        with self._context:
            call(lib.nilas_txn_begin, self._context, warehouse, branch, self._handle.out())

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._lock, self._context:
            try:
                if failure is None:
                    self.result = call_json(lib.nilas_txn_commit, self._handle, self._options)
            finally:
                self._handle.close()

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        with self._lock, self._context:
            call(function, self._handle, *arguments)

    def table(self, name: str) -> Table:
        """The table with this transaction's changes so far."""
        table = Table(self._threads)
        self._call(lib.nilas_txn_table, name, table._handle.out())
        return table

    def load(
        self,
        table: str,
        data: Any,
        *,
        mode: Literal["append", "overwrite", "upsert"] = "append",
        key: Columns | None = None,
        order_by: Columns | None = None,
        delete_when: str | None = None,
        exclude: Columns | None = None,
        partition_by: str | None = None,
        format_version: int | None = None,
        evolve: bool = False,
        table_branch: str | None = None,
        stage: str | None = None,
        types: Typed | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        null: str | None = None,
        date_format: str | None = None,
        timezone: str | None = None,
        decimal: str | None = None,
        header: int | Literal["none"] | None = None,
        footer: int | None = None,
    ) -> None:
        """`data` is a table or frame of PyArrow, Polars, pandas or DuckDB, any other Arrow stream, or paths.

        The options are the flags of `nilas load`; those from `types` on are for paths."""
        options = LoadOptions(
            mode=mode,
            key=names(key),
            order_by=names(order_by),
            delete_when=delete_when,
            exclude=names(exclude),
            partition_by=partition_by,
            format_version=format_version,
            evolve=evolve,
            table_branch=table_branch,
            stage=stage,
            types=_typed(types),
            delimiter=delimiter,
            encoding=encoding,
            null_text=null,
            date_format=date_format,
            timezone=timezone,
            decimal=decimal,
            header=None if header is None else str(header),
            footer=None if footer is None else str(footer),
        )
        if _are_files(data):
            self._call(lib.nilas_txn_load_files, table, as_list(data), options)
        else:
            _capsule, stream = take_stream(data)
            self._call(lib.nilas_txn_load, table, stream, options)

    def delete(
        self, table: str, where: str | None = None, *, keys: Any = None, table_branch: str | None = None
    ) -> None:
        """Deletes the rows that match `where`, or that equal a row of the Arrow stream `keys`."""
        options = WriteOptions(table_branch=table_branch)
        if (where is None) == (keys is None):
            raise InvalidError("give either `where` or `keys`")
        if keys is None:
            self._call(lib.nilas_txn_delete, table, where, options)
        else:
            _capsule, stream = take_stream(keys)
            self._call(lib.nilas_txn_delete_keys, table, stream, options)

    def compact(self, table: str, *, table_branch: str | None = None) -> None:
        self._call(lib.nilas_txn_compact, table, WriteOptions(table_branch=table_branch))

    def create_table(
        self,
        table: str,
        schema: Typed,
        *,
        partition_by: str | None = None,
        format_version: int | None = None,
        properties: Mapping[str, object] | None = None,
    ) -> None:
        options = CreateOptions(
            partition_by=partition_by, format_version=format_version, properties=pairs(properties)
        )
        self._call(lib.nilas_txn_create_table, table, _typed(schema), options)

    def alter_table(
        self,
        table: str,
        *,
        add: Typed | None = None,
        drop: Columns | None = None,
        rename: Mapping[str, str] | None = None,
        widen: Typed | None = None,
        partition_by: str | None = None,
        set: Mapping[str, object] | None = None,
        unset: str | Iterable[str] = (),
    ) -> None:
        options = AlterOptions(
            add=_typed(add),
            drop=names(drop),
            rename=_typed({old: quote(new) for old, new in rename.items()}) if rename else None,
            widen=_typed(widen),
            partition_by=partition_by,
            set=pairs(set),
            unset=as_list(unset),
        )
        self._call(lib.nilas_txn_alter_table, table, options)

    def drop_table(self, table: str) -> None:
        self._call(lib.nilas_txn_drop_table, table)

    def rename_table(self, old: str, new: str) -> None:
        self._call(lib.nilas_txn_rename_table, old, new)

    def register_table(self, table: str, path: StrPath) -> None:
        """Adds another engine's table, by its folder or a metadata file. Nothing is copied."""
        self._call(lib.nilas_txn_register_table, table, path)

    def table_branch(
        self,
        table: str,
        name: str,
        *,
        at: AsOf | None = None,
        max_ref_age: str | None = None,
        max_snapshot_age: str | None = None,
        min_snapshots: int | None = None,
    ) -> None:
        """Makes a branch of one table, which other engines see too. Ages are such as "7d"."""
        options = TableRefOptions(
            at=as_of_text(at),
            max_ref_age=max_ref_age,
            max_snapshot_age=max_snapshot_age,
            min_snapshots=min_snapshots,
        )
        self._call(lib.nilas_txn_table_ref_create, table, BRANCH, name, options)

    def table_tag(
        self, table: str, name: str, *, at: AsOf | None = None, max_ref_age: str | None = None
    ) -> None:
        self._call(
            lib.nilas_txn_table_ref_create,
            table,
            TAG,
            name,
            TableRefOptions(at=as_of_text(at), max_ref_age=max_ref_age),
        )

    def drop_table_branch(self, table: str, name: str) -> None:
        self._call(lib.nilas_txn_table_ref_drop, table, BRANCH, name)

    def drop_table_tag(self, table: str, name: str) -> None:
        self._call(lib.nilas_txn_table_ref_drop, table, TAG, name)

    def fast_forward(self, table: str, branch: str, to: AsOf) -> None:
        self._call(lib.nilas_txn_fast_forward, table, branch, as_of_text(to))

    def cherry_pick(self, table: str, snapshot: AsOf) -> None:
        self._call(lib.nilas_txn_cherry_pick, table, as_of_text(snapshot))

    def publish(self, table: str, wap_id: str) -> None:
        """Publishes the snapshot that `load(stage=wap_id)` staged."""
        self._call(lib.nilas_txn_publish, table, wap_id)

    def rollback_table(self, table: str, to: AsOf) -> None:
        """Moves the table back to one of its snapshot's ancestors."""
        self._call(lib.nilas_txn_rollback_table, table, as_of_text(to))

    def set_current(self, table: str, to: AsOf) -> None:
        self._call(lib.nilas_txn_set_current, table, as_of_text(to))

    def expire(self, table: str, *, older_than: str | None = None, min_snapshots: int | None = None) -> None:
        self._call(
            lib.nilas_txn_expire, table, ExpireOptions(older_than=older_than, min_snapshots=min_snapshots)
        )
