"""Mean and variance normalization."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._axes import extent, require_axes


@register("MVN")
class MVNLayer(Layer):
    """y = (x - mean) / (sqrt(variance) + eps), or x - mean with `normalize_variance: false`.

    The statistics are those of each channel of each item, or of each item if `across_channels`.
    The bottom has up to four axes; the top has four, padded with 1s.
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.mvn_param
        self.normalize_variance, self.eps = settings.normalize_variance, settings.eps
        if not self.eps >= 0:
            raise DefinitionError(f"eps must not be negative: {self.eps:g}")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 0, 4)
        top[0].reshape((*bottom[0].shape, 1, 1, 1, 1)[:4])
        rows, _, columns = extent(top[0].shape, 1 if self.param.mvn_param.across_channels else 2, 0)
        self._matrix = rows, columns

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        y = _centred(bottom[0].read().reshape(self._matrix))
        if self.normalize_variance:
            y /= np.sqrt(_row_means(y * y)) + self.eps
        top[0].overwrite().reshape(self._matrix)[...] = y

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not propagate_down[0]:
            return
        dx = _centred(top[0].read_diff().reshape(self._matrix))
        if self.normalize_variance:
            x = _centred(bottom[0].read().reshape(self._matrix))
            std = np.sqrt(_row_means(x * x))
            through_std = np.where(std > 0, _row_means(dx * x) / (std * (std + self.eps)), 0)
            dx = (dx - x * through_std) / (std + self.eps)
        bottom[0].overwrite_diff().reshape(self._matrix)[...] = dx

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT if axis == 0 else None


def _row_means(matrix: Array) -> Array:
    sums = matrix.sum(axis=1, keepdims=True, dtype=np.float64)
    return np.asarray(sums / matrix.shape[1], matrix.dtype)


def _centred(matrix: Array) -> Array:
    centred: Array = matrix - _row_means(matrix)
    return centred
