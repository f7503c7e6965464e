"""Views of an array as (outer, middle, inner), which reduce any axis to the middle one."""

from __future__ import annotations

import math

from caffelite.core.blob import Blob
from caffelite.core.storage import Array, Shape
from caffelite.errors import ShapeError


def extent(shape: Shape, axis: int, num_axes: int = 1) -> tuple[int, int, int]:
    """The number of positions before, within and after these axes."""
    end = axis + num_axes
    return math.prod(shape[:axis]), math.prod(shape[axis:end]), math.prod(shape[end:])


def around(array: Array, axis: int, num_axes: int = 1) -> Array:
    """A three-axis view of a contiguous array, with these axes merged in the middle."""
    return array.reshape(extent(array.shape, axis, num_axes))


def along(axis: int, start: int, stop: int) -> tuple[slice, ...]:
    """The index of a range on one axis."""
    return (slice(None),) * axis + (slice(start, stop),)


def require_axes(blob: Blob, least: int, most: int | None = None, name: str = "the bottom") -> None:
    """Refuse a blob with too few or too many axes."""
    if len(blob.shape) < least or (most is not None and len(blob.shape) > most):
        wanted = f"at least {least}" if most is None else f"{least} to {most}"
        raise ShapeError(
            f"{name} has shape {blob.shape}, but needs {least if least == most else wanted} axes"
        )
