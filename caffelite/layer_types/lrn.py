"""Local response normalization."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.footprint import Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.gpu import lrn as gpu
from caffelite.layer_types._axes import along, require_axes
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import LRNParameter
from caffelite.simd import lrn as simd


@register("LRN")
class LRNLayer(Layer):
    """y = x * (k + alpha / n * sum of x^2 over a window) ^ -beta, for x of shape (N, C, H, W).

    The window is centred on x and spans `local_size` channels (ACROSS_CHANNELS), or `local_size`
    rows and columns (WITHIN_CHANNEL, where k is always 1). n is its full size, at the edges too.
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (gpu.KERNEL, simd.KERNEL, narrow.LRN)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.lrn_param
        if settings.local_size % 2 == 0:
            raise DefinitionError(f"local_size must be odd, not {settings.local_size}")
        self.across_channels = settings.norm_region == LRNParameter.ACROSS_CHANNELS
        self.window_axes = (1,) if self.across_channels else (2, 3)
        self.radius, self.beta = settings.local_size // 2, settings.beta
        self.k = settings.k if self.across_channels else 1.0
        self.alpha_over_n: float = settings.alpha / settings.local_size ** len(self.window_axes)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 4, 4)
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].read()
        top[0].overwrite()[...] = x * self._base(x) ** -self.beta

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            x = bottom[0].read()
            base = self._base(x)
            direct = top[0].read_diff() * base**-self.beta
            through_base = 2 * self.alpha_over_n * self.beta * self._window_sums(direct * x / base)
            bottom[0].overwrite_diff()[...] = direct - x * through_base

    def _base(self, x: Array) -> Array:
        return self.k + self.alpha_over_n * self._window_sums(x * x)

    def _window_sums(self, values: Array) -> Array:
        """By shifts, since differences of a running sum would lose small terms after large ones."""
        for axis in self.window_axes:
            size, sums = values.shape[axis], values.copy()
            for shift in range(1, min(self.radius + 1, size)):
                early, late = along(axis, 0, size - shift), along(axis, shift, size)
                sums[early] += values[late]
                sums[late] += values[early]
            values = sums
        return values

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        radius = self.radius if axis in self.window_axes else 0
        return Footprint(extent=2 * radius + 1, pad=radius)
