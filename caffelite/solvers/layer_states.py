"""Each layer's position in its data and in its random numbers, as a snapshot keeps them."""

from __future__ import annotations

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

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


class LayerState(NamedTuple):
    random_position: tuple[int, int, int]
    arrays: dict[str, Array]


def copy(nets: Sequence[Net]) -> dict[Node, LayerState]:
    """The states as they are now. Unlike `capture`, this is quick enough for every iteration."""
    states: dict[Node, LayerState] = {}
    for _, node in _nodes(nets):
        node.run(partial(_copy_into, states, node))
    return states


def capture(nets: Sequence[Net], earlier: Mapping[Node, LayerState] | None = None) -> RankState:
    """The states as a snapshot holds them: those of an `earlier` copy, or else the present ones."""
    state, states = RankState(), dict(earlier or {})
    for number, node in _nodes(nets):
        if node not in states:
            node.run(partial(_copy_into, states, node))
        _encode(states[node], state.layer.add(net=number, name=node.name, type=node.type))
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
            _encode(_state_of(node.layer), own)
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


def _copy_into(states: dict[Node, LayerState], node: Node) -> None:
    states[node] = _state_of(node.layer)


def _state_of(layer: Layer) -> LayerState:
    arrays = {}
    for name, value in layer.snapshot_state().items():
        arrays[name] = array = np.array(value)
        if not _NUMBER_TYPE.fullmatch(array.dtype.str):
            raise UsageError(f'snapshot_state gives {array.dtype} for "{name}", not numbers')
    return LayerState(layer.random_stream.position, arrays)


def _encode(state: LayerState, stored: RankState.Layer) -> None:
    stored.random_seed, stored.random_stream, stored.random_draws = state.random_position
    for name, array in state.arrays.items():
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
