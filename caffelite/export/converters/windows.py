"""Layers with a sliding window."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.convolution_geometry import SlidingWindow
from caffelite.core.pooling_geometry import PoolingAxis
from caffelite.core.storage import Array
from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import FLOAT, Tensor
from caffelite.layer_types.convolution import ConvolutionLayer, Im2colLayer
from caffelite.layer_types.pooling import PoolingLayer
from caffelite.layer_types.spp import SPPLayer
from caffelite.proto.caffe_pb2 import PoolingParameter


@converts(ConvolutionLayer)
def convolution(layer: ConvolutionLayer, conversion: Conversion) -> list[Tensor]:
    geometry, operator = layer.geometry, "ConvTranspose" if layer.transposed else "Conv"
    return _convolve(
        conversion, operator, geometry.window, geometry.axis, geometry.group, conversion.weights
    )


@converts(Im2colLayer)
def im2col(layer: Im2colLayer, conversion: Conversion) -> list[Tensor]:
    (channels,), kernel = fixed(conversion.bottom_dims[0][layer.axis :][:1]), layer.window.kernel
    picks = np.tile(np.eye(math.prod(kernel), dtype=np.float32), (channels, 1))
    return _convolve(
        conversion, "Conv", layer.window, layer.axis, channels, [picks.reshape(-1, 1, *kernel)]
    )


def _convolve(
    conversion: Conversion,
    operator: str,
    window: SlidingWindow,
    axis: int,
    group: int,
    weights: list[Array],
) -> list[Tensor]:
    """ONNX wants one batch axis, and at least one spatial axis."""
    channels, *size = fixed(conversion.bottom_dims[0][axis:])
    is_usual = axis == 1 and size
    if not size:
        window, size = SlidingWindow((1,), (1,), (0,), (1,)), [1]
        weights = [weights[0][..., None], *weights[1:]]
    ends = list(window.pad)
    if operator == "Conv":  # Caffe lets a lone window overhang the padded image.
        ends = [max(p, span - n - p) for n, p, span in zip(size, ends, window.span, strict=True)]
    operands = [conversion.graph.constant(array) for array in weights]
    results = [
        (x if is_usual else x.reshape(-1, channels, *size)).op(
            operator,
            *operands,
            kernel_shape=window.kernel,
            strides=window.stride,
            pads=[*window.pad, *ends],
            dilations=window.dilation,
            group=group,
        )
        for x in conversion.inputs
    ]
    return results if is_usual else [conversion.as_top(y) for y in results]


@converts(PoolingLayer)
def pooling(layer: PoolingLayer, conversion: Conversion) -> list[Tensor]:
    fixed(conversion.bottom_dims[0][2:])
    windows = _Pooling(layer.axes, layer.counts_padding)
    return windows.apply(conversion.x, layer.method, len(conversion.top_dims) > 1)


@converts(SPPLayer)
def spp(layer: SPPLayer, conversion: Conversion) -> Tensor:
    method, size = layer.param.spp_param.pool, fixed(conversion.bottom_dims[0][2:])
    levels = [_Pooling(each.axes(size)).apply(conversion.x, method)[0] for each in layer.geometries]
    return (
        conversion.graph.concat((y.op("Flatten") for y in levels), 1) if levels[1:] else levels[0]
    )


class _Pooling:
    """Caffe's sizes and divisors, by explicit padding: runtimes disagree on ONNX's `ceil_mode`."""

    def __init__(self, axes: Sequence[PoolingAxis], with_padding: bool = True) -> None:
        self._axes, self._pixels = axes, math.prod(axis.size for axis in axes)
        self._is_global = all(a.kernel == a.size and not (a.pad or a.end_pad) for a in axes)
        self._end_pads, self._empty, sides = [], [], []
        for axis in axes:
            starts = axis.starts[axis.starts < axis.size]
            self._empty.append(axis.windows - len(starts))
            self._end_pads.append(max(int(starts[-1]) + axis.kernel - axis.size, 0))
            sides.append(axis.kernel / axis.lengths(with_padding)[: len(starts)])
        self._corrections = functools.reduce(np.multiply.outer, sides)

    def apply(self, x: Tensor, method: int, with_mask: bool = False) -> list[Tensor]:
        if method == PoolingParameter.AVE:
            return [self._with_empty_windows(self._mean(x), 0)]
        if method == PoolingParameter.STOCHASTIC:
            mean = self._mean(x)
            y = mean.op("Greater", 0.0).op("Where", self._mean(x * x) / mean, 0.0)
            return [self._with_empty_windows(y, 0)]
        y, *indices = x.graph.ops("MaxPool", 1 + with_mask, x, **self._attributes())
        masks = (index.op("Mod", self._pixels).cast(FLOAT) for index in indices)
        return [self._with_empty_windows(y, 0), *(self._with_empty_windows(m, -1) for m in masks)]

    def _attributes(self) -> dict[str, Sequence[int]]:
        return {
            "kernel_shape": [axis.kernel for axis in self._axes],
            "strides": [axis.stride for axis in self._axes],
            "pads": [*(axis.pad for axis in self._axes), *self._end_pads],
        }

    def _mean(self, x: Tensor) -> Tensor:
        if self._is_global:
            return x.op("GlobalAveragePool")
        y = x.op("AveragePool", count_include_pad=1, **self._attributes())
        return y if (self._corrections == 1).all() else y * self._corrections

    def _with_empty_windows(self, y: Tensor, value: float) -> Tensor:
        pads = [0] * (len(self._axes) + 4) + self._empty
        return y.op("Pad", pads, float(value)) if any(pads) else y
