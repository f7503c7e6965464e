"""MNIST's file format: two zero bytes, a type, a count of axes, big-endian sizes, the values."""

from __future__ import annotations

import gzip
import io
import math
import struct
import zlib

import numpy as np
from numpy.typing import NDArray

from caffelite.errors import FileError, located
from caffelite.formats.file_kinds import mismatch
from caffelite.formats.files import read_bytes
from caffelite.limits import require_blob_shape

_AXES = {"image": 3, "label": 1}
_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"


def read_idx(path: str, kind: str) -> NDArray[np.uint8]:
    """The array in an "image" or a "label" file, which may be gzipped."""
    what = f"MNIST {kind} file"
    content = read_bytes(path, what)
    stream = io.BytesIO(content)
    with located(file=path):
        try:
            unpacked = gzip.GzipFile(fileobj=stream) if content.startswith(_GZIP) else stream
            shape = _read_header(unpacked, kind)
            values = unpacked.read(math.prod(shape) + 1)  # Reaching the end checks gzip's sum.
        except (OSError, EOFError, zlib.error, struct.error) as error:
            raise FileError(f"the {what} appears to be cut short or damaged ({error})") from error
        if len(values) != math.prod(shape) or not values:
            held = "more" if len(values) > math.prod(shape) else f"{len(values):,}"
            raise FileError(
                f"the {what} is cut short or damaged: it announces {shape} values, but holds {held}"
            )
    return np.frombuffer(values, np.uint8).reshape(shape)


def _read_header(stream: io.BufferedIOBase, kind: str) -> tuple[int, ...]:
    magic = stream.read(4)
    found = next((k for k, axes in _AXES.items() if magic == _UNSIGNED_BYTES + bytes([axes])), None)
    if found is None:
        head = magic + stream.read(1000)
        raise FileError(mismatch(head, f"MNIST {kind} file", expected="in MNIST's format"))
    if found != kind:
        raise FileError(f"this is the {found} file, not the {kind} file; the images come first")
    shape = struct.unpack(f">{_AXES[kind]}I", stream.read(4 * _AXES[kind]))
    require_blob_shape(shape, "the array that the file announces")
    return shape
