"""Binds InnerProduct to the SIMD kernels, which read its weights in Caffe's own layout."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite._kernels.convolution import ChannelSum, MatrixProduct, WeightGradient
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step

if TYPE_CHECKING:
    from caffelite.layer_types.inner_product import InnerProductLayer

_POINTWISE = [(1, 0, 1, 1)] * 2


def _forward(site: Site[InnerProductLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("matrix"), site.layer, site.bottom, site.top
    weights = step.read(layer.blobs[0])
    bias = step.read(layer.blobs[1]) if len(layer.blobs) > 1 else None
    outputs = top.shape[-1]
    x = step.read(bottom).reshape(top.count // outputs, -1)
    y = step.overwrite(top).reshape(-1, outputs)
    return step.add(MatrixProduct(x, weights, y, transposed=not layer.transpose, bias=bias))


def _backward(site: Site[InnerProductLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("matrix"), site.layer, site.bottom, site.top
    dy = step.read_diff(top).reshape(-1, 1, 1, top.shape[-1])  # A batch of one-pixel images.
    rows = len(dy)
    if len(layer.blobs) > 1 and layer.learns(1):
        step.add(ChannelSum(dy, step.modify_diff(layer.blobs[1])))
    if layer.learns(0):
        x = step.read(bottom).reshape(rows, 1, 1, -1)
        gradient = step.modify_diff(layer.blobs[0])[None, :, :, None, None]
        image, grid = (dy, x) if layer.transpose else (x, dy)
        step.add(WeightGradient(image, grid, gradient, _POINTWISE, "direct"))
    if site.below:
        weights, dx = step.read(layer.blobs[0]), step.overwrite_diff(bottom).reshape(rows, -1)
        step.add(MatrixProduct(dy.reshape(rows, -1), weights, dx, transposed=layer.transpose))
    return step


KERNEL = Kernel(Target.CPU, _forward, _backward)
