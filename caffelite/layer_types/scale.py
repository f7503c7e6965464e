"""Scale and Bias: a product or a sum with an operand that spans some of the bottom's axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core import context
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Affine, Learned, Stage
from caffelite.core.fillers import make_param
from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, ShapeError
from caffelite.gpu import scale as gpu
from caffelite.layer_types._axes import extent
from caffelite.layer_types._kept_input import InputKeepingLayer
from caffelite.narrow import unweighted as narrow
from caffelite.proto.caffe_pb2 import BiasParameter, ScaleParameter
from caffelite.simd import channel_gate
from caffelite.simd import scale as simd


class Broadcast:
    """How an operand lines up with a blob: it spans the middle of `extent`."""

    def __init__(self, blob: Blob, operand: Shape, axis: int) -> None:
        axis = blob.axis(axis) if operand else 0
        if blob.shape[axis : axis + len(operand)] != operand:
            raise ShapeError(
                f"an operand of shape {operand} does not match the bottom {blob.shape} "
                f"from axis {axis} on"
            )
        self.extent = extent(blob.shape, axis, len(operand))
        self.axes = range(axis, axis + len(operand))
        self.per_channel = axis == 1 and len(operand) == 1
        self.per_plane = axis == 0 and len(operand) == 2 and len(blob.shape) > 2

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        """A parameter is never cut, and a second bottom is cut like the first."""
        if len(bottom) == 1:
            return None if axis in self.axes else POINT
        return POINT if self.axes.start == 0 and axis in self.axes else None

    def view(self, array: Array) -> Array:
        return array.reshape(self.extent)

    def spread(self, operand: Blob) -> Array:
        return operand.read().reshape(self.extent[1], 1)

    def collect(self, terms: Array, operand: Blob, *, is_param: bool) -> None:
        """Sum the terms of each operand element into its diff; a parameter's diff accumulates."""
        sums = self.view(terms).sum(axis=(0, 2), dtype=np.float64).reshape(operand.shape)
        if is_param:
            operand.modify_diff()[...] += sums
        else:
            operand.overwrite_diff()[...] = sums


@register("Scale")
class ScaleLayer(InputKeepingLayer):
    """y = s * x, or s * x + b with `bias_term`. s and b span x's axes from `axis` on.

    s is the second bottom if there is one. Otherwise it is learned, is 1 by default, and spans
    `num_axes` axes (-1: all that remain; 0: it is a scalar). b is learned and has the shape of s.
    """

    num_bottoms = (1, 2)
    kernels = (gpu.SCALE, simd.SCALE, channel_gate.SCALE, narrow.AFFINE)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        settings = self.param.scale_param
        shape = _operand_shape(bottom, settings)
        if len(bottom) == 1:
            make_param(self, shape, settings.filler if settings.HasField("filler") else None, 1)
        self.has_bias = settings.bias_term
        if self.has_bias:
            make_param(self, shape, settings.bias_filler)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        shape = self.scale(bottom).shape
        if self.has_bias and self.blobs[-1].shape != shape:
            raise ShapeError(f"the scale has shape {shape}, but the bias {self.blobs[-1].shape}")
        self.broadcast = Broadcast(bottom[0], shape, self.param.scale_param.axis)
        super().shape_tops(bottom, top)

    def scale(self, bottom: Blobs) -> Blob:
        return bottom[1] if len(bottom) == 2 else self.blobs[0]

    @property
    def bias(self) -> Blob | None:
        return self.blobs[-1] if self.has_bias else None

    def backward_reads_input(self, bottom: Blobs) -> bool:
        return self.needs_backward and (len(bottom) == 2 or self.learns(0))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        view, spread = self.broadcast.view, self.broadcast.spread
        x, scale = view(self.read_and_keep(bottom, top)), spread(self.scale(bottom))
        y = np.multiply(x, scale, out=view(top[0].overwrite()))
        if self.bias:
            y += spread(self.bias)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        broadcast, scale, dy = self.broadcast, self.scale(bottom), top[0].read_diff()
        if self.bias and self.learns(len(self.blobs) - 1):
            broadcast.collect(dy, self.bias, is_param=True)
        if self.learns(0) if len(bottom) == 1 else propagate_down[1]:
            x = self.input_blob(bottom, top).read()
            broadcast.collect(dy * x, scale, is_param=len(bottom) == 1)
        if propagate_down[0]:
            dx = broadcast.view(bottom[0].overwrite_diff())
            np.multiply(broadcast.view(dy), broadcast.spread(scale), out=dx)

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        if len(bottom) == 2 or not self.broadcast.per_channel:
            return None
        if not self.backward_reads_input(bottom):
            return _folded_stage(self)
        if top[0] is not bottom[0] or (self.bias and not self.learns(1)):
            return None
        learned = Learned(self.blobs[0], self.bias, self.kept_input)
        return Affine(tuple(self.blobs), self.coefficients, learned)

    @property
    def stage(self) -> Affine:
        return Affine(tuple(self.blobs), self.coefficients)

    def coefficients(self) -> tuple[Array, Array]:
        scale = self.blobs[0].read()
        return scale, self.bias.read() if self.bias else np.zeros_like(scale)

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        has_whole_bias = self.has_bias and len(bottom) == 2
        return None if has_whole_bias else self.broadcast.footprint(bottom, axis)


@register("Bias")
class BiasLayer(Layer):
    """y = x + b, where b spans x's axes from `axis` on.

    b is the second bottom if there is one. Otherwise it is learned, is 0 by default, and spans
    `num_axes` axes (-1: all that remain; 0: it is a scalar).
    """

    num_bottoms = (1, 2)
    num_tops = 1
    runs_in_place = True
    backward_reads_top = False
    is_pure = True
    kernels = (gpu.BIAS, simd.BIAS, narrow.AFFINE)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.bias_param
        if len(bottom) == 1:
            make_param(self, _operand_shape(bottom, settings), settings.filler)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.broadcast = Broadcast(bottom[0], self.bias(bottom).shape, self.param.bias_param.axis)
        top[0].reshape_like(bottom[0])

    def bias(self, bottom: Blobs) -> Blob:
        return bottom[1] if len(bottom) == 2 else self.blobs[0]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        x, bias = self.broadcast.view(bottom[0].read()), self.broadcast.spread(self.bias(bottom))
        np.add(x, bias, out=self.broadcast.view(top[0].overwrite()))

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy = top[0].read_diff()
        if self.learns(0) if len(bottom) == 1 else propagate_down[1]:
            self.broadcast.collect(dy, self.bias(bottom), is_param=len(bottom) == 1)
        if propagate_down[0] and top[0] is not bottom[0]:
            bottom[0].overwrite_diff()[...] = dy

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        if len(bottom) == 2 or not self.broadcast.per_channel:
            return None
        return _folded_stage(self)

    @property
    def stage(self) -> Affine:
        return Affine(tuple(self.blobs), self.coefficients)

    def coefficients(self) -> tuple[Array, Array]:
        bias = self.blobs[0].read()
        return np.ones_like(bias), bias

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return self.broadcast.footprint(bottom, axis)


def _folded_stage(layer: ScaleLayer | BiasLayer) -> Affine | None:
    """Stages are folded on the host, so parameters that a GPU is training must not be one."""
    is_trained = layer.needs_backward and any(map(layer.learns, range(len(layer.blobs))))
    if is_trained and context.mode.device is not None:
        return None
    return layer.stage


def _operand_shape(bottom: Blobs, settings: ScaleParameter | BiasParameter) -> Shape:
    if len(bottom) == 2:
        return bottom[1].shape
    if settings.num_axes == 0:
        return ()
    remaining = bottom[0].shape[bottom[0].axis(settings.axis) :]
    if not -1 <= settings.num_axes <= len(remaining):
        raise DefinitionError(
            f"num_axes must be -1 to {len(remaining)} for shape {bottom[0].shape} and axis "
            f"{settings.axis}, not {settings.num_axes}"
        )
    return remaining if settings.num_axes == -1 else remaining[: settings.num_axes]
