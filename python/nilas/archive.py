"""Sealed archives: many files in one, any of which can be read at once."""

import ctypes
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from nilas._ffi import Context, Handle, Json, StrPath, as_list, call, call_json, decode, lib
from nilas._structs import ArchiveEntry, ArchiveExtractOptions, ArchiveOptions
from nilas.errors import InvalidError

__all__ = ["Archive", "Entry", "append", "compact", "compress", "remove", "verify"]

Patterns = str | Iterable[str]

_KINDS: tuple[Literal["file", "link", "folder"], ...] = ("file", "link", "folder")
_READ_BYTES = 8 << 20
_Visitor = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.POINTER(ArchiveEntry))


@dataclass(frozen=True)
class Entry:
    """One path. `columns` holds what plugins said of it, such as its package and version."""

    path: str
    kind: Literal["file", "link", "folder"]
    size: int
    mode: int
    sha256: str | None
    target: str | None
    columns: dict[str, str]


def _entry(raw: Any) -> Entry:
    return Entry(
        path=decode(raw.path),
        kind=_KINDS[raw.kind],
        size=raw.length,
        mode=raw.mode,
        sha256=ctypes.string_at(raw.sha256, 32).hex() if raw.sha256 else None,
        target=None if raw.target is None else decode(raw.target),
        columns={
            decode(raw.columns[i]): decode(raw.values[i])
            for i in range(raw.column_count)
            if raw.values[i] is not None
        },
    )


class Archive:
    """Every read is checked against its hash. It does not see later appends; open the file again for those."""

    def __init__(self, location: StrPath, *, threads: int | None = None) -> None:
        self._location = location
        self._threads = threads
        self._handle = self._open(Context(threads))

    def _open(self, context: Context) -> Handle:
        handle = Handle(lib.nilas_archive_close)
        call(lib.nilas_archive_open, context, self._location, handle.out())
        return handle

    def info(self) -> Json:
        return call_json(lib.nilas_archive_info, self._handle)

    def entries(self, patterns: Patterns = (), *, where: str | None = None) -> list[Entry]:
        """In the order of their paths."""
        found: list[Entry] = []
        raised: list[BaseException] = []

        def visit(_: int, raw: Any) -> bool:
            try:
                found.append(_entry(raw.contents))
            except BaseException as error:  # ctypes would only print it.
                raised.append(error)
            return not raised

        call(lib.nilas_archive_list, self._handle, as_list(patterns) or None, where, _Visitor(visit), None)
        if raised:
            raise raised[0]
        return found

    def read(self, path: StrPath, offset: int = 0, size: int | None = None) -> bytes:
        """A file's bytes, or at most `size` of them from `offset` on."""
        if offset < 0 or (size or 0) < 0:
            raise InvalidError("the offset and the size must not be negative")
        pieces: list[bytes] = []
        got = ctypes.c_size_t()
        done = 0
        while True:
            wanted = min(_READ_BYTES, max(done * 4, 1 << 18), _READ_BYTES if size is None else size - done)
            piece = ctypes.create_string_buffer(wanted)
            call(
                lib.nilas_archive_read,
                self._handle,
                path,
                ctypes.c_uint64(offset + done),
                piece,
                ctypes.c_size_t(wanted),
                ctypes.byref(got),
            )
            pieces.append(ctypes.string_at(piece, got.value))
            done += got.value
            if got.value < wanted or done == size:
                return b"".join(pieces)

    def extract(self, folder: StrPath, patterns: Patterns = ()) -> Json:
        """Writes nothing outside `folder`. It opens the file anew, so that Ctrl-C ends this call alone."""
        options = ArchiveExtractOptions(patterns=as_list(patterns) or None)
        with Context(self._threads) as context:
            return call_json(lib.nilas_archive_extract, self._open(context), folder, options)

    def __repr__(self) -> str:
        return f"<nilas.archive.Archive {os.fspath(self._location)}>"


def _run(function: Callable[..., int], threads: int | None, *arguments: object) -> Json:
    with Context(threads) as context:
        return call_json(function, context, *arguments)


def compress(
    folder: StrPath,
    location: StrPath,
    *,
    level: int | None = None,
    preserve: bool = False,
    exclude: Patterns = (),
    threads: int | None = None,
) -> Json:
    """The same content and options always give the same bytes. `preserve` keeps full modes and times."""
    options = ArchiveOptions(level=level, preserve=preserve, excludes=as_list(exclude))
    return _run(lib.nilas_archive_compress, threads, folder, location, options)


def append(folder: StrPath, location: StrPath, *, exclude: Patterns = (), threads: int | None = None) -> Json:
    """Adds a folder's files, in place of any that have the same paths."""
    return _run(
        lib.nilas_archive_append, threads, folder, location, ArchiveOptions(excludes=as_list(exclude))
    )


def remove(location: StrPath, patterns: Patterns) -> Json:
    return _run(lib.nilas_archive_remove, None, location, as_list(patterns))


def compact(location: StrPath, *, threads: int | None = None) -> Json:
    """Drops the bytes of files that were replaced or removed."""
    return _run(lib.nilas_archive_compact, threads, location)


def verify(location: StrPath, *, key: StrPath | None = None, threads: int | None = None) -> Json:
    """Raises CheckFailedError, whose `result` names the damage. `key` is the signer's public key file."""
    return _run(lib.nilas_archive_verify, threads, location, key)
