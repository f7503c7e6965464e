"""What a layer costs, and tables to show it in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from caffelite.layer_types._recurrence import RecurrentLayer
from caffelite.layer_types.convolution import ConvolutionLayer
from caffelite.layer_types.inner_product import InnerProductLayer
from caffelite.logs import printable
from caffelite.net.node import Node


def forward_flops(node: Node) -> int:
    """Two for each multiply-add of the layer's matrix products, however a kernel arranges them."""
    layer = node.layer
    if isinstance(layer, ConvolutionLayer):
        weights = layer.blobs[0]
        sliding = node.bottom if layer.geometry.transposed else node.top
        return 2 * weights.count * sum(blob.count for blob in sliding) // weights.shape[0]
    if isinstance(layer, InnerProductLayer):
        return 2 * node.top[0].count * layer.num_input
    if isinstance(layer, RecurrentLayer):
        steps, streams = node.bottom[0].shape[:2]
        return 2 * steps * streams * sum(b.count for b in layer.blobs if len(b.shape) == 2)
    return 0


def backward_flops(node: Node) -> int:
    """The bottoms' gradient and the weights' each cost as much as the forward pass."""
    if not node.needs_backward:
        return 0
    return forward_flops(node) * (any(node.propagate_down) + node.layer.learns(0))


def table(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """Lines of aligned columns; `alignments` has "<" or ">" for each."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, alignments, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in columns).rstrip()
