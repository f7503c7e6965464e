"""Losses on the distance between two blobs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import losses as gpu
from caffelite.layer_types._axes import extent
from caffelite.layer_types._indices import IndexReader
from caffelite.layer_types._loss import LossLayer, batch_size, loss_weight, require_paired
from caffelite.proto.caffe_pb2 import EuclideanLossParameter


class DistanceLossLayer(LossLayer):
    """loss = the sum over the N items of f(d^2) / (2 N), with d the distance from a to b."""

    def item_losses(self, squared: Array, bottom: Blobs) -> Array:
        """f, for a column of squared distances."""
        raise NotImplementedError

    def item_slopes(self, difference: Array, bottom: Blobs) -> Array | float:
        """The derivative of f by d^2, for rows of a - b."""
        raise NotImplementedError

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_paired(bottom[0], bottom[1])
        top[0].reshape(())

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        losses = self.item_losses(_squared_lengths(_difference(bottom)), bottom)
        top[0].overwrite()[...] = losses.sum(dtype=np.float64) / (2 * batch_size(bottom[0]))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        difference = _difference(bottom)
        factor = self.item_slopes(difference, bottom) * loss_weight(top) / batch_size(bottom[0])
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=False):
            if wanted:
                blob.overwrite_diff().reshape(difference.shape)[...] = sign * factor * difference

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index < 2


@register("EuclideanLoss")
class EuclideanLossLayer(DistanceLossLayer):
    """loss = sum of (a - b)^2 / (2 N), for two bottoms of N items with equally many values."""

    kernels = (gpu.EUCLIDEAN,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if self.param.euclidean_loss_param.type != EuclideanLossParameter.L2:
            raise DefinitionError("type L2sqrt comes from DeepLab's fork, and is not implemented")

    def item_losses(self, squared: Array, bottom: Blobs) -> Array:
        return squared

    def item_slopes(self, difference: Array, bottom: Blobs) -> float:
        return 1.0


@register("ContrastiveLoss")
class ContrastiveLossLayer(DistanceLossLayer):
    """loss = sum of (s * d^2 + (1 - s) * max(margin - d, 0)^2) / (2 N).

    d is the distance between an item of the first bottom (N, C) and that of the second. The third
    bottom has the N labels s: 1 for a similar pair, 0 for a dissimilar one. With `legacy_version`,
    a dissimilar pair adds max(margin - d^2, 0) instead.
    """

    num_bottoms = 3

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.contrastive_loss_param
        self.margin, self.legacy = settings.margin, settings.legacy_version
        self.labels = IndexReader(self, "label")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        super().shape_tops(bottom, top)
        if bottom[0].shape[:1] != (bottom[2].count,):
            raise ShapeError(
                f"pairs of shape {bottom[0].shape} need one label each, but the labels have "
                f"shape {bottom[2].shape}"
            )

    def item_losses(self, squared: Array, bottom: Blobs) -> Array:
        if self.legacy:
            apart = np.maximum(self.margin - squared, 0)
        else:
            apart = np.maximum(self.margin - np.sqrt(squared), 0) ** 2
        return np.where(self._similar(bottom), squared, apart)

    def item_slopes(self, difference: Array, bottom: Blobs) -> Array:
        squared = _squared_lengths(difference)
        if self.legacy:
            apart = np.where(squared < self.margin, -1.0, 0.0)
        else:
            distance = np.sqrt(squared)
            # Caffe's 1e-4 keeps the gradient of an identical pair finite.
            apart = -np.maximum(self.margin - distance, 0) / (distance + 1e-4)
        return np.where(self._similar(bottom), 1, apart)

    def _similar(self, bottom: Blobs) -> Array:
        return self.labels.read(bottom[2], 2)[0][:, None]


def _difference(bottom: Blobs) -> Array:
    matrix = extent(bottom[0].shape, 0)[1:]
    return bottom[0].read().reshape(matrix) - bottom[1].read().reshape(matrix)


def _squared_lengths(rows: Array) -> Array:
    squared: Array = np.square(rows).sum(axis=1, keepdims=True)
    return squared
