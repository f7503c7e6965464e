"""FlowNet's warping of a map by a flow field."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.layer_types.forks._common import image_shape
from caffelite.proto.caffe_pb2 import FlowWarpParameter


class _Samples:
    """Where a flow (N, 2, H, W) points. Arrays are (N, 1, H * W)."""

    def __init__(self, flow: Array) -> None:
        num, _, height, width = flow.shape
        x = (flow[:, 0] + np.arange(width, dtype=flow.dtype)).reshape(num, 1, -1)
        y = (flow[:, 1] + np.arange(height, dtype=flow.dtype)[:, None]).reshape(num, 1, -1)
        self.inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        left, right, self.across = _neighbours(np.where(self.inside, x, 0), width)
        above, below, self.down = _neighbours(np.where(self.inside, y, 0), height)
        self.corners = [row * width + column for row in (above, below) for column in (left, right)]
        self.weights = [
            row * column
            for row in (1 - self.down, self.down)
            for column in (1 - self.across, self.across)
        ]

    def corner_values(self, maps: Array) -> list[Array]:
        return [np.take_along_axis(maps, corner, axis=2) for corner in self.corners]


def _neighbours(positions: Array, size: int) -> tuple[Array, Array, Array]:
    """The pixels on both sides, and the weight of the second."""
    fractions, whole = np.modf(positions)
    low = whole.astype(np.intp)
    return low, np.minimum(low + 1, size - 1), fractions


@register("FlowWarp")
class FlowWarpLayer(Layer):
    """y[n, c, i, j] is x[n, c] at row i + flow[n, 1, i, j] and column j + flow[n, 0, i, j].

    Samples are bilinear, and the last row and column are repeated once. Outside the map y is 0,
    or NaN with `fill_value: NOT_A_NUMBER`, and no gradient flows. From FlowNet.
    """

    num_bottoms, num_tops = 2, 1
    backward_reads_top = False
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        is_zero = self.param.flow_warp_param.fill_value == FlowWarpParameter.ZERO
        self.fill = 0.0 if is_zero else math.nan

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        num, _, *size = image_shape(bottom[0], "the map")
        if bottom[1].shape != (num, 2, *size):
            raise ShapeError(f"the flow has shape {bottom[1].shape}, but needs {(num, 2, *size)}")
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        if top[0].count:
            samples = _Samples(bottom[1].read())
            values = samples.corner_values(_flat(bottom[0].read()))
            y = sum(map(np.multiply, values, samples.weights))
            _flat(top[0].overwrite())[...] = np.where(samples.inside, y, self.fill)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not top[0].count:
            if propagate_down[1]:
                bottom[1].zero_diff()
            return
        samples = _Samples(bottom[1].read())
        dy = np.where(samples.inside, _flat(top[0].read_diff()), 0)
        if propagate_down[0]:
            firsts = np.arange(0, dy.size, dy.shape[2]).reshape(*dy.shape[:2], 1)
            bottom[0].overwrite_diff().ravel()[...] = sum(
                np.bincount((firsts + corner).ravel(), (dy * weight).ravel(), dy.size)
                for corner, weight in zip(samples.corners, samples.weights, strict=True)
            )
        if propagate_down[1]:
            nw, ne, sw, se = samples.corner_values(_flat(bottom[0].read()))
            by_x = (1 - samples.down) * (ne - nw) + samples.down * (se - sw)
            by_y = (1 - samples.across) * (sw - nw) + samples.across * (se - ne)
            d_flow = _flat(bottom[1].overwrite_diff())
            d_flow[:, 0], d_flow[:, 1] = (dy * by_x).sum(1), (dy * by_y).sum(1)


def _flat(maps: Array) -> Array:
    return maps.reshape(*maps.shape[:2], -1)
