"""Fast R-CNN's loss for box offsets."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.layer_types._loss import LossLayer, batch_size, loss_weight, require_paired
from caffelite.layer_types.forks._common import require_positive, zero_diffs


def smooth_l1(d: Array, sharpness: float = 1.0) -> Array:
    """A parabola where |d| < 1 / sharpness, continued by lines of slope 1."""
    size = np.abs(d)
    return np.where(size * sharpness < 1, sharpness * d * d / 2, size - 0.5 / sharpness)


@register("SmoothL1Loss")
class SmoothL1LossLayer(LossLayer):
    """sum(outside * f(inside * (a - b))) / N, for bottoms a, b, [inside, [outside]].

    f(d) = (sigma * d)^2 / 2 where |d| < 1 / sigma^2, otherwise |d| - 0.5 / sigma^2.
    The weights get no gradient. From Fast R-CNN.
    """

    num_bottoms = (2, 4)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        sigma = self.param.smooth_l1_loss_param.sigma
        require_positive(sigma=sigma)
        self._sharpness: float = sigma**2

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index < 2

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom[1:]:
            require_paired(bottom[0], blob)
        top[0].reshape(())

    def _terms(self, bottom: Blobs) -> tuple[Array, Array, Array]:
        """d, the inside weights, and the outside weights over N."""
        a, b, *weights = (blob.read().ravel() for blob in bottom)
        inside, outside = [*weights, *np.ones((2, 1), self.dtype)][:2]
        return inside * (a - b), inside, outside / batch_size(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        d, _, outside = self._terms(bottom)
        top[0].overwrite()[...] = np.sum(outside * smooth_l1(d, self._sharpness), dtype=np.float64)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        d, inside, outside = self._terms(bottom)
        gradient = loss_weight(top) * outside * inside * np.clip(self._sharpness * d, -1, 1)
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=False):
            if wanted:
                np.multiply(gradient.reshape(blob.shape), sign, out=blob.overwrite_diff())
        zero_diffs(bottom[2:], propagate_down[2:])
