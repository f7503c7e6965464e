"""The .solverstate, binary and HDF5.

A SolverState without its history is called a header here. The history stays in arrays, which
protobuf would copy element by element.
"""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from caffelite import system
from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.errors import FileError, LimitError, ShapeError, located
from caffelite.formats.file_kinds import SOLVERSTATE, mismatch
from caffelite.formats.files import read_bytes, read_head
from caffelite.formats.hdf5 import is_hdf5, open_hdf5
from caffelite.limits import MAX_FILE_BYTES
from caffelite.net.weights_hdf5 import read_dataset
from caffelite.net.weights_types import StoredArray
from caffelite.proto import wire
from caffelite.proto.arrays import decode_blob, encode_blob
from caffelite.proto.caffe_pb2 import SolverState

if TYPE_CHECKING:
    import h5py

WHAT = "solverstate"
_OWN_DATASET = "caffelite"  # The whole header, encoded. Caffe does not look at it.


class StoredState(NamedTuple):
    header: SolverState
    weights_file: str
    history: list[Array]


def encode_binary(header: SolverState, weights_file: str, history: Sequence[Blob]) -> wire.Pieces:
    """The history comes last, so a file that is cut short between two fields lacks some of it."""
    rest = SolverState()
    rest.CopyFrom(header)
    rest.ClearField("iter")
    pieces: wire.Pieces = [SolverState(iter=header.iter).SerializeToString()]
    pieces += wire.delimited(SolverState.LEARNED_NET_FIELD_NUMBER, [os.fsencode(weights_file)])
    pieces.append(rest.SerializeToString())
    for blob in history:
        pieces += wire.delimited(SolverState.HISTORY_FIELD_NUMBER, encode_blob(blob.read()))
    if wire.size(pieces) > MAX_FILE_BYTES:
        raise LimitError(
            f"the {WHAT} would take {wire.size(pieces):,} bytes, and protobuf's limit is "
            f"{MAX_FILE_BYTES:,}. Set snapshot_format: HDF5."
        )
    return pieces


def encode_hdf5(header: SolverState, weights_file: str, history: Sequence[Blob]) -> wire.Pieces:
    import h5py

    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file["iter"] = np.array([header.iter], np.int32)
        file["current_step"] = np.array([header.current_step], np.int32)
        file["learned_net"] = np.array(os.fsencode(weights_file) + b"\0")  # Read as a C string.
        file[_OWN_DATASET] = np.frombuffer(header.SerializeToString(), np.uint8)
        group = file.create_group("history")
        for index, blob in enumerate(history):
            group[str(index)] = blob.read()
    return [content.getvalue()]  # No copy; and a view would keep `content` from closing.


def read_state(path: str, wanted: Sequence[Blob]) -> StoredState:
    """Either format, told by content. The history has the shapes of `wanted`."""
    with located(file=path):
        if is_hdf5(read_head(path, WHAT)):
            with open_hdf5(path, WHAT) as file:
                return _checked(*_decode_hdf5(file), wanted)
        return _checked(*_decode_binary(read_bytes(path, WHAT), bool(wanted)), wanted)


def _decode_binary(
    content: bytes, needs_history: bool
) -> tuple[SolverState, str, list[StoredArray]]:
    header, weights_file, history = SolverState(), "", []
    try:
        for field in wire.fields(memoryview(content)):
            delimited = field.wire_type == wire.DELIMITED
            if delimited and field.number == SolverState.HISTORY_FIELD_NUMBER:
                blob = decode_blob(field.payload)
                history.append(StoredArray(blob.shape, blob.legacy, blob.array))
            elif delimited and field.number == SolverState.LEARNED_NET_FIELD_NUMBER:
                weights_file = system.path_from_bytes(bytes(field.payload))
            else:
                header.MergeFromString(bytes(field.record))
    except (DecodeError, UnicodeDecodeError) as error:
        raise FileError(mismatch(content, WHAT, SOLVERSTATE)) from error
    # Many a message begins with a number and a string, an ONNX model among them.
    if not header.HasField("iter") or not (history or (weights_file and not needs_history)):
        raise FileError(mismatch(content, WHAT, SOLVERSTATE))
    return header, weights_file, history


def _decode_hdf5(file: h5py.File) -> tuple[SolverState, str, list[StoredArray]]:
    import h5py

    found: dict[str, h5py.Dataset] = {}
    # It follows no links, so it never leaves the file.
    file.visititems(lambda k, v: found.update({k: v} if isinstance(v, h5py.Dataset) else {}))
    if "iter" not in found:
        other = "weights" if "data" in file else f"{list(file)[:8]}"
        raise FileError(f"cannot use this HDF5 file as the {WHAT}: it holds {other}")
    header = SolverState()
    if _OWN_DATASET in found:
        try:
            header.ParseFromString(read_dataset(_within_file(found[_OWN_DATASET])).tobytes())
        except DecodeError as error:
            raise FileError(f"the {WHAT} appears to be damaged") from error
    header.iter = read_dataset(_within_file(found["iter"])).item()
    header.current_step = read_dataset(_within_file(found["current_step"])).item()
    name = _within_file(found["learned_net"])[()] if "learned_net" in found else b""
    if not isinstance(name, bytes):
        raise FileError(f"the {WHAT} appears to be damaged: learned_net is not text")
    count = sum(path.startswith("history/") for path in found)
    datasets = [found[f"history/{index}"] for index in range(count)]
    history = [StoredArray(each.shape, False, partial(read_dataset, each)) for each in datasets]
    return header, system.path_from_bytes(name), history


def _within_file(dataset: h5py.Dataset) -> h5py.Dataset:
    """Bounds the memory that reading takes, where no blob says what size to expect."""
    if dataset.external or dataset.is_virtual or dataset.nbytes > dataset.file.id.get_filesize():
        raise FileError(f"the dataset {dataset.name} is not held in the file")
    return dataset


def _checked(
    header: SolverState, weights_file: str, history: list[StoredArray], wanted: Sequence[Blob]
) -> StoredState:
    if min(header.iter, header.current_step) < 0 or "\0" in weights_file:
        raise FileError(f"the {WHAT} appears to be damaged")
    advice = "To start from its weights alone, give its .caffemodel as the weights."
    if len(history) != len(wanted):
        raise ShapeError(
            f"the {WHAT} has {len(history)} history blob(s), but this solver needs {len(wanted)}. "
            f"It is cut short, or is from another net or solver type. {advice}"
        )
    for index, (array, blob) in enumerate(zip(history, wanted, strict=True)):
        if not array.fits(blob.shape):
            raise ShapeError(
                f"history blob {index} has shape {array.shape}, but this net needs {blob.shape}. "
                f"The {WHAT} is from another net. {advice}"
            )
    return StoredState(header, weights_file, [array.read() for array in history])
