"""Spatial pyramid pooling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs, Layer
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types._axes import extent, require_axes
from caffelite.layer_types._general_pooling import GeneralPooling


class _Level:
    """One pooling of the pyramid."""

    def __init__(self, layer: Layer, bins: int) -> None:
        self._layer, self._bins = layer, bins
        self.top, self.chosen = Blob(dtype=layer.dtype), Blob()

    def reshape(self, shape: Shape) -> None:
        self.geometry = geometry = self._geometry_for(shape[2:])
        self.pooling = GeneralPooling(self._layer, self._layer.param.spp_param.pool, geometry)
        for blob in (self.top, self.chosen):
            blob.reshape(*shape[:2], *geometry.output_size(shape[2:]))
        self.width = extent(self.top.shape, 0)[2]

    def _geometry_for(self, size: Shape) -> PoolingGeometry:
        kernel = [-(-length // self._bins) for length in size]
        pad = [(k * self._bins - length + 1) // 2 for k, length in zip(kernel, size, strict=True)]
        if pad[0] >= kernel[0] or pad[1] >= kernel[1]:
            raise ShapeError(
                f"an input of size {size} cannot be cut into {self._bins} bins each way: a whole "
                "bin would be padding. Lower pyramid_height, or enlarge the input."
            )
        return PoolingGeometry((kernel[0], kernel[1]), (kernel[0], kernel[1]), (pad[0], pad[1]))


@register("SPP")
class SPPLayer(Layer):
    """Pools an (N, C, H, W) bottom into 1, 2 x 2, 4 x 4, ... bins, over `pyramid_height` levels.

    A level with n bins has kernel and stride ceil(H / n), and padding that centres the image.
    The top is (N, C * all bins), the levels flattened one after another; with one level, it is
    (N, C, 1, 1).
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        height = self.param.spp_param.pyramid_height
        if not 1 <= height <= 16:  # The 17th level alone would have 2^32 bins.
            raise DefinitionError(f"pyramid_height must be from 1 to 16, not {height}")
        self._levels = [_Level(self, 2**level) for level in range(height)]
        self._level_bottom = Blob(dtype=self.dtype)  # Takes one level's gradient at a time.

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 4, 4)
        for level in self._levels:
            level.reshape(bottom[0].shape)
        self._matrix = bottom[0].shape[0], sum(level.width for level in self._levels)
        top[0].reshape(self._matrix if len(self._levels) > 1 else self._levels[0].top.shape)
        self._level_bottom.reshape_like(bottom[0])
        self._level_bottom.share_data(bottom[0])

    @property
    def geometries(self) -> list[PoolingGeometry]:
        """One for each level, for the bottom's present shape."""
        return [level.geometry for level in self._levels]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        for level, y in self._parts(top[0].overwrite()):
            level.pooling.forward(bottom[0], level.top, level.chosen)
            y[...] = level.top.read().reshape(y.shape)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if not propagate_down[0]:
            return
        dx = bottom[0].overwrite_diff()
        dx.fill(0)
        for level, dy in self._parts(top[0].read_diff()):
            level.top.overwrite_diff().reshape(dy.shape)[...] = dy
            level.pooling.backward(level.top, level.chosen, self._level_bottom)
            dx += self._level_bottom.read_diff()

    def _parts(self, whole: Array) -> Iterator[tuple[_Level, Array]]:
        rest = whole.reshape(self._matrix)
        for level in self._levels:
            yield level, rest[:, : level.width]
            rest = rest[:, level.width :]
