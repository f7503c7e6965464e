"""Losses on class labels. SoftmaxWithLoss is in `softmax_losses`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types._axes import extent
from caffelite.layer_types._indices import ClassLabels
from caffelite.layer_types._loss import LossLayer, batch_size, loss_weight
from caffelite.layer_types.softmax_losses import SoftmaxLossBase
from caffelite.proto.arrays import read_blob_file
from caffelite.proto.caffe_pb2 import HingeLossParameter

_SMALLEST_PROBABILITY = 1e-20


class ItemLossLayer(LossLayer):
    """The mean over N items, each with one label, of a sum over all the item's values."""

    def terms(self, x: Array, is_label: Array) -> Array:
        raise NotImplementedError

    def gradients(self, x: Array, is_label: Array) -> Array:
        raise NotImplementedError

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.labels = ClassLabels(self, None)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.labels.match(extent(bottom[0].shape, 0)[1:], 1, bottom[1])
        top[0].reshape(())

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        total = self.terms(*self._read(bottom)).sum(dtype=np.float64)
        top[0].overwrite()[...] = total / batch_size(bottom[0])

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dx = self.gradients(*self._read(bottom)) * (loss_weight(top) / batch_size(bottom[0]))
            bottom[0].overwrite_diff().reshape(dx.shape)[...] = dx

    def _read(self, bottom: Blobs) -> tuple[Array, Array]:
        classes, _ = self.labels.read(bottom[1], self.labels.classes)
        is_label = np.arange(self.labels.classes) == classes[:, None]
        return bottom[0].read().reshape(is_label.shape), is_label


@register("HingeLoss")
class HingeLossLayer(ItemLossLayer):
    """loss = sum of max(0, 1 - t * x)^p / N, for scores x of shape (N, classes) and N labels.

    t is 1 for the label's class and -1 for all others; p is 1 or 2, for `norm` L1 or L2.
    """

    @property
    def _squared(self) -> bool:
        return self.param.hinge_loss_param.norm == HingeLossParameter.L2

    def terms(self, x: Array, is_label: Array) -> Array:
        shortfall = _shortfall(x, is_label)
        return shortfall * shortfall if self._squared else shortfall

    def gradients(self, x: Array, is_label: Array) -> Array:
        shortfall = _shortfall(x, is_label)
        slope = 2 * shortfall if self._squared else np.sign(shortfall)
        return np.where(is_label, -slope, slope)


def _shortfall(x: Array, is_label: Array) -> Array:
    shortfall: Array = np.maximum(1 - np.where(is_label, x, -x), 0)
    return shortfall


@register("MultinomialLogisticLoss")
class MultinomialLogisticLossLayer(ItemLossLayer):
    """loss = -sum of log p[label] / N, for probabilities p of shape (N, classes) and N labels.

    A probability below 1e-20 counts as that. SoftmaxWithLoss, which takes scores, is more stable.
    """

    def terms(self, x: Array, is_label: Array) -> Array:
        return -np.log(np.maximum(x[is_label], _SMALLEST_PROBABILITY))

    def gradients(self, x: Array, is_label: Array) -> Array:
        return np.where(is_label, -1 / np.maximum(x, _SMALLEST_PROBABILITY), 0)


@register("InfogainLoss")
class InfogainLossLayer(SoftmaxLossBase):
    """loss = -sum of H[label, k] * log p[k] / Z, where p = softmax(scores) along `axis`.

    The matrix H, of classes x classes values, is the third bottom or the blob in the file `source`.
    The labels, Z and the optional second top are as in SoftmaxWithLoss, whose H is the identity.
    """

    num_bottoms = (2, 3)
    reads_settings = ("loss_param", "loss_param.pre_fixed_normalizer")

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        source = self.param.infogain_loss_param.source
        if len(bottom) == 2 and not source:
            raise DefinitionError("needs its matrix as a third bottom, or as the file `source`")
        if len(bottom) == 2:
            self._from_file: Array = read_blob_file(source, "infogain matrix").astype(self.dtype)

    def class_axis(self) -> int:
        return self.param.infogain_loss_param.axis

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        super().shape_tops(bottom, top)
        matrix, classes = self._matrix(bottom), self.labels.classes
        if matrix.size != classes**2:
            raise ShapeError(
                f"{classes} classes need a {classes} x {classes} matrix, not shape {matrix.shape}"
            )

    def position_losses(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        terms = self._rows(classes, bottom) * np.log(np.maximum(p, _SMALLEST_PROBABILITY))
        losses: Array = -terms.sum(axis=1, keepdims=True)
        return losses

    def score_gradients(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        rows = self._rows(classes, bottom)
        gradients: Array = p * rows.sum(axis=1, keepdims=True) - rows
        return gradients

    def _matrix(self, bottom: Blobs) -> Array:
        return bottom[2].read() if len(bottom) == 3 else self._from_file

    def _rows(self, classes: Array, bottom: Blobs) -> Array:
        """H[label] at each position, laid out like p."""
        matrix = self._matrix(bottom).reshape(self.labels.classes, self.labels.classes)
        return matrix[classes[:, 0]].swapaxes(1, 2)
