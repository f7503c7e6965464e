"""The choice among the convolution kernels, by an estimate of their cost.

Costs are in multiply-adds: what else a kernel does counts as many as would take the same time.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from caffelite._kernels import runtime
from caffelite._kernels.convolution import TILES
from caffelite.core.cpu import default_isa
from caffelite.core.storage import Shape

Slide = tuple[int, int, int, int]  # Stride, pad, dilation, spread: see convolution.h.

_LANES = 8  # Channels come in whole vectors. This stands for any instruction set.
_NARROWEST = 14  # Fewer channels than this take as long.
_TRANSFORM_COST = 14  # Per point and channel of a Winograd tile, either way.
# Per weight that comes from memory. It overlaps with the arithmetic. A Xeon's core multiplies as
# fast as any, but draws far less from memory.
STREAM_COST = 30 if default_isa(os.environ) == "avx512" and not runtime.is_amd() else 12
_REWRITE_COST = 40  # Per weight that is packed again, or summed, in every pass.
_PIXEL_COST = 300  # Per output pixel of a tile that holds only a few channels.
_RUN_COST = 50  # Per entry of a table.
_PRODUCT_COST = 8  # Per product that is stored, and then added to its output.
_SCATTER_COST = 250  # Per run of such products.
_MOVE_COST = 60  # Per value that the depthwise kernel first copies into the lane of its output.
_COLUMN_COST = 60  # Per value that the general kernel copies, to its columns or between layouts.
_CALL_COST = 2_000_000  # Of the general kernel's Python.


class Correlation(NamedTuple):
    """The sizes that the choice rests on."""

    filters: Shape  # Groups, outputs, inputs, height, width.
    slides: Sequence[Slide]
    output: Shape  # Batch, height, width, channels.
    training: bool

    @property
    def needs_sections(self) -> bool:
        """Whether the depthwise kernel would have to part each group's inputs: see depthwise.h."""
        _, outputs, inputs, *_ = self.filters
        return inputs > 1 and not outputs == inputs in (2, 4, 8)

    def best_method(self) -> str:
        methods = self._gathering_methods()
        groups, outputs, inputs, *kernel = self.filters
        if groups > 1 and outputs == inputs in (2, 4, 8):
            methods = ["depthwise"]
        elif groups > 1 and outputs < _LANES and 1 < inputs <= _LANES:
            methods.append("depthwise")
        if all(stride == 1 for stride, *_ in self.slides) and math.prod(kernel) > 1:
            methods.append("scatter")
        return min(methods, key=self.cost) if len(methods) > 1 else methods[0]

    def gradient_method(self) -> str:
        """For the gradient of the filters."""
        return min(self._gathering_methods(), key=self.cost)

    def _gathering_methods(self) -> list[str]:
        groups, outputs, inputs, *kernel = self.filters
        if inputs == 1 and groups > 1 and outputs < _LANES:
            return ["depthwise"]
        steps = [max(stride, spread) for stride, _, _, spread in self.slides]
        if kernel not in ([3, 3], [5, 5]) or max(steps) > 1:
            return ["direct"]
        return ["direct", "winograd2", "winograd4"]

    def cost(self, method: str) -> float:
        """Of one group."""
        if TILES[method]:
            return self._winograd_cost(TILES[method])
        groups, outputs, inputs, height, width = self.filters
        if method == "scatter":
            return self._scatter_cost()
        # A spread input meets each output with only some of the taps.
        uses = math.prod(self.output[:3]) / math.prod(spread for *_, spread in self.slides)
        if method == "depthwise":
            products = 2 * uses * height * width * inputs * _width(groups * outputs) / groups
            moved = self.needs_sections * self._input_pixels() * inputs * outputs
            return products + moved * _MOVE_COST
        runs = height if self._has_dense_rows() and self.slides[1][3] == 1 else height * width
        weights = height * width * inputs * _width(outputs)
        table = uses * runs * _RUN_COST * (inputs < _NARROWEST)
        storing = math.prod(self.output[:3]) * _PIXEL_COST * (outputs < _LANES)
        return self._product_cost(weights, uses) + table + storing

    def general_cost(self) -> float:
        """Of one group, by im2col or col2im and BLAS, which packs nothing ahead."""
        groups, outputs, inputs, height, width = self.filters
        pixels = self._input_pixels(), math.prod(self.output[:3])
        is_spread = pixels[0] < pixels[1]
        rows, columns = min(pixels), height * width * (outputs if is_spread else inputs)
        copied = rows * columns + pixels[0] * inputs + pixels[1] * outputs
        weights = height * width * inputs * outputs
        products = weights * max(1.5 * rows, STREAM_COST * self.output[0])
        return products + copied * _COLUMN_COST + _CALL_COST / groups

    def _winograd_cost(self, tile: int) -> float:
        _, outputs, inputs, kernel, _ = self.filters
        points = (tile + kernel - 1) ** 2
        tiles = self.output[0]
        for size, (_, _, dilation, _) in zip(self.output[1:3], self.slides, strict=True):
            tiles *= _round_up(size, tile * dilation) // tile
        transforms = tiles * points * (_width(inputs) + _width(outputs)) * _TRANSFORM_COST
        return self._product_cost(points * inputs * _width(outputs), tiles) + transforms

    def _scatter_cost(self) -> float:
        _, outputs, inputs, height, width = self.filters
        pixels, columns = self._input_pixels(), _width(height * width * outputs)
        runs = height if self._has_dense_rows() else height * width
        adding = pixels * (columns * _PRODUCT_COST + runs * _SCATTER_COST)
        finishing = math.prod(self.output[:3]) * outputs * _PRODUCT_COST
        return self._product_cost(columns * inputs, pixels) + adding + finishing

    def _product_cost(self, weights: int, uses: float) -> float:
        return weights * (max(uses, STREAM_COST) + self.training * _REWRITE_COST)

    def _has_dense_rows(self) -> bool:
        """Whether a row of taps lies together in an image, and counts as one run."""
        _, _, dilation, _ = self.slides[1]
        return self.filters[0] == dilation == 1

    def _input_pixels(self) -> int:
        pixels = self.output[0]
        for size, taps, slide in zip(self.output[1:3], self.filters[3:], self.slides, strict=True):
            stride, pad, dilation, spread = slide
            pixels *= max(0, (size - 1) * stride + (taps - 1) * dilation - 2 * pad) // spread + 1
        return pixels


def _width(channels: int) -> int:
    return max(_round_up(channels, _LANES), _NARROWEST)


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
