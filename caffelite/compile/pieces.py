"""Runs the first ops of a region piece by piece: a batch in slices, or a large image in tiles.

Only the results of those ops are then stored whole. Slices repeat no work, and suit the caches.
Tiles have to overlap, so they are kept for images that would take a great deal of memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from caffelite.compile.lowering import layer_op
from caffelite.compile.ops import Box, LayerOp, PieceCopy
from caffelite.compile.value import Value, give_value, value_of
from caffelite.core.blob import Blob
from caffelite.core.storage import Form, Shape
from caffelite.errors import ShapeError

if TYPE_CHECKING:
    from caffelite.compile.tiling import Tiling

# The most bytes that one value should take in a slice, and in a tile.
SLICE_BYTES = 16 * 2**20
TILE_BYTES = 128 * 2**20
# The last slice repeats some images, if the size does not divide the batch.
_MOST_SLICE_WORK = 1.02
MOST_TILE_WORK = 1.25

_BATCH, _IMAGE = (0,), (0, 2, 3)


@dataclass(frozen=True)
class Pieces:
    """For each piece in turn, `cuts`, `ops` and `pastes` run. Then `rest` runs, once."""

    cuts: list[PieceCopy]
    ops: list[LayerOp]
    pastes: list[PieceCopy]
    rest: list[LayerOp]

    @property
    def count(self) -> int:
        return len(self.cuts[0].boxes)


def find_pieces(
    ops: Sequence[LayerOp], inputs: Collection[Value], kept: Collection[Value]
) -> Pieces | None:
    """None if it is best to run these ops, which are not fused yet, whole."""
    # A value whose readers could all be part of an epilogue will probably never be stored.
    stored = {v for op in ops if not op.is_stage for v in op.inputs}.difference(inputs, kept)
    main = max(inputs, key=lambda value: value.nbytes, default=None)
    if main is None or not main.shape or not main.capacity:
        return None
    for axes, limit in ((_IMAGE, TILE_BYTES * main.shape[0]), (_BATCH, SLICE_BYTES)):
        large = {value for value in stored if value.nbytes > limit}
        if large and _has_axes(main.shape, axes):
            alike = [value for value in inputs if _agree(value.shape, main.shape, axes)]
            if pieces := _Part(ops, alike, kept, large, axes).in_pieces():
                return pieces
    return None


def _has_axes(shape: Shape, axes: Sequence[int]) -> bool:
    return len(shape) == 4 if axes == _IMAGE else bool(shape)


def _agree(shape: Shape, other: Shape, axes: Sequence[int]) -> bool:
    return _has_axes(shape, axes) and all(shape[axis] == other[axis] for axis in axes)


class _Part:
    """The ops that can be cut along some axes, up to the last one that meets a large value."""

    def __init__(
        self,
        ops: Sequence[LayerOp],
        inputs: Sequence[Value],
        kept: Collection[Value],
        large: set[Value],
        axes: Sequence[int],
    ) -> None:
        self._axes, self._batch = axes, inputs[0].shape[0]
        self._ops = _up_to_last_large(list(self._cuttable(ops, inputs)), large)
        inside = set(self._ops)
        self._rest = [op for op in ops if op not in inside]
        read_inside = {value_of(blob) for op in self._ops for blob in op.site.bottom}
        read_later = {value for op in self._rest for value in op.inputs}
        made = [value for op in self._ops for value in op.outputs]
        self._inputs = [value for value in inputs if value in read_inside]
        self._results = [value for value in made if value in read_later or value in kept]
        self._largest = max((value.nbytes for value in made if value in large), default=0)
        self._still_whole = sum(value.nbytes for value in self._results if value not in kept)

    def _cuttable(self, ops: Sequence[LayerOp], inputs: Sequence[Value]) -> Iterator[LayerOp]:
        known = set(inputs)
        for op in ops:
            bottom, top = op.site.bottom, op.site.top
            if (
                bottom
                and top
                and all(blob.data_storage in known for blob in bottom)
                and all(map(self._can_cut, (*bottom, *top)))
                and all(op.site.layer.footprint(bottom, axis) for axis in self._axes)
            ):
                known.update(op.outputs)
                yield op

    def _can_cut(self, blob: Blob) -> bool:
        """A blob may show its value under another shape, but not along the axes that are cut."""
        shape = blob.shape
        if not (blob.count and _has_axes(shape, self._axes) and shape[0] == self._batch):
            return False
        return self._axes == _BATCH or shape == value_of(blob).shape

    def in_pieces(self) -> Pieces | None:
        if not self._results or self._largest < 2 * self._still_whole or not self._largest:
            return None
        from caffelite.compile.tiling import Tiling

        found = [Tiling.of(self._ops, self._inputs, self._results, axis) for axis in self._axes]
        whole = [tiling for tiling in found if tiling]
        if len(whole) < len(found):
            return None
        tilings = self._tiles(whole) if self._axes == _IMAGE else [self._slices(whole[0])]
        if all(len(tiling.starts) == 1 for tiling in tilings):
            return None
        try:
            return self._cut(dict(zip(self._axes, tilings, strict=True)))
        except ShapeError:  # Some layer takes the whole, but not a piece of this size.
            return None

    def _slices(self, whole: Tiling) -> Tiling:
        most = max(1, SLICE_BYTES * self._batch // self._largest)
        choices = (replace(whole, count=-(-self._batch // size)) for size in range(most, 0, -1))
        return next(tiling for tiling in choices if tiling.work <= _MOST_SLICE_WORK)

    def _tiles(self, whole: list[Tiling]) -> list[Tiling]:
        """One image at a time, cut ever finer along its longer side."""
        batch, *sides = whole
        pixel_bytes = self._largest / math.prod(tiling.size for tiling in whole)
        while pixel_bytes * math.prod(side.piece_size for side in sides) > TILE_BYTES:
            index = int(sides[1].step > sides[0].step)
            finer = [*sides]
            finer[index] = replace(sides[index], count=sides[index].count + 1)
            is_finest = sides[index].step <= sides[index].stride
            if is_finest or finer[0].work * finer[1].work > MOST_TILE_WORK:
                break
            sides = finer
        return [replace(batch, count=self._batch), *sides]

    def _cut(self, tilings: dict[int, Tiling]) -> Pieces:
        def piece_shape(value: Value, shape: Shape) -> Shape:
            return tuple(
                tilings[axis].piece_size_of(value, axis) if axis in tilings else size
                for axis, size in enumerate(shape)
            )

        piece = {
            v: give_value(Blob(piece_shape(v, v.shape), v.dtype), v.name) for v in self._inputs
        }
        ops = []
        for op in self._ops:
            site, values = op.site, map(value_of, op.site.bottom)
            bottom = [
                Blob.over(piece[value], piece_shape(value, blob.shape))
                for value, blob in zip(values, site.bottom, strict=True)
            ]
            ops.append(layer_op(op.lines[0], site.layer, bottom, site.layer.blobs))
            piece.update(zip(op.outputs, ops[-1].outputs, strict=True))
            if any(piece[value].shape != piece_shape(value, value.shape) for value in op.outputs):
                raise ShapeError("the piece is not the size that the layer's footprint implies")
        form = Form.CHANNELS_LAST if self._inputs[0].dtype == np.float32 else Form.HOST
        cuts = [
            PieceCopy("cut", v, piece[v], _boxes(v, tilings, lambda t, _, __: t.cuts()), form)
            for v in self._inputs
        ]
        pastes = [
            PieceCopy("paste", piece[v], v, _boxes(v, tilings, lambda t, *at: t.pastes(*at)))
            for v in self._results
        ]
        return Pieces(cuts, ops, pastes, self._rest)


def _up_to_last_large(ops: list[LayerOp], large: set[Value]) -> list[LayerOp]:
    """Later layers have small values, and often large weights, which every piece would fetch."""
    meeting = (i for i, op in enumerate(ops) if not large.isdisjoint((*op.inputs, *op.outputs)))
    stop = max(meeting, default=-1) + 1
    return ops[:stop] + list(itertools.takewhile(lambda op: stop and op.is_stage, ops[stop:]))


def _boxes(
    value: Value,
    tilings: dict[int, Tiling],
    spans: Callable[[Tiling, Value, int], list[tuple[slice, slice]]],
) -> list[tuple[Box, Box]]:
    """For each piece, the box to copy from and the box to copy to."""
    everything = [(slice(None), slice(None))]
    per_axis = [
        spans(tilings[axis], value, axis) if axis in tilings else everything
        for axis in range(len(value.shape))
    ]
    return [
        (tuple(taken for taken, _ in pairs), tuple(given for _, given in pairs))
        for pairs in itertools.product(*per_axis)
    ]
