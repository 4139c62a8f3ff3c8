"""Tables as sources for DuckDB and Polars, which tell the scan what columns and rows they need."""

import ctypes
import os
import re
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow
import pyarrow.dataset

from nilas import _pushdown
from nilas._ffi import quote
from nilas.errors import InvalidError

if TYPE_CHECKING:
    from nilas.rows import Rows
    from nilas.table import Table

# The types that DuckDB reads alike from Parquet and from Arrow.
_READ_ALIKE = re.compile(
    r"(boolean|int|long|float|double|decimal\(.*\)|date|time|timestamp|timestamptz|string|binary)( not null)?"
)
# DuckDB opens every file, where a scan skips them by their manifests; and small tables gain nothing.
_MOST_FILES = 256
_LEAST_BYTES = 1 << 20
# One statement that leaves nothing behind in its database.
_QUERY = re.compile(r"[\s(]*(select|from|with)\b[^;]*;?\s*")
# It asks what tables there are.
_LISTING = re.compile(r"\bshow\s+(all\s+)?tables\b|\binformation_schema\b|\bduckdb_(views|columns)\b")
# DuckDB takes no views there, so such a table goes by its last name alone.
_OWN_SCHEMAS = {"information_schema", "pg_catalog"}
# Statements whose whole effect is on DuckDB's own database.
_PASSING = {"CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE", "MERGE_INTO", "SET"}


class _Source(pyarrow.dataset.Dataset):
    """DuckDB pushes down into PyArrow's datasets alone, and uses only these two members."""

    def __init__(self, table: "Table") -> None:
        self._table = table
        self._schema = table.scan(limit=0).to_batches().schema

    @property
    def schema(self) -> Any:
        return self._schema

    def scanner(self, columns: Sequence[str] | None = None, filter: Any = None) -> Any:
        where = None if filter is None else _pushdown.of_arrow(filter)
        if filter is None or where is not None:
            try:
                return _Scanner(self._table.scan(columns, where=where).to_batches())
            except InvalidError:
                pass  # A filter that `where` cannot say. Any other cause comes up again below.
        everything = self._table.scan().to_batches()
        return pyarrow.dataset.Scanner.from_batches(everything, columns=columns, filter=filter)


class _Scanner:
    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def to_reader(self) -> Any:
        return self._batches


def _split(name: str) -> tuple[str, str]:
    """The namespace, with dots between its parts, and the last part."""
    found = re.findall(r'"((?:[^"]|"")*)"|([^.]+)', name)
    *namespace, last = (plain or quoted.replace('""', '"') for quoted, plain in found)
    return ".".join(namespace), last


def _is_named(name: str, query: str) -> bool:
    word = quote(name.lower())[1:-1]
    return word in query and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", query) is not None


def _rows_of_files(table: "Table") -> str | None:
    """The table as DuckDB reads it from the files, which spares it converting Arrow; or None."""
    kinds = table.schema.values()
    if not all(_READ_ALIKE.fullmatch(kind) for kind in kinds):
        return None
    files = table._bare_files(_MOST_FILES)
    if not files or re.search(r"[*?[\\]", "".join(files)) or sum(map(os.path.getsize, files)) < _LEAST_BYTES:
        return None
    return f"read_parquet([{', '.join(map(_pushdown.text_of, files))}], hive_partitioning = false)"


class _View(NamedTuple):
    rows: str
    """What follows FROM."""
    columns: str = ""
    """Those of a source, which DuckDB remembers."""


def _view_of(name: str, source: _Source) -> _View:
    """DuckDB cuts instants to microseconds, yet its filters would meet the nanoseconds. A list keeps them out."""
    rows = f"temp.main.{quote(name)}"
    cut = [quote(field.name) for field in source.schema if "timestamp[ns, tz=" in str(field.type)]
    if cut:
        rows += f" SELECT * REPLACE ({', '.join(f'[{column}][1] AS {column}' for column in cut)})"
    return _View(rows, source.schema.to_string(truncate_metadata=False))


def _refuse_passing(query: str) -> None:
    import duckdb

    kinds = {statement.type.name for statement in duckdb.extract_statements(query)}
    if kinds and kinds <= _PASSING:
        raise InvalidError(
            "this would have no effect, since `sql` only reads and keeps nothing between calls: change a table "
            "with `load` or `delete`, and put a view or a setting in the same call as its query, before a `;`"
        )


def _refuse_twins(places: Mapping[str, tuple[str, str]]) -> None:
    seen: dict[tuple[bytes, ...], str] = {}
    for name, place in places.items():
        twin = seen.setdefault(tuple(part.encode().lower() for part in place), name)
        if twin != name:
            raise InvalidError(f"DuckDB cannot tell {twin} from {name}; rename one, or read them with `scan`")


class Database:
    """DuckDB takes longer to start than many a query does, so queries share one while its views still hold.

    A view is never replaced, since a relation that has yet to run must stay with its commit."""

    def __init__(self, threads: int | None) -> None:
        import duckdb

        self._process = os.getpid()
        self._is_new = True
        self._lock = threading.Lock()
        self._views: dict[tuple[str, str], _View] = {}
        settings: dict[str, Any] = {"python_enable_replacements": False, "enable_external_file_cache": False}
        self._root = duckdb.connect(config=settings | ({"threads": int(threads)} if threads else {}))
        self._root.execute("SET GLOBAL parquet_metadata_cache = true")
        _DATABASES.add(self)

    def connect(
        self, query: str, views: Mapping[tuple[str, str], _View], sources: Mapping[str, _Source]
    ) -> Any:
        """A connection that has these; or None if a name in the query already means something else."""
        import duckdb

        if self._process != os.getpid():
            return None
        with self._lock:
            if any(views.get(at) != view for at, view in self._views.items() if _is_named(at[1], query)):
                return None
            connection, is_new, self._is_new = self._root.cursor(), self._is_new, False
            for name, source in sources.items():
                connection.register(name, source)
                if "arrow.uuid" in source.schema.to_string(truncate_metadata=False):
                    # DuckDB fails where it would pass the bounds of a join on UUIDs to PyArrow.
                    connection.execute("SET disabled_optimizers = 'join_filter_pushdown'")
            for (schema, last), view in views.items():
                if (schema, last) in self._views:
                    continue
                try:
                    connection.execute(
                        f"CREATE SCHEMA IF NOT EXISTS memory.{quote(schema)};"
                        f"CREATE VIEW memory.{quote(schema)}.{quote(last)} AS FROM {view.rows}"
                    )
                except duckdb.CatalogException:
                    if is_new:
                        raise
                    return None  # The user has stored a relation under that name.
                self._views[schema, last] = view
            return connection


_DATABASES: weakref.WeakSet[Database] = weakref.WeakSet()


def _keep_inherited() -> None:
    """DuckDB crashes when a forked process closes a database whose threads stayed with the parent."""
    for database in _DATABASES:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(database))


os.register_at_fork(after_in_child=_keep_inherited)


def sql(
    query: str,
    params: object,
    names: Sequence[str],
    load: Callable[[str], "Table"],
    threads: int | None,
    shared: Database | None,
) -> tuple[Any, Database | None]:
    """Each table whose last name occurs in the query becomes a view. Also gives the database to share next."""
    lowered = query.lower()
    lists = _LISTING.search(lowered) is not None
    only_reads = _QUERY.fullmatch(lowered) is not None and not lists
    if not only_reads:
        _refuse_passing(query)
    places = {name: place for name in names if _is_named((place := _split(name))[1], lowered) or lists}
    _refuse_twins(places)
    namesakes = Counter(last.lower() for _, last in places.values())
    views, sources = {}, {}
    for name, (namespace, last) in places.items():
        table = load(name)
        if rows := _rows_of_files(table):
            view = _View(rows)
        else:
            source = sources[f"nilas source {name}"] = _Source(table)
            view = _view_of(f"nilas source {name}", source)
        for schema in {
            namespace or "main",
            *(["main"] if namesakes[last.lower()] == 1 else []),
        } - _OWN_SCHEMAS:
            views[schema, last] = view
    connection = shared.connect(lowered, views, sources) if shared and only_reads else None
    if connection is None:
        database = Database(threads)
        connection = database.connect(lowered, views, sources)
        shared = database if only_reads else shared
    return connection.sql(query, params=params), shared


def lazy_frame(rows: "Rows") -> Any:
    import polars
    from polars.io.plugins import register_io_source

    schema: Mapping[str, Any] = polars.DataFrame(
        rows._narrowed(None, None, 0).to_batches().schema.empty_table()
    ).schema

    def read(
        columns: list[str] | None, predicate: Any, limit: int | None, _size: int | None
    ) -> Iterator[Any]:
        """The limit comes before the predicate, as in Polars's own scans."""
        where = None if predicate is None or limit is not None else _pushdown.of_polars(predicate, schema)
        try:
            batches = rows._narrowed(columns, where, limit).to_batches()
        except InvalidError:
            batches = rows._narrowed(columns, None, limit).to_batches()
        for batch in batches:
            frame = polars.DataFrame(batch if columns is None else batch.select(columns))[:limit]
            limit = None if limit is None else limit - len(frame)
            yield frame if predicate is None else frame.filter(predicate)
            if limit == 0:
                return

    return register_io_source(read, schema=schema)
