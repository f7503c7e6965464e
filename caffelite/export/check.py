"""Runs an exported model in ONNX Runtime, beside the net that it came from."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from caffelite.core.storage import Array, Shape
from caffelite.errors import CaffeliteError, UsageError, import_extra
from caffelite.export.free_axes import FreeAxes
from caffelite.export.model import serialize
from caffelite.export.selection import Selection, Top
from caffelite.export.translate import translate
from caffelite.net.node import Node

TOLERANCE = 1e-4  # Of an output's largest value.
_CHOOSING_TYPES = {
    *("ArgMax", "CTCGreedyDecoder", "FlowWarp", "Threshold"),
    *("Ceil", "Floor", "Not", "Round", "Shrink", "Sign", "ThresholdedRelu"),
}


def compare_with_runtime(
    selection: Selection, axes: FreeAxes, given: Mapping[str, ArrayLike] | None
) -> dict[str, float]:
    """On the given inputs; or on random ones, of the stated batch size and of another."""
    # Rounding may tip a choice between nearly equal values, which changes all that follows. So
    # what such layers read is compared too, and then both runtimes choose from the same numbers.
    choosers = [node for node in selection.nodes if _chooses(node)]
    taps = [top for node in choosers for top in selection.sources[node]]
    session = _start_session(serialize(translate(selection, axes, taps), "check"))
    if given is None:
        batches = [axes.stated] if axes.other == axes.stated else [axes.stated, axes.other]
        feeds = [_random_inputs(selection, shapes) for shapes in batches]
    else:
        feeds = [_given_inputs(selection, given)]
    worst = dict.fromkeys(selection.outputs, 0.0)
    for feed in feeds:
        theirs = _run_session(session, feed)
        ours = _run_net(selection, feed, dict(zip(taps, theirs[len(worst) :], strict=True)))
        for name, want, got in zip(worst, ours, theirs, strict=False):
            worst[name] = max(worst[name], _difference(name, want, got))
    return worst


def _chooses(node: Node) -> bool:
    gives_mask = node.type == "Pooling" and len(node.top) > 1
    return gives_mask or node.type in _CHOOSING_TYPES or node.layer.shapes_depend_on_values


def _start_session(model: bytes) -> Any:
    runtime = import_extra("onnxruntime", "onnx", "checking an ONNX model")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # Its errors come as exceptions too.
    try:
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its exceptions have no common base but this.
        raise CaffeliteError(f"ONNX Runtime cannot load the exported model: {error}") from error


def _run_session(session: Any, feed: list[Array]) -> list[Array]:
    names = [entry.name for entry in session.get_inputs()]
    try:
        return list(session.run(None, dict(zip(names, feed, strict=True))))
    except Exception as error:
        raise CaffeliteError(f"ONNX Runtime cannot run the exported model: {error}") from error


def _run_net(selection: Selection, feed: list[Array], taps: dict[Top, Array]) -> list[Array]:
    """Layer by layer, since the layers that were left out may have nothing to read."""
    for top, array in zip(selection.inputs, feed, strict=True):
        top.blob.reshape(array.shape)
        top.blob.overwrite()[...] = array
    results = dict(zip(selection.inputs, feed, strict=True))
    for node in selection.nodes:
        for top in taps.keys() & selection.sources[node]:
            _difference(top.name, top.blob.read(), taps[top])
            top.blob.overwrite()[...] = taps[top]
        node.run(node.reshape)
        node.run(node.forward)
        for top in selection.outputs.values():
            if top.node is node:
                results[top] = top.blob.read().copy()
    return [results[top] for top in selection.outputs.values()]


def _random_inputs(selection: Selection, shapes: dict[Top, Shape]) -> list[Array]:
    """Indices, boxes and flags, which take no gradient, are zeros: any other value may be wrong."""
    generator = np.random.default_rng(0)
    continuous = {
        selection.through_splits(top)
        for node in selection.nodes
        for index, top in enumerate(selection.sources[node])
        if node.type != "Split" and node.layer.allows_force_backward(index)
    }
    return [
        generator.random(shape, np.float32) if top in continuous else np.zeros(shape, np.float32)
        for top, shape in shapes.items()
    ]


def _given_inputs(selection: Selection, given: Mapping[str, ArrayLike]) -> list[Array]:
    names = [top.name for top in selection.inputs]
    if given.keys() != set(names):
        raise UsageError(f"there are arrays for {sorted(given)}, but the inputs are {names}")
    try:
        return [np.array(given[name], np.float32) for name in names]
    except (TypeError, ValueError) as error:
        raise UsageError(f"the inputs must be arrays of numbers: {error}") from None


def _difference(name: str, want: Array, got: Array) -> float:
    """Refuses one that is too large. Infinities and NaNs must be the same ones."""
    if want.shape != got.shape:
        raise CaffeliteError(
            f'ONNX Runtime gives "{name}" the shape {got.shape}, but caffelite {want.shape}'
        )
    finite = np.isfinite(want)
    gap = float(np.abs(got[finite].astype(np.float64) - want[finite]).max(initial=0))
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        gap = np.inf
    difference = gap / max(float(np.abs(want[finite]).max(initial=0)), sys.float_info.min)
    if not difference <= TOLERANCE:
        raise CaffeliteError(
            f"ONNX Runtime's \"{name}\" differs from caffelite's by {difference:.2g} of its "
            f"largest value, which is more than {TOLERANCE:g}"
        )
    return difference
