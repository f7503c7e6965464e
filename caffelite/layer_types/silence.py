"""Silence."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register


@register("Silence")
class SilenceLayer(Layer):
    """Reads its bottoms and has no top, so they are not outputs of the net. Their diffs are 0."""

    num_bottoms = (1, None)
    num_tops = 0
    is_pure = True

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        for blob, wanted in zip(bottom, propagate_down, strict=True):
            if wanted:
                blob.zero_diff()

    def reads_values_of(self, bottom_index: int) -> bool:
        return False
