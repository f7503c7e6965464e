"""`cv2.dnn.Net`'s methods, over a caffelite Net."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

import caffelite.net
from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.dnn.arrays import as_numbers, standardize
from caffelite.dnn.outline import Entry, Outline
from caffelite.errors import DefinitionError, ShapeError, UsageError, located, suggestion
from caffelite.layer_types.forks._common import BoxLayer
from caffelite.net.engine import Engine
from caffelite.net.net import engine_of
from caffelite.net.pass_lock import PassLock
from caffelite.proto.caffe_pb2 import BlobShape
from caffelite.proto.definitions import LoadedNet, load_net


class Net:
    """What `readNetFromCaffe` returns. Names are those of layers, not of blobs; ids start at 1."""

    def __init__(self, definition: Path | bytes, weights: Path | bytes | None) -> None:
        self._loaded, self._weights = load_net(definition), weights
        self._outline = Outline(_copy(self._loaded))
        self._entries, self._ids = self._outline.entries, self._outline.ids
        if not self._entries:
            with located(file=self._loaded.file):
                raise DefinitionError("the net has no layers to run in the TEST phase")
        self._inputs: dict[str, Array] = {}
        self._unused = threading.local()  # So that a thread's forward gets that thread's inputs.
        self._lock = PassLock()
        self._nanoseconds = 0
        self._net: caffelite.net.Net | None = None
        if self._outline.has_shapes:
            self._engine()

    def _engine(self) -> Engine:
        """A definition that gives no input shapes is built once `setInput` has."""
        if self._net is None:
            loaded = _copy(self._loaded)
            for layer in loaded.param.layer:
                if layer.type == "Input" and not layer.input_param.shape:
                    arrays = (_given(self._inputs, name) for name in layer.top)
                    layer.input_param.shape.extend(BlobShape(dim=a.shape) for a in arrays)
            net = caffelite.net.Net(loaded, weights=self._weights)
            for built in net.layers:
                if isinstance(built, BoxLayer):
                    built.like_opencv = True
            self._net, self._weights = net, None
        return engine_of(self._net)

    # Running

    def setInput(
        self,
        blob: ArrayLike,
        name: str = "",
        scalefactor: float = 1.0,
        mean: ArrayLike | None = None,
    ) -> None:
        """Set an input, by default the first, to (blob - mean[c]) * scalefactor, of any shape."""
        names = self._outline.input_names
        if not names or (name and name not in names):
            raise UsageError(f'the net has no input called "{name}"; its inputs are {names}')
        array = as_numbers(blob, "the input")
        standardize(array, scalefactor, mean)
        self._inputs[name or names[0]] = vars(self._unused)[name or names[0]] = array

    @overload
    def forward(self, outputName: str | None = None) -> Array: ...  # type: ignore[overload-overlap]
    @overload
    def forward(self, outputName: Sequence[str]) -> tuple[Array, ...]: ...

    def forward(self, outputName: str | Sequence[str] | None = None) -> Array | tuple[Array, ...]:
        """A copy of what the last layer, or the named one, computes; for a list, a tuple of them.

        That is the layer's first top as it leaves the layer, whatever later ones do in place.
        """
        if outputName is None or isinstance(outputName, str):
            return self._run([self._entry(outputName or len(self._entries))])[0]
        return self._run([self._entry(name) for name in outputName] or self._entries[-1:])

    def _run(self, wanted: list[Entry]) -> tuple[Array, ...]:
        with self._lock.taken(wait=True):
            start, engine = time.perf_counter_ns(), self._engine()
            self._feed(engine)
            results = _outputs(engine, wanted)
            self._nanoseconds = time.perf_counter_ns() - start
            return results

    def _feed(self, engine: Engine) -> None:
        """Before every pass, since a layer may have run in place on an input."""
        arrays = self._inputs | vars(self._unused)
        for name in self._outline.input_names:
            array, blob = _given(arrays, name), engine.blobs[name]
            if blob.shape != array.shape:
                blob.reshape(array.shape)
            blob.overwrite()[...] = array
        vars(self._unused).clear()

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The last forward's nanoseconds, which are OpenCV's ticks on Linux, and an empty array.

        `caffelite time` gives the times of the layers.
        """
        return self._nanoseconds, np.empty(0)

    def setPreferableBackend(self, backendId: int) -> None:
        """Does nothing."""

    def setPreferableTarget(self, targetId: int) -> None:
        """Does nothing; `caffelite.set_mode_gpu()` selects the GPU."""

    # Layers

    def empty(self) -> bool:
        """False: a net that cannot be read is an exception."""
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self._entries)

    def getLayerId(self, layer: str) -> int:
        """The layer's id, or -1 if there is none of that name."""
        return self._ids.get(layer, -1)

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        """The ids of the layers whose tops no layer reads."""
        return np.array([i for i, e in enumerate(self._entries, 1) if e.is_output], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self._entries if entry.is_output)

    def getLayer(self, layerId: int | str) -> Layer:
        """The layer with this id or name."""
        return Layer(self, self._entry(layerId))

    def _entry(self, key: int | str) -> Entry:
        if isinstance(key, str):
            if key not in self._ids:
                hint = suggestion(key, self._ids)
                raise UsageError(f'the net has no layer called "{key}".{hint}')
            key = self._ids[key]
        if key not in range(1, len(self._entries) + 1):
            raise UsageError(f"layer ids run from 1 to {len(self._entries)}, not {key!r}")
        return self._entries[int(key) - 1]


class Layer:
    """A layer's `name`, `type` and `blobs`."""

    def __init__(self, net: Net, entry: Entry) -> None:
        self.name, self.type = entry.name, entry.type
        self._net, self._index = net, entry.node_index

    @property
    def blobs(self) -> tuple[Array, ...]:
        """Copies of the parameters. Assign arrays of the same sizes; a bias left out becomes 0."""
        return tuple(map(_as_mat, self._params()))

    @blobs.setter
    def blobs(self, values: Sequence[ArrayLike]) -> None:
        params, arrays = self._params(), [as_numbers(value, "a blob") for value in values]
        if len(params) == 2 and len(arrays) == 1:
            arrays.append(np.zeros(params[1].shape, np.float32))
        if [array.size for array in arrays] != [blob.count for blob in params]:
            raise ShapeError(
                f'layer "{self.name}" ({self.type}) needs blobs of the sizes of '
                f"{[blob.shape for blob in params]}, not {[np.shape(value) for value in values]}"
            )
        for blob, array in zip(params, arrays, strict=True):
            blob.overwrite()[...] = array.reshape(blob.shape)

    def _params(self) -> Sequence[Blob]:
        return self._net._engine().nodes[self._index].layer.blobs


def _outputs(engine: Engine, wanted: list[Entry]) -> tuple[Array, ...]:
    """Run one pass, which pauses only where a later layer would overwrite a wanted top."""
    nodes = engine.nodes
    # Only the whole plan has every fusion, so the net's outputs are worth running it all.
    stops = {max(len(nodes) - 1 if e.is_output else e.node_index for e in wanted)}
    stops.update(
        e.node_index for e in wanted if e.top_index in nodes[e.node_index].layer.copied_tops
    )
    first, results = 0, {}
    for stop in sorted(stops):
        engine.forward(first, stop)
        for entry in wanted:
            if first <= entry.node_index <= stop:
                node = nodes[entry.node_index]  # With no top, OpenCV passes on the bottom.
                results[entry] = _as_mat((node.top or node.bottom)[entry.top_index])
        first = stop + 1
    return tuple(results[entry] for entry in wanted)


def _as_mat(blob: Blob) -> Array:
    """A copy with the two or more axes that OpenCV's arrays have."""
    values = blob.read().copy()
    return values if values.ndim > 1 else values.reshape(-1, 1)


def _given(inputs: dict[str, Array], name: str) -> Array:
    if name not in inputs:
        raise UsageError(f'the input "{name}" has no value yet: call setInput(blob, "{name}")')
    return inputs[name]


def _copy(loaded: LoadedNet) -> LoadedNet:
    """Building a graph rewrites the definition."""
    return replace(loaded, param=type(loaded.param).FromString(loaded.param.SerializeToString()))
