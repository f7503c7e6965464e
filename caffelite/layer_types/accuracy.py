"""Accuracy."""

from __future__ import annotations

import numpy as np

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.gpu import losses as gpu
from caffelite.layer_types._axes import around
from caffelite.layer_types._indices import ClassLabels


@register("Accuracy")
class AccuracyLayer(Layer):
    """The fraction of labels that are among the `top_k` highest scores along `axis`.

    The second bottom has one label per position of the scores' other axes; those equal to
    `ignore_label` do not count. The top is a scalar. An optional second top, (classes), has the
    fraction for each class. A fraction of no labels is 0. Of equal scores, the one with the higher
    index ranks first. There is no gradient.
    """

    num_bottoms = 2
    num_tops = (1, 2)
    is_metric = True
    backward_reads_top = False
    kernels = (gpu.ACCURACY,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.accuracy_param
        self.top_k = settings.top_k
        ignored = settings.ignore_label if settings.HasField("ignore_label") else None
        self.labels = ClassLabels(self, ignored)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].axis(self.param.accuracy_param.axis)
        self.labels.match(bottom[0].shape, self.axis, bottom[1])
        if not 1 <= self.top_k <= self.labels.classes:
            raise DefinitionError(
                f"top_k must be from 1 to the {self.labels.classes} classes, not {self.top_k}"
            )
        top[0].reshape(())
        for blob in top[1:]:
            blob.reshape(self.labels.classes)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        classes, counted = self.labels.per_position(bottom[1])
        right = counted & (_ranks(around(bottom[0].read(), self.axis), classes) < self.top_k)
        top[0].overwrite()[...] = right.sum() / max(counted.sum(), 1)
        for blob in top[1:]:
            hits, seen = (np.bincount(classes[m], minlength=blob.count) for m in (right, counted))
            blob.overwrite()[...] = hits / np.maximum(seen, 1)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False


def _ranks(scores: Array, classes: Array) -> Array:
    """How many classes come before the label. A NaN on either side counts against it."""
    own = np.take_along_axis(scores, classes, axis=1)
    later = np.arange(scores.shape[1])[:, None] > classes
    behind = np.where(later, scores < own, scores <= own)
    ranks: Array = scores.shape[1] - behind.sum(axis=1, keepdims=True)
    return ranks
