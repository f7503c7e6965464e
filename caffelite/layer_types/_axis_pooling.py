"""MAX and AVE pooling over any number of axes, one axis after the other."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.pooling_geometry import PoolingAxis
from caffelite.core.storage import Array


class AxisPooling:
    """Pools blobs of shape (N, C, ...). `chosen` is as in GeneralPooling."""

    def __init__(self, axes: Sequence[PoolingAxis], averages: bool, with_padding: bool) -> None:
        # From the last axis, so that of equal maxima the first in row-major order wins.
        self._axes = list(enumerate(axes, start=2))[::-1]
        self._averages, self._with_padding = averages, with_padding

    def forward(self, bottom: Blob, top: Blob, chosen: Blob) -> None:
        x = bottom.read()
        if self._averages:
            for index, axis in self._axes:
                pixels, weights = self._taps(axis, index, x)
                x = (x.take(pixels, index) * weights).sum(index + 1)
            top.overwrite()[...] = x
            return
        places = np.arange(math.prod(x.shape[2:]), dtype=np.int32).reshape(x.shape[2:])
        places = np.broadcast_to(places, x.shape)
        for index, axis in self._axes:
            x, places = _maxima(x, places, axis, index)
        top.overwrite()[...] = np.where(places < 0, 0, x)
        chosen.overwrite().view(np.int32)[...] = places

    def backward(self, top: Blob, chosen: Blob, bottom: Blob) -> None:
        dy, dx = top.read_diff(), bottom.overwrite_diff()
        if self._averages:
            for index, axis in self._axes:
                pixels, weights = self._taps(axis, index, dy)
                spread = np.zeros((*dy.shape[:index], axis.size, *dy.shape[index + 1 :]), dy.dtype)
                shares = np.expand_dims(dy, index + 1) * weights
                np.add.at(spread, (*[slice(None)] * index, pixels), shares)  # type: ignore[arg-type]
                dy = spread
            dx[...] = dy
            return
        places, plane = chosen.read().view(np.int32), math.prod(dx.shape[2:])
        firsts = np.arange(0, dx.size, plane).reshape(*dx.shape[:2], *[1] * len(self._axes))
        is_real = (places >= 0) & (places < plane)
        dx.ravel()[...] = np.bincount((firsts + places)[is_real], dy[is_real], dx.size)

    def _taps(self, axis: PoolingAxis, index: int, like: Array) -> tuple[Array, Array]:
        """Each window's pixels, and their weights shaped to multiply them."""
        pixels, is_inside = _pixels(axis)
        weights = is_inside / np.maximum(axis.lengths(self._with_padding), 1)[:, None]
        trailing = [1] * (like.ndim - 1 - index)
        return pixels, weights.astype(like.dtype).reshape(*weights.shape, *trailing)


def _pixels(axis: PoolingAxis) -> tuple[Array, Array]:
    """A row of indices for each window, filled up with its last pixel; and which are no filling."""
    pixels = axis.starts.clip(0)[:, None] + np.arange(min(axis.kernel, axis.size))
    stops = np.minimum(axis.starts + axis.kernel, axis.size)[:, None]
    return np.minimum(pixels, stops - 1), pixels < stops


def _maxima(x: Array, places: Array, axis: PoolingAxis, index: int) -> tuple[Array, Array]:
    pixels, is_inside = _pixels(axis)
    best = x.take(pixels, index).argmax(index + 1)
    along = (-1, *[1] * (x.ndim - 1 - index))
    sources = best + pixels[:, 0].reshape(along)
    x, places = (np.take_along_axis(values, sources, index) for values in (x, places))
    return x, np.where(is_inside[:, 0].reshape(along), places, -1)
