"""Layers that pick rows by the values of a bottom: Embed, BatchReindex and Filter."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.fillers import make_param
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.layer_types._axes import require_axes
from caffelite.layer_types._indices import IndexReader


@register("Embed")
class EmbedLayer(Layer):
    """y = W[x] + b, for indices x of any shape; the top has a further axis of `num_output`.

    W has shape (`input_dim`, `num_output`). b, of (`num_output`), exists with `bias_term`.
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.embed_param
        self.rows, self.width = settings.input_dim, settings.num_output
        if not (self.rows and self.width):
            raise DefinitionError(
                f"input_dim {self.rows} and num_output {self.width} must both be at least 1"
            )
        make_param(self, (self.rows, self.width), settings.weight_filler)
        if settings.bias_term:
            make_param(self, (self.width,), settings.bias_filler)
        self.indices = IndexReader(self, "index")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape, self.width)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        rows, _ = self.indices.read(bottom[0], self.rows)
        y = self.blobs[0].read().take(rows, axis=0, out=top[0].overwrite().reshape(-1, self.width))
        for bias in self.blobs[1:]:
            y += bias.read()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = top[0].read_diff().reshape(-1, self.width)
        if self.learns(0):
            np.add.at(self.blobs[0].modify_diff(), self.indices.read(bottom[0], self.rows)[0], dy)
        if len(self.blobs) > 1 and self.learns(1):
            self.blobs[1].modify_diff()[...] += dy.sum(axis=0, dtype=np.float64)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False


@register("BatchReindex")
class BatchReindexLayer(Layer):
    """y[i] = x[index[i]], for x of shape (N, ...) and indices of shape (M); y is (M, ...)."""

    num_bottoms = 2
    num_tops = 1
    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.indices = IndexReader(self, "index")

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 1)
        require_axes(bottom[1], 1, 1, "the blob of indices")
        top[0].reshape(bottom[1].count, *bottom[0].shape[1:])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = bottom[0].read()[self._rows(bottom)]

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            rows, dx = self._rows(bottom), bottom[0].overwrite_diff()
            dx.fill(0)
            np.add.at(dx, rows, top[0].read_diff())

    def _rows(self, bottom: Blobs) -> Array:
        return self.indices.read(bottom[1], bottom[0].shape[0])[0]

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0


@register("Filter")
class FilterLayer(Layer):
    """Each top has the items of its bottom for which the last bottom, the selector, is not 0.

    The selector has one value per item. Each forward sets the tops' batch size, which may be 0.
    """

    num_bottoms = (2, None)
    num_tops = (1, None)
    backward_reads_top = False
    shapes_depend_on_values = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if len(top) != len(bottom) - 1:
            raise DefinitionError(
                f"needs a top for each bottom but the last: {len(bottom) - 1}, not {len(top)}"
            )
        if not set(self.param.top).isdisjoint(self.param.bottom):
            raise DefinitionError("cannot run in place. Give each top a name of its own.")
        self._selector_index = len(top)
        self._selected: Array = np.ones(0, bool)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        items = bottom[-1].count
        if any(blob.shape[:1] != (items,) for blob in bottom):
            raise ShapeError(
                f"the bottoms have shapes {[blob.shape for blob in bottom]}, but need the same "
                "batch size, and the last one a single value per item"
            )
        if len(self._selected) != items:  # Until a forward has seen the selector, all pass.
            self._selected = np.ones(items, bool)
        for source, blob in zip(bottom, top, strict=False):
            blob.reshape(np.count_nonzero(self._selected), *source.shape[1:])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._selected = bottom[-1].read().ravel() != 0
        self.shape_tops(bottom, top)
        for source, blob in zip(bottom, top, strict=False):
            blob.overwrite()[...] = source.read()[self._selected]

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        for blob, wanted, source in zip(top, propagate_down, bottom, strict=False):
            if wanted:
                dx = source.overwrite_diff()
                dx.fill(0)
                dx[self._selected] = blob.read_diff()

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index != self._selector_index
