"""Checks and gradient rules that several fork layers share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types._axes import require_axes


def image_shape(blob: Blob, role: str = "the bottom") -> tuple[int, int, int, int]:
    """N, C, H and W of a blob that must have these four axes."""
    require_axes(blob, 4, 4, role)
    return blob.num, blob.channels, blob.height, blob.width


def channel_count(blob: Blob, params: Blobs = ()) -> int:
    """The length of axis 1, which must be that of any per-channel parameters."""
    require_axes(blob, 2)
    if params and params[0].count != blob.shape[1]:
        raise ShapeError(
            f"the bottom has {blob.shape[1]} channels, but the parameters have {params[0].count}"
        )
    return blob.shape[1]


def require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 < value < math.inf:
            raise DefinitionError(f"{name} must be a positive number, not {value:g}")


def require_between(low: float, high: float, **settings: float) -> None:
    for name, value in settings.items():
        if not low <= value <= high:
            bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise DefinitionError(f"{name} must be {bounds}, not {value:g}")


def zero_diffs(bottom: Blobs, propagate_down: Sequence[bool]) -> None:
    """For boxes, masks and weights. Nets that train through their producers do ask for these."""
    for blob, wanted in zip(bottom, propagate_down, strict=True):
        if wanted:
            blob.zero_diff()


class BoxLayer(Layer):
    """A layer that makes boxes, through which no gradient flows."""

    backward_reads_top = False
    like_opencv = False  # An image's rows go by score, and zero rows fill up to the most allowed.

    def size_tops(self, top: Blobs, count: int) -> None:
        """Shape the tops for this many boxes, if their number depends on the bottoms' values."""

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom, propagate_down)
