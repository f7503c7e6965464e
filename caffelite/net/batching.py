"""Fits a script's arrays to blobs: one batch, or any number of rows cut into batches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from caffelite.core.blob import Blob, real_array
from caffelite.core.storage import Array, Shape
from caffelite.errors import DataError, ShapeError
from caffelite.logs import logger


def fit(name: str, values: ArrayLike, blob: Blob) -> Array:
    """The values in the blob's shape. They must have its batch size; other axes broadcast."""
    array = _as_numbers(name, values)
    if array.shape == blob.shape:
        return array
    try:
        if array.shape[:1] == blob.shape[:1] or array.size == blob.count == 1:
            return np.broadcast_to(array.squeeze() if array.size == 1 else array, blob.shape)
    except ValueError:
        pass
    raise ShapeError(
        f'the array for "{name}" has shape {array.shape}, but the blob has {blob.shape}. '
        + _remedy(name, array.shape, blob.shape)
    )


def _remedy(name: str, given: Shape, wanted: Shape) -> str:
    if given == wanted[1:]:
        return "It lacks the batch axis, which array[np.newaxis] adds."
    if len(wanted) == len(given) == 4 and given[1:] == (*wanted[2:], wanted[1]):
        return "Its channels come last; array.transpose(0, 3, 1, 2) moves them."
    return f'To change the blob, call net.blobs["{name}"].reshape{given} first.'


def _as_numbers(name: str, values: ArrayLike) -> Array:
    return real_array(values, f'the array for "{name}"', DataError)


def _warn_if_not_rows(name: str, given: Shape, wanted: Shape) -> None:
    """One image would pass for several rows: pycaffe repeats a row until it fills a blob's."""
    if 0 < len(given) < len(wanted) and math.prod(given[1:]) < math.prod(wanted[1:]):
        logger.warning(
            'The array for "%s" has shape %s, but the blob has %s, so it counts as %d row(s) that '
            "are too small. If it is one example, add the batch axis with array[np.newaxis].",
            *(name, given, wanted, given[0]),
        )


def copied(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array.copy() for name, array in arrays.items()}


class Batches:
    """Arrays with equally many rows, in batches of one size; zeros fill up the last."""

    def __init__(
        self, arrays: Mapping[str, ArrayLike], size: int, blobs: Mapping[str, Blob]
    ) -> None:
        self._arrays = {name: _as_numbers(name, values) for name, values in arrays.items()}
        for name in self._arrays.keys() & blobs.keys():
            _warn_if_not_rows(name, self._arrays[name].shape, tuple(blobs[name].shape))
        rows = {name: len(array) if array.ndim else 0 for name, array in self._arrays.items()}
        self._rows, self._size = max(rows.values()), size
        if len(set(rows.values())) != 1 or not self._rows or not size:
            raise ShapeError(f"cannot make batches of {size} from these numbers of rows: {rows}")

    def __iter__(self) -> Iterator[dict[str, Array]]:
        for start in range(0, self._rows, self._size):
            yield {name: self._batch(array, start) for name, array in self._arrays.items()}

    def _batch(self, array: Array, start: int) -> Array:
        rows = array[start : start + self._size]
        padding = [(0, self._size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return rows if len(rows) == self._size else np.pad(rows, padding)

    def join(self, results: list[dict[str, Array]]) -> dict[str, Array]:
        """One array per name, without the padding. A scalar, such as a loss, has one per batch."""
        joined = {}
        for name, first in results[0].items():
            whole = np.concatenate([np.atleast_1d(result[name]) for result in results])
            joined[name] = whole[: self._rows] if first.shape[:1] == (self._size,) else whole
        return joined
