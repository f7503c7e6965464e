"""`resize_image`, with the results that pycaffe gets from scikit-image and SciPy.

They differ from those of the data layers, which follow OpenCV (see `caffelite.formats.images`).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from caffelite.errors import UsageError
from caffelite.formats.images import check_resize

_Taps = tuple[NDArray[np.intp], NDArray[np.float64]]
"""Source indices and their weights, each of shape (taps, new size)."""

_GAUSSIAN_REACH = 4  # In standard deviations.


def resize_image(
    im: ArrayLike, new_dims: Sequence[int], interp_order: int = 1
) -> NDArray[np.float32]:
    """Resize height x width (x channels) values of any range. Orders: 0 nearest, 1 linear, 3 cubic.

    Pictures, with one channel or three, are smoothed before they shrink. Stacks of other maps are
    not, and keep their corner values.
    """
    image = np.asarray(im, np.float32)
    height, width = (int(size) for size in new_dims[:2])
    check_resize(image, height, width)
    if interp_order not in (0, 1, 3):
        raise UsageError(f"interp_order must be 0 (nearest), 1 (linear) or 3, not {interp_order}")
    is_picture = image.ndim == 2 or image.shape[2] in (1, 3)
    result = image
    for new in (height, width):  # Each pass resizes the first axis, and then swaps the two.
        if new != len(result):
            result = _apply(result, _axis_taps(len(result), new, interp_order, is_picture))
        result = np.ascontiguousarray(result.swapaxes(0, 1))
    if is_picture:  # Cubic weights overshoot, and rounding may.
        return np.clip(result, np.fmin.reduce(image, None), np.fmax.reduce(image, None))
    return result.copy()


def _apply(image: NDArray[np.float32], taps: _Taps) -> NDArray[np.float32]:
    indices, weights = taps
    total = np.zeros((indices.shape[1], *image.shape[1:]), np.float32)
    for index, weight in zip(indices, weights.astype(np.float32), strict=True):
        total += image[index] * weight.reshape(-1, *[1] * (image.ndim - 1))
    return total


def _axis_taps(old: int, new: int, order: int, is_picture: bool) -> _Taps:
    if is_picture:
        positions = (np.arange(new) + 0.5) * old / new - 0.5
    else:
        positions = np.linspace(0, old - 1, new)
    first, weights = _interpolation(positions, order)
    if is_picture and order > 0 and new < old:  # Never for nearest, which must keep labels whole.
        blur = _gaussian(sigma=(old / new - 1) / 2)
        first = first - len(blur) // 2
        weights = np.apply_along_axis(np.convolve, 0, weights, blur)
    return _mirrored(first + np.arange(len(weights))[:, None], old), weights


def _interpolation(positions: NDArray[Any], order: int) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """The first source index of each position, and the weights of the pixels from there on."""
    if order == 0:
        return np.floor(positions + 0.5).astype(np.intp), np.ones((1, len(positions)))
    before = np.floor(positions).astype(np.intp)
    t = positions - before
    if order == 1:
        return before, np.array([1 - t, t])
    catmull_rom = np.array([[0, -1, 2, -1], [2, 0, -5, 3], [0, 1, 4, -3], [0, 0, -1, 1]]) / 2
    return before - 1, catmull_rom @ t ** np.arange(4)[:, None]


def _gaussian(sigma: float) -> NDArray[np.float64]:
    radius = int(_GAUSSIAN_REACH * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.asarray(bell / bell.sum())


def _mirrored(indices: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """Fold indices back at the centres of the edge pixels: -1 is 1."""
    period = max(2 * (size - 1), 1)
    return np.asarray(np.minimum(indices % period, -indices % period))
