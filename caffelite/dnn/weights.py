"""A caffemodel as OpenCV takes it: read before there is a net, and loose about shapes."""

from __future__ import annotations

import os
from collections.abc import Sequence, Set
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from caffelite.core.blob import Blob
from caffelite.core.layer import Layer
from caffelite.core.storage import Array, Shape
from caffelite.dnn.opencv import raises_cv2_error
from caffelite.errors import DataError, FileError, located
from caffelite.formats.file_kinds import CAFFEMODEL, mismatch
from caffelite.formats.files import StrPath, atomic_write, read_bytes
from caffelite.formats.hdf5 import is_hdf5
from caffelite.net.weights import Content, stored_layers
from caffelite.net.weights_types import WHAT
from caffelite.proto import wire
from caffelite.proto.arrays import blob_to_array, encode_blob
from caffelite.proto.caffe_pb2 import FLOAT16, LayerParameter, NetParameter


class Weights:
    """A file's content, kept because a script may delete the file before its first pass."""

    def __init__(self, source: Path | bytes) -> None:
        self.file = None if isinstance(source, bytes) else os.fspath(source)
        self.content = source if isinstance(source, bytes) else read_bytes(source, WHAT)
        with located(file=self.file), stored_layers(self.content) as layers:
            self.shapes: dict[str, list[Shape]] = {
                layer.name: [array.shape for array in layer.arrays.values()]
                for layer in reversed(layers)
            }
        self.as_read = Content(self.content, self.file, None if is_hdf5(self.content) else layers)

    def arrays(self, name: str) -> list[Array]:
        """Those of the first layer of this name, if there is one."""
        with located(file=self.file), stored_layers(self.content) as layers:
            found = [layer.arrays for layer in layers if layer.name == name]
            return [array.read() for array in found[0].values()] if found else []

    def refitted(self, layers: Sequence[tuple[str, Layer]], excused: Set[str]) -> bytes:
        """A caffemodel in the shapes that these layers need. The `excused` keep their values."""
        by_name = {name: layer for name, layer in reversed(layers) if layer.blobs}
        with located(file=self.file), stored_layers(self.content) as stored:
            found = [(each.name, [a.read() for a in each.arrays.values()]) for each in stored]
        for name in excused & by_name.keys():
            found.append((name, [blob.read() for blob in by_name[name].blobs]))
        pieces: wire.Pieces = []
        for name, arrays in found:
            encoded: wire.Pieces = [LayerParameter(name=name).SerializeToString()]
            for array in _fitted(arrays, by_name[name]) if name in by_name else arrays:
                encoded += wire.delimited(LayerParameter.BLOBS_FIELD_NUMBER, encode_blob(array))
            pieces += wire.delimited(NetParameter.LAYER_FIELD_NUMBER, encoded)
        return b"".join(pieces)


def _fitted(arrays: list[Array], layer: Layer) -> list[Array]:
    """What cannot be fitted stays as it is, for the loader to explain."""
    if layer.type == "Scale" and (len(arrays), len(layer.blobs)) == (1, 2):
        arrays = [np.ones_like(arrays[0]), arrays[0]]  # To OpenCV, a lone blob is then the bias.
    elif len(arrays) == len(layer.blobs) - 1:  # A bias, or the factor of BatchNorm's statistics.
        neutral = 1 if len(arrays) in layer.frozen_params else 0
        arrays = [*arrays, np.full(layer.blobs[-1].shape, neutral, np.float32)]
    return [*map(_in_shape_of, arrays, layer.blobs), *arrays[len(layer.blobs) :]]


def _in_shape_of(array: Array, blob: Blob) -> Array:
    """Axes may be split or joined, but a filter bank that is the wrong way round is an error."""
    has_same_rows = array.squeeze().shape[:1] == tuple(n for n in blob.shape if n != 1)[:1]
    return array.reshape(blob.shape) if array.size == blob.count and has_same_rows else array


@raises_cv2_error
def shrinkCaffeModel(src: StrPath, dst: StrPath, layersTypes: Sequence[str] | None = None) -> None:
    """Copy a caffemodel, with these types' weights (Convolution, InnerProduct) in float16."""
    content, model = read_bytes(src, WHAT), NetParameter()
    with located(file=os.fspath(src)):
        try:
            model.ParseFromString(content)
        except DecodeError as error:
            raise FileError(mismatch(content, WHAT, CAFFEMODEL, error)) from error
        if not (model.layer or model.layers):
            raise FileError(mismatch(content, WHAT, "a caffemodel"))
        if not model.layer:
            raise FileError(f"the {WHAT} is in an old format. Net.save writes the current one.")
        for layer in model.layer:
            if layer.type in (layersTypes or ("Convolution", "InnerProduct")):
                for blob in layer.blobs:
                    blob.raw_data = _halves(blob_to_array(blob), layer.name)
                    blob.raw_data_type = FLOAT16
                    del blob.data[:], blob.double_data[:]
    with atomic_write(dst) as temporary:
        temporary.write_bytes(model.SerializePartialToString())


def _halves(values: Array, layer_name: str) -> bytes:
    with np.errstate(over="ignore"):
        halves = values.astype("<f2")
    if (lost := np.isinf(halves) & np.isfinite(values)).any():
        raise DataError(
            f'layer "{layer_name}" has the weight {values[lost][0]:g}, but float16 ends at 65504. '
            "Leave its type out of layersTypes."
        )
    return halves.tobytes()
