"""Convolution, Deconvolution and Im2col."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from caffelite.core.convolution_geometry import ConvolutionGeometry, SlidingWindow
from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.gpu import convolution as gpu
from caffelite.layer_types._general_convolution import GeneralConvolution
from caffelite.narrow import separable as narrow_separable
from caffelite.narrow import weighted as narrow
from caffelite.simd import convolution as simd
from caffelite.simd import separable

_SETTINGS = ("convolution_param", *(f"convolution_param.hole{axis}" for axis in ("", "_h", "_w")))


@register("Convolution")
class ConvolutionLayer(Layer):
    """y[n, o, p] = bias[o] + sum of w[o, c, t] * x[n, c, p * stride - pad + t * dilation].

    The sum is over the taps t and the channels c of o's group. The weights are (num_output,
    channels / group, kernel...), and serve every pair of a bottom and a top. In GPU mode,
    `engine: CAFFE` chooses kernels other than cuDNN's. `force_nd_im2col` has no effect.
    """

    num_bottoms = num_tops = (1, None)
    one_top_per_bottom = True
    backward_reads_top = False
    transposed: ClassVar[bool] = False
    reads_settings = _SETTINGS
    is_pure = True
    kernels = (gpu.KERNEL, simd.KERNEL, separable.KERNEL, narrow.KERNEL, *narrow_separable.KERNELS)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.convolution_param
        axis = bottom[0].axis(param.axis)
        window = SlidingWindow.from_param(param, rank=len(bottom[0].shape) - axis - 1)
        channels = bottom[0].shape[axis]
        num_output, group = self.outputs_and_groups(channels)
        self.geometry = ConvolutionGeometry(
            window, axis, channels, num_output, group, self.transposed
        )
        self.shape_tops(bottom, top)  # Refuses a kernel that is too large before it takes memory.
        make_param(self, self.geometry.weight_shape, param.weight_filler)
        if param.bias_term:
            make_param(self, (num_output,), param.bias_filler)
        self.binder = simd.ConvolutionBinder(self.geometry)

    def outputs_and_groups(self, channels: int) -> tuple[int, int]:
        """`num_output` and `group`, which some forks derive from the bottom's channels."""
        return self.param.convolution_param.num_output, self.param.convolution_param.group

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shapes = [blob.shape for blob in bottom]
        if len(set(shapes)) > 1:
            raise ShapeError(f"all bottoms must have the same shape, but they are {shapes}")
        for blob in top:
            blob.reshape(self.geometry.top_shape(shapes[0]))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        general = GeneralConvolution(self.geometry, bottom[0].shape, top[0].shape)
        product = general.to_image if self.transposed else general.to_grid
        for x, y in zip(bottom, top, strict=True):
            product(x.read(), self.blobs[0].read(), y.overwrite())
            if len(self.blobs) > 1:
                self._by_channel(y.modify())[...] += self.blobs[1].read()[:, None]

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        general = GeneralConvolution(self.geometry, bottom[0].shape, top[0].shape)
        product = general.to_grid if self.transposed else general.to_image
        for x, y, propagate in zip(bottom, top, propagate_down, strict=True):
            dy = y.read_diff()
            if self.learns(0):
                image, grid = (dy, x.read()) if self.transposed else (x.read(), dy)
                general.add_to_weights(image, grid, self.blobs[0].modify_diff())
            if len(self.blobs) > 1 and self.learns(1):
                self.blobs[1].modify_diff()[...] += self._by_channel(dy).sum((0, 2), "float64")
            if propagate:
                product(dy, self.blobs[0].read(), x.overwrite_diff())

    def _by_channel(self, array: Array) -> Array:
        return _as_images(array, self.geometry.axis)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        window, index = self.geometry.window, axis - self.geometry.axis - 1
        if index < 0:
            return None if axis == self.geometry.axis else POINT
        return Footprint(
            window.stride[index], window.span[index], window.pad[index], self.transposed
        )


@register("Deconvolution")
class DeconvolutionLayer(ConvolutionLayer):
    """The transpose of a Convolution: each input spreads over a window of the output.

    y[n, o, p * stride - pad + t * dilation] sums w[c, o, t] * x[n, c, p], plus bias[o].
    The weights are (channels, num_output / group, kernel...).
    """

    transposed = True


@register("Im2col")
class Im2colLayer(Layer):
    """y[n, c * taps + t, p] = x[n, c, p * stride - pad + t * dilation], or 0 in the padding."""

    num_bottoms = num_tops = 1
    backward_reads_top = False
    reads_settings = _SETTINGS
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        param = self.param.convolution_param
        self.axis = bottom[0].axis(param.axis)
        self.window = SlidingWindow.from_param(param, rank=len(bottom[0].shape) - self.axis - 1)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape, kernel = bottom[0].shape, self.window.kernel
        if len(shape) != self.axis + 1 + len(kernel):
            raise ShapeError(f"the bottom has shape {shape}, which does not suit kernel {kernel}")
        size = shape[self.axis + 1 :]
        positions = self.window.convolved(size)
        top[0].reshape(*shape[: self.axis], shape[self.axis] * math.prod(kernel), *positions)
        self._patches = self.window.patches(size, positions)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].read(), top[0].overwrite()
        self._patches.im2col(_as_images(x, self.axis), _as_images(y, self.axis))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            dy, dx = top[0].read_diff(), bottom[0].overwrite_diff()
            dx.fill(0)
            self._patches.col2im(_as_images(dy, self.axis), _as_images(dx, self.axis))


def _as_images(array: Array, axis: int) -> Array:
    """A view of shape (batch, channels, pixels)."""
    shape = array.shape
    return array.reshape(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
