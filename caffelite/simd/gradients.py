"""Backward passes of ReLU, PReLU, Scale and Bias."""

from __future__ import annotations

import functools

import numpy as np

from caffelite._kernels.pointwise import ChannelSums, Gradient
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Activation
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES, layout_at_hand
from caffelite.simd.stages import activation_argument


def bind_relu(activation: Activation, top: Blob, bottom: Blob) -> Step:
    """The slope is not negative, so the top is positive exactly where the bottom was."""
    step, layout = Step("pointwise"), layout_at_hand(top)
    return step.add(
        Gradient(
            layout(step.read_diff, top),
            layout(step.overwrite_diff, bottom),
            gate=layout(step.read, top),
            activation=activation_argument(step, activation),
        )
    )


def bind_prelu(slopes: Blob, x: Blob, top: Blob, bottom: Blob | None, *, learns: bool) -> Step:
    """With no `bottom`, no gradient is passed down."""
    step = Step("pointwise")
    dy, gate = IMAGES(step.read_diff, top), IMAGES(step.read, x)
    if learns:
        sums = np.empty((2, top.shape[1]))
        step.add(ChannelSums(dy, gate, sums, negative_part=True))
        accumulate(step, slopes, sums[1])
    if bottom:
        activation = activation_argument(step, Activation(slopes))
        dx = IMAGES(step.overwrite_diff, bottom)
        step.add(Gradient(dy, dx, gate=gate, activation=activation))
    return step


def bind_affine(
    top: Blob,
    bottom: Blob | None,
    *,
    scale: Blob | None = None,
    x: Blob | None = None,
    bias: Blob | None = None,
) -> Step:
    """Of y = scale[c] * x + bias[c]. `scale` learns if `x` is given, and `bias` if it is given."""
    step = Step("pointwise")
    dy = IMAGES(step.read_diff, top)
    if x or bias:
        sums = np.empty((2, top.shape[1]))
        step.add(ChannelSums(dy, IMAGES(step.read, x) if x else dy, sums))
        accumulate(step, bias, sums[0])
        accumulate(step, scale if x else None, sums[1])
    if bottom and (scale or bottom is not top):
        factors = step.read(scale) if scale else None
        step.add(Gradient(dy, IMAGES(step.overwrite_diff, bottom), scale=factors))
    return step


def accumulate(step: Step, param: Blob | None, sums: Array) -> None:
    """Have the step add sums per channel to a parameter's diff; all of them, to a shared one."""
    if param:
        step.add(functools.partial(_add_sums, sums, step.modify_diff(param)))


@np.errstate(all="ignore")
def _add_sums(sums: Array, diff: Array) -> None:
    diff += sums if diff.ndim else sums.sum()
