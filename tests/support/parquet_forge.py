"""Parquet files put together by hand: the layouts that no current writer makes, and exact kinds of damage."""

import struct
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED = range(8)
REQUIRED, OPTIONAL, REPEATED = range(3)
UTF8, MAP, MAP_KEY_VALUE, LIST, ENUM, DECIMAL = range(6)
PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, RLE_DICTIONARY = 0, 2, 3, 4, 8

Struct = dict[int, Any]
"""A Thrift struct by field id. The reader takes any width of integer, so all are written as i64."""


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def _typed(value: object) -> tuple[int, bytes]:
    if isinstance(value, bool):
        return 2 - value, b""
    if isinstance(value, int):
        return 6, varint(value << 1 ^ value >> 63)
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return 8, varint(len(data)) + data
    if isinstance(value, list):
        items = [_typed(item) for item in value]
        kind = items[0][0] if items else 12
        return 9, bytes([0xF0 | kind]) + varint(len(items)) + b"".join(data for _, data in items)
    assert isinstance(value, dict)
    return 12, thrift(value)


def thrift(fields: Struct) -> bytes:
    present = [(number, *_typed(value)) for number, value in sorted(fields.items()) if value is not None]
    return b"".join(bytes([kind]) + varint(number << 1) + data for number, kind, data in present) + b"\0"


def leaf(
    name: str, repetition: int, kind: int = INT32, old: int | None = None, more: Struct | None = None
) -> list[Struct]:
    return [{1: kind, 3: repetition, 4: name, 6: old, **(more or {})}]


def group(
    name: str, repetition: int, *children: list[Struct], old: int | None = None, more: Struct | None = None
) -> list[Struct]:
    head = {3: repetition, 4: name, 5: len(children), 6: old, **(more or {})}
    return [head, *(element for child in children for element in child)]


def ints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def byte_arrays(*values: bytes) -> bytes:
    return b"".join(ints(len(value)) + value for value in values)


def levels(*values: int) -> bytes:
    """A run of one for each."""
    return ints(2 * len(values)) + b"".join(bytes([2, value]) for value in values)


def page(
    body: bytes,
    count: int,
    encoding: int = PLAIN,
    *,
    dictionary: bool = False,
    level_encoding: int = RLE,
    compress: Callable[[bytes], bytes] = bytes,
    header: Struct | None = None,
) -> bytes:
    stored = compress(body)
    details = (
        {7: {1: count, 2: encoding}}
        if dictionary
        else {5: {1: count, 2: encoding, 3: level_encoding, 4: level_encoding}}
    )
    common = {1: 2 * dictionary, 2: len(body), 3: len(stored), 4: zlib.crc32(stored)}
    return thrift({**common, **details, **(header or {})}) + stored


@dataclass
class Chunk:
    pages: bytes
    count: int
    metadata: Struct = field(default_factory=dict)
    outer: Struct = field(default_factory=dict)


def chunk(body: bytes, count: int, **options: Any) -> Chunk:
    return Chunk(page(body, count, **options), count)


def file(
    columns: Sequence[list[Struct]], chunks: Sequence[Chunk], rows: int, footer: Struct | None = None
) -> bytes:
    schema = group("schema", REQUIRED, *columns)
    types = [element[1] for element in schema if 1 in element]
    data = b"PAR1"
    described = []
    for kind, one in zip(types, chunks, strict=False):
        size = len(one.pages)
        described.append(
            {
                2: 0,
                3: {1: kind, 4: 0, 5: one.count, 6: size, 7: size, 9: len(data), **one.metadata},
                **one.outer,
            }
        )
        data += one.pages
    metadata = thrift({1: 1, 2: schema, 3: rows, 4: [{1: described, 2: 0, 3: rows}], **(footer or {})})
    return data + metadata + ints(len(metadata)) + b"PAR1"
