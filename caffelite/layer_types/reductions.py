"""Reduction and ArgMax."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._axes import extent, require_axes
from caffelite.proto.caffe_pb2 import ReductionParameter
from caffelite.simd import reductions as simd

# For each operation: what is summed, and its derivative.
_TERMS: dict[int, tuple[Callable[[Array], Array], Callable[[Array], Array | int]]] = {
    ReductionParameter.SUM: (lambda x: x, lambda x: 1),
    ReductionParameter.MEAN: (lambda x: x, lambda x: 1),
    ReductionParameter.ASUM: (np.abs, np.sign),
    ReductionParameter.SUMSQ: (np.square, lambda x: 2 * x),
}


@register("Reduction")
class ReductionLayer(Layer):
    """y = coeff * the sum of x (SUM), |x| (ASUM) or x^2 (SUMSQ), or the mean of x (MEAN).

    It reduces all axes from `axis` on, and the top has those before it.
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (simd.REDUCTION,)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.reduction_param
        self.axis = axis = bottom[0].axis(settings.axis)
        top[0].reshape(bottom[0].shape[:axis])
        rows, _, columns = extent(bottom[0].shape, axis, 0)
        self._matrix = rows, columns
        self._term, self._derivative = _TERMS[settings.operation]
        is_mean = settings.operation == ReductionParameter.MEAN
        self.is_linear = is_mean or settings.operation == ReductionParameter.SUM
        self.factor = settings.coeff / (max(columns, 1) if is_mean else 1)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        sums = self._term(bottom[0].read().reshape(self._matrix)).sum(axis=1)
        top[0].overwrite()[...] = self.factor * sums.reshape(top[0].shape)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dy = self.factor * top[0].read_diff().reshape(top[0].count, 1)
            dx = dy * self._derivative(bottom[0].read().reshape(self._matrix))
            bottom[0].overwrite_diff().reshape(self._matrix)[...] = dx


@register("ArgMax")
class ArgMaxLayer(Layer):
    """The indices of the `top_k` largest values, largest first; at a tie, the higher index first.

    With `axis`, the top is the bottom with `top_k` entries on that axis, and `out_max_val` gives
    the values instead of the indices. Without it, each item of the batch is searched as a whole,
    and the top is (N, 1, top_k), padded with 1s to the bottom's rank; `out_max_val` makes that
    (N, 2, top_k): the indices, then the values. Only values have a gradient.
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (simd.ARG_MAX,)
    axis: int | None = None

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.argmax_param
        self.top_k, self.gives_values = settings.top_k, settings.out_max_val
        self.gives_indices = not (self.gives_values and settings.HasField("axis"))

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 1)
        settings, shape = self.param.argmax_param, bottom[0].shape
        parts = self.gives_indices + self.gives_values
        if settings.HasField("axis"):
            self.axis = axis = bottom[0].axis(settings.axis)
            self.searched = extent(shape, axis)
            result = (*shape[:axis], self.top_k, *shape[axis + 1 :])
        else:
            self.searched = extent(shape, 1, len(shape))
            result = (shape[0], parts, self.top_k, *(1,) * (len(shape) - 3))
        outer, candidates, inner = self.searched
        if not 1 <= self.top_k <= candidates:
            raise DefinitionError(
                f"top_k must be from 1 to the {candidates} values searched, not {self.top_k}"
            )
        self._found = outer, parts, self.top_k, inner
        top[0].reshape(result)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].read().reshape(self.searched)
        best, found = self._best(x), top[0].overwrite().reshape(self._found)
        if self.gives_indices:
            found[:, 0] = best
        if self.gives_values:
            found[:, -1] = np.take_along_axis(x, best, axis=1)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0] and self.gives_values:
            best = self._best(bottom[0].read().reshape(self.searched))
            dx = bottom[0].overwrite_diff().reshape(self.searched)
            dx.fill(0)
            np.put_along_axis(dx, best, top[0].read_diff().reshape(self._found)[:, -1], axis=1)

    def _best(self, x: Array) -> Array:
        if self.top_k > 1:
            return x.argsort(axis=1, kind="stable")[:, ::-1][:, : self.top_k]
        last_maximum: Array = x.shape[1] - 1 - x[:, ::-1].argmax(axis=1, keepdims=True)
        return last_maximum

    def allows_force_backward(self, bottom_index: int) -> bool:
        return self.gives_values
