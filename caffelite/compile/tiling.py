"""How one axis of an input is cut into overlapping pieces that together give the whole result."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from caffelite.compile.ops import LayerOp
from caffelite.compile.value import Value, value_of
from caffelite.core.footprint import Footprint


class Reach(NamedTuple):
    """How a value lies over the input, along one axis."""

    scale: Fraction  # Input positions per position of the value.
    # From `first` up to `stop`, the value does not depend on the padding at the input's ends.
    # So that much of a piece is right, wherever the piece was cut from.
    first: int
    stop: int

    def through(self, footprint: Footprint, size: int) -> Reach:
        """That of a top, which has this size, if this is its bottom's."""
        stride, extent, pad, transposed = footprint
        if transposed:
            scale = self.scale / stride
            first, stop = (self.first - 1) * stride - pad + extent, self.stop * stride - pad
        else:
            scale = self.scale * stride
            first, stop = -(-(self.first + pad) // stride), (self.stop + pad - extent) // stride + 1
        return Reach(scale, max(first, 0), min(stop, size))


@dataclass(frozen=True)
class Tiling:
    """Pieces of one size, so that one program serves them all.

    They start at multiples of the total stride, and are shorter than the whole by a multiple too.
    So every window falls where it does in the whole, and the last piece rounds its end alike.
    """

    size: int  # Of the whole input.
    reaches: dict[Value, Reach]
    stride: int
    overlap: int
    count: int = 1

    @classmethod
    def of(
        cls,
        ops: Sequence[LayerOp],
        inputs: Collection[Value],
        results: Collection[Value],
        axis: int,
    ) -> Tiling | None:
        """One piece, for ops that all have a footprint. None if their scales do not agree."""
        size = next(iter(inputs)).shape[axis]
        reaches = dict.fromkeys(inputs, Reach(Fraction(1), 0, size))
        for op in ops:
            scales, firsts, stops = zip(
                *(reaches[value_of(b)] for b in op.site.bottom), strict=True
            )
            if len(set(scales)) > 1:
                return None
            footprint = op.site.layer.footprint(op.site.bottom, axis)
            common = Reach(scales[0], max(firsts), min(stops))
            reaches.update((v, common.through(footprint, v.shape[axis])) for v in op.outputs)
        stride = math.lcm(*(reach.scale.numerator for reach in reaches.values()))
        right = min((reaches[v].stop - reaches[v].first) * reaches[v].scale for v in results)
        # Rounded so that the rest of the input is a whole number of strides.
        overlap = size - min(max(math.floor(right), 0), size) // stride * stride
        return cls(size, reaches, stride, overlap)

    @property
    def step(self) -> int:
        """From the start of one piece to that of the next."""
        return -(-(self.size - self.overlap) // (self.count * self.stride)) * self.stride

    @property
    def piece_size(self) -> int:
        return self.step + self.overlap

    @property
    def starts(self) -> list[int]:
        """The last piece ends where the whole does, so it may overlap more."""
        last = self.size - self.piece_size
        return [*range(0, last, self.step or 1), last]

    @property
    def work(self) -> float:
        """That of all the pieces, over that of the whole."""
        return len(self.starts) * self.piece_size / self.size

    def piece_size_of(self, value: Value, axis: int) -> int:
        return value.shape[axis] - int((self.size - self.piece_size) / self.reaches[value].scale)

    def cuts(self) -> list[tuple[slice, slice]]:
        """For each piece, where it lies in the whole input, and in itself."""
        return [(slice(start, start + self.piece_size), slice(None)) for start in self.starts]

    def pastes(self, value: Value, axis: int) -> list[tuple[slice, slice]]:
        """For each piece, the part of its result that is used, and where that goes in the whole."""
        reach = self.reaches[value]
        starts = [int(start / reach.scale) for start in self.starts]
        edges = [0, *(start + reach.first for start in starts[1:]), value.shape[axis]]
        return [
            (slice(low - start, high - start), slice(low, high))
            for start, (low, high) in zip(starts, pairwise(edges), strict=True)
        ]
