"""Arrays on their way from a script to a net and back, in the forms that OpenCV gives them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from caffelite.core.blob import real_array
from caffelite.core.storage import Array

_NUMBERS = (int, float)


def as_array(values: Any, name: str) -> Array:
    """Real numbers, not copied if they are an array already."""
    return real_array(values.get() if type(values).__name__ == "UMat" else values, name)


def as_numbers(values: ArrayLike, name: str, dtype: type = np.float32) -> Array:
    """A new contiguous array."""
    return as_array(values, name).astype(dtype, order="C")


def as_tuple(values: Any, name: str) -> tuple[float, ...]:
    """One of OpenCV's scalars or sizes: a number, a few of them, or None for none."""
    if values is None:
        return ()
    listed = values if isinstance(values, tuple) else (values,)
    for value in listed:  # Through numpy, this would take longer than a small image does.
        if not isinstance(value, _NUMBERS):
            return tuple(as_numbers(values, name, np.float64).ravel().tolist())
    return listed


def as_mat(values: Array) -> Array:
    """A float32 copy with the two or more axes that OpenCV's arrays have."""
    copy = values.astype(np.float32, order="C")
    return copy if copy.ndim > 1 else copy.reshape(-1, 1)
