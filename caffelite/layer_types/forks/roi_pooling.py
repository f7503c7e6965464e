"""Pooling of regions of interest to a fixed size: ROIPooling and PSROIPooling."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite._kernels.roi_pooling import Regions
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import DataError, ShapeError
from caffelite.layer_types.forks._common import image_shape, require_positive, zero_diffs
from caffelite.simd import resample

_MAX_COORDINATE = 2.0**31  # The forks keep coordinates in ints.


class RoiLayer(Layer):
    """Takes feature maps (N, C, H, W) and regions (R, 5), whose rows are (image, x1, y1, x2, y2).

    Bins are clipped to the map, and an empty one gives 0. The regions get no gradient.
    """

    num_bottoms, num_tops = 2, 1
    backward_reads_top = False
    spatial_scale: float
    bins: tuple[int, int]
    is_pure = True

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        channels, shape = image_shape(bottom[0], "the feature map")[1], bottom[1].shape
        if not shape or math.prod(shape[1:]) != 5:
            raise ShapeError(f"the regions must have shape (R, 5), not {shape}")
        top[0].reshape(shape[0], self._top_channels(channels), *self.bins)

    def _top_channels(self, channels: int) -> int:
        return channels

    def _edges(self, low: Array, high: Array, bins: int) -> tuple[Array, Array]:
        """Where each bin starts and stops, for columns of coordinates along one axis."""
        raise NotImplementedError

    def regions(self, shape: Shape, rois: Array) -> Regions:
        rois = rois.reshape(-1, 5)
        with np.errstate(all="ignore"):
            self._check(rois, shape[0])
            rows = self._edges(rois[:, 2:3], rois[:, 4:5], self.bins[0])
            columns = self._edges(rois[:, 1:2], rois[:, 3:4], self.bins[1])
        return Regions(
            shape,
            rois[:, 0],
            np.stack(rows, axis=-1).clip(0, shape[2]),
            np.stack(columns, axis=-1).clip(0, shape[3]),
        )

    def _check(self, rois: Array, num: int) -> None:
        images = rois[:, 0]
        has_image = (images >= 0) & (images < num) & (images == np.floor(images))
        reach = (np.abs(rois[:, 1:]) + 1) * self.spatial_scale
        for row in np.flatnonzero(~(has_image & (reach < _MAX_COORDINATE).all(axis=1))):
            raise DataError(
                f"region {row} is {rois[row].tolist()}, but must be the index of one of the {num} "
                "image(s), followed by x1, y1, x2 and y2"
            )


@register("ROIPooling")
class ROIPoolingLayer(RoiLayer):
    """The maxima of `pooled_h` x `pooled_w` bins of each region. From Fast R-CNN.

    With the corners scaled by `spatial_scale` and rounded, and b = max(y2 - y1 + 1, 1) / pooled_h,
    bin i covers the rows from y1 + floor(i * b) up to y1 + ceil((i + 1) * b); columns likewise.
    """

    kernels = (resample.ROI_MAX,)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.roi_pooling_param
        self.spatial_scale = settings.spatial_scale
        self.bins = settings.pooled_h, settings.pooled_w
        require_positive(
            pooled_h=self.bins[0], pooled_w=self.bins[1], spatial_scale=self.spatial_scale
        )

    def _edges(self, low: Array, high: Array, bins: int) -> tuple[Array, Array]:
        low, high = _rounded(low * self.spatial_scale), _rounded(high * self.spatial_scale)
        edges = _even_edges(np.maximum(high - low + 1, 1), bins)
        return low + np.floor(edges[:, :-1]), low + np.ceil(edges[:, 1:])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self.regions(bottom[0].shape, bottom[1].read()).max(bottom[0].read(), top[0].overwrite())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom[1:], propagate_down[1:])
        if propagate_down[0]:
            regions = self.regions(bottom[0].shape, bottom[1].read())
            regions.max_backward(bottom[0].read(), top[0].read_diff(), bottom[0].overwrite_diff())


@register("PSROIPooling")
class PSROIPoolingLayer(RoiLayer):
    """The means of k x k bins of each region, each from a channel of its own. From R-FCN.

    With k = `group_size`, bin (i, j) of output c reads channel (c * k + i) * k + j. A region runs
    from round(y1) * `spatial_scale` to (round(y2) + 1) * `spatial_scale`, and is at least 0.1
    high; a bin covers every row that it touches. Columns likewise.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.psroi_pooling_param
        self.spatial_scale = settings.spatial_scale
        self.output_dim: int = settings.output_dim
        self.bins = settings.group_size, settings.group_size
        require_positive(
            group_size=self.bins[0], output_dim=self.output_dim, spatial_scale=self.spatial_scale
        )

    def _top_channels(self, channels: int) -> int:
        if channels != (wanted := self.output_dim * math.prod(self.bins)):
            raise ShapeError(
                f"output_dim {self.output_dim} and group_size {self.bins[0]} need {wanted} "
                f"channels, but the feature map has {channels}"
            )
        return self.output_dim

    def _edges(self, low: Array, high: Array, bins: int) -> tuple[Array, Array]:
        low, high = _rounded(low) * self.spatial_scale, (_rounded(high) + 1) * self.spatial_scale
        edges = low + _even_edges(np.maximum(high - low, 0.1), bins)
        return np.floor(edges[:, :-1]), np.ceil(edges[:, 1:])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        regions = self.regions(bottom[0].shape, bottom[1].read())
        regions.mean_by_position(bottom[0].read(), top[0].overwrite())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom[1:], propagate_down[1:])
        if propagate_down[0]:
            regions = self.regions(bottom[0].shape, bottom[1].read())
            regions.mean_by_position_backward(top[0].read_diff(), bottom[0].overwrite_diff())


def _rounded(values: Array) -> Array:
    """Halves go away from zero, as in C."""
    rounded: Array = np.trunc(values + np.copysign(0.5, values, dtype=np.float64))
    return rounded.astype(values.dtype)


def _even_edges(lengths: Array, bins: int) -> Array:
    """In the blob's precision, as in the forks: the last bit can decide where a bin ends."""
    edges: Array = np.arange(bins + 1, dtype=lengths.dtype) * (lengths / lengths.dtype.type(bins))
    return edges
