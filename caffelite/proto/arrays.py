"""BlobProto to numpy array and back, without making a Python float of each element."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike, NDArray

from caffelite.errors import FileError, ShapeError, located
from caffelite.formats.file_kinds import BLOB, mismatch
from caffelite.formats.file_span import FileSpan
from caffelite.formats.files import StrPath, read_bytes
from caffelite.limits import require_blob_shape
from caffelite.proto import caffe_pb2, wire
from caffelite.proto.caffe_pb2 import BlobProto

__all__ = ["array_to_blob", "blob_to_array", "read_blob_file"]

_HALF, _FLOAT, _DOUBLE = np.dtype("<f2"), np.dtype("<f4"), np.dtype("<f8")
_RAW_DTYPES: dict[int, np.dtype[Any]] = {
    caffe_pb2.FLOAT16: _HALF,
    caffe_pb2.FLOAT: _FLOAT,
    caffe_pb2.DOUBLE: _DOUBLE,
}


class _Homes(NamedTuple):
    """The numbers of the fields that can hold the data, or the diff."""

    floats: int
    doubles: int
    raw: int


_DATA = _Homes(
    BlobProto.DATA_FIELD_NUMBER, BlobProto.DOUBLE_DATA_FIELD_NUMBER, BlobProto.RAW_DATA_FIELD_NUMBER
)
_DIFF = _Homes(
    BlobProto.DIFF_FIELD_NUMBER, BlobProto.DOUBLE_DIFF_FIELD_NUMBER, BlobProto.RAW_DIFF_FIELD_NUMBER
)
_LISTS = {_DATA.floats, _DATA.doubles, _DIFF.floats, _DIFF.doubles}
_LEGACY_AXES = ("num", "channels", "height", "width")


@dataclass(frozen=True)
class StoredBlob:
    """An encoded BlobProto whose arrays are still views of the bytes that it came in."""

    shape: tuple[int, ...]
    legacy: bool
    """The shape was padded to four axes with leading ones, as all were before 2015."""
    packed: dict[int, wire.Encoded]
    header: BlobProto
    """All but the arrays."""

    def array(self, diff: bool = False) -> NDArray[Any]:
        """The data or the diff in its stored precision: a read-only view, or new from a file."""
        content, dtype = self._content(diff)
        if len(content) != math.prod(self.shape) * dtype.itemsize:
            raise ShapeError(
                f"a stored blob of shape {self.shape} needs {math.prod(self.shape)} "
                f"{'diff ' * diff}values, but holds {len(content) / dtype.itemsize:.10g}"
            )
        buffer = content.read() if isinstance(content, FileSpan) else content
        return np.frombuffer(buffer, dtype).reshape(self.shape)

    def _content(self, diff: bool) -> tuple[bytes | wire.Encoded, np.dtype[Any]]:
        floats, doubles, raw = (self.packed.get(home, b"") for home in (_DIFF if diff else _DATA))
        if doubles:
            return doubles, _DOUBLE
        if floats or not raw:
            return floats, _FLOAT
        name = "raw_diff_type" if diff else "raw_data_type"
        stated = getattr(self.header, name) if self.header.HasField(name) else None
        if stated not in _RAW_DTYPES:
            found = "missing" if stated is None else caffe_pb2.Type.Name(stated)
            raise FileError(f"a stored blob's {name} is {found}, not FLOAT16, FLOAT or DOUBLE")
        return raw, _RAW_DTYPES[stated]


def decode_blob(encoded: bytes | wire.Encoded) -> StoredBlob:
    """Raises DecodeError if the bytes are no BlobProto."""
    header = BlobProto()
    packed: dict[int, wire.Encoded] = {}
    for field in wire.fields(memoryview(encoded) if isinstance(encoded, bytes) else encoded):
        if field.number in (_DATA.raw, _DIFF.raw) and field.wire_type == wire.DELIMITED:
            packed[field.number] = field.payload  # Of several, protobuf too takes the last.
        elif field.number not in _LISTS:
            header.MergeFromString(bytes(field.record))
        elif field.wire_type == wire.DELIMITED and field.number not in packed:
            packed[field.number] = field.payload
        else:  # Unpacked, or in several runs, as parsers must accept. Protobuf writes one run.
            whole = BlobProto.FromString(bytes(encoded))
            whole.DiscardUnknownFields()
            return decode_blob(whole.SerializeToString())
    legacy = any(header.HasField(axis) for axis in _LEGACY_AXES)
    shape = [getattr(header, axis) for axis in _LEGACY_AXES] if legacy else header.shape.dim
    require_blob_shape(shape, "a stored blob")
    return StoredBlob(tuple(shape), legacy, packed, header)


def encode_blob(data: NDArray[Any], diff: NDArray[Any] | None = None) -> wire.Pieces:
    """The bytes of a BlobProto, as views where possible. Only float64 is stored as double."""
    dtype = _DOUBLE if data.dtype == np.float64 else _FLOAT
    header = BlobProto(shape={"dim": data.shape})
    arrays = _packed(_DATA, data, dtype)
    if diff is not None:
        if diff.shape != data.shape:
            raise ShapeError(f"the diff has shape {diff.shape}, but the data has {data.shape}")
        arrays += _packed(_DIFF, diff, dtype)
    return [*arrays, header.SerializeToString()]


def _packed(homes: _Homes, array: NDArray[Any], dtype: np.dtype[Any]) -> wire.Pieces:
    flat = np.ascontiguousarray(array, dtype).reshape(-1)
    return wire.delimited(
        homes.doubles if dtype == _DOUBLE else homes.floats, [flat.view(np.uint8).data]
    )


def blob_to_array(proto: BlobProto, diff: bool = False) -> NDArray[Any]:
    """A new array of a message's data or diff: float32, or float64 if it holds doubles."""
    return _widened_copy(decode_blob(proto.SerializeToString()).array(diff))


def array_to_blob(array: ArrayLike, diff: ArrayLike | None = None) -> BlobProto:
    """A message with an array's shape and values. Only float64 goes into `double_data`."""
    pieces = encode_blob(np.asarray(array), None if diff is None else np.asarray(diff))
    return BlobProto.FromString(b"".join(pieces))


def read_blob_file(path: StrPath, what: str = "mean file") -> NDArray[Any]:
    """The array in a file that holds one binary BlobProto, such as a .binaryproto."""
    content = read_bytes(path, what)
    with located(file=os.fspath(path)):
        try:
            stored = decode_blob(content)
        except DecodeError as error:
            raise FileError(mismatch(content, what, BLOB)) from error
        if not stored.packed:
            raise FileError(mismatch(content, what, BLOB))
        return _widened_copy(stored.array())


def _widened_copy(stored: NDArray[Any]) -> NDArray[Any]:
    return stored.astype(np.promote_types(stored.dtype, np.float32))
