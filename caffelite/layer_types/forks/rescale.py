"""Layers that scale by factors computed in the pass: Normalize and Axpy."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.gpu import normalize as gpu
from caffelite.layer_types.forks._common import (
    channel_count,
    image_shape,
    require_between,
)
from caffelite.simd import channel_gate, normalize


@register("Normalize")
class NormalizeLayer(Layer):
    """y = s * x / sqrt(sum(x^2) + eps), summed over each image or, per pixel, its channels.

    The parameter s has shape () if `channel_shared`, else (C,). From SSD.
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    reads_settings = ("norm_param",)
    is_pure = True
    kernels = (gpu.KERNEL, normalize.KERNEL)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.norm_param
        self.across_spatial: bool = settings.across_spatial
        self.eps: float = settings.eps
        require_between(0, math.inf, eps=self.eps)
        shape = () if settings.channel_shared else (channel_count(bottom[0]),)
        filler = settings.scale_filler if settings.HasField("scale_filler") else None
        make_param(self, shape, filler, default=1)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        channel_count(bottom[0], self.blobs if self.blobs[0].shape else ())
        self._layout = (*bottom[0].shape[:2], math.prod(bottom[0].shape[2:]))
        top[0].reshape_like(bottom[0])

    def _sum(self, values: Array) -> Array:
        total: Array = values.sum((1, 2) if self.across_spatial else 1, keepdims=True)
        return total

    def _unit_and_norm(self, bottom: Blob) -> tuple[Array, Array]:
        x = bottom.read().reshape(self._layout)
        norm = np.sqrt(self._sum(x * x) + self.eps)
        return x / norm, norm

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        unit, _ = self._unit_and_norm(bottom[0])
        scale = self.blobs[0].read().reshape(-1, 1)
        np.multiply(unit, scale, out=top[0].overwrite().reshape(self._layout))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        unit, norm = self._unit_and_norm(bottom[0])
        dy, scale = top[0].read_diff().reshape(self._layout), self.blobs[0]
        if self.learns(0):
            scale.modify_diff()[...] += (dy * unit).sum((0, 2) if scale.shape else None)
        if propagate_down[0]:
            scaled = dy * scale.read().reshape(-1, 1)
            dx = bottom[0].overwrite_diff().reshape(self._layout)
            np.divide(scaled - unit * self._sum(scaled * unit), norm, out=dx)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return None if axis and self.across_spatial else POINT


@register("Axpy")
class AxpyLayer(Layer):
    """y = a[n, c] * x + b, for bottoms a (N, C) or (N, C, 1, 1), x and b. From SENet."""

    num_bottoms, num_tops = 3, 1
    backward_reads_top = False
    is_pure = True
    kernels = (channel_gate.AXPY,)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        a, x, b = (blob.shape for blob in bottom)
        image_shape(bottom[1], "the second bottom")
        if a[:2] != x[:2] or math.prod(a[2:]) != 1 or b != x:
            raise ShapeError(
                f"with a second bottom of shape {x}, the first must have shape {(*x[:2], 1, 1)} "
                f"and the third {x}, but they have {a} and {b}"
            )
        top[0].reshape(x)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        y = np.multiply(_per_map(bottom[0].read()), bottom[1].read(), out=top[0].overwrite())
        y += bottom[2].read()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = top[0].read_diff()
        if propagate_down[0]:
            da = _per_map(bottom[0].overwrite_diff())
            np.sum(dy * bottom[1].read(), axis=(2, 3), keepdims=True, out=da)
        if propagate_down[1]:
            np.multiply(dy, _per_map(bottom[0].read()), out=bottom[1].overwrite_diff())
        if propagate_down[2]:
            bottom[2].overwrite_diff()[...] = dy

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT if axis == 0 else None


def _per_map(a: Array) -> Array:
    return a.reshape(*a.shape[:2], 1, 1)
