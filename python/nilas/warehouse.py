"""A warehouse, seen from one branch or other ref."""

import os
from collections.abc import Callable, Iterable, Mapping
from ctypes import byref, c_bool, c_size_t
from pathlib import Path
from typing import Any

from nilas._ffi import Context, Handle, Json, StrPath, as_list, call, call_json, decode, lib, pairs
from nilas._structs import BRANCH, TAG, CommitOptions, GcOptions, InitOptions, LogOptions, MergeOptions
from nilas.graph import Graph
from nilas.rows import Rows
from nilas.table import AsOf, Table
from nilas.transaction import Transaction

Meta = Mapping[str, object]


class Warehouse:
    """Made by `nilas.open()` or `nilas.init()`. It reads at `ref`, and writes to it if it is a branch.

    Each call sees the latest commits. Results are what the command of the same name prints with --json."""

    def __init__(self, handle: Handle, ref: str, threads: int | None) -> None:
        self._handle = handle
        self._threads = threads
        self.ref = ref

    def __repr__(self) -> str:
        return f"<nilas.Warehouse {self.folder} at {self.ref}>"

    def _json(self, function: Callable[..., int], *arguments: object) -> Any:
        with Context(self._threads) as context:
            return call_json(function, context, self._handle, *arguments)

    @property
    def folder(self) -> Path:
        return Path(decode(lib.nilas_warehouse_folder(self._handle.pointer())))

    def at(self, ref: str) -> "Warehouse":
        """The same warehouse at a branch, tag, commit, `REF~N`, `BRANCH@TIME` or `meta:KEY=VALUE`."""
        return Warehouse(self._handle, ref, self._threads)

    def tables(self) -> list[str]:
        return call_json(lib.nilas_table_list, self._handle, self.ref)

    def __contains__(self, table: str) -> bool:
        found = c_bool()
        call(lib.nilas_table_exists, self._handle, self.ref, table, byref(found))
        return found.value

    def table(self, name: str) -> Table:
        table = Table(self._threads)
        call(lib.nilas_table_load, None, self._handle, self.ref, name, table._handle.out())
        return table

    def scan(
        self,
        table: str,
        columns: str | Iterable[str] | None = None,
        *,
        where: str | None = None,
        as_of: AsOf | None = None,
        limit: int | None = None,
    ) -> Rows:
        return self.table(table).scan(columns, where=where, as_of=as_of, limit=limit)

    def transaction(
        self, message: str | None = None, *, meta: Meta | None = None, once: str | None = None
    ) -> Transaction:
        """With `once`, nothing is done if a commit with that key is on the branch already."""
        return Transaction(
            self._handle, self.ref, CommitOptions(message=message, meta=pairs(meta), once=once), self._threads
        )

    def load(
        self,
        table: str,
        data: Any,
        *,
        message: str | None = None,
        meta: Meta | None = None,
        once: str | None = None,
        **options: Any,
    ) -> Json:
        """`Transaction.load()` as a commit of its own."""
        with self.transaction(message, meta=meta, once=once) as transaction:
            transaction.load(table, data, **options)
        return transaction.result["changes"][0]

    def delete(
        self,
        table: str,
        where: str | None = None,
        *,
        message: str | None = None,
        meta: Meta | None = None,
        **options: Any,
    ) -> Json:
        """`Transaction.delete()` as a commit of its own."""
        with self.transaction(message, meta=meta) as transaction:
            transaction.delete(table, where, **options)
        return transaction.result["changes"][0]

    def branch(self, name: str) -> "Warehouse":
        """Makes a branch here, and returns the warehouse at it."""
        self._json(lib.nilas_ref_create, BRANCH, name, self.ref)
        return self.at(name)

    def tag(self, name: str) -> "Warehouse":
        """Makes a tag here, and returns the warehouse at it."""
        self._json(lib.nilas_ref_create, TAG, name, self.ref)
        return self.at(name)

    def branches(self) -> list[Json]:
        return call_json(lib.nilas_ref_list, self._handle, BRANCH)

    def tags(self) -> list[Json]:
        return call_json(lib.nilas_ref_list, self._handle, TAG)

    def drop_branch(self, name: str) -> Json:
        return self._json(lib.nilas_ref_drop, BRANCH, name)

    def drop_tag(self, name: str) -> Json:
        return self._json(lib.nilas_ref_drop, TAG, name)

    def log(self, *, table: str | None = None, limit: int | None = None) -> list[Json]:
        return call_json(lib.nilas_log, self._handle, self.ref, LogOptions(table=table, limit=limit))

    def reflog(self, *, limit: int = 0) -> list[Json]:
        return call_json(lib.nilas_reflog, self._handle, self.ref, c_size_t(limit))

    def show(self) -> Json:
        return self._json(lib.nilas_show, self.ref)

    def diff(self, to: "str | Warehouse") -> Json:
        """What changes from here to `to`."""
        return self._json(lib.nilas_diff, self.ref, _ref(to))

    def diff_rows(self, to: "str | Warehouse", table: str) -> Rows:
        """The rows behind one table's change in `diff()`, with a column `_change`."""
        ends = [
            call_json(lib.nilas_log, self._handle, ref, LogOptions(limit=1))[0]["commit"]
            for ref in (self.ref, _ref(to))
        ]
        return Rows(
            lambda context, out: call(lib.nilas_diff_rows, context, self._handle, *ends, table, out),
            self._threads,
        )

    def _merging(self, message: str | None, meta: Meta | None, **options: object) -> MergeOptions:
        return MergeOptions(into=self.ref, commit=CommitOptions(message=message, meta=pairs(meta)), **options)

    def merge(
        self,
        source: "str | Warehouse",
        *,
        squash: bool = False,
        ff_only: bool = False,
        dry_run: bool = False,
        keep_added_rows: bool = False,
        check: StrPath | None = None,
        ours: str | Iterable[str] = (),
        theirs: str | Iterable[str] = (),
        message: str | None = None,
        meta: Meta | None = None,
    ) -> Json:
        """Merges `source` into this branch. A ConflictError's `result` names each table and the reason."""
        options = self._merging(
            message,
            meta,
            squash=squash,
            ff_only=ff_only,
            dry_run=dry_run,
            keep_added_rows=keep_added_rows,
            check=check,
            ours=as_list(ours),
            theirs=as_list(theirs),
        )
        return self._json(lib.nilas_merge, _ref(source), options)

    def cherry_pick(self, commit: str, *, message: str | None = None, meta: Meta | None = None) -> Json:
        return self._json(lib.nilas_cherry_pick, commit, self._merging(message, meta))

    def revert(self, commit: str, *, message: str | None = None, meta: Meta | None = None) -> Json:
        return self._json(lib.nilas_revert, commit, self._merging(message, meta))

    def restore(
        self,
        tables: str | Iterable[str],
        source: "str | Warehouse",
        *,
        message: str | None = None,
        meta: Meta | None = None,
    ) -> Json:
        """Puts tables back as they were at `source`, in a new commit."""
        return self._json(lib.nilas_restore, as_list(tables), _ref(source), self._merging(message, meta))

    def reset(self, to: "str | Warehouse") -> Json:
        return self._json(lib.nilas_reset, self.ref, _ref(to))

    def check(self, file: StrPath) -> Json:
        """Raises CheckFailedError, whose `result` is the report, if a rule fails."""
        return self._json(lib.nilas_check, self.ref, file)

    def gc(self, *, keep: str | None = None, grace: str | None = None, dry_run: bool = False) -> Json:
        """Ages are such as "30d". It waits for open transactions, so end your own first."""
        return self._json(lib.nilas_gc, GcOptions(keep=keep, grace=grace, dry_run=dry_run))

    def fsck(self) -> Json:
        return self._json(lib.nilas_fsck)

    def backup(self, destination: StrPath) -> Json:
        return self._json(lib.nilas_backup, destination)

    def graph(
        self,
        mapping: StrPath | Mapping[str, object],
        *,
        url: str | None = None,
        name: str | None = None,
        ledger: StrPath | None = None,
    ) -> Graph:
        """The FalkorDB graph that a mapping, as a file or a dict, fills from this ref."""
        return Graph(mapping, url=url, name=name, ledger=ledger, warehouse=self)


def _ref(place: str | Warehouse) -> str:
    return place if isinstance(place, str) else place.ref


def open(folder: StrPath | None = None, ref: str | None = None, *, threads: int | None = None) -> Warehouse:
    """The defaults are the command line's: NILAS_WAREHOUSE or else the nearest, and NILAS_REF or else main."""
    handle = Handle(lib.nilas_warehouse_close)
    call(lib.nilas_warehouse_open, folder, handle.out())
    return Warehouse(handle, ref or os.environ.get("NILAS_REF") or "main", threads)


def init(
    folder: StrPath, *, storage: str | None = None, backup: StrPath | None = None, threads: int | None = None
) -> Warehouse:
    """Makes a warehouse, with its tables in `folder` or at `storage` ("s3://..."); or restores `backup`."""
    with Context(threads) as context:
        call(lib.nilas_warehouse_init, context, folder, InitOptions(storage=storage, backup=backup))
    return open(folder, "main", threads=threads)
