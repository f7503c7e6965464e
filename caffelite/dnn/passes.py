"""Forward passes that give layers' tops, and the times that they took."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from caffelite.core.blob import Blob
from caffelite.core.storage import Array
from caffelite.dnn.mats import as_mat
from caffelite.dnn.outline import Entry
from caffelite.errors import ShapeError
from caffelite.net.engine import Engine
from caffelite.net.node import Node


def tops_of(node: Node, entry: Entry) -> Sequence[Blob]:
    """With no top, OpenCV passes on the bottom."""
    if entry.type == "Convolution":
        return [node.top[entry.top_index]]
    return node.top or node.bottom


class Passes:
    """Runs an engine, and remembers its latest pass."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._inputs: Mapping[str, Array] = {}
        self._last_node = -1
        self.nanoseconds = 0
        self._profiles: dict[int, NDArray[np.float64]] = {}

    def run(
        self, inputs: Mapping[str, Array], wanted: Sequence[Entry], tops: slice
    ) -> list[tuple[Array, ...]]:
        """Copies of these tops of each wanted layer.

        It is one pass, which pauses only where a later layer would overwrite a wanted top.
        """
        start, nodes = time.perf_counter_ns(), self._engine.nodes
        self._feed(inputs)
        # Only a whole pass is compiled, so the net's outputs are worth running it all.
        stops = {max(len(nodes) - 1 if e.is_output else e.node_index for e in wanted)}
        stops.update(e.node_index for e in wanted if nodes[e.node_index].layer.copied_tops)
        first, results = 0, {}
        for stop in sorted(stops):
            reached = (e for e in wanted if first <= e.node_index <= stop)
            due = {e: tops_of(nodes[e.node_index], e)[tops] for e in reached}
            self._engine.forward(first, stop, keep=[b for blobs in due.values() for b in blobs])
            for entry, blobs in due.items():
                results[entry] = tuple(as_mat(blob.read()) for blob in blobs)
            first = stop + 1
        self._inputs, self._last_node = inputs, first - 1
        self.nanoseconds = time.perf_counter_ns() - start
        return [results[entry] for entry in wanted]

    def _feed(self, inputs: Mapping[str, Array]) -> None:
        """Before every pass, since a layer may have run in place on an input."""
        for name, array in inputs.items():
            blob = self._engine.blobs[name]
            if blob.shape != array.shape:
                blob.reshape(array.shape)
            blob.assign(array)

    def layer_times(self, entries: Sequence[Entry]) -> NDArray[np.float64]:
        """The latest pass's nanoseconds, shared out as a profile of the net has it.

        Scripts ask after every frame, so a profile serves until the input doubles or halves.
        """
        scale = sum(array.size for array in self._inputs.values()).bit_length()
        if scale not in self._profiles:
            self._profiles[scale] = self._profile()
        profile = self._profiles[scale]
        times = np.array(
            [profile[e.node_index] * (e.node_index <= self._last_node) for e in entries]
        )
        return np.asarray(times * (self.nanoseconds / (times.sum() or 1)))

    def _profile(self) -> NDArray[np.float64]:
        milliseconds = {}
        self._feed(self._inputs)
        with suppress(ShapeError):  # The input may suit only the layers that the pass ran.
            milliseconds = {t.node: t.forward_ms for t in self._engine.profile(1, backward=False)}
        return np.array([milliseconds.get(node, 0.0) for node in self._engine.nodes])
