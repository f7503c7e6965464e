"""Losses on the logarithm of a class's probability."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernels
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.gpu import losses as gpu
from caffelite.layer_types._axes import around
from caffelite.layer_types._indices import ClassLabels
from caffelite.layer_types._loss import LossLayer, Normalization, loss_weight
from caffelite.layer_types.softmax import softmax, softmax_gradient
from caffelite.simd import softmax as simd

SMALLEST_PROBABILITY = float(np.finfo(np.float32).tiny)  # In float64 too, as in Caffe.


class SoftmaxLossBase(LossLayer):
    """A normalized sum over positions of a loss on softmax(scores), which a second top shows."""

    num_tops = (1, 2)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.labels = ClassLabels(self, self.ignore_label)
        self.normalization = Normalization.from_param(self.param.loss_param)
        self.probabilities = Blob(dtype=self.dtype)

    def class_axis(self) -> int:
        raise NotImplementedError

    def position_losses(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        """Of the shape of `classes`, (outer, 1, inner); p is (outer, classes, inner)."""
        raise NotImplementedError

    def score_gradients(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        """Those of `position_losses`, in a new array of the shape of p."""
        raise NotImplementedError

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].axis(self.class_axis())
        self.labels.match(bottom[0].shape, self.axis, bottom[1])
        top[0].reshape(())
        for blob in (self.probabilities, *top[1:]):
            blob.reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        classes, counted = self.labels.per_position(bottom[1])
        p = around(self.probabilities.overwrite(), self.axis)
        softmax(around(bottom[0].read(), self.axis), p)
        total = self.position_losses(p, classes, bottom).sum(dtype=np.float64, where=counted)
        top[0].overwrite()[...] = total / self._divisor(counted)
        for blob in top[1:]:
            blob.overwrite()[...] = self.probabilities.read()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not propagate_down[0]:
            return
        classes, counted = self.labels.per_position(bottom[1])
        p = around(self.probabilities.read(), self.axis)
        dx = np.where(counted, self.score_gradients(p, classes, bottom), 0)
        dx *= loss_weight(top) / self._divisor(counted)
        for blob in top[1:]:
            dx += softmax_gradient(p, around(blob.read_diff(), self.axis))
        around(bottom[0].overwrite_diff(), self.axis)[...] = dx

    def _divisor(self, counted: Array) -> float:
        return self.normalization.divisor(len(counted), counted.size, int(counted.sum()))


@register("SoftmaxWithLoss")
class SoftmaxWithLossLayer(SoftmaxLossBase):
    """loss = -sum of log p[label] / Z, where p = softmax(scores) along `softmax_param.axis`.

    The second bottom has one label per position of the scores' other axes. An optional second top
    holds p. Positions with the `ignore_label` add nothing. Z depends on `normalization`: the
    positions not ignored (VALID, the default), all positions (FULL), the size of the axes before
    the classes (BATCH_SIZE) or 1 (NONE). With `weight_by_label_freqs`, each term is multiplied by
    its label's entry in `class_weighting`.
    """

    reads_settings = (
        "softmax_param",
        "loss_param",
        "loss_param.pre_fixed_normalizer",
        "loss_param.weight_by_label_freqs",
        "loss_param.class_weighting",
    )
    refuses_settings: ClassVar = {
        "softmaxloss_param": "",  # DeepLab's.
        "softmaxloss_param.ignore_label": "Write loss_param { ignore_label: ... } instead.",
        "softmaxloss_param.weight_source": "Give weight_by_label_freqs and class_weighting in "
        "loss_param instead.",
    }
    kernels: ClassVar[Kernels] = (gpu.LABELLED, simd.LOSS)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        settings = self.param.loss_param
        self.class_weights: Array | None = None
        if settings.weight_by_label_freqs:
            self.class_weights = np.array(settings.class_weighting, self.dtype)

    def class_axis(self) -> int:
        return self.param.softmax_param.axis

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        super().shape_tops(bottom, top)
        if self.class_weights is not None and len(self.class_weights) != self.labels.classes:
            raise DefinitionError(
                f"class_weighting has {len(self.class_weights)} entries for "
                f"{self.labels.classes} classes"
            )

    def position_losses(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        chosen = np.take_along_axis(p, classes, axis=1)
        return self._weighted(-np.log(np.maximum(chosen, SMALLEST_PROBABILITY)), classes)

    def score_gradients(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        is_label = np.arange(self.labels.classes)[:, None] == classes
        return self._weighted(p - is_label, classes)

    def _weighted(self, terms: Array, classes: Array) -> Array:
        if self.class_weights is not None:
            terms *= self.class_weights[classes]
        return terms

    def gpu_loss(self, bottom: Blobs) -> gpu.SoftmaxLoss:
        labels, ignored = self.labels, self.ignore_label
        divisor = self.normalization.fixed_divisor(
            labels.outer, labels.outer * labels.inner, ignores=ignored is not None
        )
        complaints = labels.complaints(labels.classes)
        return gpu.SoftmaxLoss(
            ignored, divisor, complaints, self.axis, self.probabilities, self.class_weights
        )
