"""Protobuf's wire format, as far as is needed to move large arrays without copying them.

Parsing a whole caffemodel into messages would copy every weight twice more, and would fail on
forks that give stock field numbers another type. See https://protobuf.dev/programming-guides/encoding/
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from google.protobuf.message import DecodeError

from caffelite.formats.file_span import FileSpan

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_FIXED_SIZES = {FIXED64: 8, FIXED32: 4}

Pieces: TypeAlias = list[bytes | memoryview]
"""An encoded message, as byte strings that are yet to be joined or written."""

Encoded: TypeAlias = memoryview | FileSpan
"""An encoded message in memory or in a file. Slicing it copies nothing."""


class Field(NamedTuple):
    number: int
    wire_type: int
    payload: Encoded
    record: Encoded
    """The whole field, with its tag and length."""


def fields(message: Encoded) -> Iterator[Field]:
    """The fields of an encoded message, as views of it. Raises DecodeError."""
    end = 0
    while (first := end) < len(message):
        tag, start = _read_varint(message, first)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == DELIMITED:
            size, start = _read_varint(message, start)
            end = start + size
        elif wire_type == VARINT:
            _, end = _read_varint(message, start)
        elif wire_type in _FIXED_SIZES:
            end = start + _FIXED_SIZES[wire_type]
        else:
            raise DecodeError(f"wire type {wire_type} occurs in no Caffe file")
        if number == 0 or end > len(message):
            raise DecodeError("a field has number 0 or runs past the end")
        yield Field(number, wire_type, message[start:end], message[first:end])


def _read_varint(message: Encoded, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(bytes(message[start : start + 10])):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError("a number runs past the end")


def delimited(number: int, payload: Sequence[bytes | memoryview]) -> Pieces:
    """Encode a sub-message or a packed array as the field `number`."""
    return [_varint(number << 3 | DELIMITED) + _varint(size(payload)), *payload]


def size(pieces: Sequence[bytes | memoryview]) -> int:
    return sum(map(len, pieces))


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
