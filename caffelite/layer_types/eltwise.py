"""Sums, products and maxima of several blobs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Residual, Stage
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import elementwise as gpu
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import EltwiseParameter, LayerParameter
from caffelite.simd import eltwise as simd


@register("Eltwise")
class EltwiseLayer(Layer):
    """y = sum of coeff[k] * x[k] (SUM), product of x[k] (PROD) or maximum of x[k] (MAX).

    All bottoms have the same shape. At a tie for the maximum, the gradient goes to bottom 1
    rather than bottom 0, and otherwise to the earlier bottom.
    """

    num_bottoms = (2, None)
    num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (gpu.ELTWISE, simd.KERNEL, narrow.SUM)

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.operation = param.eltwise_param.operation
        self.operation_name = EltwiseParameter.EltwiseOp.Name(self.operation)
        self.runs_in_place = self.operation != EltwiseParameter.PROD

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        given = self.param.eltwise_param.coeff
        if given and self.operation == EltwiseParameter.PROD:
            raise DefinitionError("coeff is for operation SUM, not PROD")
        if given and len(given) != len(bottom):
            raise DefinitionError(f"needs one coeff per bottom, not {len(given)} for {len(bottom)}")
        self.coefficients = tuple(given) or (1.0,) * len(bottom)
        self.winners = Blob.scratch(np.int32)  # For MAX: the bottom that each maximum came from.

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        for index, blob in enumerate(bottom):
            if blob.shape != bottom[0].shape:
                raise ShapeError(
                    f"bottom {index} has shape {blob.shape}, but bottom 0 has {bottom[0].shape}"
                )
        top[0].reshape_like(bottom[0])
        self.winners.reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        operands = [blob.read() for blob in bottom]
        if self.operation == EltwiseParameter.SUM:
            y = functools.reduce(np.add, map(_times, self.coefficients, operands))
        elif self.operation == EltwiseParameter.PROD:
            y = functools.reduce(np.multiply, operands)
        else:
            y = self._maximum(operands)
        top[0].overwrite()[...] = y

    def _maximum(self, operands: list[Array]) -> Array:
        best = operands[0]
        for index, x in enumerate(operands[1:], 1):
            if self.needs_backward and index == 1:
                self.winners.overwrite()[...] = x >= best
            elif self.needs_backward:
                np.copyto(self.winners.modify(), index, where=x > best)
            best = np.maximum(best, x)
        return best

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = top[0].read_diff()
        for index in reversed(range(len(bottom))):  # In place, bottom 0's diff is dy.
            if propagate_down[index]:
                bottom[index].overwrite_diff()[...] = self._gradient(dy, bottom, index)

    def _gradient(self, dy: Array, bottom: Blobs, index: int) -> Array:
        if self.operation == EltwiseParameter.SUM:
            return _times(self.coefficients[index], dy)
        if self.operation == EltwiseParameter.MAX:
            return np.where(self.winners.read() == index, dy, 0)
        # Never y / x, which `stable_prod_grad: false` asks for and which fails at 0.
        others = (blob.read() for other, blob in enumerate(bottom) if other != index)
        return functools.reduce(np.multiply, others, dy)

    @property
    def is_plain_sum(self) -> bool:
        return self.operation == EltwiseParameter.SUM and self.coefficients == (1, 1)

    @property
    def wanted_winners(self) -> Blob | None:
        is_wanted = self.operation == EltwiseParameter.MAX and self.needs_backward
        return self.winners if is_wanted else None

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        if not self.is_plain_sum:
            return None
        other = bottom[1 - index]
        return None if other is top[0] else Residual(other)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT


def _times(coefficient: float, values: Array) -> Array:
    return values if coefficient == 1 else coefficient * values
