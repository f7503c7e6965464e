"""Walks the selected layers, and has each one's converter add it to the graph."""

from __future__ import annotations

from functools import partial

from caffelite.errors import DefinitionError
from caffelite.export.converters import Site, converter_of
from caffelite.export.free_axes import FreeAxes
from caffelite.export.graph import Graph, Tensor
from caffelite.export.selection import Selection, Top
from caffelite.net.node import Node


def translate(selection: Selection, axes: FreeAxes) -> Graph:
    graph = Graph()
    values = {top: graph.input(top.name, axes.dims[top]) for top in selection.inputs}
    names = [graph.claim(name) for name in selection.outputs]

    def add(node: Node) -> None:
        convert = converter_of(node.layer)
        if convert is None:
            raise DefinitionError(
                "ONNX cannot express this layer. To export the net up to it, "
                f"ask for its bottoms as the outputs: {[top.name for top in origins(node)]}"
            )
        sources, tops = selection.sources[node], [Top(node, i) for i in range(len(node.top))]
        graph.scope = node.name
        site = Site(
            graph,
            node,
            [values[top] for top in sources],
            [axes.dims[top] for top in sources],
            [axes.dims[top] for top in tops],
        )
        results = convert(node.layer, site)
        values.update(
            zip(tops, [results] if isinstance(results, Tensor) else results, strict=False)
        )

    def origins(node: Node) -> list[Top]:
        return [selection.through_splits(top) for top in selection.sources[node]]

    for node in selection.nodes:
        node.run(partial(add, node))
    for name, top in zip(names, selection.outputs.values(), strict=True):
        graph.output(name, values[top], axes.dims[top])
    graph.prune()
    return graph
