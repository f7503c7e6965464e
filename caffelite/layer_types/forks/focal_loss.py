"""RetinaNet's loss, which gives little weight to what is classified well already."""

from __future__ import annotations

import math

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.layer_types.forks._common import require_between
from caffelite.layer_types.softmax_losses import SMALLEST_PROBABILITY, SoftmaxLossBase


@register("FocalLoss")
class FocalLossLayer(SoftmaxLossBase):
    """loss = -sum of `alpha` * (1 - p)^`gamma` * log p / Z, where p = softmax(scores)[label].

    The classes lie along `axis`. The bottoms, the optional second top and `loss_param` are as in
    SoftmaxWithLoss. From the ports of RetinaNet that use a softmax.
    """

    reads_settings = ("loss_param", "loss_param.pre_fixed_normalizer")

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        settings = self.param.focal_loss_param
        require_between(0, math.inf, alpha=settings.alpha, gamma=settings.gamma)
        self.alpha, self.gamma = settings.alpha, settings.gamma

    def class_axis(self) -> int:
        return self.param.focal_loss_param.axis

    def _factors(self, p: Array, classes: Array) -> tuple[Array, Array]:
        """The label's probability, and the weight of its logarithm."""
        own = np.take_along_axis(p, classes, axis=1).clip(SMALLEST_PROBABILITY, 1)
        return own, self.alpha * (1 - own) ** self.gamma

    def position_losses(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        own, weight = self._factors(p, classes)
        losses: Array = -weight * np.log(own)
        return losses

    def score_gradients(self, p: Array, classes: Array, bottom: Blobs) -> Array:
        own, weight = self._factors(p, classes)
        # Written so that (1 - p)^(gamma - 1) is never needed; the ratio tends to -1 as p nears 1.
        ratio = np.where(own < 1, own * np.log(own) / (1 - own), -1)
        is_label = np.arange(self.labels.classes)[:, None] == classes
        gradients: Array = weight * (1 - self.gamma * ratio) * (p - is_label)
        return gradients
