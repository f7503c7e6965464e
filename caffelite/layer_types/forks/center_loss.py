"""The loss that draws each class's features together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.fillers import make_param
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.layer_types._indices import IndexReader
from caffelite.layer_types._loss import LossLayer, loss_weight
from caffelite.layer_types.forks._common import require_positive


@register("CenterLoss")
class CenterLossLayer(LossLayer):
    """loss = sum(d^2) / (2 * N), where d = x - centers[label]. The default `loss_weight` is 0.

    The parameter (`num_output`, K) holds the centers; K counts the values from `axis` on. As in
    the fork, its diff is on purpose not a gradient, and ignores the loss weight: for each class it
    is -sum(d) / (1 + n) over the batch's n members. From caffe-face.
    """

    default_loss_weight = 0.0

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.center_loss_param
        require_positive(num_output=settings.num_output)
        features = math.prod(bottom[0].shape[bottom[0].axis(settings.axis) :])
        make_param(self, (settings.num_output, features), settings.center_filler)
        self.labels = IndexReader(self, "label")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape, axis = bottom[0].shape, bottom[0].axis(self.param.center_loss_param.axis)
        needed = bottom[1].count, self.blobs[0].shape[1]
        if (math.prod(shape[:axis]), math.prod(shape[axis:])) != needed:
            raise ShapeError(
                f"the features have shape {shape}, but there are {needed[0]} labels, and the "
                f"centers take {needed[1]} values from axis {axis} on"
            )
        top[0].reshape(())

    def _offsets(self, bottom: Blobs) -> tuple[Array, Array]:
        """d, and the labels."""
        centers = self.blobs[0].read()
        classes, _ = self.labels.read(bottom[1], len(centers))
        own = centers[classes]
        return bottom[0].read().reshape(own.shape) - own, classes

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        d, _ = self._offsets(bottom)
        top[0].overwrite()[...] = np.square(d).sum(dtype=np.float64) / (2 * max(len(d), 1))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        d, classes = self._offsets(bottom)
        if self.learns(0):
            members = np.bincount(classes)[classes, None].astype(self.dtype)
            np.subtract.at(self.blobs[0].modify_diff(), classes, d / (1 + members))
        if propagate_down[0]:
            factor = loss_weight(top) / max(len(d), 1)
            np.multiply(d.reshape(bottom[0].shape), factor, out=bottom[0].overwrite_diff())
