"""Arrays to and from BlobProto and Datum. As in pycaffe, floats are read as float64."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike, NDArray

from caffelite.errors import DataError, ShapeError
from caffelite.formats.files import StrPath, read_head, wrong_file
from caffelite.formats.images import decode_image
from caffelite.proto.arrays import array_to_blob, blob_to_array, read_blob_file
from caffelite.proto.caffe_pb2 import BlobProto, BlobProtoVector, Datum


def blobproto_to_array(blob: BlobProto, return_diff: bool = False) -> NDArray[np.float64]:
    """A blob's data or diff in its shape; four axes if it has num, channels, height and width."""
    return blob_to_array(blob, return_diff).astype(np.float64, copy=False)


def array_to_blobproto(arr: ArrayLike, diff: ArrayLike | None = None) -> BlobProto:
    """A blob with the array's shape and its values as float32."""
    data = np.asarray(arr, np.float32)
    return array_to_blob(data, diff)


def arraylist_to_blobprotovector_str(arraylist: Iterable[ArrayLike]) -> bytes:
    """A serialized BlobProtoVector of the arrays."""
    return BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString()


def blobprotovector_str_to_arraylist(str: bytes) -> list[NDArray[np.float64]]:
    """The arrays in a serialized BlobProtoVector."""
    try:
        vector = BlobProtoVector.FromString(str)
    except DecodeError as error:
        raise DataError("these bytes are not a whole BlobProtoVector") from error
    return [blobproto_to_array(blob) for blob in vector.blobs]


def array_to_datum(arr: ArrayLike, label: int | None = None) -> Datum:
    """A record of a channels x height x width array: bytes for uint8, otherwise floats."""
    array = np.asarray(arr)
    if array.ndim != 3:
        raise ShapeError(f"a Datum needs channels x height x width, not shape {array.shape}")
    channels, height, width = array.shape
    datum = Datum(channels=channels, height=height, width=width)
    if array.dtype == np.uint8:
        datum.data = array.tobytes()
    else:
        datum.float_data.extend(array.astype(np.float32).ravel().tolist())
    if label is not None:
        if not -(2**31) <= label < 2**31 or label != int(label):
            raise DataError(f"a Datum's label is a whole number of 32 bits, not {label}")
        datum.label = int(label)
    return datum


def datum_to_array(datum: Datum) -> NDArray[Any]:
    """A record's channels x height x width values. An encoded image is decoded, as BGR."""
    if datum.encoded:
        return decode_image(datum.data, color=None).transpose(2, 0, 1).copy()
    shape = (datum.channels, datum.height, datum.width)
    values = (
        np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data, float)
    )
    if min(shape) < 1 or values.size != math.prod(shape):
        raise ShapeError(f"a Datum of shape {shape} holds {values.size} values")
    return values.reshape(shape).copy()


def load_mean(path: StrPath) -> NDArray[np.float32]:
    """The mean in a .binaryproto or .npy file, without a leading batch axis."""
    if read_head(path, "mean file").startswith(np.lib.format.MAGIC_PREFIX):
        try:  # Mapping the file checks the header's size against the file's, taking no memory.
            mean = np.array(np.load(path, mmap_mode="r", allow_pickle=False), np.float32)
        except Exception as error:  # numpy evaluates the header, and lets much through.
            raise wrong_file(path, "mean file", error) from error
    else:
        mean = read_blob_file(path).astype(np.float32)
    return mean[0] if mean.ndim == 4 and len(mean) == 1 else mean
