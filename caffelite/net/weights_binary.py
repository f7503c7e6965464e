"""The .caffemodel: a binary NetParameter whose layers hold their weights."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError

from caffelite.errors import FileError, LimitError, located
from caffelite.formats.file_kinds import CAFFEMODEL, HEAD_BYTES, mismatch
from caffelite.formats.file_span import FileSpan
from caffelite.formats.files import StrPath, atomic_write
from caffelite.limits import MAX_FILE_BYTES
from caffelite.net.weights_types import WHAT, NamedBlobs, StoredArray, StoredLayer
from caffelite.proto import wire
from caffelite.proto.arrays import decode_blob, encode_blob
from caffelite.proto.caffe_pb2 import (
    LayerParameter,
    NetParameter,
    V0LayerParameter,
    V1LayerParameter,
)


class _Layout(NamedTuple):
    """The field numbers that matter in one age of the layer message. All forks agree on these."""

    name: int
    blobs: int


_V0 = _Layout(V0LayerParameter.NAME_FIELD_NUMBER, V0LayerParameter.BLOBS_FIELD_NUMBER)
_V1 = _Layout(V1LayerParameter.NAME_FIELD_NUMBER, V1LayerParameter.BLOBS_FIELD_NUMBER)
_V2 = _Layout(LayerParameter.NAME_FIELD_NUMBER, LayerParameter.BLOBS_FIELD_NUMBER)
_LAYOUTS = {NetParameter.LAYERS_FIELD_NUMBER: _V1, NetParameter.LAYER_FIELD_NUMBER: _V2}


def binary_layers(content: bytes | FileSpan, all_layers: bool = False) -> list[StoredLayer]:
    """The layers that have weights, or all. No array is read or copied yet."""
    head = bytes(content[:HEAD_BYTES])
    try:
        layers = [
            _layer(field.payload, _LAYOUTS[field.number])
            for field in wire.fields(memoryview(content) if isinstance(content, bytes) else content)
            if field.number in _LAYOUTS and field.wire_type == wire.DELIMITED
        ]
    except DecodeError as error:
        raise FileError(mismatch(head, WHAT, CAFFEMODEL)) from error
    with_weights = [layer for layer in layers if layer.arrays]
    # Other messages can pass for a net without weights, as protobuf skips what it does not know.
    # A solverstate, a mean file and an ONNX model have a number where a net has its name.
    if not with_weights and (not layers or head[0] & 7 != wire.DELIMITED):
        raise FileError(mismatch(head, WHAT, CAFFEMODEL))
    return layers if all_layers else with_weights


def _layer(encoded: wire.Encoded, layout: _Layout) -> StoredLayer:
    name, blobs = "", []
    for field in wire.fields(encoded):
        if field.wire_type != wire.DELIMITED:
            continue
        if field.number == layout.name:
            name = str(bytes(field.payload), "utf-8", "replace")
        elif field.number == layout.blobs:
            blobs.append(field.payload)
        elif layout is _V1 and field.number == V1LayerParameter.LAYER_FIELD_NUMBER:
            return _layer(field.payload, _V0)
    with located(layer=f'layer "{name}"'):
        arrays = [
            StoredArray(blob.shape, blob.legacy, blob.array) for blob in map(decode_blob, blobs)
        ]
    return StoredLayer(name, dict(enumerate(arrays)), complete=True)


def save_weights(
    path: StrPath, net_param: NetParameter, layers: Sequence[NamedBlobs], diffs: bool = False
) -> None:
    """Write a .caffemodel atomically: each layer's settings from `net_param`, and its blobs."""
    settings: dict[str, deque[LayerParameter]] = defaultdict(deque)
    for param in net_param.layer:
        settings[param.name].append(param)
    pieces: wire.Pieces = [NetParameter(name=net_param.name).SerializeToString()]
    for name, blobs in layers:
        param = LayerParameter(name=name)
        if settings[name]:
            param.CopyFrom(settings[name].popleft())
        param.ClearField("blobs")
        encoded: wire.Pieces = [param.SerializePartialToString()]
        for blob in blobs:
            arrays = encode_blob(blob.read(), blob.read_diff() if diffs else None)
            encoded += wire.delimited(_V2.blobs, arrays)
        pieces += wire.delimited(NetParameter.LAYER_FIELD_NUMBER, encoded)
    if wire.size(pieces) > MAX_FILE_BYTES:
        raise LimitError(
            f"{os.fspath(path)} would take {wire.size(pieces):,} bytes, and protobuf's limit is "
            f"{MAX_FILE_BYTES:,}. Use save_hdf5, or snapshot_format: HDF5."
        )
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        stream.writelines(pieces)
