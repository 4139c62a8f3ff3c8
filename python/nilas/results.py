"""The types of results. Each is a plain dict: the JSON that the command of the same name prints.

Later releases may add keys. Those in a class that is not `total` are there only at times."""

from typing import Any, Literal, TypedDict


class _Landed(TypedDict, total=False):
    changed: bool  # Absent after a dry run.
    schema: dict[str, Any]  # Only after a dry run: the table's Iceberg schema as it would be.


class _Followed(_Landed, total=False):
    lines: int
    """Of a pipe that is followed: how many were made durable, and the number of the last."""
    last_line: int


class Change(_Followed):
    """Of a load, a delete or a compaction; and of creating or altering a table."""

    table: str
    rows: int
    deleted_rows: int
    added_files: int
    removed_files: int
    snapshot_id: int | None
    commit: str | None
    repeated: bool


class TransactionResult(TypedDict, total=False):
    """Empty until the commit."""

    commit: str
    changed: bool
    repeated: bool
    results: list[dict[str, Any]]
    changes: list[Change]


class TableDescription(TypedDict):
    name: str
    uuid: str
    location: str
    metadata_location: str
    format_version: int
    current_snapshot_id: int | None
    schema: dict[str, Any]
    partition_spec: str
    sort_order: str
    properties: dict[str, str]
    snapshots: int
    rows: int | None
    data_files: int | None
    bytes: int | None


class Snapshot(TypedDict):
    snapshot_id: int
    parent_id: int | None
    operation: str | None
    timestamp: str
    sequence_number: int
    refs: list[str]
    summary: dict[str, str]


class TableRef(TypedDict):
    name: str
    type: Literal["branch", "tag"]
    snapshot_id: int
    max_ref_age_ms: int | None
    max_snapshot_age_ms: int | None
    min_snapshots: int | None


class File(TypedDict):
    path: str
    content: Literal["data", "position_deletes", "equality_deletes"]
    rows: int
    bytes: int


FileDiff = TypedDict(
    "FileDiff", {"from": int, "to": int, "added_files": list[File], "deleted_files": list[File]}
)


class _RefSettings(TypedDict, total=False):
    max_age_ms: int
    expires: str
    protected: bool
    checks: str


class Ref(_RefSettings):
    name: str
    type: Literal["branch", "tag"]
    commit: str
    timestamp: str
    message: str


class Import(TypedDict):
    commit: str
    changed: bool
    repeated: bool
    added: list[str]
    updated: list[str]
    unchanged: list[str]


class Reset(TypedDict):
    branch: str
    previous: str
    commit: str


class RefMove(TypedDict):
    ref: str
    previous: str | None
    commit: str | None
    timestamp: str
    action: str
    author: str | None
    message: str


class _Links(TypedDict, total=False):
    squashed_from: str
    picked_from: str


class Commit(_Links):
    commit: str
    parents: list[str]
    author: str
    timestamp: str
    message: str
    meta: dict[str, str]
    tables: list[str]
    refs: list[str]


class ShownCommit(Commit):
    changes: list[dict[str, Any]] | None


Diff = TypedDict("Diff", {"from": str, "to": str, "changes": list[dict[str, Any]]})


class MergeBase(TypedDict):
    commit: str
    bases: list[str]  # Several if each side has merged the other.


class Blame(TypedDict):
    """All but the row is None if gc has collected the commits that would tell."""

    row: dict[str, Any]
    commit: str | None
    author: str | None
    timestamp: str | None
    message: str | None


class Check(TypedDict):
    table: str
    rule: str
    ok: bool
    detail: str | None


class CheckReport(TypedDict):
    ok: bool
    checks: list[Check]


class _Checked(TypedDict, total=False):
    checks: list[Check]


class _Conflicted(TypedDict, total=False):
    conflict_lines: list[str]  # With `list_conflicts`.


class Merge(_Checked, _Conflicted):
    """Of a merge, a cherry-pick, a revert or a restore."""

    result: Literal["merged", "fast-forward", "up-to-date", "conflict", "check-failed"]
    branch: str
    commit: str | None
    dry_run: bool
    tables: list[dict[str, Any]]
    conflicts: list[dict[str, Any]]


class Run(Merge):
    kept_branch: str | None


class _Listed(TypedDict, total=False):
    files: list[str]  # After a dry run.


class Gc(_Listed):
    dry_run: bool
    deleted_files: int
    deleted_bytes: int
    kept_files: int
    young_files: int
    spared_files: int
    retained_commits: int


class MaintainedTable(TypedDict):
    table: str
    branch: str
    removed_files: int
    added_files: int
    expired_snapshots: int
    shared: bool
    commit: str | None


class Maintenance(TypedDict):
    dry_run: bool
    tables: list[MaintainedTable]
    dropped_branches: list[str]
    packed_files: int
    waiting_files: int
    deleted_files: int
    deleted_bytes: int
    collected: bool
    problems: list[str]


class Erasure(TypedDict):
    table: str
    dry_run: bool
    stored_rows: int
    data_files: int
    replaced_versions: int
    redacted_commits: int
    deleted_files: int
    unreached: list[str]


class Fsck(TypedDict):
    ok: bool
    commits: int
    nodes: int
    files: int
    problems: list[str]


class _Sidecars(TypedDict, total=False):
    sidecars: int
    missing_sidecars: int


class Backup(_Sidecars):
    destination: str
    files: int
    copied_files: int
    copied_bytes: int
    outside_files: int
    problems: list[str]


class GraphSync(TypedDict):
    graph: str
    mode: Literal["full", "delta", "none"]
    reason: str | None
    commit: str | None
    vertices: int
    edges: int
    deleted: int
    stubs: int
    skipped: int
    dangling: int
    shared_keys: int
    files_read: int
    rows_read: int
    seconds: float
    tables: list[dict[str, Any]]


class GraphStatus(TypedDict):
    graph: str
    state: Literal["unsynced", "current", "behind", "interrupted"]
    commit: str | None
    head: str | None
    lag_seconds: float
    snapshots_behind: int
    synced_at: str | None
    next_mode: Literal["full", "delta", "none"]
    last_error: str | None
    last_error_at: str | None
    reason: str | None
    tables: list[dict[str, Any]]


class GraphVerdict(TypedDict):
    graph: str
    commit: str | None
    equal: bool
    behind: bool
    differences: int
    examples: list[dict[str, Any]]
    vertices: int
    edges: int
    stubs: int
    shared_keys: int


class _Cut(TypedDict, total=False):
    truncated: bool


class GraphRows(_Cut):
    columns: list[str]
    rows: list[list[Any]]


class GraphDrop(TypedDict):
    graph: str
    deleted: int
    whole: bool


class GraphProposal(TypedDict):
    mapping: str


class _Live(TypedDict, total=False):
    files_read: int
    dead_bytes: int
    commits: int
    commit: str
    namespace: str


class ArchiveWrite(_Live):
    id: str
    files: int
    bytes_in: int
    bytes_written: int
    rows_replaced: int
    rows_removed: int
    size: int


class LoginPrompt(TypedDict):
    page: str
    code: str


class Login(TypedDict):
    url: str
    name: str | None
    changed: bool


class ArchiveInfo(TypedDict):
    id: str
    files: int
    folders: int
    bytes: int
    size: int
    dead_bytes: int
    dead_tail_bytes: int
    format_version: int
    signed: bool
    signed_by: str | None
    profile: dict[str, Any]
    meta: dict[str, str]
    message: str | None


class _Update(TypedDict, total=False):
    written: int
    unchanged: int
    deleted: int


class ArchiveReport(_Update):
    ok: bool
    files: int
    bytes: int
    damaged: list[str]
    faults: list[dict[str, Any]]


class ArchiveChange(TypedDict):
    path: str
    kind: str
    change: Literal["added", "removed", "changed"]
    differs: list[str]


class ArchiveDiff(TypedDict):
    added: int
    removed: int
    changed: int
    changes: list[ArchiveChange]


class SidecarCompaction(TypedDict):
    size: int
    freed_bytes: int


class ArchivePatch(TypedDict):
    id: str
    size: int
    patch_size: int
    portable: bool


class Signature(TypedDict):
    signed_by: str


class KeyPair(TypedDict):
    public_key: str
