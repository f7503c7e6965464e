"""Walks the selected layers, and has each one's converter add it to the graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from caffelite.errors import DefinitionError
from caffelite.export.converters import Conversion, converter_of
from caffelite.export.free_axes import FreeAxes
from caffelite.export.graph import Graph, Tensor
from caffelite.export.selection import Selection, Top
from caffelite.net.node import Node


@np.errstate(all="ignore")  # Statistics fold as they do in a pass, where 1 / 0 is infinite.
def translate(selection: Selection, axes: FreeAxes, taps: Sequence[Top] = ()) -> Graph:
    """`taps` are further outputs, after the selected ones."""
    graph = Graph()
    values = {top: graph.input(top.name, axes.dims[top]) for top in selection.inputs}
    outputs = [*selection.outputs.values(), *taps]
    names = [graph.claim(top.name) for top in outputs]

    def add(node: Node) -> None:
        convert = converter_of(node.layer)
        if convert is None:
            raise DefinitionError(
                "ONNX cannot express this layer. To export the net up to it, "
                f"ask for its bottoms as the outputs: {[top.name for top in origins(node)]}"
            )
        sources, tops = selection.sources[node], [Top(node, i) for i in range(len(node.top))]
        graph.scope = node.name
        conversion = Conversion(
            graph,
            node,
            [values[top] for top in sources],
            [axes.dims[top] for top in sources],
            [axes.dims[top] for top in tops],
        )
        results = convert(node.layer, conversion)
        values.update(
            zip(tops, [results] if isinstance(results, Tensor) else results, strict=False)
        )

    def origins(node: Node) -> list[Top]:
        return [selection.through_splits(top) for top in selection.sources[node]]

    for node in selection.nodes:
        node.run(partial(add, node))
    for name, top in zip(names, outputs, strict=True):
        graph.output(name, values[top], axes.dims[top])
    graph.prune()
    return graph
