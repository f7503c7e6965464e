"""PSPNet's bilinear resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import (
    image_shape,
    require_between,
    require_positive,
    zero_diffs,
)
from caffelite.simd import resample


@register("Interp")
class InterpLayer(Layer):
    """Bilinear resizing with aligned corners: row i is read at i * (H - 1) / (H_out - 1).

    The bottom is first cropped by -`pad_beg` and -`pad_end`. The new size is `height` x `width`;
    or (H - 1) // `shrink_factor` + 1, and then (H - 1) * `zoom_factor` + 1; or that of a second
    bottom. If just one factor is given, it beats `height` and `width`. From PSPNet and DeepLab.
    """

    num_bottoms, num_tops = (1, 2), 1
    backward_reads_top = False
    is_pure = True
    kernels = (resample.BILINEAR,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.interp_param
        factors = settings.HasField("shrink_factor") + settings.HasField("zoom_factor")
        has_size = settings.HasField("height") or settings.HasField("width")
        self._has_fixed_size = has_size and factors != 1
        if bool(factors or has_size) == (len(bottom) == 2):
            raise DefinitionError(
                "needs either a size in interp_param (height and width, zoom_factor or "
                "shrink_factor) or a second bottom to take the size from"
            )
        if self._has_fixed_size:
            require_positive(height=settings.height, width=settings.width)
        require_positive(shrink_factor=settings.shrink_factor, zoom_factor=settings.zoom_factor)
        crops = {"-pad_beg": -settings.pad_beg, "-pad_end": -settings.pad_end}
        require_between(0, math.inf, **crops)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.settings
        num, channels, *size = image_shape(bottom[0])
        self.cropped_size = [n + settings.pad_beg + settings.pad_end for n in size]
        if min(self.cropped_size) < 1:
            raise ShapeError(f"pad_beg and pad_end leave no pixels of shape {bottom[0].shape}")
        if len(bottom) == 2:
            size = list(image_shape(bottom[1], "the second bottom")[2:])
        elif self._has_fixed_size:
            size = [settings.height, settings.width]
        else:
            steps = [(n - 1) // settings.shrink_factor for n in self.cropped_size]
            size = [n * settings.zoom_factor + 1 for n in steps]
        top[0].reshape(num, channels, *size)

    def positions(self, top: Blobs) -> list[Array]:
        """Where the top's rows and columns lie in the bottom."""
        return [
            np.arange(new) * (old - 1) / max(new - 1, 1) - self.settings.pad_beg
            for old, new in zip(self.cropped_size, top[0].shape[2:], strict=True)
        ]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        rows, columns = self.positions(top)
        across = _interpolate(bottom[0].read(), columns)
        top[0].overwrite().swapaxes(2, 3)[...] = _interpolate(across.swapaxes(2, 3), rows)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom[1:], propagate_down[1:])
        if propagate_down[0]:
            rows, columns = self.positions(top)
            down = _spread(top[0].read_diff().transpose(2, 0, 1, 3), rows, bottom[0].height)
            across = _spread(down.transpose(3, 1, 2, 0), columns, bottom[0].width)
            bottom[0].overwrite_diff()[...] = across.transpose(1, 2, 3, 0)

    def reads_values_of(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT if axis == 0 else None


def _taps(positions: Array, dtype: np.dtype[np.floating]) -> tuple[Array, Array, Array]:
    """The indices on either side of each position, and the weight of the second."""
    low, high = np.floor(positions), np.ceil(positions)
    return low.astype(np.intp), high.astype(np.intp), (positions - low).astype(dtype)


def _interpolate(x: Array, positions: Array) -> Array:
    """Along the last axis."""
    low, high, weight = _taps(positions, x.dtype)
    y: Array = x[..., low] * (1 - weight) + x[..., high] * weight
    return y


def _spread(dy: Array, positions: Array, size: int) -> Array:
    """The gradient of interpolation along the first axis."""
    dx = np.zeros((size, *dy.shape[1:]), dy.dtype)
    for line, low, high, weight in zip(dy, *_taps(positions, dy.dtype), strict=True):
        dx[low] += line * (1 - weight)
        dx[high] += line * weight
    return dx
