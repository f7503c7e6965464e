"""Checks and gradient rules that several fork layers share."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.storage import Array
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


def require_numbers(**settings: float) -> None:
    for name, value in settings.items():
        if math.isnan(value):
            raise DefinitionError(f"{name} must be a number, not nan")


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


class DetectionLayer(BoxLayer):
    """A detector's last layer, whose top has rows (image, label, score, x1, y1, x2, y2)."""

    num_tops = 1
    shapes_depend_on_values = True

    def size_tops(self, top: Blobs, count: int) -> None:
        top[0].reshape(1, 1, count, 7)

    def write_rows(self, top: Blobs, found: Sequence[Array], most: int = 0) -> None:
        """`found` has each image's rows without their first column; `most` is OpenCV's length."""
        counts = [len(rows) for rows in found]
        if not (any(counts) or self.like_opencv):
            found, counts = [np.full((1, 6), -1)] * len(found), [1] * len(found)
        total = sum(counts)
        self.size_tops(top, max(total, most, 1) if self.like_opencv else total)
        y = top[0].overwrite()[0, 0]
        y[:total, 0] = np.repeat(np.arange(len(found)), counts)
        y[:total, 1:] = np.concatenate([np.empty((0, 6)), *found])
        y[total:] = 0
