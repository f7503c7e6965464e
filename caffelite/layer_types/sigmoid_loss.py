"""The cross-entropy of independent yes-or-no predictions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs, describe
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.gpu import losses as gpu
from caffelite.gpu.alarms import Complaints
from caffelite.layer_types._loss import (
    LossLayer,
    Normalization,
    batch_size,
    loss_weight,
    require_paired,
)
from caffelite.layer_types.activations import sigmoid, softplus
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import LossParameter


@register("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLossLayer(LossLayer):
    """loss = -sum of (t * log p + (1 - t) * log(1 - p)) / Z, where p = sigmoid(x).

    The second bottom has a target t from 0 to 1 for each x. Those equal to `ignore_label` add
    nothing. Z depends on `normalization`: the first dimension (BATCH_SIZE, the default), the
    elements not ignored (VALID), all elements (FULL) or 1 (NONE).
    """

    reads_settings = ("loss_param", "loss_param.pre_fixed_normalizer")
    kernels = (gpu.LABELLED,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.loss_param
        self.normalization = Normalization.from_param(settings, LossParameter.BATCH_SIZE)
        self._warned = False

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_paired(bottom[0], bottom[1])
        top[0].reshape(())

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, targets, counted, divisor = self._read(bottom)
        for stray in targets[counted & ~((targets >= 0) & (targets <= 1))][:1]:
            self._warn_of_stray_target(stray)
        # Unlike softplus(x) - t * x, this form subtracts no large numbers from each other.
        terms = (1 - targets) * softplus(x) + targets * softplus(-x)
        top[0].overwrite()[...] = terms.sum(dtype=np.float64, where=counted) / divisor

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            x, targets, counted, divisor = self._read(bottom)
            dx = np.where(counted, sigmoid(x) - targets, 0) * (loss_weight(top) / divisor)
            bottom[0].overwrite_diff()[...] = dx.reshape(bottom[0].shape)

    def _read(self, bottom: Blobs) -> tuple[Array, Array, Array, float]:
        x, targets = bottom[0].read().ravel(), bottom[1].read().ravel()
        ignored = self.ignore_label
        counted = np.ones(x.size, bool) if ignored is None else np.trunc(targets) != ignored
        divisor = self.normalization.divisor(batch_size(bottom[0]), x.size, int(counted.sum()))
        return x, targets, counted, divisor

    def _warn_of_stray_target(self, target: float) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s: target %g is not from 0 to 1, so the loss has no minimum. "
                "Rescale the targets, or set ignore_label.",
                describe(self.param),
                target,
            )

    def gpu_loss(self, bottom: Blobs) -> gpu.SigmoidLoss:
        x, ignores = bottom[0], self.ignore_label is not None
        divisor = self.normalization.fixed_divisor(batch_size(x), x.count, ignores=ignores)
        complaints = Complaints(None, lambda target, position: self._warn_of_stray_target(target))
        return gpu.SigmoidLoss(self.ignore_label, divisor, complaints)
