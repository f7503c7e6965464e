"""Tile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.simd import copies


@register("Tile")
class TileLayer(Layer):
    """`tiles` copies of the bottom, joined along `axis`."""

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (copies.VIEW,)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        tiles, shape = self.param.tile_param.tiles, bottom[0].shape
        if tiles < 1:
            raise DefinitionError(f"tile_param needs tiles of at least 1, not {tiles}")
        axis = bottom[0].axis(self.param.tile_param.axis)
        top[0].reshape(*shape[:axis], shape[axis] * tiles, *shape[axis + 1 :])
        self._axis, self._repeated = axis, (*shape[:axis], tiles, *shape[axis:])

    def view(self, x: Array) -> Array:
        return np.broadcast_to(np.expand_dims(x, self._axis), self._repeated)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite().reshape(self._repeated)[...] = self.view(bottom[0].read())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dy = top[0].read_diff().reshape(self._repeated)
            dy.sum(axis=self._axis, out=bottom[0].overwrite_diff())
