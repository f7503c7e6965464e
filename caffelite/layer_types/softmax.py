"""Softmax."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.gpu import softmax as gpu
from caffelite.layer_types._axes import around
from caffelite.simd import softmax as simd


def softmax(x: Array, y: Array) -> None:
    """Along the middle of three axes. y may be x."""
    np.subtract(x, x.max(axis=1, keepdims=True, initial=-np.inf), out=y)
    np.exp(y, out=y)
    y /= y.sum(axis=1, keepdims=True)


def softmax_gradient(y: Array, dy: Array) -> Array:
    dx: Array = y * (dy - (y * dy).sum(axis=1, keepdims=True))
    return dx


@register("Softmax")
class SoftmaxLayer(Layer):
    """y = exp(x) / sum of exp(x) along `axis`. Any shape."""

    num_bottoms = num_tops = 1
    runs_in_place = True
    is_pure = True
    kernels = (gpu.KERNEL, simd.KERNEL)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].axis(self.param.softmax_param.axis)
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        softmax(around(bottom[0].read(), self.axis), around(top[0].overwrite(), self.axis))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            y, dy = around(top[0].read(), self.axis), around(top[0].read_diff(), self.axis)
            around(bottom[0].overwrite_diff(), self.axis)[...] = softmax_gradient(y, dy)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return None if axis == self.axis else POINT
