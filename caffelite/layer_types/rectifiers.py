"""ReLU and PReLU."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.epilogue import Activation, Stage
from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.gpu import rectifiers as gpu
from caffelite.layer_types._axes import around, require_axes
from caffelite.layer_types._elementwise import ElementwiseLayer
from caffelite.layer_types._kept_input import InputKeepingLayer
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import LayerParameter
from caffelite.simd import rectifiers as simd


@register("ReLU")
class ReLULayer(ElementwiseLayer):
    """y = max(x, 0) + negative_slope * min(x, 0). Any shape.

    The gradient at 0 is `negative_slope`.
    """

    ceiling = math.inf  # For subclasses: y is at most this.
    kernels = (gpu.RELU, simd.RELU, narrow.ACTIVATION)

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.slope = param.relu_param.negative_slope
        self.backward_reads_top = self.slope >= 0  # Then y is positive exactly where x is.

    def function(self, x: Array, /) -> Array:
        y: Array = np.maximum(x, 0)
        if self.slope:
            y = y + self.slope * np.minimum(x, 0)
        return y if self.ceiling == math.inf else np.minimum(y, self.ceiling)

    def derivative(self, value: Array, /) -> Array:
        slope = np.where(value > 0, 1.0, self.slope) if self.slope else value > 0
        if self.ceiling == math.inf:
            return slope
        y = value if self.backward_reads_top else self.function(value)
        return np.where(y < self.ceiling, slope, 0.0)

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        return None if self.needs_backward and not self.backward_reads_top else self.stage

    @property
    def stage(self) -> Activation:
        return Activation(self.slope, self.ceiling)


@register("PReLU")
class PReLULayer(InputKeepingLayer):
    """y = max(x, 0) + a[c] * min(x, 0), for x of shape (N, C, ...).

    The learned slopes a have shape (C), or () if `channel_shared`, and are 0.25 by default.
    """

    num_bottoms = 1
    kernels = (gpu.PRELU, simd.PRELU, narrow.ACTIVATION)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        require_axes(bottom[0], 2)
        settings = self.param.prelu_param
        shape = () if settings.channel_shared else bottom[0].shape[1:2]
        make_param(self, shape, settings.filler if settings.HasField("filler") else None, 0.25)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2)
        if self.blobs[0].shape not in ((), bottom[0].shape[1:2]):
            raise ShapeError(
                f"the bottom has shape {bottom[0].shape}, but there are slopes for "
                f"{self.blobs[0].count} channels"
            )
        super().shape_tops(bottom, top)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = around(self.read_and_keep(bottom, top), 1)
        y = np.maximum(x, 0) + self._slopes() * np.minimum(x, 0)
        around(top[0].overwrite(), 1)[...] = y

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        x, dy = around(self.input_blob(bottom, top).read(), 1), around(top[0].read_diff(), 1)
        if self.learns(0):
            axes = (0, 2) if self.blobs[0].shape else None
            self.blobs[0].modify_diff()[...] += np.sum(dy * np.minimum(x, 0), axes, np.float64)
        if propagate_down[0]:
            around(bottom[0].overwrite_diff(), 1)[...] = np.where(x > 0, dy, self._slopes() * dy)

    def _slopes(self) -> Array:
        return self.blobs[0].read().reshape(self.blobs[0].count, 1)

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        return None if self.needs_backward else self.stage

    @property
    def stage(self) -> Activation:
        return Activation(self.blobs[0])

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT
