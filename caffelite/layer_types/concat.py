"""Concat and Slice, each of which is the other's gradient."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import ChannelRange, Stage
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import parts as gpu
from caffelite.layer_types._axes import along
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import ConcatParameter, SliceParameter
from caffelite.simd import concat as simd
from caffelite.simd import shuffle


class PartitionLayer(Layer):
    """Relates one whole blob to parts that follow each other along an axis."""

    backward_reads_top = False
    axis: int
    bounds: list[int]  # Part k runs from bounds[k] to bounds[k + 1].
    is_pure = True

    def part(self, index: int) -> tuple[slice, ...]:
        return along(self.axis, self.bounds[index], self.bounds[index + 1])

    def _ranges(self, parts: Blobs, whole: Blob) -> list[tuple[Blob, ChannelRange]]:
        starts = self.bounds if self.axis == 1 else ()
        return [(part, ChannelRange(whole, at)) for part, at in zip(parts, starts, strict=False)]

    def _resized(self, shape: Shape, size: int) -> Shape:
        return (*shape[: self.axis], size, *shape[self.axis + 1 :])

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return None if axis == self.axis else POINT


@register("Concat")
class ConcatLayer(PartitionLayer):
    """The bottoms joined along `axis` (older name: `concat_dim`). Their other axes must agree."""

    num_bottoms = (1, None)
    num_tops = 1
    kernels = (gpu.CONCAT, simd.CONCAT, narrow.CONCAT, *shuffle.AFTER_CONCAT)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = _chosen_axis(bottom[0], self.param.concat_param, "concat_dim")
        first = bottom[0].shape
        for index, shape in enumerate(blob.shape for blob in bottom):
            if len(shape) != len(first) or self._resized(shape, 0) != self._resized(first, 0):
                raise ShapeError(
                    f"bottom {index} has shape {shape} and bottom 0 has {first}, "
                    f"but they may differ on axis {self.axis} only"
                )
        self.bounds = [0, *itertools.accumulate(blob.shape[self.axis] for blob in bottom)]
        top[0].reshape(self._resized(first, self.bounds[-1]))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        np.concatenate([blob.read() for blob in bottom], self.axis, out=top[0].overwrite())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = top[0].read_diff()
        for index, blob in enumerate(bottom):
            if propagate_down[index]:
                blob.overwrite_diff()[...] = dy[self.part(index)]

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        return ChannelRange(top[0], self.bounds[index]) if self.axis == 1 else None

    def parts(self, bottom: Blobs, top: Blobs) -> Sequence[tuple[Blob, ChannelRange]]:
        return self._ranges(bottom, top[0])


@register("Slice")
class SliceLayer(PartitionLayer):
    """The bottom cut along `axis` (older name: `slice_dim`), one part per top.

    The cuts come before the indices in `slice_point`; without any, the parts are equal.
    """

    num_bottoms = 1
    num_tops = (1, None)
    kernels = (gpu.SLICE, simd.SLICE)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = _chosen_axis(bottom[0], self.param.slice_param, "slice_dim")
        self.bounds = self._cut(bottom[0].shape[self.axis], len(top))
        for blob, (start, stop) in zip(top, itertools.pairwise(self.bounds), strict=True):
            blob.reshape(self._resized(bottom[0].shape, stop - start))

    def _cut(self, size: int, parts: int) -> list[int]:
        points = list(self.param.slice_param.slice_point)
        if not points:
            if size % parts:
                raise ShapeError(
                    f"{parts} tops cannot share the {size} entries of axis {self.axis} equally; "
                    "give slice_point"
                )
            return [size // parts * index for index in range(parts + 1)]
        if len(points) != parts - 1:
            raise DefinitionError(f"{parts} tops need {parts - 1} slice_point, not {len(points)}")
        if points[-1] > size or any(a >= b for a, b in itertools.pairwise([0, *points])):
            raise ShapeError(
                f"slice_point {points} must rise from above 0 to at most {size}, "
                f"the size of axis {self.axis}"
            )
        return [0, *points, size]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].read()
        for index, blob in enumerate(top):
            blob.overwrite()[...] = x[self.part(index)]

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            parts = [blob.read_diff() for blob in top]
            np.concatenate(parts, self.axis, out=bottom[0].overwrite_diff())

    def parts(self, bottom: Blobs, top: Blobs) -> Sequence[tuple[Blob, ChannelRange]]:
        return self._ranges(top, bottom[0])


def _chosen_axis(blob: Blob, settings: ConcatParameter | SliceParameter, old_name: str) -> int:
    present = {field.name: value for field, value in settings.ListFields()}
    if old_name not in present:
        return blob.axis(settings.axis)
    if "axis" in present:
        raise DefinitionError(f"give axis or {old_name}, not both")
    return blob.axis(present[old_name], old_name)
