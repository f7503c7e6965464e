"""Resizing as a weighted sum of neighbouring pixels, along one axis after the other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from caffelite.core.storage import Array


class Taps(NamedTuple):
    """Output i is the sum of weights[i, k] * x[indices[i, k]], for an axis of length `size`."""

    indices: Array
    weights: Array
    size: int

    @classmethod
    def nearest(cls, positions: Array, size: int) -> Taps:
        """The pixels at or before these positions."""
        indices = np.floor(positions).clip(0, size - 1).astype(np.intp)[:, None]
        return cls(indices, np.ones(indices.shape), size)

    @classmethod
    def linear(cls, positions: Array, size: int) -> Taps:
        """Positions outside the axis take its first or last pixel."""
        return cls.filtered(positions.clip(0, size - 1), size, tent, reach=1)

    @classmethod
    def aligned(cls, old: int, new: int) -> Taps:
        """Linear, with the first and last pixels of both axes on each other."""
        return cls.linear(np.arange(new) * (old - 1) / max(new - 1, 1), old)

    @classmethod
    def filtered(
        cls, positions: Array, size: int, kernel: Callable[[Array], Array], reach: float
    ) -> Taps:
        """Weighs the pixels nearer than `reach` by distance. Weights add up to 1, or are 0."""
        count = min(math.ceil(2 * reach), size)
        first = (np.floor(positions - reach) + 1).clip(0, size - count).astype(np.intp)
        indices = first[:, None] + np.arange(count)
        weights = kernel(abs(indices - positions[:, None]))
        totals = weights.sum(1, keepdims=True)
        return cls(indices, weights / np.where(totals == 0, math.inf, totals), size)

    def apply(self, x: Array, axis: int) -> Array:
        weights = self.weights.astype(x.dtype).reshape(*self.weights.shape, *[1] * (3 - axis))
        y: Array = x.take(self.indices[:, 0], axis) * weights[:, 0]
        for k in range(1, self.indices.shape[1]):
            y += x.take(self.indices[:, k], axis) * weights[:, k]
        return y

    def matrix(self) -> Array:
        """Of shape (outputs, size)."""
        matrix = np.zeros((len(self.indices), self.size))
        np.put_along_axis(matrix, self.indices, self.weights, axis=1)
        return matrix


def tent(distance: Array) -> Array:
    weights: Array = np.maximum(1 - distance, 0)
    return weights


def cubic(d: Array) -> Array:
    """Keys's kernel, with a = -0.5."""
    near, far = (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def resized(x: Array, taps: Sequence[Taps]) -> Array:
    """x is (N, C, H, W), and the taps are for its rows and its columns."""
    return taps[1].apply(taps[0].apply(x, 2), 3)


def resized_backward(dy: Array, taps: Sequence[Taps]) -> Array:
    rows, columns = (each.matrix().astype(dy.dtype) for each in taps)
    dx: Array = rows.T @ dy @ columns
    return dx
