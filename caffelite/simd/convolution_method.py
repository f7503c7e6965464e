"""The choice among the convolution kernels, by an estimate of their cost.

Costs are in multiply-adds: what else a kernel does counts as many as would take the same time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from caffelite._kernels.convolution import TILES
from caffelite.core.storage import Shape

Slide = tuple[int, int, int, int]  # Stride, pad, dilation, spread: see convolution.h.

_LANES = 8  # Channels come in whole vectors. The choice is the same on every instruction set.
_TRANSFORM_COST = 14  # Per point and channel of a Winograd tile, either way.
_STREAM_COST = 12  # Per weight that comes from memory. It overlaps with the arithmetic.
_REWRITE_COST = 40  # Per weight that is packed again, or summed, in every pass.


@dataclass(frozen=True)
class Correlation:
    """The sizes that the choice rests on."""

    filters: Shape  # Groups, outputs, inputs, height, width.
    slides: Sequence[Slide]
    output: Shape  # Batch, height, width, channels.
    training: bool

    def best_method(self) -> str:
        groups, outputs, inputs, *kernel = self.filters
        if inputs == 1 and groups > 1 and outputs < _LANES:
            return "depthwise"
        steps = [max(stride, spread) for stride, _, _, spread in self.slides]
        if kernel not in ([3, 3], [5, 5]) or max(steps) > 1:
            return "direct"
        return min(("direct", "winograd2", "winograd4"), key=self.cost)

    def cost(self, method: str) -> float:
        """Of one group. The direct kernel is the case of one-pixel tiles with no transforms."""
        _, outputs, inputs, kernel, _ = self.filters
        tile = TILES[method] or 1
        points = (tile + kernel - 1) ** 2
        tiles = self.output[0]
        for size, (_, _, dilation, _) in zip(self.output[1:3], self.slides, strict=True):
            tiles *= _round_up(size, tile * dilation) // tile
        weights = points * inputs * _round_up(outputs, _LANES)
        cost = weights * (max(tiles, _STREAM_COST) + self.training * _REWRITE_COST)
        if method != "direct":
            channels = _round_up(inputs, _LANES) + _round_up(outputs, _LANES)
            cost += tiles * points * channels * _TRANSFORM_COST
        return cost


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
