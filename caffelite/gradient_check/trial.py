"""Runs a layer again and again from one state, and leaves it as it was found."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.storage import Array
from caffelite.errors import UsageError


@dataclass(frozen=True)
class Variable:
    """A blob whose gradient is checked, and its values before any were moved."""

    name: str
    blob: Blob
    values: Array  # Flat.


class Trial:
    """One layer on fixed inputs. Its tops count as one flat vector, the outputs."""

    def __init__(self, layer: Layer, bottom: Blobs, top: Blobs, chosen: list[int], seed: int):
        self._layer, self._bottom, self._top, self._seed = layer, bottom, top, seed
        self._propagate_down = [index in chosen for index in range(len(bottom))]
        self._start = [(blob, blob.read().flatten()) for blob in (*bottom, *layer.blobs)]
        self._state = layer.snapshot_state()
        self.bottoms = [_variable(f"bottom[{index}]", bottom[index]) for index in chosen]
        self.params = [
            _variable(f"blobs[{index}]", blob)
            for index, blob in enumerate(layer.blobs)
            if index not in layer.frozen_params
        ]
        self.variables = [*self.bottoms, *self.params]
        self.outputs = self._forward(None, None)
        self.top_shapes = [blob.shape for blob in top]
        self.top_bounds = np.cumsum([0, *(blob.count for blob in top)]).tolist()

    def gradients(self, output_diff: Array) -> list[Array]:
        """What backward gives for each variable, flat and in arrays of their own."""
        self._forward(None, None)  # Backward may have used up what the last forward kept.
        for blob in (*self._bottom, *self._layer.blobs):
            blob.zero_diff()
        for blob, start in zip(self._top, self.top_bounds, strict=False):
            blob.overwrite_diff().ravel()[:] = output_diff[start : start + blob.count]
        self._layer.backward(self._top, list(self._propagate_down), self._bottom)
        return [variable.blob.read_diff().flatten() for variable in self.variables]

    def straddle(self, variable: Variable, where: Any, step: float) -> tuple[Array, Array, Array]:
        """The outputs with some elements one step up and one step down, and the true distance."""
        above, below = variable.values.copy(), variable.values.copy()
        above[where] += step
        below[where] -= step
        high, low = self._forward(variable.blob, above), self._forward(variable.blob, below)
        if not high.size == low.size == self.outputs.size:
            raise UsageError(f"the tops' sizes depend on {variable.name}, so it has no gradient")
        return high, low, above[where].astype(np.float64) - below[where]

    def _forward(self, moved: Blob | None, values: Array | None) -> Array:
        # Everything is put back first: in-place layers and BatchNorm change what they are given.
        for blob, start in self._start:
            blob.overwrite().ravel()[:] = values if blob is moved else start
        reseed(self._layer, self._seed)
        self._layer.restore_state(self._state)
        if self._layer.shapes_depend_on_values:
            self._layer.reshape(self._bottom, self._top)
        self._layer.forward(self._bottom, self._top)
        return np.concatenate([blob.read().ravel() for blob in self._top], dtype=np.float64)


def _variable(name: str, blob: Blob) -> Variable:
    return Variable(name, blob, blob.read().flatten())


def reseed(layer: Layer, seed: int) -> None:
    """Make the layer's next draws a function of the seed. Use it inside `keeping_randomness`."""
    layer.random_stream.position = (seed, 0, 0)
    if type(layer).forward is not Layer.forward:  # A Python layer draws from global generators.
        np.random.seed(seed % 2**32)  # noqa: NPY002
        random.seed(seed)


@contextmanager
def keeping_randomness(layer: Layer) -> Iterator[None]:
    position, python_state = layer.random_stream.position, random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        layer.random_stream.position = position
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def keeping_state(layers: Iterable[Layer], blobs: Iterable[Blob]) -> Iterator[None]:
    """Afterwards, put back the layers' states and parameters, and the blobs' data and diffs."""
    states = [(layer, layer.snapshot_state()) for layer in layers]
    every_blob = [*blobs, *(blob for layer, _ in states for blob in layer.blobs)]
    saved = [(blob, blob.read().copy(), blob.read_diff().copy()) for blob in every_blob]
    try:
        yield
    finally:
        for blob, data, diff in saved:
            if blob.shape == data.shape:  # A top that was shaped by values keeps its last ones.
                blob.overwrite()[...], blob.overwrite_diff()[...] = data, diff
        for layer, state in states:
            layer.restore_state(state)


@contextmanager
def wanting_all_gradients(layer: Layer) -> Iterator[None]:
    """A net may have told the layer to skip some or all of its backward."""
    before = layer.needs_backward, layer.param_propagate_down
    layer.needs_backward, layer.param_propagate_down = True, [True] * len(layer.blobs)
    try:
        yield
    finally:
        layer.needs_backward, layer.param_propagate_down = before


def set_up(layer: Layer, bottom: Blobs, top: Blobs) -> None:
    """Run `setup` and `reshape`. Parameters that the layer had already keep their values."""
    earlier = list(layer.blobs)
    layer.blobs.clear()  # A Python layer's setup appends.
    try:
        layer.setup(bottom, top)
    finally:
        if not layer.blobs:  # The caller made them, or setup failed.
            layer.blobs.extend(earlier)
    if [blob.shape for blob in earlier] == [blob.shape for blob in layer.blobs]:
        for old, new in zip(earlier, layer.blobs, strict=True):
            values = old.read()
            new.overwrite()[...] = values
    layer.reshape(bottom, top)
