"""Writes archives whose hashes all hold but which nilas would never write."""

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from support.archive_reader import FILE, FOLDER, LINK, REFERENCE, Entry, identity, sha256


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def text(value: bytes) -> bytes:
    return varint(len(value)) + value


def header(end: int, version: int = 1) -> bytes:
    start = b"NILASARC" + struct.pack("<QQ", version, end)
    return start[:16] + 2 * (start[16:] + sha256(start)[:8])


class Forge:
    def __init__(self) -> None:
        self.data = bytearray(48)
        self.entries: list[Entry] = []
        self.tail = 48

    def blob(self, content: bytes) -> bytes:
        self.data += content
        return REFERENCE.pack(len(self.data) - len(content), len(content), len(content), sha256(content))

    def record(self, entry: Entry, rest: bytes) -> bytes:
        self.entries.append(entry)
        return b"\0" + text(entry.path) + bytes([entry.kind]) + varint(entry.mode) + bytes(3) + rest

    def file(
        self, path: bytes, content: bytes = b"forged", mode: int = 0o644, claims: bytes | None = None
    ) -> bytes:
        entry = Entry(path, FILE, mode, 0, 0, [], size=len(content), hash=sha256(claims or content))
        place = b"\0" + self.blob(content)
        self.tail = len(self.data)
        return self.record(entry, varint(entry.size) + entry.hash + place)

    def link(self, path: bytes, target: bytes) -> bytes:
        return self.record(Entry(path, LINK, 0o777, 0, 0, [], hash=sha256(target)), text(target))

    def folder(self, path: bytes, mode: int = 0o755) -> bytes:
        return self.record(Entry(path, FOLDER, mode, 0, 0, []), b"")

    def leaf(self, *records: bytes) -> bytes:
        return self.blob(b"\0" + b"".join(records))

    def branch(self, level: int, children: Sequence[tuple[bytes, bytes]]) -> bytes:
        return self.blob(bytes([level]) + b"".join(text(first) + child for first, child in children))

    def save(self, path: Path, root: bytes, profile: Mapping[str, object] | None = None) -> Path:
        folders = sum(entry.kind == FOLDER for entry in self.entries)
        manifest = {
            "profile": {
                "zstd": "1.0.0",
                "level": 3,
                "preserve": False,
                "plugins": {},
                "columns": [],
                **(profile or {}),
            },
            "files": len(self.entries) - folders,
            "folders": folders,
            "bytes": sum(entry.size for entry in self.entries),
            "dead_bytes": 0,
            "dead_tail_bytes": 0,
        }
        footer = root + bytes(48) + self.blob(json.dumps(manifest).encode()) + struct.pack("<Q", self.tail)
        footer += sha256(b"".join(map(identity, self.entries))) + struct.pack("<Q", 1) + b"NILASEND"
        self.data += footer + sha256(footer)
        path.write_bytes(header(len(self.data)) + self.data[48:])
        return path
