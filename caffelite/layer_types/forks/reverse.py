"""Layers that turn axes around: Reverse and Flip."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.layer_types.forks._common import image_shape
from caffelite.simd import copies


@register("Reverse")
class ReverseLayer(Layer):
    """x with `axis`, by default 0, in the opposite order. From CTPN."""

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (copies.VIEW,)

    def reversed_axes(self, x: Blob) -> tuple[int, ...]:
        return (x.axis(self.param.reverse_param.axis),)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.axes = self.reversed_axes(bottom[0])
        top[0].reshape_like(bottom[0])

    def view(self, x: Array) -> Array:
        return np.flip(x, self.axes)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self.view(bottom[0].read())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].overwrite_diff()[...] = self.view(top[0].read_diff())


@register("Flip")
class FlipLayer(ReverseLayer):
    """Mirrors images: left to right unless `flip_width` is false, and upside down if `flip_height`.

    From NormFace.
    """

    def reversed_axes(self, x: Blob) -> tuple[int, ...]:
        image_shape(x)
        settings = self.param.flip_param
        return (2,) * settings.flip_height + (3,) * settings.flip_width
