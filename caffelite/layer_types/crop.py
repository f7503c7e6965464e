"""Crop."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import parts as gpu
from caffelite.simd import copies


@register("Crop")
class CropLayer(Layer):
    """The part of the first bottom that has the second's dimensions from `axis` on.

    The part starts at `offset`, which is given once per cropped axis, or once for all of them.
    """

    num_bottoms = 2
    num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (gpu.CROP, copies.VIEW)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape, model = bottom[0].shape, bottom[1].shape
        if len(shape) != len(model):
            raise ShapeError(f"the bottoms {shape} and {model} need the same number of axes")
        axis = bottom[0].axis(self.param.crop_param.axis)
        self.offsets = (0,) * axis + self._offsets(len(shape) - axis)
        sizes = (*shape[:axis], *model[axis:])
        self.part = tuple(slice(at, at + n) for at, n in zip(self.offsets, sizes, strict=True))
        if any(span.stop > size for span, size in zip(self.part, shape, strict=True)):
            raise ShapeError(
                f"a part of shape {sizes} at offset {self.offsets} does not fit inside {shape}"
            )
        top[0].reshape(sizes)

    def _offsets(self, count: int) -> tuple[int, ...]:
        offsets = tuple(self.param.crop_param.offset) or (0,)
        if len(offsets) not in (1, count):
            raise DefinitionError(f"has {len(offsets)} offsets for {count} cropped axes")
        return offsets * (count // len(offsets))

    def view(self, x: Array) -> Array:
        return x[self.part]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self.view(bottom[0].read())

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dx = bottom[0].overwrite_diff()
            dx.fill(0)
            dx[self.part] = top[0].read_diff()

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reads_values_of(self, bottom_index: int) -> bool:
        return bottom_index == 0
