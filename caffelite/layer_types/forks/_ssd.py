"""The bottoms that SSD's layers share: priors, values per prior, and the true boxes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.storage import Array, Shape
from caffelite.errors import DataError, ShapeError
from caffelite.limits import MAX_BLOB_COUNT

TRUTH_COLUMNS = "image, label, instance, x1, y1, x2, y2, difficult"


def count_priors(shape: Shape, *, needs_variances: bool = True) -> int:
    rows = (2,) if needs_variances else (1, 2)
    if len(shape) < 3 or shape[0] < 1 or shape[1] not in rows or math.prod(shape[2:]) % 4:
        raise ShapeError(f"the priors must have shape (1, 2, 4 * their number), not {shape}")
    return math.prod(shape[2:]) // 4


def require_per_prior(count: int, bottoms: Iterable[tuple[str, Blob, int]]) -> None:
    """Each bottom comes with its role, and with how many values it has for one prior."""
    num = None
    for role, blob, each in bottoms:
        if not blob.shape or math.prod(blob.shape[1:]) != count * each:
            raise ShapeError(
                f"{count} priors need {count} x {each} {role} per image, not shape "
                f"{blob.shape}. Check num_classes, share_location and the PriorBox layers."
            )
        if blob.shape[0] != (num := blob.shape[0] if num is None else num):
            raise ShapeError(f"has offsets for {num} images, but {role} for {blob.shape[0]}")


def require_rows(blob: Blob, role: str, columns: str) -> None:
    width = columns.count(",") + 1
    if blob.shape[-1:] != (width,):
        raise ShapeError(
            f"the {role} must have shape (1, 1, their number, {width}), with rows ({columns}), "
            f"not {blob.shape}"
        )


def refuse_rows(role: str, rows: Array, wrong: Array, fault: str) -> None:
    if wrong.any():
        shown = ", ".join(f"{value:g}" for value in rows[wrong.argmax()])
        raise DataError(f"the {role} ({shown}) {fault}")


def is_index(values: Array, limit: int) -> Array:
    return np.asarray((values >= 0) & (values < limit) & (values == np.floor(values)))


class Truths(NamedTuple):
    """A batch's true boxes."""

    images: Array
    labels: Array
    boxes: Array
    difficult: Array

    @classmethod
    def read(
        cls,
        blob: Blob,
        *,
        background: int,
        images: int = MAX_BLOB_COUNT,
        classes: int = MAX_BLOB_COUNT,
    ) -> Truths:
        """From rows of TRUTH_COLUMNS, without those of image -1."""
        rows = blob.read().reshape(-1, 8).astype(np.float64)
        rows = rows[rows[:, 0] != -1]
        image, label, corners = rows[:, 0], rows[:, 1], rows[:, 3:7]
        in_order = (corners[:, 2:] >= corners[:, :2]).all(1) & np.isfinite(corners).all(1)
        for wrong, fault in (
            (~is_index(image, images), f"names no image from 0 to {images - 1}"),
            (~is_index(label, classes), f"has a label outside 0 to num_classes - 1, {classes - 1}"),
            (label == background, "has the background's label; give the objects other labels"),
            (~in_order, f"is turned inside out, or not finite. A row is ({TRUTH_COLUMNS})."),
        ):
            refuse_rows("true box", rows, wrong, fault)
        return cls(image.astype(np.intp), label.astype(np.intp), corners, rows[:, 7] != 0)

    def select(self, which: Array) -> Truths:
        return Truths(*(column[which] for column in self))
