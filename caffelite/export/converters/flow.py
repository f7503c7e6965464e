"""FlowNet's layers for comparing and warping maps."""

from __future__ import annotations

import itertools

import numpy as np

from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import INT64, Tensor
from caffelite.layer_types.forks.correlation import CorrelationLayer
from caffelite.layer_types.forks.data_augmentation import DataAugmentationLayer
from caffelite.layer_types.forks.flow_warp import FlowWarpLayer


@converts(DataAugmentationLayer)
def data_augmentation(layer: DataAugmentationLayer, conversion: Conversion) -> Tensor:
    return conversion.x - conversion.weights[2]


@converts(CorrelationLayer)
def correlation(layer: CorrelationLayer, conversion: Conversion) -> Tensor:
    settings = layer.settings
    fixed(conversion.bottom_dims[0][2:])
    a, b = (x.op("Pad", [0, 0, settings.pad, settings.pad] * 2) for x in conversion.inputs)

    def area(x: Tensor, *start: int) -> Tensor:
        return x.op("Slice", start, np.add(start, layer.area), [2, 3])

    a = area(a, settings.max_displacement, settings.max_displacement)
    others = (area(b, *start) for start in itertools.product(layer.starts, repeat=2))
    terms = ((a - other).op("Abs") if layer.subtracts else a * other for other in others)
    means = conversion.graph.concat((each.op("ReduceMean", axes=[1]) for each in terms), 1)
    return means.op(
        "AveragePool", kernel_shape=[settings.kernel_size] * 2, strides=[settings.stride_1] * 2
    )


@converts(FlowWarpLayer)
def flow_warp(layer: FlowWarpLayer, conversion: Conversion) -> Tensor:
    _, height, width = fixed(conversion.bottom_dims[0][1:])
    maps, flow = (x.reshape(0, 0, -1) for x in conversion.inputs)
    rows, columns = np.indices((height, width)).reshape(2, -1)
    inside_x, across = _neighbours(flow.slice(1, 0, 1) + columns, width)
    inside_y, down = _neighbours(flow.slice(1, 1) + rows, height)
    terms = []
    for (row, row_weight), (column, column_weight) in itertools.product(down, across):
        places = row.op("Mul", width).op("Add", column).op("Expand", maps.op("Shape"))
        terms.append(maps.op("GatherElements", places, axis=2) * (row_weight * column_weight))
    inside = inside_x.op("And", inside_y)
    return conversion.as_top(inside.op("Where", conversion.graph.op("Sum", *terms), layer.fill))


def _neighbours(positions: Tensor, size: int) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """Which positions lie on the axis, and the index and weight of the pixel on either side."""
    inside = positions.op("GreaterOrEqual", 0.0).op("And", positions.op("Less", float(size)))
    positions = inside.op("Where", positions, 0.0)
    low = positions.op("Floor")
    high, share = (low + 1).op("Min", size - 1.0), positions - low
    return inside, [(low.cast(INT64), share * -1 + 1), (high.cast(INT64), share)]
