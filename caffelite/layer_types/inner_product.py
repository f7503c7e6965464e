"""InnerProduct, the fully connected layer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import inner_product as gpu
from caffelite.narrow import weighted as narrow
from caffelite.simd import inner_product as simd


@register("InnerProduct")
class InnerProductLayer(Layer):
    """y = x @ w.T + bias, with the axes of x from `axis` on flattened into `num_input` values.

    The weights are (num_output, num_input), or with `transpose` (num_input, num_output).
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True
    kernels = (gpu.KERNEL, *simd.KERNELS, narrow.KERNEL)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.inner_product_param
        self.transpose, self.num_output = param.transpose, param.num_output
        self.num_input = math.prod(bottom[0].shape[bottom[0].axis(param.axis) :])
        if self.num_output < 1:
            raise DefinitionError("inner_product_param needs a num_output of at least 1")
        if self.num_input < 1:
            raise ShapeError(f"the bottom, of shape {bottom[0].shape}, has no values per item")
        shape = (self.num_output, self.num_input)
        make_param(self, shape[::-1] if self.transpose else shape, param.weight_filler)
        if param.bias_term:
            make_param(self, (self.num_output,), param.bias_filler)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape, axis = bottom[0].shape, bottom[0].axis(self.param.inner_product_param.axis)
        if math.prod(shape[axis:]) != self.num_input:
            raise ShapeError(
                f"the bottom has shape {shape}, so {math.prod(shape[axis:])} values from axis "
                f"{axis} on, but the weights take {self.num_input}. A net with this layer can "
                "change its batch size, but not the size of its images."
            )
        top[0].reshape(*shape[:axis], self.num_output)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].read().reshape(-1, self.num_input)
        y = top[0].overwrite().reshape(-1, self.num_output)
        np.matmul(x, self._by_output(self.blobs[0].read()).T, out=y)
        if len(self.blobs) > 1:
            y += self.blobs[1].read()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = top[0].read_diff().reshape(-1, self.num_output)
        if self.learns(0):
            x = bottom[0].read().reshape(-1, self.num_input)
            self.blobs[0].modify_diff()[...] += x.T @ dy if self.transpose else dy.T @ x
        if len(self.blobs) > 1 and self.learns(1):
            self.blobs[1].modify_diff()[...] += dy.sum(0, "float64")
        if propagate_down[0]:
            dx = bottom[0].overwrite_diff().reshape(-1, self.num_input)
            np.matmul(dy, self._by_output(self.blobs[0].read()), out=dx)

    def _by_output(self, weights: Array) -> Array:
        return weights.T if self.transpose else weights

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT if axis < bottom[0].axis(self.param.inner_product_param.axis) else None
