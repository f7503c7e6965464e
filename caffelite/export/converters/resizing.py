"""Layers that resize images."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import INT64, Tensor
from caffelite.layer_types.forks._taps import Taps
from caffelite.layer_types.forks.interp import InterpLayer
from caffelite.layer_types.forks.resize import ResizingLayer
from caffelite.layer_types.forks.upsample import UpsampleLayer


@converts(UpsampleLayer)
def upsample(layer: UpsampleLayer, conversion: Conversion) -> Tensor:
    if layer.stated_size and not layer.unpools:
        fixed(conversion.bottom_dims[0][2:])
        rows, columns = layer.sources(conversion.node.bottom, conversion.node.top)
        return conversion.x.take(rows, axis=2).take(columns, axis=3)
    if not layer.unpools:
        return conversion.x.op(
            "Resize",
            None,
            np.array([1, 1, *layer.scales], np.float32),
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
    size = fixed(conversion.top_dims[0][2:])
    x, mask = (value.reshape(0, 0, -1) for value in conversion.inputs)
    zeros = conversion.graph.filled(_resized_shape(conversion, [math.prod(size)]), 0)
    return zeros.op("ScatterElements", mask.cast(INT64), x, axis=2).reshape(0, 0, *size)


@converts(InterpLayer)
def interp(layer: InterpLayer, conversion: Conversion) -> Tensor:
    x, start = conversion.x, -layer.settings.pad_beg
    if tuple(layer.cropped_size) != fixed(conversion.bottom_dims[0][2:]):
        x = x.op("Slice", [start] * 2, [start + n for n in layer.cropped_size], [2, 3])
    shape = _resized_shape(conversion, fixed(conversion.top_dims[0][2:]))
    return x.op(
        "Resize", None, None, shape, mode="linear", coordinate_transformation_mode="align_corners"
    )


def _resized_shape(conversion: Conversion, size: Sequence[int]) -> Tensor:
    return conversion.graph.concat([conversion.x.op("Shape").slice(0, 0, 2), size])


@converts(ResizingLayer)
def resizing(layer: ResizingLayer, conversion: Conversion) -> Tensor:
    """By matrices: ONNX's Resize has neither FlowNet's positions nor, in opset 13, its filters."""
    parts, size = [], fixed(conversion.top_dims[0][2:])
    for x, dims in zip(
        conversion.inputs[: layer.source_count], conversion.bottom_dims, strict=False
    ):
        rows, columns = layer.taps(fixed(dims[2:]), size)
        parts.append(_along(_along(x, rows, 2), columns, 3))
    return conversion.graph.concat(parts, 1)


def _along(x: Tensor, taps: Taps, axis: int) -> Tensor:
    if taps.weights.shape[1] == 1 and taps.weights.all():
        return x.take(taps.indices[:, 0], axis)
    return x.graph.op("MatMul", taps.matrix(), x) if axis == 2 else x.op("MatMul", taps.matrix().T)
