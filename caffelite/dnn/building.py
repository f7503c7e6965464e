"""Makes the net behind a `dnn.Net`, as late as OpenCV does.

Until its first pass, a script may still give the inputs' shapes, register layer classes and assign
weights.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import caffelite.net
from caffelite.core.blob import Blob
from caffelite.core.registry import built_in_factory, is_supplied
from caffelite.core.storage import Array, Shape
from caffelite.dnn import checks, custom_layers
from caffelite.dnn.opencv import displaced
from caffelite.dnn.outline import Entry, Outline
from caffelite.dnn.weights import Weights
from caffelite.errors import CaffeliteError, ShapeError, UsageError, located
from caffelite.formats.files import StrPath
from caffelite.logs import logger
from caffelite.narrow.calibration import Calibration
from caffelite.net.engine import Engine
from caffelite.net.net import engine_of
from caffelite.net.precision import checked_calibration
from caffelite.net.weights import Content
from caffelite.proto.caffe_pb2 import BlobShape, LayerParameter, NetParameter
from caffelite.proto.definitions import LoadedNet, load_net


class Builder:
    """A model's two files, and the net once there is one."""

    def __init__(self, definition: Path | bytes, weights: Path | bytes | None) -> None:
        self._loaded = load_net(definition, lenient=True)
        if not self._loaded.param.layer:
            load_net(definition)  # A strict reading can tell what the file is instead.
        self.outline = Outline(_copy(self._loaded))
        self._weights = None if weights is None else Weights(weights)
        self._has_values = set(self._weights.shapes if self._weights else ())  # Layers' names.
        self._assigned: dict[Entry, list[Array]] = {}
        self._net: caffelite.net.Net | None = None
        self._precision: tuple[str, Calibration | None] | None = None  # Until there is a net.
        # Scripts for OpenCV, which complains only at the first pass, may register layers late.
        if not displaced and set(self.outline.input_names) <= self.outline.stated_shapes.keys():
            self._check_files()

    def _check_files(self) -> None:
        stored = dict(self._weights.shapes if self._weights else {})
        with located(file=self._loaded.file):
            checks.refuse_missing_types(layers := self._built_in_layers())
        for layer in layers:
            with located(file=self._loaded.file):
                checks.refuse_settings_that_opencv_applies(layer)
            with located(file=self._weights.file if self._weights else None):
                checks.refuse_other_num_output(layer, stored.pop(layer.name, []))

    def _built_in_layers(self) -> list[LayerParameter]:
        return [
            layer
            for layer in self.outline.layers
            if not (custom_layers.is_registered(layer.type) or is_supplied(layer.type))
        ]

    def engine(self, given: dict[str, Shape]) -> Engine:
        """The first call builds the net, for these input shapes or else for the prototxt's."""
        if self._net is None:
            stated = self.outline.stated_shapes
            try:
                self._net = self._built(stated | given)
            except ShapeError as error:
                # The files may be right and the input wrong, which a pass explains better.
                if stated | given == stated:
                    raise
                try:
                    self._net = self._built(stated)
                except CaffeliteError:
                    raise error from None
            self._weights, self._assigned = None, {}
        if self._precision:
            self._net.set_precision(*self._precision)
            self._precision = None
        return engine_of(self._net)

    def set_precision(
        self, name: str, calibration: Calibration | StrPath | None, given: dict[str, Shape]
    ) -> None:
        """A calibration is checked at once if the net can be built, and else by the first pass."""
        checked, self._precision = checked_calibration(name, calibration), None
        has_shapes = set(self.outline.input_names) <= {*given, *self.outline.stated_shapes}
        if self._net is not None or (checked and has_shapes):
            self.engine(given).set_precision(name, checked)
        else:
            self._precision = name, checked

    def _built(self, shapes: Mapping[str, Shape]) -> caffelite.net.Net:
        with located(file=self._loaded.file):
            for param in self._built_in_layers():
                checks.refuse_settings_that_opencv_applies(param)
        net = self._with_weights(shapes)
        nodes = engine_of(net).nodes
        for entry, arrays in self._assigned.items():
            _overwrite(nodes[entry.node_index].layer.blobs, arrays, entry)
        for layer in net.layers:
            if hasattr(layer, "like_opencv"):
                layer.like_opencv = True
        return net

    def _with_weights(self, shapes: Mapping[str, Shape]) -> caffelite.net.Net:
        weights = self._weights
        if weights is None:
            return caffelite.net.Net(self._definition(shapes))
        with located(file=weights.file):
            if not self._assigned:
                try:
                    return caffelite.net.Net(self._definition(shapes), weights=weights.as_read)
                except ShapeError:
                    logger.info("Trying again, with the weights in the shapes that the net needs")
            net = caffelite.net.Net(self._definition(shapes))
            layers = [(node.name, node.layer) for node in engine_of(net).nodes]
            # Layers that the script fills need not be in the file, and get no warning for it.
            excused = {entry.written_name for entry in self._assigned} - weights.shapes.keys()
            net.copy_from(Content(weights.refitted(layers, excused), weights.file))
            return net

    def _definition(self, shapes: Mapping[str, Shape]) -> LoadedNet:
        loaded = _copy(self._loaded)
        stored = dict(self._weights.shapes if self._weights else {})
        for layer in loaded.param.layer:
            # Of layers that share a name, the first has the weights.
            blob_shapes = stored.pop(layer.name, [])
            if layer.type == "Input" and set(layer.top) <= set(self.outline.input_names):
                del layer.input_param.shape[:]
                layer.input_param.shape.extend(_shape_of(name, shapes) for name in layer.top)
            elif custom_layers.is_registered(layer.type):
                arrays = self._weights.arrays(layer.name) if self._weights and blob_shapes else []
                custom_layers.hand_to_script(layer, arrays)
            elif blob_shapes:
                _follow_weights(layer, blob_shapes)
        _part_false_in_place(loaded.param)
        return loaded

    # Weights

    def read(self, entry: Entry, given: dict[str, Shape]) -> list[Array]:
        """A layer's weights. If the net cannot be built yet, they are as the files have them."""
        try:
            return [blob.read() for blob in self.engine(given).nodes[entry.node_index].layer.blobs]
        except (ShapeError, UsageError):
            if self._weights is None and entry not in self._assigned:
                raise
        stored = self._weights.arrays(entry.written_name) if self._weights else []
        return self._assigned.get(entry, stored)

    def assign(self, entry: Entry, arrays: list[Array]) -> None:
        if self._net is not None:
            _overwrite(engine_of(self._net).nodes[entry.node_index].layer.blobs, arrays, entry)
        else:
            stored = self._weights.shapes.get(entry.written_name, []) if self._weights else []
            if len(stored) >= len(arrays) > 0:
                _require_sizes(stored[: len(arrays)], arrays, entry)
            self._assigned[entry] = arrays
        self._has_values.add(entry.written_name)

    def warn_of_missing_weights(self, engine: Engine) -> None:
        filled = [n for n in engine.nodes if n.name in self._has_values or n.param.blobs]
        storages = {id(blob.data_storage) for node in filled for blob in node.layer.blobs}
        missing = [
            node.name
            for node in engine.nodes
            if any(id(blob.data_storage) not in storages for blob in node.layer.blobs)
        ]
        if missing:
            logger.warning(
                '%sthe weights of layer "%s"%s were never loaded or assigned, so the results come '
                "from their initial values. Give readNetFromCaffe the model's caffemodel.",
                f"{self._loaded.file}: " if self._loaded.file else "",
                missing[0],
                f" and of {len(missing) - 1} more" if missing[1:] else "",
            )


def _copy(loaded: LoadedNet) -> LoadedNet:
    """Building a graph rewrites the definition."""
    return replace(loaded, param=NetParameter.FromString(loaded.param.SerializeToString()))


def _shape_of(name: str, shapes: Mapping[str, Shape]) -> BlobShape:
    if name not in shapes:
        raise UsageError(f'the input "{name}" has no shape yet: call setInput(blob, "{name}")')
    return BlobShape(dim=shapes[name])


def _follow_weights(layer: LayerParameter, shapes: list[Shape]) -> None:
    """For these two settings, OpenCV believes the caffemodel and not the prototxt."""
    if layer.HasField("convolution_param") and len(shapes) == 2:
        layer.convolution_param.bias_term = True
    if layer.type == "PReLU" and np.prod(shapes[0]) == 1:
        layer.prelu_param.channel_shared = True


def _part_false_in_place(net: NetParameter) -> None:
    """Give a top a name of its own where it repeats its bottom's, but cannot share its memory.

    To OpenCV that is only a name. Caffe refuses it if the shape changes or the blob has readers.
    """
    renamed: dict[str, str] = {}
    read: set[str] = set()
    for index, layer in enumerate(net.layer):
        bottoms, tops = list(layer.bottom), list(layer.top)
        layer.bottom[:] = [renamed.get(name, name) for name in bottoms]
        has_rules = bool(layer.include or layer.exclude)  # It may be left out of the net.
        factory = built_in_factory(layer.type)
        can_share = getattr(factory, "runs_in_place", factory is not None)
        for position, name in enumerate(tops):
            if name not in bottoms:
                renamed.pop(name, None)
            elif not has_rules and (name in read or not can_share):
                renamed[name] = f"{name}#{index}"
            layer.top[position] = renamed.get(name, name)
        read.update(bottoms)
        read.difference_update(tops)


def _overwrite(params: Sequence[Blob], arrays: list[Array], entry: Entry) -> None:
    if len(params) == 2 and len(arrays) == 1:
        arrays = [*arrays, np.zeros(params[1].shape, np.float32)]
    _require_sizes([tuple(blob.shape) for blob in params], arrays, entry)
    for blob, array in zip(params, arrays, strict=True):
        blob.overwrite()[...] = array.reshape(blob.shape)


def _require_sizes(shapes: list[Shape], arrays: list[Array], entry: Entry) -> None:
    if [array.size for array in arrays] != [np.prod(shape) for shape in shapes]:
        raise ShapeError(
            f'layer "{entry.name}" ({entry.type}) needs blobs of the sizes of {shapes}, '
            f"not {[array.shape for array in arrays]}"
        )
