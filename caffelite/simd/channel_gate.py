"""Scale by a second bottom of shape (N, C), as in squeeze-and-excitation: one call per image."""

from __future__ import annotations

import functools

import numpy as np

from caffelite._kernels.pointwise import ChannelSums, Gradient, Transform
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES
from caffelite.simd.stages import activation_argument, output


def fuses(epilogue: Epilogue) -> bool:
    return not epilogue.affines


def bind_forward(x: Blob, scale: Blob, y: Blob, epilogue: Epilogue, kept: Blob | None) -> Step:
    step = Step("channel gate")
    source, target = IMAGES(step.read, x), output(step, IMAGES, y, epilogue)
    copy = IMAGES.optional(step.overwrite, kept)
    residual = IMAGES.optional(step.read, epilogue.residual)
    activation = activation_argument(step, epilogue.activation)
    for n, factors in enumerate(step.read(scale)):
        one = slice(n, n + 1)
        step.add(
            Transform(
                source[one],
                target[one],
                kept=None if copy is None else copy[one],
                scale=factors,
                residual=None if residual is None else residual[one],
                activation=activation,
            )
        )
    return step


def bind_backward(top: Blob, bottom: Blob | None, scale: Blob, x: Blob | None) -> Step:
    """`bottom` gets its gradient if it is given, and `scale` if `x` is."""
    step = Step("channel gate")
    dy = IMAGES(step.read_diff, top)
    if x:
        source, sums = IMAGES(step.read, x), np.empty((len(dy), 2, top.shape[1]))
        for n in range(len(dy)):
            step.add(ChannelSums(dy[n : n + 1], source[n : n + 1], sums[n]))
        step.add(functools.partial(_narrow, sums[:, 1], step.overwrite_diff(scale)))
    if bottom:
        dx = IMAGES(step.overwrite_diff, bottom)
        for n, factors in enumerate(step.read(scale)):
            step.add(Gradient(dy[n : n + 1], dx[n : n + 1], scale=factors))
    return step


@np.errstate(all="ignore")
def _narrow(sums: Array, diff: Array) -> None:
    diff[...] = sums
