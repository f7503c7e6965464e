"""The base of layers that apply one formula to each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from caffelite.core.epilogue import Formula, Stage
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.kernel import Kernels
from caffelite.core.layer import Blobs, Layer
from caffelite.core.storage import Array
from caffelite.gpu import formula as gpu
from caffelite.simd import formula as simd


class ElementwiseLayer(Layer):
    """A subclass states its function and its derivative, once, for every back end.

    Both are pure expressions of numpy's ufuncs and `where`, with Python numbers as constants, and
    never branch on their argument. So they can be traced into a kernel as well as evaluated.
    """

    num_bottoms = num_tops = 1
    is_pure = True
    kernels: ClassVar[Kernels] = (gpu.KERNEL, simd.KERNEL)

    def function(self, x: Array, /) -> Array:
        raise NotImplementedError

    def derivative(self, value: Array, /) -> Array | float:
        """dy/dx, as an expression of y if `backward_reads_top`, and otherwise of x."""
        raise NotImplementedError

    @property
    def runs_in_place(self) -> bool:  # type: ignore[override]
        return self.backward_reads_top

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        y = self.function(bottom[0].read())
        top[0].overwrite()[...] = y

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            known = top[0] if self.backward_reads_top else bottom[0]
            dx = top[0].read_diff() * self.derivative(known.read())
            bottom[0].overwrite_diff()[...] = dx

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        needs_bottom = self.needs_backward and not self.backward_reads_top
        return None if needs_bottom else Formula(self.function)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT
