"""Mask R-CNN's pooling of regions, which rounds no coordinate."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DataError, DefinitionError
from caffelite.layer_types.forks._common import require_positive, zero_diffs
from caffelite.layer_types.forks._taps import Taps
from caffelite.layer_types.forks.roi_pooling import RoiLayer

_MAX_SAMPLES = 2**20  # Along one side of a region.


@register("ROIAlign")
class ROIAlignLayer(RoiLayer):
    """The means of bilinear samples in `pooled_h` x `pooled_w` bins of each region.

    A bin is b = max((y2 - y1) * `spatial_scale`, 1) / pooled_h high. With g = `sampling_ratio`, or
    ceil(b) by default, bin i has samples at y1 * spatial_scale + (i + (k + 0.5) / g) * b for k < g.
    One outside [-1, H] is 0; the others are clamped to the map. Columns likewise. From Mask R-CNN.
    """

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if not self.param.HasField("roi_align_param"):
            raise DefinitionError(
                "needs a roi_align_param. With roi_pooling_param it is another layer, such as "
                "Cascade R-CNN's, which caffelite cannot run; supply that with register_layer."
            )
        settings = self.param.roi_align_param
        self.spatial_scale = settings.spatial_scale
        self.bins = settings.pooled_h, settings.pooled_w
        self.sampling_ratio = max(settings.sampling_ratio, 0)
        require_positive(
            pooled_h=self.bins[0], pooled_w=self.bins[1], spatial_scale=self.spatial_scale
        )

    def _shares(self, low: float, high: float, bins: int, size: int) -> tuple[slice, Array]:
        """The pixels of one axis that a region reads, and the share of each in each bin."""
        length = max(high - low, self.dtype.type(1)) / self.dtype.type(bins)
        per_bin = self.sampling_ratio or math.ceil(length)
        if bins * per_bin > _MAX_SAMPLES:
            raise DataError(
                f"a region from {low:g} to {high:g} needs {bins * per_bin:,} samples along one "
                f"side; the limit is {_MAX_SAMPLES:,}"
            )
        positions = low + (np.arange(bins * per_bin) + 0.5) / per_bin * length
        taps = Taps.linear(positions, size)
        weights = taps.weights * ((positions >= -1) & (positions <= size))[:, None] / per_bin
        first, last = taps.indices[0, 0], taps.indices[-1, -1]
        shares = np.zeros((bins, last + 1 - first), self.dtype)
        np.add.at(shares, (np.arange(bins).repeat(per_bin)[:, None], taps.indices - first), weights)
        return slice(first, last + 1), shares

    def _windows(self, bottom: Blobs) -> Iterator[tuple[tuple[int | slice, ...], Array, Array]]:
        """For each region: the index of its part of the maps, and its shares down and across."""
        (num, _, height, width), rois = bottom[0].shape, bottom[1].read().reshape(-1, 5)
        self._check(rois, num)
        for roi in rois if bottom[0].count else ():
            x1, y1, x2, y2 = roi[1:] * self.spatial_scale
            rows, down = self._shares(y1, y2, self.bins[0], height)
            columns, across = self._shares(x1, x2, self.bins[1], width)
            yield (int(roi[0]), slice(None), rows, columns), down, across

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].read(), top[0].overwrite()
        y.fill(0)
        for index, (window, down, across) in enumerate(self._windows(bottom)):
            y[index] = down @ x[window] @ across.T

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        zero_diffs(bottom, propagate_down)
        if propagate_down[0]:
            dx, dy = bottom[0].modify_diff(), top[0].read_diff()
            for index, (window, down, across) in enumerate(self._windows(bottom)):
                dx[window] += down.T @ dy[index] @ across
