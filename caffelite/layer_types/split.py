"""Split, which the net inserts wherever a blob has several readers."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.step import Step
from caffelite.gpu.elementwise import bind_split_backward
from caffelite.layer_types._sharing import SharingLayer
from caffelite.simd import eltwise


@register("Split")
class SplitLayer(SharingLayer):
    """Every top is the bottom: y[k] = x, and dx is the sum of the tops' diffs. Any shape."""

    num_tops = (1, None)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        if set(self.param.top) & set(self.param.bottom):
            # In place, that top holds the input, which it would lose by taking other memory.
            self.copied_tops |= {0}

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            first, *others = (blob.read_diff() for blob in top)
            dx = bottom[0].overwrite_diff()
            dx[...] = first
            for dy in others:
                dx += dy

    def bind_backward_simd(
        self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs
    ) -> Step | None:
        return eltwise.bind_split_backward(top, bottom[0]) if propagate_down[0] else None

    def bind_backward_gpu(
        self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs
    ) -> Step | None:
        return bind_split_backward(top, bottom[0]) if propagate_down[0] else None
