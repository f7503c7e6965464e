"""`cv2.dnn.Net`'s methods, over a caffelite Net."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite.core.storage import Array, Shape
from caffelite.dnn.building import Builder
from caffelite.dnn.images import channel_means
from caffelite.dnn.mats import as_mat, as_numbers
from caffelite.dnn.opencv import methods_raise_cv2_error, ticks_per_nanosecond
from caffelite.dnn.outline import INPUT_LAYER, Entry
from caffelite.dnn.passes import Passes
from caffelite.errors import ShapeError, UsageError
from caffelite.formats.files import StrPath
from caffelite.narrow.calibration import Calibration
from caffelite.net.pass_lock import PassLock

if TYPE_CHECKING:
    from caffelite.dnn.costs import Sizes
Shapes: TypeAlias = Sequence[int] | Sequence[Sequence[int]]
_ShapeArrays: TypeAlias = tuple[tuple[NDArray[np.int32], ...], ...]

_FIRST_TOP, _ALL_TOPS = slice(1), slice(None)
_INPUT_LAYER_TYPE = "__NetInputLayer__"


@methods_raise_cv2_error
class Net:
    """What `readNetFromCaffe` returns. Names are those of layers, not of blobs; ids start at 1."""

    def __init__(self, definition: Path | bytes, weights: Path | bytes | None) -> None:
        self._builder = Builder(definition, weights)
        self._outline = self._builder.outline
        self._entries = self._outline.entries
        self._input_names = list(self._outline.input_names)  # As the script calls them.
        self._inputs: dict[str, Array] = {}
        self._unused = threading.local()  # So that a thread's forward gets that thread's inputs.
        self._lock = PassLock()
        self._passes: Passes | None = None

    # Inputs

    def setInput(
        self,
        blob: ArrayLike,
        name: str = "",
        scalefactor: float = 1.0,
        mean: ArrayLike | None = None,
    ) -> None:
        """Set an input, by default the first, to (blob - mean[c]) * scalefactor, of any shape."""
        name, array = self._written_name(name), as_numbers(blob, "the input")
        if any(means := channel_means(mean)):
            if array.ndim < 2:
                raise ShapeError(f"a blob of shape {array.shape} has no channels for a mean")
            for values, value in zip(array.swapaxes(0, 1), means, strict=False):
                values -= np.float32(value)
        if scalefactor not in (None, 1):
            array *= np.float32(scalefactor)
        self._inputs[name] = vars(self._unused)[name] = array

    def setInputsNames(self, inputBlobNames: Sequence[str]) -> None:
        """Give the inputs other names, in the order of the prototxt."""
        if len(inputBlobNames) != len(self._input_names):
            raise UsageError(f"got the names {inputBlobNames} for the inputs {self._input_names}")
        self._input_names = list(inputBlobNames)

    def setInputShape(self, inputName: str, shape: Sequence[int]) -> None:
        """State an input's shape, as the prototxt can. `setInput` overrules both."""
        self._outline.stated_shapes[self._written_name(inputName)] = tuple(map(int, shape))

    def _written_name(self, name: str | None) -> str:
        names = self._input_names
        if not names or (name and name not in names):
            raise UsageError(f'the net has no input called "{name}"; its inputs are {names}')
        return self._outline.input_names[names.index(name) if name else 0]

    # Running

    @overload
    def forward(self, outputName: str | None = None) -> Array: ...
    @overload
    def forward(self, outputName: Any = None, *more: Any, **named: Any) -> tuple[Array, ...]: ...

    def forward(self, outputName: Any = None, *more: Any, **named: Any) -> Any:
        """A copy of what the last layer, or the named one, computes; for a list, a tuple of them.

        That is the layer's first top as it leaves the layer, whatever later ones do in place.
        OpenCV's other forms are `forward(outBlobNames)` and `forward(outputBlobs, outputName)`,
        which gives all the tops of one layer.
        """
        key, all_tops = _forward_arguments(outputName, more, named)
        if key is None or isinstance(key, str):
            results = self._run([key] if key else [], _ALL_TOPS if all_tops else _FIRST_TOP)[0]
            return results if all_tops else results[0]
        return tuple(results[0] for results in self._run(key, _FIRST_TOP))

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Array, ...], ...]:
        """For each named layer, copies of all its tops."""
        names = [outBlobNames] if isinstance(outBlobNames, str) else outBlobNames
        return tuple(self._run(names, _ALL_TOPS))

    def _run(self, names: Sequence[str], tops: slice) -> list[tuple[Array, ...]]:
        wanted = [self._outline.entry(name) for name in names] or self._entries[-1:]
        if INPUT_LAYER in wanted:
            raise UsageError(f'the layer "{INPUT_LAYER.name}" computes nothing')
        with self._lock.taken(wait=True):
            inputs = self._inputs | vars(self._unused)
            for name in self._outline.input_names:
                if name not in inputs:
                    raise UsageError(
                        f'the input "{name}" has no value yet: call setInput(blob, "{name}")'
                    )
            if self._passes is None:
                engine = self._builder.engine(_shapes_of(inputs))
                self._builder.warn_of_missing_weights(engine)
                self._passes = Passes(engine)
            vars(self._unused).clear()
            return self._passes.run(inputs, wanted, tops)

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The last forward's time and each layer's, in OpenCV's ticks, or else in nanoseconds.

        Passes are not timed layer by layer. The first call runs the net twice more, for the shares.
        """
        with self._lock.taken(wait=True):
            if self._passes is None or not self._passes.nanoseconds:
                return 0, np.zeros(len(self._entries))
            nanoseconds = self._passes.nanoseconds
            ticks = math.ceil(nanoseconds * ticks_per_nanosecond())
            return ticks, self._passes.layer_times(self._entries) * (ticks / nanoseconds)

    def set_precision(
        self, precision: str, calibration: Calibration | StrPath | None = None
    ) -> None:
        """As `caffelite.Net.set_precision`. It applies when `forward` is asked for an output."""
        with self._lock.taken(wait=True):
            self._builder.set_precision(precision, calibration, _shapes_of(self._inputs))

    def calibrate(self, batches: Iterable[Mapping[str, ArrayLike]]) -> Calibration:
        """As `caffelite.Net.calibrate`. Give each blob as `setInput` would pass it on."""
        with self._lock.taken(wait=True):
            rest = iter([batches] if isinstance(batches, Mapping) else batches)
            named = (self._with_written_names(batch) for batch in rest)
            first = list(itertools.islice(named, 1))
            arrays = first[0] if first and isinstance(first[0], Mapping) else {}
            engine = self._builder.engine({name: np.shape(each) for name, each in arrays.items()})
            from caffelite.net.calibrate import calibrate

            return calibrate(engine, itertools.chain(first, named))

    def _with_written_names(self, batch: Mapping[str, ArrayLike]) -> Mapping[str, ArrayLike]:
        if not isinstance(batch, Mapping):
            return batch  # `calibrate` says what is wrong with it.
        return {self._written_name(name): array for name, array in batch.items()}

    def setPreferableBackend(self, backendId: int) -> None:
        """Does nothing."""

    def setPreferableTarget(self, targetId: int) -> None:
        """Does nothing; `caffelite.set_mode_gpu()` selects the GPU."""

    def setHalideScheduler(self, scheduler: str) -> None:
        """Does nothing."""

    def enableFusion(self, fusion: bool) -> None:
        """Does nothing: fusion never changes what a layer gives."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Does nothing."""

    # Layers

    def empty(self) -> bool:
        """False: a net that cannot be read is an exception."""
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self._entries)

    def getLayerId(self, layer: str) -> int:
        """The layer's id, or -1 if there is none of that name."""
        return self._outline.ids.get(layer, -1)

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({_INPUT_LAYER_TYPE, *(entry.type for entry in self._entries)}))

    def getLayersCount(self, layerType: str) -> int:
        return [_INPUT_LAYER_TYPE, *(entry.type for entry in self._entries)].count(layerType)

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        """The ids of the layers whose tops no layer reads."""
        return np.array([i for i, e in enumerate(self._entries, 1) if e.is_output], np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self._entries if entry.is_output)

    def getLayer(self, layerId: int | str | None = None, *, layerName: str | None = None) -> Layer:
        """The layer with this id or name. Layer 0 stands for the inputs."""
        key = layerName if layerId is None else layerId
        if key is None:
            raise UsageError("no layer is given, by id or by name")
        return Layer(self, self._outline.entry(key))

    def getParam(
        self, layer: int | str | None = None, numParam: int = 0, *, layerName: str | None = None
    ) -> Array:
        """A copy of one of a layer's `blobs`."""
        found = self.getLayer(layer, layerName=layerName)
        return found._blobs_with(numParam)[numParam]

    def setParam(
        self,
        layer: int | str | None = None,
        numParam: int = 0,
        blob: Any = None,
        *,
        layerName: str | None = None,
    ) -> None:
        """Replace one of a layer's `blobs`."""
        found = self.getLayer(layer, layerName=layerName)
        blobs = found._blobs_with(numParam)
        blobs[numParam] = blob
        found.blobs = blobs

    # Sizes. Each takes the inputs' shapes, or one shape; `getFLOPS` and `getMemoryConsumption`
    # count the whole net, or the layer whose id comes first.

    def getFLOPS(self, *arguments: Any, **named: Any) -> int:
        """`getFLOPS([layerId,] netInputShapes)`: OpenCV's count of floating-point operations."""
        return sum(sizes.operations for sizes in self._sizes(*_size_arguments(arguments, named)))

    def getMemoryConsumption(self, *arguments: Any, **named: Any) -> tuple[int, int]:
        """`getMemoryConsumption([layerId,] netInputShapes)`: the bytes of weights, and of tops."""
        layers = self._sizes(*_size_arguments(arguments, named))
        return sum(s.weight_bytes for s in layers), sum(s.top_bytes for s in layers)

    def getLayersShapes(
        self, netInputShapes: Shapes | None = None, *, netInputShape: Shapes | None = None
    ) -> tuple[NDArray[np.int32], _ShapeArrays, _ShapeArrays]:
        """The ids from 0, and for each layer the shapes of its bottoms and of its tops."""
        layers = self._sizes(None, netInputShape if netInputShapes is None else netInputShapes)
        return (
            np.arange(len(layers), dtype=np.int32),
            tuple(tuple(np.array(shape, np.int32) for shape in s.bottoms) for s in layers),
            tuple(tuple(np.array(shape, np.int32) for shape in s.tops) for s in layers),
        )

    def _sizes(self, layer_id: int | None, shapes: Any) -> list[Sizes]:
        names = self._outline.input_names
        listed = [] if shapes is None else list(shapes)
        listed = [listed] if listed and np.ndim(listed[0]) == 0 else listed
        if len(listed) > len(names):
            raise UsageError(f"got {len(listed)} shapes for the inputs {names}")
        given = {name: tuple(map(int, s)) for name, s in zip(names, listed, strict=False)}
        entries = [INPUT_LAYER, *self._entries]
        with self._lock.taken(wait=True):
            engine = self._builder.engine(given)
            for name, shape in given.items():
                engine.blobs[name].reshape(shape)
            engine.reshape()
            chosen = entries if layer_id is None else [self._outline.entry(layer_id)]
            from caffelite.dnn.costs import sizes_of

            return [sizes_of(engine, entry) for entry in chosen]


@methods_raise_cv2_error
class Layer:
    """A layer's `name`, `type` and `blobs`."""

    preferableTarget = 0

    def __init__(self, net: Net, entry: Entry) -> None:
        self.name, self.type = entry.name, entry.type
        self._net, self._entry = net, entry

    @property
    def blobs(self) -> tuple[Array, ...]:
        """Copies of the parameters. Assign arrays of the same sizes; a bias left out becomes 0."""
        if self._entry is INPUT_LAYER:
            return ()
        net = self._net
        with net._lock.taken(wait=True):
            return tuple(map(as_mat, net._builder.read(self._entry, _shapes_of(net._inputs))))

    @blobs.setter
    def blobs(self, values: Sequence[ArrayLike]) -> None:
        if self._entry is INPUT_LAYER:
            raise UsageError("layer 0 stands for the inputs, and has no blobs")
        arrays = [as_numbers(value, "a blob") for value in values]
        with self._net._lock.taken(wait=True):
            self._net._builder.assign(self._entry, arrays)

    def outputNameToIndex(self, outputName: str) -> int:
        """For layer 0, the place of the input of this name, or -1. For any other layer, 0."""
        if self._entry is not INPUT_LAYER:
            return 0
        names = self._net._input_names
        return names.index(outputName) if outputName in names else -1

    def _blobs_with(self, index: int) -> list[Array]:
        blobs = list(self.blobs)
        if index not in range(len(blobs)):
            raise UsageError(f'layer "{self.name}" has {len(blobs)} blob(s), so none at {index}')
        return blobs


def _shapes_of(arrays: dict[str, Array]) -> dict[str, Shape]:
    return {name: array.shape for name, array in arrays.items()}


def _forward_arguments(
    first: Any, more: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, bool]:
    """The name or names, and whether all tops are wanted. `outputBlobs` is never written to."""
    if len(more) > 1 or not named.keys() <= {"outBlobNames", "outputBlobs"}:
        raise UsageError(f"forward takes a name or a list of names, not {[first, *more, *named]}")
    if more and isinstance(more[0], str):
        return more[0], True
    return named.get("outBlobNames", first), "outputBlobs" in named


def _size_arguments(arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[int | None, Any]:
    """The layer's id, if there is one, and the shapes."""
    values = [*arguments, *(named[key] for key in sorted(named))]
    if len(values) not in (1, 2) or named.keys() - {"layerId", "netInputShape", "netInputShapes"}:
        raise UsageError(f"expected an optional layerId and then netInputShapes, not {values}")
    return values[0] if len(values) == 2 else None, values[-1]
