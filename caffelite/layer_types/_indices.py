"""Labels and indices, which blobs hold as floating-point numbers."""

from __future__ import annotations

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Layer, describe
from caffelite.core.storage import Array, Shape
from caffelite.errors import DataError, ShapeError, located
from caffelite.gpu.alarms import Complaints
from caffelite.layer_types._axes import extent
from caffelite.logs import logger


class IndexReader:
    """Turns a blob's values into indices that are safe to use."""

    def __init__(self, layer: Layer, noun: str, ignored: int | None = None, *more: int) -> None:
        self.ignored = ignored
        self._all_ignored = () if ignored is None else (ignored, *more)
        self._layer_name, self._noun, self._warned = describe(layer.param), noun, False

    def read(self, blob: Blob, limit: int) -> tuple[Array, Array]:
        """Flat indices below `limit`, and which of them count. Ignored ones become 0."""
        values = blob.read().ravel()
        whole = np.trunc(values)
        for fraction in values[abs(values) > abs(whole)][:1]:
            self._warn_of_fraction(fraction)
        counted = np.ones(whole.shape, bool)
        for ignored in self._all_ignored:
            counted &= whole != ignored
        wrong = counted & ~((whole >= 0) & (whole < limit))  # This way round, NaN is wrong too.
        if wrong.any():
            position = int(wrong.argmax())
            self._refuse(values[position], position, limit)
        return np.where(counted, whole, 0).astype(np.intp), counted

    def complaints(self, limit: int) -> Complaints:
        """What `read` does about bad values, for a kernel that finds them on the device."""
        return Complaints(
            refused=lambda value, position: self._refuse(value, position, limit),
            doubted=lambda value, position: self._warn_of_fraction(value),
        )

    def _refuse(self, value: float, position: int, limit: int) -> None:
        allowed = f"0 to {limit - 1}"
        if self._all_ignored:
            allowed += f", or the ignore_label {' or '.join(map(str, self._all_ignored))}"
        with located(layer=self._layer_name):  # From a GPU, the news comes after the pass.
            raise DataError(
                f"{self._noun} {value:.9g} at position {position} is out of range ({allowed})"
            )

    def _warn_of_fraction(self, value: float) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: %s %g is not a whole number; as in Caffe, its fraction is dropped. "
                "Has it been scaled or interpolated?",
                self._layer_name,
                self._noun,
                value,
            )


class ClassLabels(IndexReader):
    """One label for each position of a blob of scores, whose classes lie along one axis."""

    def __init__(self, layer: Layer, ignored: int | None = None, *more: int) -> None:
        super().__init__(layer, "label", ignored, *more)

    def match(self, scores: Shape, axis: int, labels: Blob) -> None:
        """Take the scores' shape, and check that the labels fit it."""
        self.outer, self.classes, self.inner = extent(scores, axis)
        if not self.classes:
            raise ShapeError(f"the scores {scores} have no classes on axis {axis}")
        if labels.count != self.outer * self.inner:
            raise ShapeError(
                f"scores of shape {scores}, with classes on axis {axis}, need "
                f"{self.outer * self.inner} labels, but the labels have shape {labels.shape}. "
                f"A label is a class number from 0 to {self.classes - 1}, not a one-hot vector."
            )

    def per_position(self, labels: Blob) -> tuple[Array, Array]:
        """Classes and whether they count, both of shape (outer, 1, inner)."""
        classes, counted = self.read(labels, self.classes)
        shape = self.outer, 1, self.inner
        return classes.reshape(shape), counted.reshape(shape)
