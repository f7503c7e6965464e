"""R-FCN's online hard example mining: two losses that show each region's share, and the choice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DataError, ShapeError
from caffelite.layer_types._axes import around, require_axes
from caffelite.layer_types._loss import LossLayer, Normalization, loss_weight, require_paired
from caffelite.layer_types.forks._common import BoxLayer, require_positive, zero_diffs
from caffelite.layer_types.forks.smooth_l1_loss import smooth_l1
from caffelite.layer_types.softmax_losses import SoftmaxWithLossLayer


@register("SoftmaxWithLossOHEM")
class SoftmaxWithLossOhemLayer(SoftmaxWithLossLayer):
    """SoftmaxWithLoss with an optional third top, which has the shape of the labels.

    That top is each position's own loss, not normalized, and 0 where the label is ignored. Only the
    first top's diff is used. From R-FCN.
    """

    num_tops = (1, 3)
    kernels = ()

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        super().shape_tops(bottom, top[:2])
        for blob in top[2:]:
            blob.reshape_like(bottom[1])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        super().forward_cpu(bottom, top[:2])
        for blob in top[2:]:
            classes, counted = self.labels.per_position(bottom[1])
            p = around(self.probabilities.read(), self.axis)
            each = np.where(counted, self.position_losses(p, classes, bottom), 0)
            blob.overwrite()[...] = each.reshape(blob.shape)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        super().backward_cpu(top[:1], propagate_down, bottom)


@register("SmoothL1LossOHEM")
class SmoothL1LossOhemLayer(LossLayer):
    """sum(f(weights * (a - b))) / Z, for bottoms a, b, [weights]. The default `loss_weight` is 0.

    f is that of SmoothL1Loss, with sigma 1. Z depends on `normalization`: N * H * W (VALID, the
    default, and FULL), N (BATCH_SIZE), 1 (NONE) or `pre_fixed_normalizer` (PRE_FIXED). An optional
    second top (N, 1, H, W) is f summed over the channels; its diff is not used. As in the fork, the
    diffs lack a factor of the weights, so they are true gradients only for weights of 0 and 1.
    From R-FCN.
    """

    num_bottoms, num_tops = (2, 3), (1, 2)
    default_loss_weight = 0.0
    reads_settings = ("loss_param", "loss_param.pre_fixed_normalizer")

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.normalization = Normalization.from_param(self.param.loss_param)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index < 2

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2, 4)
        for blob in bottom[1:]:
            require_paired(bottom[0], blob)
        num, _, height, width = (*bottom[0].shape, 1, 1)[:4]
        self._divisor = self.normalization.divisor(num, num * height * width, num * height * width)
        top[0].reshape(())
        for blob in top[1:]:
            blob.reshape(num, 1, height, width)

    def _differences(self, bottom: Blobs) -> Array:
        a, b, *weights = (blob.read().reshape(bottom[0].shape) for blob in bottom)
        return weights[0] * (a - b) if weights else a - b

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        each = smooth_l1(self._differences(bottom)).sum(1, np.float64)
        top[0].overwrite()[...] = each.sum() / self._divisor
        for blob in top[1:]:
            blob.overwrite()[...] = each.reshape(blob.shape)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        slope, factor = self._differences(bottom).clip(-1, 1), loss_weight(top) / self._divisor
        for blob, wanted, sign in zip(bottom, propagate_down, (1, -1), strict=False):
            if wanted:
                np.multiply(slope.reshape(blob.shape), sign * factor, out=blob.overwrite_diff())
        zero_diffs(bottom[2:], propagate_down[2:])


@register("BoxAnnotatorOHEM")
class BoxAnnotatorOhemLayer(BoxLayer):
    """Keeps the labels and box weights of each image's `roi_per_img` regions of highest loss.

    The bottoms are R regions (image, x1, y1, x2, y2), their losses, their labels, and their box
    weights (R, D). The tops are the labels (R, 1, 1, 1) and the weights (R, D, 1, 1), in which the
    other regions have `ignore_label` and zeros. Of equal losses, the earlier is kept. From R-FCN.
    """

    num_bottoms, num_tops = 4, 2

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        require_positive(roi_per_img=self.param.box_annotator_ohem_param.roi_per_img)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[3], 2, name="the box weights")
        count, depth = bottom[3].shape[:2]
        roles = {"regions": 5, "losses": 1, "labels": 1, "box weights": depth}
        for blob, (role, each) in zip(bottom, roles.items(), strict=True):
            if blob.shape[:1] != (count,) or blob.count != count * each:
                raise ShapeError(f"the {role} have shape {blob.shape}, but need {(count, each)}")
        top[0].reshape(count, 1, 1, 1)
        top[1].reshape(count, depth, 1, 1)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        settings, images = self.param.box_annotator_ohem_param, bottom[0].read().ravel()[::5]
        for region in np.flatnonzero(~(images >= 0))[:1]:
            raise DataError(f"region {region} is in image {images[region]:g}, which cannot be")
        kept = _ranks(np.trunc(images), bottom[1].read().ravel()) < settings.roi_per_img
        for source, target, other in zip(bottom[2:], top, (settings.ignore_label, 0), strict=True):
            values = source.read().reshape(target.shape)
            target.overwrite()[...] = np.where(kept[:, None, None, None], values, other)


def _ranks(images: Array, losses: Array) -> Array:
    """For each region, how many of its image come before it."""
    order = np.lexsort((-losses, images))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(images[order], images[order])
    return ranks
