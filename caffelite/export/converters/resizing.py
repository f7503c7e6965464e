"""Layers that resize images."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.export.converters.site import Site, converts, fixed
from caffelite.export.graph import INT64, Tensor
from caffelite.layer_types.forks._taps import Taps
from caffelite.layer_types.forks.interp import InterpLayer
from caffelite.layer_types.forks.resize import ResizingLayer
from caffelite.layer_types.forks.upsample import UpsampleLayer


@converts(UpsampleLayer)
def upsample(layer: UpsampleLayer, site: Site) -> Tensor:
    if layer.stated_size and not layer.unpools:
        fixed(site.bottom_dims[0][2:])
        rows, columns = layer.sources(site.node.bottom, site.node.top)
        return site.x.take(rows, axis=2).take(columns, axis=3)
    if not layer.unpools:
        return site.x.op(
            "Resize",
            None,
            np.array([1, 1, *layer.scales], np.float32),
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
    size = fixed(site.top_dims[0][2:])
    x, mask = (value.reshape(0, 0, -1) for value in site.inputs)
    zeros = site.graph.filled(_resized_shape(site, [math.prod(size)]), 0)
    return zeros.op("ScatterElements", mask.cast(INT64), x, axis=2).reshape(0, 0, *size)


@converts(InterpLayer)
def interp(layer: InterpLayer, site: Site) -> Tensor:
    x, start = site.x, -layer.settings.pad_beg
    if tuple(layer.cropped_size) != fixed(site.bottom_dims[0][2:]):
        x = x.op("Slice", [start] * 2, [start + n for n in layer.cropped_size], [2, 3])
    shape = _resized_shape(site, fixed(site.top_dims[0][2:]))
    return x.op(
        "Resize", None, None, shape, mode="linear", coordinate_transformation_mode="align_corners"
    )


def _resized_shape(site: Site, size: Sequence[int]) -> Tensor:
    return site.graph.concat([site.x.op("Shape").slice(0, 0, 2), size])


@converts(ResizingLayer)
def resizing(layer: ResizingLayer, site: Site) -> Tensor:
    """By matrices: ONNX's Resize has neither FlowNet's positions nor, in opset 13, its filters."""
    parts, size = [], fixed(site.top_dims[0][2:])
    for x, dims in zip(site.inputs[: layer.source_count], site.bottom_dims, strict=False):
        rows, columns = layer.taps(fixed(dims[2:]), size)
        parts.append(_along(_along(x, rows, 2), columns, 3))
    return site.graph.concat(parts, 1)


def _along(x: Tensor, taps: Taps, axis: int) -> Tensor:
    if taps.weights.shape[1] == 1 and taps.weights.all():
        return x.take(taps.indices[:, 0], axis)
    return x.graph.op("MatMul", taps.matrix(), x) if axis == 2 else x.op("MatMul", taps.matrix().T)
