"""The option structs of nilas.h, member for member, after `size`."""

from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

from nilas._ffi import Options

BRANCH = c_int(1)
TAG = c_int(2)

_Strings = POINTER(c_char_p)


def _all(kind: type, members: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in members.split()]


class InitOptions(Options):
    _fields_ = _all(c_char_p, "storage backup")


class ScanOptions(Options):
    _fields_ = [*_all(c_char_p, "columns where as_of"), ("limit", c_uint64), ("has_limit", c_bool)]


class CommitOptions(Options):
    _fields_ = [*_all(c_char_p, "message author"), ("meta", _Strings), ("once", c_char_p)]


class LoadOptions(Options):
    _fields_ = [
        *_all(c_char_p, "mode key order_by delete_when exclude partition_by"),
        ("format_version", c_int),
        ("evolve", c_bool),
        *_all(c_char_p, "table_branch stage types delimiter encoding null_text date_format timezone"),
        *_all(c_char_p, "decimal header footer"),
    ]


class WriteOptions(Options):
    _fields_ = _all(c_char_p, "table_branch")


class CreateOptions(Options):
    _fields_ = [("partition_by", c_char_p), ("format_version", c_int), ("properties", _Strings)]


class AlterOptions(Options):
    _fields_ = [*_all(c_char_p, "add drop rename widen partition_by"), *_all(_Strings, "set unset")]


class LogOptions(Options):
    _fields_ = [("table", c_char_p), ("limit", c_size_t)]


class MergeOptions(Options):
    _fields_ = [
        ("into", c_char_p),
        *_all(c_bool, "squash ff_only dry_run keep_added_rows"),
        ("check", c_char_p),
        *_all(_Strings, "ours theirs"),
        ("commit", POINTER(CommitOptions)),
    ]


class GraphOptions(Options):
    _fields_ = [
        *_all(c_char_p, "mapping mapping_yaml ref url graph ledger"),
        *_all(c_bool, "full rebind dry_run"),
    ]


class GcOptions(Options):
    _fields_ = [*_all(c_char_p, "keep grace"), ("dry_run", c_bool)]


class TableRefOptions(Options):
    _fields_ = [*_all(c_char_p, "at max_ref_age max_snapshot_age"), ("min_snapshots", c_int64)]


class ExpireOptions(Options):
    _fields_ = [("older_than", c_char_p), ("min_snapshots", c_int64)]


class ArchiveOptions(Options):
    _fields_ = [("level", c_int), ("preserve", c_bool), ("excludes", _Strings), ("plugins", c_void_p)]


class ArchiveExtractOptions(Options):
    _fields_ = [("patterns", _Strings), ("set_id", c_bool)]


class ArchiveEntry(Options):
    _fields_ = [
        *_all(c_char_p, "path target"),
        ("kind", c_int),
        ("mode", c_uint32),
        *_all(c_int64, "modified_s modified_ns"),
        ("length", c_uint64),
        ("sha256", c_void_p),
        ("column_count", c_size_t),
        *_all(_Strings, "columns values"),
    ]
