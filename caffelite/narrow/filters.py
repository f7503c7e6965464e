"""A layer's weights, rounded to int8 or bfloat16 and packed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from caffelite._kernels.narrow import Filters, Transform, Variant
from caffelite.core.blob import Blob
from caffelite.core.step import WhenChanged
from caffelite.core.storage import Array, Shape
from caffelite.narrow.encoding import Encoding

_LARGEST_WEIGHT = 127
_FEW_INPUTS = 4
_PIECE = 1 << 16  # Weights that are rounded at a time, so that they stay in cache.


def merged_shape(shape: Shape, lanes: int) -> Shape:
    """Groups too small to fill a vector are joined, with zeros between them.

    Both shapes are (groups, outputs, height, width, inputs).
    """
    groups, outputs, height, width, inputs = shape
    if outputs == inputs == 1:
        return shape
    joined = max(n for n in range(1, max(1, lanes // outputs) + 1) if groups % n == 0)
    return groups // joined, outputs * joined, height, width, inputs * joined


class RoundedFilters:
    """With `packed`, a kernel's sum s for output o stands for scale[o] * s + shift[o].

    `arrange` views the blob's values as (groups, outputs, height, width, inputs). `refresh` must
    run before anything else is read.
    """

    def __init__(
        self,
        variant: Variant,
        weights: Blob,
        arrange: Callable[[Array], Array],
        shape: Shape,
        source: Encoding,
        *,
        dilated: bool,
    ) -> None:
        self.packed = Filters(variant, merged_shape(shape, variant.lanes), dilated=dilated)
        self.scale, self.shift = np.ones(shape[0] * shape[1]), np.zeros(shape[0] * shape[1])
        self.refresh = WhenChanged([weights], lambda: self._pack(arrange(weights.read())))
        self._source = source

    @np.errstate(all="ignore")
    def _pack(self, weights: Array) -> None:
        variant, (groups, outputs, *_, inputs) = self.packed.variant, self.packed.shape
        rows = _merged(weights, groups).reshape(groups * outputs, *self.packed.shape[2:])
        rounded = np.empty(rows.shape, np.int8 if variant.format == "B" else np.uint16)
        for piece in _pieces(rows):
            values = np.array(rows[piece], order="C").reshape(len(rounded[piece]), -1, inputs)
            if variant.format == "B":
                values = self._to_int8(values, piece)
            else:
                values = _to_bfloat16(variant, values)
            rounded[piece] = values.reshape(rounded[piece].shape)
        self.packed.pack(rounded)

    def _to_int8(self, weights: Array, piece: slice) -> Array:
        """Weights of shape (outputs, taps, inputs). They take in the steps of their inputs."""
        variant, source = self.packed.variant, self._source
        groups, outputs, *_ = self.packed.shape
        group = np.arange(groups * outputs)[piece] // outputs if groups > 1 else [0]
        step, zero, mean = (
            field.reshape(groups, -1)[group].astype(np.float32)
            for field in (source.step, source.zero, source.mean / source.step)
        )
        weights *= step[:, None]
        scale = _scales(weights.reshape(len(weights), -1), variant.pair_limit)
        weights /= scale[:, None, None]
        rounded = np.nan_to_num(np.rint(weights), copy=False, posinf=0, neginf=0)
        # Rounding errors times the inputs' means would add up to a bias, so that is taken off.
        bias = ((rounded - weights).sum(1) * mean).sum(1)
        offset = (rounded.sum(1) * (zero - variant.centre)).sum(1, np.float64)
        self.scale[piece], self.shift[piece] = scale, -scale * (offset + bias)
        return rounded


def _pieces(rows: Array) -> Iterator[slice]:
    count = max(1, _PIECE // rows[0].size)
    return (slice(first, first + count) for first in range(0, len(rows), count))


def _merged(weights: Array, groups: int) -> Array:
    joined = len(weights) // groups
    if joined == 1:
        return weights
    _, outputs, height, width, inputs = weights.shape
    blocks = np.zeros((groups, joined, outputs, height, width, joined, inputs), np.float32)
    for index in range(joined):
        blocks[:, index, ..., index, :] = weights[index::joined]
    return blocks


def _scales(rows: Array, pair_limit: int) -> Array:
    """The least that keep each row's weights, and the sums of its neighbours, within limits."""
    scale: Array = np.abs(rows).max(1) / _LARGEST_WEIGHT
    if pair_limit < 2 * _LARGEST_WEIGHT:
        pairs = np.abs(rows[:, 1:] + rows[:, :-1]).max(1, initial=0)
        scale = np.maximum(scale, pairs / (pair_limit - 1))  # Each of two may round up by a half.
    return np.maximum(scale, np.finfo(np.float32).tiny)


def _to_bfloat16(variant: Variant, weights: Array) -> Array:
    """Weights of shape (outputs, taps, inputs). Those of few inputs keep their sum over the taps.

    Such filters often find edges. If their sum is off, a flat area passes for one.
    """
    rounded = _nearest_bfloat16(variant, weights)
    if weights.shape[1] == 1 or weights.shape[2] > _FEW_INPUTS:
        return rounded
    values = (rounded.astype(np.uint32) << 16).view(np.float32)
    finest = np.abs(weights).argmin(1, keepdims=True)  # The smallest has the finest steps.
    missing = np.nan_to_num((weights - values).sum(1, keepdims=True), posinf=0, neginf=0)
    np.put_along_axis(values, finest, np.take_along_axis(values, finest, 1) + missing, 1)
    return _nearest_bfloat16(variant, values)


def _nearest_bfloat16(variant: Variant, values: Array) -> Array:
    width = math.gcd(values.size, 64)
    pixels = values.reshape(1, 1, -1, width)
    rounded = np.empty(pixels.shape, np.uint16)
    Transform(variant, pixels, rounded, np.array([[1] * width, [0] * width], np.float32))()
    return rounded.reshape(values.shape)
