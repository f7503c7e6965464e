"""FlowNet's comparison of two feature maps at many displacements."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types.forks._common import image_shape, require_positive
from caffelite.limits import require_blob_shape
from caffelite.proto.caffe_pb2 import CorrelationParameter

_Index = tuple[slice, slice, slice, slice]
_ALL = slice(None)


@register("Correlation")
class CorrelationLayer(Layer):
    """Compares patches of a with those of b nearby. Both are (N, C, H, W). From FlowNet.

    Both get `pad` zeros. With D = `max_displacement` and r = D // `stride_2`, there is a channel
    for each (u, v) from (-r, -r) to (r, r). It is the mean, over the channels and a patch of side
    `kernel_size`, of a[y, x] * b[y + u * `stride_2`, x + v * `stride_2`]; or of the absolute
    difference, with `correlation_type: SUBTRACT`. Patches start at D and are `stride_1` apart.
    """

    num_bottoms, num_tops = 2, 1
    backward_reads_top = False
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = settings = self.param.correlation_param
        if settings.kernel_size % 2 == 0 or not settings.HasField("max_displacement"):
            raise DefinitionError(
                "correlation_param needs an odd kernel_size and a max_displacement"
            )
        require_positive(stride_1=settings.stride_1, stride_2=settings.stride_2)
        self.subtracts = settings.correlation_type == CorrelationParameter.SUBTRACT
        reach, step = settings.max_displacement, settings.stride_2
        self.starts = range(reach % step, 2 * reach + 1, step)  # Of b's patches, on either axis.

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        settings, (num, channels, *size) = self.settings, image_shape(bottom[0])
        if bottom[1].shape != bottom[0].shape or not channels:
            shapes = [blob.shape for blob in bottom]
            raise ShapeError(f"the bottoms {shapes} must have one shape, with some channels")
        padded = [n + 2 * settings.pad for n in size]
        require_blob_shape((num, channels, *padded), "the padded bottom")
        # What the patches of one displacement may cover.
        self.area = [n - 2 * settings.max_displacement for n in padded]
        if min(self.area) < settings.kernel_size:
            raise ShapeError(
                f"maps of size {size} with pad {settings.pad} are too small for max_displacement "
                f"{settings.max_displacement} and kernel_size {settings.kernel_size}"
            )
        patches = [(n - settings.kernel_size) // settings.stride_1 + 1 for n in self.area]
        top[0].reshape(num, len(self.starts) ** 2, *patches)
        self._terms = channels * settings.kernel_size**2

    def _padded(self, blob: Blob) -> Array:
        return np.pad(blob.read(), [(0, 0)] * 2 + [(self.settings.pad,) * 2] * 2)

    def _area_at(self, row: int, column: int) -> _Index:
        return _ALL, _ALL, slice(row, row + self.area[0]), slice(column, column + self.area[1])

    def _displaced_areas(self) -> Iterator[_Index]:
        return itertools.starmap(self._area_at, itertools.product(self.starts, repeat=2))

    def _patch_pixels(self, y: Array) -> Iterator[_Index]:
        """For each place in a patch, where all patches have it within the area."""
        step, (rows, columns) = self.settings.stride_1, y.shape[2:]
        for i, j in np.ndindex((self.settings.kernel_size,) * 2):
            down, across = slice(i, i + rows * step, step), slice(j, j + columns * step, step)
            yield _ALL, _ALL, down, across

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        if not top[0].count:
            return
        (a, b), y = map(self._padded, bottom), top[0].overwrite()
        a = a[self._area_at(*[self.settings.max_displacement] * 2)]
        for channel, area in enumerate(self._displaced_areas()):
            if self.subtracts:
                terms = abs(a - b[area]).sum(1)[:, None]
            else:
                terms = np.einsum("nchw,nchw->nhw", a, b[area])[:, None]
            y[:, channel, None] = sum(terms[at] for at in self._patch_pixels(y)) / self._terms

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not (any(propagate_down) and top[0].count):
            return
        (a, b), dy = map(self._padded, bottom), top[0].read_diff() / self._terms
        da, db = np.zeros_like(a), np.zeros_like(b)
        centre = self._area_at(*[self.settings.max_displacement] * 2)
        for channel, area in enumerate(self._displaced_areas()):
            d_terms = np.zeros((len(dy), 1, *self.area), dy.dtype)
            for at in self._patch_pixels(dy):
                d_terms[at] += dy[:, channel, None]
            by_a = np.sign(a[centre] - b[area]) if self.subtracts else b[area]
            da[centre] += d_terms * by_a
            db[area] += d_terms * (-by_a if self.subtracts else a[centre])
        inside = slice(self.settings.pad, -self.settings.pad or None)
        for blob, wanted, diff in zip(bottom, propagate_down, (da, db), strict=True):
            if wanted:
                blob.overwrite_diff()[...] = diff[:, :, inside, inside]
