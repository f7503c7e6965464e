"""Each layer's position in its data and in its random numbers, as a snapshot keeps them."""

from __future__ import annotations

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from caffelite import limits
from caffelite.core.layer import Layer
from caffelite.core.storage import Array
from caffelite.errors import FileError, UsageError
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.net.node import Node
from caffelite.proto.caffe_pb2 import RankState

_NUMBER_TYPE = re.compile(r"\|[biu]1|[<>][iuf][248]")


def capture(nets: Sequence[Net]) -> RankState:
    state = RankState()
    for number, node in _nodes(nets):
        stored = state.layer.add(net=number, name=node.name, type=node.type)
        node.run(partial(_capture_layer, node.layer, stored))
    return state


def restore(nets: Sequence[Net], state: RankState) -> None:
    """Layers are matched by net, name and type. One that the state lacks stays as it is."""
    for node, stored in _matched(nets, state):
        node.run(partial(_restore_layer, node.layer, stored))


def adopt_seeds(nets: Sequence[Net], state: RankState) -> None:
    """Take another rank's seeds, so that all ranks shuffle alike before they deal the records."""
    for node, theirs in _matched(nets, state):
        if node.layer.random_stream.position[:2] != (theirs.random_seed, theirs.random_stream):
            own = RankState.Layer()
            _capture_layer(node.layer, own)
            own.random_seed, own.random_stream = theirs.random_seed, theirs.random_stream
            node.run(partial(_restore_layer, node.layer, own))


def _nodes(nets: Sequence[Net]) -> Iterator[tuple[int, Node]]:
    return ((number, node) for number, net in enumerate(nets) for node in engine_of(net).nodes)


def _matched(nets: Sequence[Net], state: RankState) -> Iterator[tuple[Node, RankState.Layer]]:
    namesakes: dict[tuple[int, str, str], deque[RankState.Layer]] = defaultdict(deque)
    for stored in state.layer:
        namesakes[stored.net, stored.name, stored.type].append(stored)
    for number, node in _nodes(nets):
        if found := namesakes[number, node.name, node.type]:
            yield node, found.popleft()


def _capture_layer(layer: Layer, stored: RankState.Layer) -> None:
    stored.random_seed, stored.random_stream, stored.random_draws = layer.random_stream.position
    for name, value in layer.snapshot_state().items():
        array = np.asarray(value)
        if not _NUMBER_TYPE.fullmatch(array.dtype.str):
            raise UsageError(f'snapshot_state gives {array.dtype} for "{name}", not numbers')
        stored.array.add(
            name=name, dtype=array.dtype.str, shape={"dim": array.shape}, content=array.tobytes()
        )


def _restore_layer(layer: Layer, stored: RankState.Layer) -> None:
    layer.random_stream.position = stored.random_seed, stored.random_stream, stored.random_draws
    layer.restore_state({array.name: _decoded(array) for array in stored.array})


def _decoded(array: RankState.Array) -> Array:
    shape = tuple(array.shape.dim)
    damaged = FileError(f'the snapshot\'s array "{array.name}" for this layer is damaged')
    try:
        limits.require_blob_shape(shape)
    except ValueError as error:
        raise damaged from error
    if not (
        isinstance(array.dtype, str)
        and _NUMBER_TYPE.fullmatch(array.dtype)
        and math.prod(shape) * np.dtype(array.dtype).itemsize == len(array.content)
    ):
        raise damaged
    return np.frombuffer(array.content, array.dtype).reshape(shape).copy()
