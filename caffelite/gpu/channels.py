"""Passes with operands per channel: epilogues, Scale, Bias, ReLU and PReLU."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import NO_EPILOGUE, Activation, Affine, Epilogue
from caffelite.core.step import Step, WhenChanged
from caffelite.gpu.program import DEVICE, Program, gpu, optional, pack_width

Extent = tuple[int, int, int]  # Outer, channels, inner.

_IDENTITY = Activation(slope=1.0)


def by_channel(blob: Blob, axis: int = 1) -> Extent:
    shape = blob.shape
    return math.prod(shape[:axis]), math.prod(shape[axis : axis + 1]), math.prod(shape[axis + 1 :])


def as_one_channel(blob: Blob) -> Extent:
    return 1, 1, blob.count


class ChannelPasses:
    """Adds the kernels of cuda/channels.cu, which has their contracts, to a step."""

    def __init__(self, step: Step, extent: Extent, dtype: np.dtype[Any]) -> None:
        width = pack_width(extent[2])
        self._step, self._dtype = step, dtype
        self._program = Program("channels", dtype, width)
        self.channels, inner = extent[1], extent[2] // width
        self._terms = extent[0] * inner
        self._sizes = self._terms * self.channels, self.channels, inner

    def each(self, kernel: str, *arguments: Any) -> None:
        self._step.add(self._program.for_each(kernel, *self._sizes, *arguments))

    def sum(self, kernel: str, *arguments: Any) -> None:
        groups, terms = self.channels, self._terms
        self._step.add(self._program.reduction(kernel, groups, terms, *self._sizes, *arguments))

    def activation(self, activation: Activation | None) -> tuple[Any, ...]:
        """The arguments that ACTIVATION stands for."""
        activation = activation or _IDENTITY
        slope, ceiling = activation.slope, float(activation.ceiling)
        if isinstance(slope, Blob):
            return self._step.read(slope, DEVICE), slope.count > 1, 0.0, ceiling
        return None, 0, float(slope), ceiling

    def transform(
        self,
        x: Any,
        top: Blob,
        epilogue: Epilogue = NO_EPILOGUE,
        *,
        statistics: tuple[Any, Any] = (None, None),
        kept: Blob | None = None,
        scale: Blob | None = None,
        bias: Blob | None = None,
    ) -> None:
        """Normalize a device array, keep it, scale it, add a bias, and apply the epilogue."""
        step, window = self._step, epilogue.window
        self.each(
            "transform",
            *(x, *statistics, optional(step.overwrite, kept)),
            *(optional(step.read, scale), optional(step.read, bias), self.folded(epilogue)),
            *(optional(step.read, epilogue.residual), *self.activation(epilogue.activation)),
            step.overwrite(window.blob if window else top, DEVICE),
            *((window.blob.shape[1], window.offset) if window else (self.channels, 0)),
        )

    def folded(self, epilogue: Epilogue) -> Any:
        """The affine stages' scale and then shift, which the step uploads when they change."""
        if not epilogue.affines:
            return None
        device, channels, dtype = gpu(), self.channels, self._dtype
        coefficients = device.empty((2, channels), dtype)

        @np.errstate(all="ignore")
        def upload() -> None:
            device.upload(np.array(epilogue.fold(channels), dtype), coefficients)

        self._step.add(WhenChanged(epilogue.affine_sources, upload))
        return coefficients

    def add_sums(
        self,
        dy: Any,
        x: Any = None,
        *,
        sums: Any = None,
        products: Any = None,
        means: Any = None,
        gate: Any = None,
        activation: Activation | None = None,
        negative_part: bool = False,
    ) -> None:
        gating = gate, *self.activation(activation)
        self.sum("channel_sums", dy, *gating, x, negative_part, sums, products, means)

    def gradient(
        self,
        dy: Any,
        dx: Any,
        *,
        scale: Any = None,
        gate: Any = None,
        activation: Activation | None = None,
    ) -> None:
        self.each("gradient", dy, gate, *self.activation(activation), scale, dx)


def extent_for(epilogue: Epilogue, blob: Blob) -> Extent:
    """Without channels to tell apart, odd image sizes do not stand in the way of packs."""
    slope = epilogue.activation and epilogue.activation.slope
    has_channels = epilogue.affines or epilogue.window or isinstance(slope, Blob)
    return by_channel(blob) if has_channels else as_one_channel(blob)


def bind_stage(
    stage: Affine | Activation, x: Blob, y: Blob, epilogue: Epilogue, kept: Blob | None = None
) -> Step:
    """y = the stage and then the epilogue, of x. Only a window can follow an activation."""
    if isinstance(stage, Activation):
        epilogue = replace(epilogue, activation=stage)
    else:
        epilogue = replace(epilogue, affines=(stage, *epilogue.affines))
    return bind_affine(extent_for(epilogue, x), x, y, epilogue, kept=kept)


def bind_affine(
    extent: Extent, x: Blob, y: Blob, epilogue: Epilogue, **operands: Blob | None
) -> Step:
    """y = the epilogue of `scale` * x + `bias`, and `kept` = x. All three are optional."""
    step = Step("gpu pointwise")
    passes = ChannelPasses(step, extent, x.dtype)
    passes.transform(step.read(x, DEVICE), y, epilogue, statistics=(None, None), **operands)
    return step


def bind_affine_backward(
    extent: Extent,
    top: Blob,
    bottom: Blob | None,
    *,
    scale: Blob | None = None,
    x: Blob | None = None,
    bias: Blob | None = None,
    overwritten: Blob | None = None,
) -> Step:
    """Of y = scale * x + bias. `scale` gets a gradient if `x` is given, and `bias` if it is.

    Those are added to the diffs, but for that of the operand which is `overwritten`: a bottom.
    """
    step = Step("gpu pointwise")
    passes, dy = ChannelPasses(step, extent, top.dtype), step.read_diff(top, DEVICE)

    def total_for(operand: Blob | None) -> Any:
        if operand is None or operand is not overwritten:
            return optional(step.modify_diff, operand)
        diff = step.overwrite_diff(operand, DEVICE)
        step.add(gpu().bind_clear(diff))
        return diff

    if x or bias:
        sums, products = total_for(bias), total_for(scale if x else None)
        passes.add_sums(dy, optional(step.read, x), sums=sums, products=products)
    if bottom and (scale or bottom is not top):
        passes.gradient(dy, step.overwrite_diff(bottom, DEVICE), scale=optional(step.read, scale))
    return step


def bind_relu_backward(activation: Activation, top: Blob, bottom: Blob) -> Step:
    """The slope is not negative, so the top is positive exactly where the bottom was."""
    step = Step("gpu pointwise")
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    passes = ChannelPasses(step, as_one_channel(top), top.dtype)
    passes.gradient(dy, dx, gate=step.read(top, DEVICE), activation=activation)
    return step


def bind_prelu_backward(
    slopes: Blob, x: Blob, top: Blob, bottom: Blob | None, *, learns: bool
) -> Step:
    """With no `bottom`, no gradient is passed down."""
    step = Step("gpu pointwise")
    passes = ChannelPasses(step, by_channel(x) if slopes.shape else as_one_channel(x), x.dtype)
    dy, gate = step.read_diff(top, DEVICE), step.read(x, DEVICE)
    if learns:
        passes.add_sums(dy, gate, products=step.modify_diff(slopes, DEVICE), negative_part=True)
    if bottom:
        dx = step.overwrite_diff(bottom, DEVICE)
        passes.gradient(dy, dx, gate=gate, activation=Activation(slopes))
    return step


def finish_product(
    step: Step, y: Any, top: Blob, axis: int, bias: Blob | None, epilogue: Epilogue
) -> None:
    """Add the bias to the result y of a convolution or inner product, and apply the epilogue."""
    if bias or epilogue:
        extent = by_channel(top, axis) if bias else extent_for(epilogue, top)
        ChannelPasses(step, extent, top.dtype).transform(y, top, epilogue, bias=bias)


def add_bias_gradient(step: Step, top: Blob, axis: int, bias: Blob) -> None:
    passes = ChannelPasses(step, by_channel(top, axis), top.dtype)
    passes.add_sums(step.read_diff(top, DEVICE), sums=step.modify_diff(bias, DEVICE))
