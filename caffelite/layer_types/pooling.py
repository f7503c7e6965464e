"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core import pooling_geometry
from caffelite.core.blob import Blob
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer, Phase
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.registry import register
from caffelite.errors import ShapeError
from caffelite.gpu import pooling as gpu
from caffelite.layer_types._axes import require_axes
from caffelite.layer_types._axis_pooling import AxisPooling
from caffelite.layer_types._general_pooling import GeneralPooling
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import LayerParameter, PoolingParameter
from caffelite.simd import pooling as simd


@register("Pooling")
class PoolingLayer(Layer):
    """One value for each window of an (N, C, H, W) bottom.

    The top's height is ceil((H + 2 * pad - kernel) / stride) + 1, and its width likewise; floor
    with `round_mode: FLOOR` or `ceil_mode: false`. If there is any padding, a last window that
    starts past the image is dropped; if there is none, such a window gives 0.

    - MAX: the first maximum in row-major order. An optional second top holds its h * W + w.
    - AVE: the sum over the window's area. Padding counts as area, and overhang past it does not.
    - STOCHASTIC, for inputs that are not negative: in TRAIN one of them, drawn with probability
      x / sum(x); in TEST sum(x^2) / sum(x).

    MAX and AVE also take what forks have added. The bottom may have one or three axes after the
    channels, and `kernel_size`, `stride` and `pad` may be given once per axis. `global_pooling_h`
    and its kin pool one axis whole. `pad_t`, `pad_l`, `pad_b` and `pad_r` pad each side apart. With
    `ave_pool_padded_area: false` or `avg_include_pad: false`, padding is no area.
    """

    num_bottoms = 1
    backward_reads_top = False
    reads_settings = tuple(
        f"pooling_param.{name}"
        for name in (
            *("ceil_mode", "torch_pooling", "avg_include_pad", "ave_pool_padded_area"),
            *pooling_geometry.EXTENDED_FIELDS,
        )
    )
    kernels = (gpu.KERNEL, simd.KERNEL, narrow.POOLING)

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.method = param.pooling_param.pool
        self.averages = self.method == PoolingParameter.AVE
        self.is_stochastic = self.method == PoolingParameter.STOCHASTIC
        self.is_pure = not (self.is_stochastic and self.phase == Phase.TRAIN)
        self.num_tops = (1, 2) if self.method == PoolingParameter.MAX else 1
        self.argmax = Blob()  # As `chosen` in GeneralPooling.

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 3, 5)
        settings, size = self.param.pooling_param, bottom[0].shape[2:]
        self.counts_padding = pooling_geometry.counts_padding(settings)
        self.is_plain = pooling_geometry.is_plain(settings, size)
        self.has_kernels = self.is_plain and not self.is_stochastic
        self._general: GeneralPooling | AxisPooling
        if self.is_plain:
            self.geometry = PoolingGeometry.from_param(settings, size)
            self.axes = self.geometry.axes(size)
            self._general = GeneralPooling(self, self.method, self.geometry)
        elif self.is_stochastic:
            raise ShapeError(
                f"STOCHASTIC pooling takes Caffe's own settings and a bottom of 4 axes, "
                f"and this one has shape {bottom[0].shape}"
            )
        else:
            self.axes = pooling_geometry.extended_axes(settings, size)
            self._general = AxisPooling(self.axes, self.averages, self.counts_padding)
        for blob in (*top, self.argmax):
            blob.reshape(*bottom[0].shape[:2], *(axis.windows for axis in self.axes))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        # Indices that nothing will ask for should not outlive the pass.
        self._general.forward(bottom[0], top[0], self.wanted_argmax(top) or Blob(top[0].shape))
        for mask in top[1:]:
            mask.overwrite()[...] = self.argmax.read().view(np.int32)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            self._general.backward(top[0], self.argmax, bottom[0])

    def wanted_argmax(self, top: Blobs) -> Blob | None:
        """Where a kernel is to note the maxima, if anything will ask for them."""
        is_wanted = not self.averages and (self.needs_backward or len(top) > 1)
        return self.argmax if is_wanted else None

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        if axis < 2:
            return POINT
        # A mask counts positions from the corner of the whole image.
        if not self.is_plain or self.param.pooling_param.global_pooling or len(self.param.top) > 1:
            return None
        geometry, index = self.geometry, axis - 2
        return Footprint(geometry.stride[index], geometry.kernel[index], geometry.pad[index])
