"""Dropout."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite._kernels.dropout import keep_mask
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Phase
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.gpu import elementwise as gpu
from caffelite.layer_types._sharing import SharingLayer
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.simd import dropout as simd


@register("Dropout")
class DropoutLayer(SharingLayer):
    """In TRAIN, y = 0 with probability r = `dropout_ratio`, else x / (1 - r). In TEST, y = x.

    Any shape. With `scale_train: false`, TRAIN does not divide and TEST multiplies by 1 - r.
    With `sample_weights_test`, TEST does what TRAIN does.
    """

    runs_in_place = True
    reads_settings = ("dropout_param.scale_train", "dropout_param.sample_weights_test")
    kernels = (gpu.DROPOUT, simd.KERNEL)

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        settings, ratio = param.dropout_param, param.dropout_param.dropout_ratio
        sampling = self.phase == Phase.TRAIN or settings.sample_weights_test
        if not 0 <= ratio <= 1 or (sampling and ratio == 1):
            raise DefinitionError(f"dropout_ratio must be at least 0 and below 1, not {ratio:g}")
        if sampling:
            self.scale = 1 / (1 - ratio) if settings.scale_train else 1.0
        else:
            self.scale = 1.0 if settings.scale_train else 1 - ratio
        self.ratio = ratio if sampling else 0.0  # Of the elements that this phase drops.
        self.key = 0  # Of the last forward. Backward makes the mask again from it.
        self.is_pure = not self.ratio
        self.shares_bottom_data = not self.ratio and self.scale == 1

    def draw_key(self) -> int:
        if self.ratio:
            self.key = self.random_stream.next_key()
        return self.key

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self.draw_key()
        self._apply_mask(bottom[0].read(), top[0].overwrite())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            self._apply_mask(top[0].read_diff(), bottom[0].overwrite_diff())

    def _apply_mask(self, source: Array, target: Array) -> None:
        np.multiply(source, self.scale, out=target)
        if self.ratio:
            kept = np.empty(target.size, bool)
            keep_mask(self.key, self.ratio, kept)
            target *= kept.reshape(target.shape)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT
