"""Layers with a sliding window, and those that resize images."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.convolution_geometry import SlidingWindow
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.storage import Array, Shape
from caffelite.export.converters.site import Site, converts, fixed
from caffelite.export.graph import FLOAT, INT64, Tensor
from caffelite.layer_types.convolution import ConvolutionLayer, Im2colLayer
from caffelite.layer_types.forks.interp import InterpLayer
from caffelite.layer_types.forks.upsample import UpsampleLayer
from caffelite.layer_types.pooling import PoolingLayer
from caffelite.layer_types.spp import SPPLayer
from caffelite.proto.caffe_pb2 import PoolingParameter


@converts(ConvolutionLayer)
def convolution(layer: ConvolutionLayer, site: Site) -> list[Tensor]:
    geometry, operator = layer.geometry, "ConvTranspose" if layer.transposed else "Conv"
    return _convolve(site, operator, geometry.window, geometry.axis, geometry.group, site.weights)


@converts(Im2colLayer)
def im2col(layer: Im2colLayer, site: Site) -> list[Tensor]:
    (channels,), kernel = fixed(site.bottom_dims[0][layer.axis :][:1]), layer.window.kernel
    picks = np.tile(np.eye(math.prod(kernel), dtype=np.float32), (channels, 1))
    return _convolve(
        site, "Conv", layer.window, layer.axis, channels, [picks.reshape(-1, 1, *kernel)]
    )


def _convolve(
    site: Site, operator: str, window: SlidingWindow, axis: int, group: int, weights: list[Array]
) -> list[Tensor]:
    """ONNX wants one batch axis, and at least one spatial axis."""
    channels, *size = fixed(site.bottom_dims[0][axis:])
    is_usual = axis == 1 and size
    if not size:
        window, size = SlidingWindow((1,), (1,), (0,), (1,)), [1]
        weights = [weights[0][..., None], *weights[1:]]
    ends = list(window.pad)
    if operator == "Conv":  # Caffe lets a lone window overhang the padded image.
        ends = [max(p, span - n - p) for n, p, span in zip(size, ends, window.span, strict=True)]
    operands = [site.graph.constant(array) for array in weights]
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
        for x in site.inputs
    ]
    return results if is_usual else [site.as_top(y) for y in results]


@converts(PoolingLayer)
def pooling(layer: PoolingLayer, site: Site) -> list[Tensor]:
    size = fixed(site.bottom_dims[0][2:])
    return _Pooling(layer.geometry, size).apply(site.x, layer.method, len(site.top_dims) > 1)


@converts(SPPLayer)
def spp(layer: SPPLayer, site: Site) -> Tensor:
    method, size = layer.param.spp_param.pool, fixed(site.bottom_dims[0][2:])
    levels = [_Pooling(geometry, size).apply(site.x, method)[0] for geometry in layer.geometries]
    return site.graph.concat((y.op("Flatten") for y in levels), 1) if levels[1:] else levels[0]


class _Pooling:
    """Caffe's sizes and divisors, by explicit padding: runtimes disagree on ONNX's `ceil_mode`."""

    def __init__(self, geometry: PoolingGeometry, size: Shape) -> None:
        self._geometry, self._pixels = geometry, math.prod(size)
        self._is_global = geometry.kernel == size and not any(geometry.pad)
        self._end_pads, self._empty, sides = [], [], []
        for n, count, kernel, stride, pad in zip(
            size,
            geometry.output_size(size),
            geometry.kernel,
            geometry.stride,
            geometry.pad,
            strict=True,
        ):
            starts = np.arange(count) * stride - pad
            self._empty.append(int((starts >= n).sum()))
            starts = starts[starts < n]
            self._end_pads.append(max(int(starts[-1]) + kernel - n, 0))
            sides.append(np.minimum(starts + kernel, n + pad) - starts)
        self._areas = np.outer(*sides)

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
        geometry = self._geometry
        pads = [*geometry.pad, *self._end_pads]
        return {"kernel_shape": geometry.kernel, "strides": geometry.stride, "pads": pads}

    def _mean(self, x: Tensor) -> Tensor:
        if self._is_global:
            return x.op("GlobalAveragePool")
        y = x.op("AveragePool", count_include_pad=1, **self._attributes())
        corrections = math.prod(self._geometry.kernel) / self._areas
        return y if (corrections == 1).all() else y * corrections

    def _with_empty_windows(self, y: Tensor, value: float) -> Tensor:
        return y.op("Pad", [0] * 6 + self._empty, float(value)) if any(self._empty) else y


@converts(UpsampleLayer)
def upsample(layer: UpsampleLayer, site: Site) -> Tensor:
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
