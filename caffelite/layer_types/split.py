"""Split, which the net inserts wherever a blob has several readers."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.layer import BlobCount, Blobs
from caffelite.core.registry import register
from caffelite.gpu import elementwise as gpu
from caffelite.layer_types._sharing import SharingLayer
from caffelite.simd import eltwise as simd


@register("Split")
class SplitLayer(SharingLayer):
    """Every top is the bottom: y[k] = x, and dx is the sum of the tops' diffs. Any shape."""

    num_tops: BlobCount = (1, None)
    kernels = (gpu.SPLIT, simd.SPLIT)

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
