"""pycaffe's Net."""

from __future__ import annotations

import numbers
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from caffelite.core.blob import Blob, BlobVec, real_dtype
from caffelite.core.layer import Layer, Phase
from caffelite.core.storage import Array
from caffelite.errors import ShapeError, UsageError, located, suggestion
from caffelite.formats.files import StrPath
from caffelite.logs import logger
from caffelite.narrow.calibration import Calibration
from caffelite.net import batching
from caffelite.net.engine import Callback, Engine
from caffelite.net.forks import choose_fork
from caffelite.net.input_watch import InputWatch
from caffelite.net.pass_lock import PassLock
from caffelite.net.results import views_of
from caffelite.net.weights import Content, load_weights, save_weights, save_weights_hdf5
from caffelite.proto import caffe_pb2
from caffelite.proto.caffe_pb2 import NetParameter
from caffelite.proto.definitions import Definition, LoadedNet, load_net

if TYPE_CHECKING:
    from caffelite.net.calibrate import Batches
Weights = StrPath | bytes | Content


class Net:
    """A net of layers and blobs.

    `Net(definition, phase, level=0, stages=None, weights=None, dtype=float32)`, or
    `Net(definition, weights, phase=TEST)`. The definition is a path, prototxt text, bytes, a
    NetParameter or a NetSpec; the weights are a path or bytes. `fork` says whose meaning to take
    where Caffe's forks read one text differently: "hed", "faceboxes", "textboxes" or "normface".
    """

    def __init__(
        self,
        network_file: Definition | LoadedNet,
        *args: Any,
        phase: int | None = None,
        level: int = 0,
        stages: Iterable[str] | None = None,
        weights: Weights | None = None,
        dtype: DTypeLike = np.float32,
        fork: str | None = None,
    ) -> None:
        given = _name_arguments(args, phase=phase, level=level, stages=stages, weights=weights)
        loaded = network_file if isinstance(network_file, LoadedNet) else load_net(network_file)
        _set_state(loaded.param, given["phase"], given["level"], given["stages"])
        choose_fork(loaded, fork, given["weights"])
        with located(file=loaded.file):
            self._engine = Engine(loaded, real_dtype(dtype))
        self._pass_lock = PassLock()
        self._input_watch = InputWatch({name: self.blobs[name] for name in self.inputs})
        self._warnings_given: set[str] = set()
        if given["weights"] is not None:
            self.copy_from(given["weights"])

    def __repr__(self) -> str:
        engine = self._engine
        values = sum(learnable.blob.count for learnable in engine.learnable)
        return (
            f"<Net {engine.param.name!r} ({Phase(engine.param.state.phase)}): "
            f"{len(engine.nodes)} layers, {values:,} parameters, {self.inputs} -> {self.outputs}>"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Net cannot be pickled or copied; make another from its files")

    # Structure

    @property
    def blobs(self) -> OrderedDict[str, Blob]:
        """Every blob by name, in the order of their making."""
        return self._engine.blobs

    @property
    def blob_loss_weights(self) -> OrderedDict[str, float]:
        return self._engine.loss_weights

    @cached_property
    def params(self) -> OrderedDict[str, BlobVec]:
        """The parameters of each layer that has any, by layer name."""
        return OrderedDict((n.name, n.layer.blobs) for n in self._engine.nodes if n.layer.blobs)

    @cached_property
    def layers(self) -> list[Layer]:
        return [node.layer for node in self._engine.nodes]

    @cached_property
    def layer_dict(self) -> OrderedDict[str, Layer]:
        return OrderedDict((node.name, node.layer) for node in self._engine.nodes)

    @property
    def inputs(self) -> list[str]:
        """The tops of the Input layers."""
        return list(self._engine.input_names)

    @property
    def outputs(self) -> list[str]:
        """The tops that no layer reads, sorted by name."""
        return list(self._engine.output_names)

    @cached_property
    def top_names(self) -> OrderedDict[str, list[str]]:
        return OrderedDict((n.name, self._names_of(n.top_ids)) for n in self._engine.nodes)

    @cached_property
    def bottom_names(self) -> OrderedDict[str, list[str]]:
        return OrderedDict((n.name, self._names_of(n.bottom_ids)) for n in self._engine.nodes)

    def _names_of(self, blob_ids: list[int]) -> list[str]:
        return [self._blob_names[i] for i in blob_ids]

    @cached_property
    def _named_outputs(self) -> list[tuple[str, Blob]]:
        return self._named(self._engine.wiring.output_ids)

    @cached_property
    def _named_tops(self) -> list[list[tuple[str, Blob]]]:
        return [self._named(node.top_ids) for node in self._engine.nodes]

    def _named(self, blob_ids: list[int]) -> list[tuple[str, Blob]]:
        return [(self._blob_names[i], self._engine.wiring.blobs[i]) for i in blob_ids]

    # Passes

    def forward(
        self,
        blobs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **inputs: ArrayLike,
    ) -> dict[str, Array]:
        """Run the layers from `start` to `end`, both included, on all the inputs or on none.

        Returns the outputs (or the tops of `end`) and the `blobs` asked for. They are views that
        the next pass overwrites; once any thread but the main one has run the net, copies.
        """
        first, last = self._layer_range(start, end)
        wanted, keep = self._named_outputs if end is None else self._named_tops[last], []
        if blobs is not None:
            asked = self._blobs_named([], blobs)
            wanted, keep = wanted + asked, [blob for _, blob in asked]
        with self._pass_lock.taken(wait=bool(inputs)):
            if inputs:
                for blob, array in self._fitted(inputs, self._engine.input_names, "inputs"):
                    blob.assign(array)
            else:
                self._input_watch.check()
            self._engine.forward(first, last, keep)
            if self._pass_lock.used_by_workers:
                results = {name: blob.read().copy() for name, blob in wanted}
            elif end is not None:
                results = views_of(wanted)
            else:
                results = {name: blob.data for name, blob in wanted}
            self._input_watch.note_pass()
            return results

    def backward(
        self,
        diffs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **top_diffs: ArrayLike,
    ) -> dict[str, Array]:
        """Run backward from `start` down to `end`, from the diffs given or already in the blobs.

        Returns the diffs of the inputs (or of the bottoms of `end`) and of the `diffs` asked for.
        Parameter diffs add up until `clear_param_diffs`.
        """
        first, last = self._layer_range(end, start)
        names = self.inputs if end is None else self._names_of(self._bottom_ids(first))
        wanted = self._blobs_named(names, diffs)
        with self._pass_lock.taken():
            for blob, array in self._fitted(top_diffs, self._engine.output_names, "outputs"):
                blob.overwrite_diff()[...] = array
            self._engine.backward(first, last)
            if not any(node.needs_backward for node in self._engine.nodes):
                self._warn_once(
                    "backward() computes nothing, since no layer that learns leads to a loss. "
                    "To get gradients all the same, add force_backward: true to the definition."
                )
            return {name: blob.diff for name, blob in wanted}

    def forward_all(
        self, blobs: Iterable[str] | None = None, **inputs: ArrayLike
    ) -> dict[str, Array]:
        """`forward` over any number of rows, a batch at a time. The results are copies."""
        names = _as_names(blobs)
        with self._pass_lock.taken(wait=True):
            batches = batching.Batches(inputs, self._batch_size(inputs), self.blobs)
            results = [batching.copied(self.forward(names, None, None, **b)) for b in batches]
            return batches.join(results)

    def forward_backward_all(
        self,
        blobs: Iterable[str] | None = None,
        diffs: Iterable[str] | None = None,
        **arrays: ArrayLike,
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """`forward` and `backward` over any number of rows of inputs and of output diffs."""
        blobs, diffs, values, gradients = _as_names(blobs), _as_names(diffs), [], []
        with self._pass_lock.taken(wait=True):
            batches = batching.Batches(arrays, self._batch_size(arrays), self.blobs)
            for batch in batches:
                inputs = {name: batch.pop(name) for name in self.inputs if name in batch}
                values.append(batching.copied(self.forward(blobs, None, None, **inputs)))
                gradients.append(batching.copied(self.backward(diffs, None, None, **batch)))
            return batches.join(values), batches.join(gradients)

    def reshape(self) -> None:
        """Carry the inputs' shapes through the net without running it."""
        with self._pass_lock.taken():
            self._engine.reshape()

    def clear_param_diffs(self) -> None:
        self._engine.clear_param_diffs()

    def set_input_arrays(self, data: Array, labels: Array) -> None:
        """Give the first layer, a MemoryData, the arrays that it reads from."""
        for node in self._engine.nodes[:1]:
            if set_arrays := getattr(node.layer, "set_arrays", None):
                return node.run(lambda: set_arrays(data, labels))
        raise UsageError("set_input_arrays needs a net whose first layer is a MemoryData")

    def before_forward(self, callback: Callback) -> None:
        """Call `callback(layer_index)` before each layer's forward. Callbacks turn fusion off."""
        self._engine.before_forward.append(callback)

    def after_forward(self, callback: Callback) -> None:
        self._engine.after_forward.append(callback)

    def before_backward(self, callback: Callback) -> None:
        self._engine.before_backward.append(callback)

    def after_backward(self, callback: Callback) -> None:
        self._engine.after_backward.append(callback)

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings_given:
            self._warnings_given.add(message)
            logger.warning("%s%s", f"{self._engine.file}: " if self._engine.file else "", message)

    def _layer_range(self, lowest: str | None, highest: str | None) -> tuple[int, int]:
        first = 0 if lowest is None else self._layer_index(lowest)
        last = len(self._engine.nodes) - 1 if highest is None else self._layer_index(highest)
        if first > last and self._engine.nodes:
            raise UsageError(
                f'start and end are the wrong way round: "{lowest}" is layer {first}, '
                f'and "{highest}" is layer {last}'
            )
        return first, last

    def _layer_index(self, name: str) -> int:
        try:
            return self._layer_indices[name]
        except (KeyError, TypeError):
            hint = suggestion(str(name), self._layer_names)
            raise UsageError(f'the net has no layer called "{name}".{hint}') from None

    @cached_property
    def _layer_indices(self) -> dict[str, int]:
        """Of the first layer of each name."""
        return {name: index for index, name in reversed(list(enumerate(self._layer_names)))}

    def _blobs_named(self, names: list[str], more: Iterable[str] | None) -> list[tuple[str, Blob]]:
        try:
            return [(name, self.blobs[name]) for name in (*names, *_as_names(more))]
        except KeyError as error:
            name = error.args[0]
            hint = suggestion(name, self.blobs)
            raise UsageError(f'the net has no blob called "{name}".{hint}') from None

    def _batch_size(self, arrays: Mapping[str, ArrayLike]) -> int:
        for name in self.inputs:
            if name in arrays:
                return self.blobs[name].shape[0] if self.blobs[name].shape else 0
        raise UsageError(f"got arrays for {sorted(arrays)}, but the inputs are {self.inputs}")

    def _fitted(
        self, arrays: Mapping[str, ArrayLike], names: list[str], kind: str
    ) -> list[tuple[Blob, Array]]:
        """Check all the arrays before any is written."""
        if arrays and arrays.keys() != set(names):
            raise UsageError(f"got arrays for {sorted(arrays)}, but the {kind} are {names}")
        blobs = self.blobs
        return [(blobs[k], batching.fit(k, array, blobs[k])) for k, array in arrays.items()]

    # Precision

    def set_precision(
        self, precision: str, calibration: Calibration | StrPath | None = None
    ) -> None:
        """Run whole forward passes in "float32", "bfloat16" or "int8", wherever that is faster.

        int8 needs a calibration, or the path of one. Blobs and weights stay float32.
        """
        with self._pass_lock.taken(wait=True):
            self._engine.set_precision(precision, calibration)

    def calibrate(self, batches: Batches) -> Calibration:
        """Run on typical data, to find what int8 needs to know. The precision stays as it is.

        `batches` is any iterable of {input name: array}; for a net with a data layer, a count.
        """
        with self._pass_lock.taken(wait=True):
            from caffelite.net.calibrate import calibrate

            return calibrate(self._engine, batches)

    # Weights

    def copy_from(self, weights: Weights) -> None:
        """Load a caffemodel, binary or HDF5, into the layers whose names it has."""
        with self._pass_lock.taken(wait=True):
            owners = {node.name: node.layer for node in self._engine.nodes if node.layer.blobs}
            load_weights(weights, self._params_by_layer(), owners)

    load_hdf5 = copy_from

    def save(self, path: StrPath) -> None:
        """Write a binary caffemodel. An existing file is replaced only by a complete one."""
        definition = NetParameter(name=self._engine.param.name)
        definition.layer.extend(node.param for node in self._engine.nodes)
        save_weights(path, definition, self._params_by_layer())

    def save_hdf5(self, path: StrPath) -> None:
        save_weights_hdf5(path, self._params_by_layer())

    def share_with(self, other: Net) -> None:
        """Use the memory of the other net's parameters, for layers of the same name."""
        if not isinstance(other, Net):
            raise UsageError(f"share_with takes a Net, not {type(other).__name__}")
        theirs: dict[str, list[BlobVec]] = {}
        for name, blobs in other._params_by_layer():
            if blobs:
                theirs.setdefault(name, []).append(blobs)
        swaps = {}
        for name, blobs in self._params_by_layer():
            if blobs and theirs.get(name):
                sources = theirs[name].pop(0)
                _require_same_shapes(name, blobs, sources)
                swaps.update({b.data_storage: s for b, s in zip(blobs, sources, strict=True)})
        if self.params and not swaps:
            self._warn_once("share_with shares nothing: no layer with parameters is in both nets.")
        self._replace_params(swaps)

    def _replace_params(self, swaps: Mapping[Any, Blob]) -> None:
        """Keyed by Storage, so that parameters shared within this net stay shared."""
        for _, blobs in self._params_by_layer():
            for blob in blobs:
                blob.share_data(swaps.get(blob.data_storage, blob))

    def _params_by_layer(self) -> list[tuple[str, BlobVec]]:
        return [(node.name, node.layer.blobs) for node in self._engine.nodes]

    # Private in pycaffe, but used by many scripts

    @cached_property
    def _layer_names(self) -> list[str]:
        return [node.name for node in self._engine.nodes]

    @property
    def _blob_names(self) -> list[str]:
        return self._engine.wiring.blob_names

    @property
    def _blobs(self) -> BlobVec:
        return BlobVec(self._engine.wiring.blobs)

    @property
    def _inputs(self) -> list[int]:
        return list(self._engine.wiring.input_ids)

    @property
    def _outputs(self) -> list[int]:
        return list(self._engine.wiring.output_ids)

    @property
    def _blob_loss_weights(self) -> list[float]:
        return list(self._engine.wiring.blob_loss_weights)

    def _bottom_ids(self, index: int) -> list[int]:
        return list(self._engine.nodes[index].bottom_ids)

    def _top_ids(self, index: int) -> list[int]:
        return list(self._engine.nodes[index].top_ids)

    def _forward(self, first: int, last: int) -> float:
        self._require_layer_indices(first, last)
        with self._pass_lock.taken():
            self._engine.forward(first, last)
            return self._engine.loss(first, last)

    def _backward(self, last: int, first: int) -> None:
        self._require_layer_indices(first, last)
        with self._pass_lock.taken():
            self._engine.backward(first, last)

    def _require_layer_indices(self, first: int, last: int) -> None:
        if first < 0 or last >= len(self.layers):
            raise UsageError(f"layers {first} to {last} are not among the {len(self.layers)}")


def engine_of(net: Net) -> Engine:
    """What runs a net, for solvers and tools. A function, so that Net's surface stays pycaffe's."""
    return net._engine


def _name_arguments(args: tuple[Any, ...], **keywords: Any) -> dict[str, Any]:
    """pycaffe has two constructors, told apart by the type of the second argument."""
    modern = not args or isinstance(args[0], numbers.Integral)
    names = ("phase", "level", "stages", "weights") if modern else ("weights", "phase")
    if len(args) > len(names):
        raise TypeError(f"after the definition, Net takes {', '.join(names)}")
    for name in names[: len(args)]:
        if keywords[name] is not None and (name != "level" or keywords[name]):
            raise TypeError(f"Net got {name} twice, by position and by keyword")
    return keywords | dict(zip(names, args, strict=False))


def _set_state(
    param: NetParameter, phase: int | None, level: int, stages: Iterable[str] | None
) -> None:
    if phase is not None and phase not in tuple(Phase):
        raise UsageError(f"phase must be caffelite.TRAIN or caffelite.TEST, not {phase!r}")
    if not hasattr(level, "__index__"):
        raise UsageError(
            f"level must be a whole number, not {level!r}. "
            "With weights, the order is Net(definition, weights, phase)."
        )
    param.state.phase = caffe_pb2.TRAIN if phase == Phase.TRAIN else caffe_pb2.TEST
    param.state.level = level
    param.state.stage.extend(_as_names(stages))


def _as_names(names: Iterable[str] | None) -> list[str]:
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if not isinstance(name, str):
            raise UsageError(
                f"expected names, but got {type(name).__name__}. "
                "Arrays go by keyword, as in forward(data=array)."
            )
    return listed


def _require_same_shapes(name: str, ours: BlobVec, theirs: BlobVec) -> None:
    here, there = [blob.shape for blob in ours], [blob.shape for blob in theirs]
    if here != there or ours[0].dtype != theirs[0].dtype:
        raise ShapeError(
            f'layer "{name}" cannot share parameters: they are {here} of {ours[0].dtype} here, '
            f"but {there} of {theirs[0].dtype} in the other net"
        )
