"""Tile."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.errors import DefinitionError
from caffelite.layer_types._axes import extent


@register("Tile")
class TileLayer(Layer):
    """`tiles` copies of the bottom, joined along `axis`."""

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        tiles, shape = self.param.tile_param.tiles, bottom[0].shape
        if tiles < 1:
            raise DefinitionError(f"tile_param needs tiles of at least 1, not {tiles}")
        axis = bottom[0].axis(self.param.tile_param.axis)
        top[0].reshape(*shape[:axis], shape[axis] * tiles, *shape[axis + 1 :])
        outer, _, inner = extent(shape, axis, 0)
        self._one, self._all = (outer, 1, inner), (outer, tiles, inner)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite().reshape(self._all)[...] = bottom[0].read().reshape(self._one)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dy = top[0].read_diff().reshape(self._all)
            dy.sum(axis=1, keepdims=True, out=bottom[0].overwrite_diff().reshape(self._one))
