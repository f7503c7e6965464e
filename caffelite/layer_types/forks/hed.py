"""The layers of the edge detectors HED and RCF, whose Crop the first FCN code shares."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register, register_variant
from caffelite.core.storage import Array
from caffelite.layer_types._loss import LossLayer, batch_size, loss_weight, require_paired
from caffelite.layer_types.activations import sigmoid, softplus
from caffelite.layer_types.crop import CropLayer


@register("AutoCrop")
class AutoCropLayer(CropLayer):
    """Crop to the second bottom's height and width, at the offset that lines the two up.

    The net works the offset out from the convolutions, poolings and crops between the bottoms and
    a blob that both come from. This is also the old type `CROP`, and in the fork `hed` any Crop
    without a `crop_param`. From RCF.
    """

    reads_settings = ("crop_param",)


@register_variant("SigmoidCrossEntropyLoss", "HED", lambda param: param.fork == "hed")
class BalancedSigmoidLossLayer(LossLayer):
    """The loss of the fork `hed`, in which edges and background weigh the same in each image.

    With f the share of 1s among an image's targets, the cross-entropy of a target 1 is weighted by
    1 - f, and that of a target 0 by f. Other targets add nothing. The sum is divided by N.
    """

    is_pure = True

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_paired(bottom[0], bottom[1])
        top[0].reshape(())

    def _read(self, bottom: Blobs) -> tuple[Array, Array, Array]:
        """The scores, and the weights that they have as edges and as background, per image."""
        num = max(batch_size(bottom[0]), 1)
        x, targets = (blob.read().reshape(num, blob.count // num) for blob in bottom)
        is_edge, is_background = targets == 1, targets == 0
        edges, others = (mask.sum(1, keepdims=True) for mask in (is_edge, is_background))
        total = np.maximum(edges + others, 1) * num
        return x, is_edge * (others / total), is_background * (edges / total)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, as_edge, as_background = self._read(bottom)
        top[0].overwrite()[...] = (as_edge * softplus(-x) + as_background * softplus(x)).sum()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            x, as_edge, as_background = self._read(bottom)
            dx = (as_background * sigmoid(x) - as_edge * sigmoid(-x)) * loss_weight(top)
            bottom[0].overwrite_diff()[...] = dx.reshape(bottom[0].shape)
