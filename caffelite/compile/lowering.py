"""From a graph of named blobs to one op per layer, over values that are each written once."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from caffelite.compile.graph import Graph, Line
from caffelite.compile.ops import LayerOp
from caffelite.compile.value import Value, give_value
from caffelite.core.blob import Blob, BlobVec
from caffelite.core.kernel import Site
from caffelite.core.layer import Layer


class Lowered(NamedTuple):
    """The dicts are keyed by the blob that owns the memory."""

    ops: list[LayerOp]
    inputs: dict[str, Value]
    results: dict[str, Value]  # What each memory that a layer writes holds in the end.


def lower(graph: Graph, params: Mapping[Blob, Blob]) -> Lowered:
    """`params` has stand-ins for any of the layers' parameters."""
    ops, inputs, results = lowered = Lowered([], {}, {})

    def value_in(name: str) -> Value:
        owner = graph.owners[name]
        if owner not in results and owner not in inputs:
            inputs[owner] = give_value(Blob(graph.shapes[name], graph.dtype), name)
        return results.get(owner) or inputs[owner]

    for line in graph.lines:
        names, layer = line.param.bottom, line.layer
        if layer.shares_bottom_data:  # Split, Reshape and the like give a value another name.
            for owner in (graph.owners[name] for name in line.param.top):
                if owner != graph.owners[names[0]]:
                    results[owner] = value_in(names[0])
            continue
        bottom = [Blob.over(value_in(name), graph.shapes[name]) for name in names]
        ops.append(layer_op(line, layer, bottom, [params.get(blob, blob) for blob in layer.blobs]))
        for name, value in zip(line.param.top, ops[-1].outputs, strict=True):
            results[graph.owners[name]] = value
    return lowered


def layer_op(line: Line, layer: Layer, bottom: Sequence[Blob], params: Sequence[Blob]) -> LayerOp:
    """An op that runs a copy of the layer, shaped for these bottoms, into new values."""
    twin, top = twin_of(layer, params), [Blob.scratch(layer.dtype) for _ in line.param.top]
    twin.shape_tops(bottom, top)
    for blob, name in zip(top, line.param.top, strict=True):
        give_value(blob, name)
    return LayerOp(Site(twin, bottom, top), [line])


def twin_of(layer: Layer, params: Sequence[Blob]) -> Layer:
    """A layer remembers its last shapes, so every program runs a copy, with its own work space."""
    twin = object.__new__(type(layer))
    vars(twin).update(vars(layer), blobs=BlobVec(params))
    for name, held in vars(layer).items():
        if isinstance(held, Blob):
            setattr(twin, name, Blob.scratch(held.dtype, held.shape))
    return twin


def needed_for(ops: Sequence[LayerOp], wanted: Collection[Value]) -> list[LayerOp]:
    """The ops that these values depend on."""
    needed, found = set(wanted), []
    for op in reversed(ops):
        if not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            found.append(op)
    return found[::-1]
