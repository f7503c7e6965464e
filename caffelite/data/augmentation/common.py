"""What the kinds of augmentation share. A picture is (height, width, channels), uint8 and BGR."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffelite._kernels import photo
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError

Taps = tuple[Array, Array]  # For each result along an axis, the indices that it reads, and weights.
LARGE = 1e6  # No setting that makes sense comes near it.


def require_rising(low: float, high: float, block: Any, *names: str) -> None:
    """low <= each of the named fields, in their order, <= high."""
    values = [getattr(block, name) for name in names]
    if not (np.diff([low, *values, high]) >= 0).all():
        found = " and ".join(
            f"{name} is {value:g}" for name, value in zip(names, values, strict=True)
        )
        raise DefinitionError(f"{found}, but it takes {low:g} <= {' <= '.join(names)} <= {high:g}")


def to_bytes(values: Any) -> Array:
    return np.asarray(np.rint(values).clip(0, 255), np.uint8)


def colour_of(values: Sequence[float], channels: int, name: str) -> Array:
    """A pixel from a setting with a value for each channel, one for all, or none for black."""
    if len(values) not in (0, 1, channels):
        raise ShapeError(f"{name} is given for {len(values)} channels, but there are {channels}")
    return to_bytes(np.resize(np.nan_to_num(list(values) or [0.0]), channels))


def blend(image: Array, down: Taps, across: Taps) -> Array:
    rows, columns = (np.ascontiguousarray(taps[0], np.int32) for taps in (down, across))
    weights = [np.ascontiguousarray(taps[1], np.float32) for taps in (down, across)]
    return photo.blend(np.ascontiguousarray(image), rows, weights[0], columns, weights[1])
