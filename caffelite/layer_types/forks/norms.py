"""The length of each pixel's channels: NormFace's Normalize, and FlowNet's ChannelNorm."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register, register_variant
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._axes import around, require_axes
from caffelite.layer_types.forks._common import image_shape
from caffelite.proto.caffe_pb2 import LayerParameter


def _is_normface(param: LayerParameter) -> bool:
    is_marked = param.HasField("normalize_param") or len(param.top) > 1 or param.fork == "normface"
    return is_marked and not param.HasField("norm_param")


@register_variant("Normalize", "NormFace", _is_normface)
class UnitNormLayer(Layer):
    """y = x / n, with no learned scale. It has `normalize_param`, two tops or the fork `normface`.

    Over each pixel's channels, n is sqrt(sum(x^2) + 1e-6) for `normalize_type: "L2"`, and
    sum(|x|) + 1e-6 for "L1". The top always has four axes. An optional second top (N, 1, H, W)
    is n; its diff counts only with `bp_norm`.
    """

    num_bottoms, num_tops = 1, (1, 2)
    backward_reads_top = False
    is_pure = True
    reads_settings = ("normalize_param.normalize_type", "normalize_param.bp_norm")

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.normalize_param
        if settings.normalize_type not in ("L1", "L2"):
            raise DefinitionError(
                f'normalize_type is "L1" or "L2", not "{settings.normalize_type}"'
            )
        self.is_euclidean = settings.normalize_type == "L2"
        self.eps = settings.eps if settings.HasField("eps") else 1e-6

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2, 4)
        num, channels, height, width = (*bottom[0].shape, 1, 1)[:4]
        for blob, depth in zip(top, (channels, 1), strict=False):
            blob.reshape(num, depth, height, width)

    def _norm(self, x: Array) -> Array:
        total = (x * x if self.is_euclidean else abs(x)).sum(1, keepdims=True) + self.eps
        norm: Array = np.sqrt(total) if self.is_euclidean else total
        return norm

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = around(bottom[0].read(), 1)
        norm = self._norm(x)
        np.divide(x, norm, out=around(top[0].overwrite(), 1))
        for blob in top[1:]:
            around(blob.overwrite(), 1)[...] = norm

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not propagate_down[0]:
            return
        x, dy = around(bottom[0].read(), 1), around(top[0].read_diff(), 1)
        norm = self._norm(x)
        y = x / norm
        d_norm = -(dy * y).sum(1, keepdims=True) / norm
        if len(top) > 1 and self.param.normalize_param.bp_norm:
            d_norm += around(top[1].read_diff(), 1)
        slope = y if self.is_euclidean else np.sign(x)
        around(bottom[0].overwrite_diff(), 1)[...] = dy / norm + d_norm * slope


@register("ChannelNorm")
class ChannelNormLayer(Layer):
    """y = sqrt(sum(x^2)) over each pixel's channels, of shape (N, 1, H, W). From FlowNet."""

    num_bottoms = num_tops = 1
    is_pure = True

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        num, _, height, width = image_shape(bottom[0])
        top[0].reshape(num, 1, height, width)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        np.sqrt(np.square(bottom[0].read()).sum(1, keepdims=True), out=top[0].overwrite())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            y = top[0].read()
            factor = np.where(y == 0, 0, top[0].read_diff() / y)
            np.multiply(bottom[0].read(), factor, out=bottom[0].overwrite_diff())
