"""Scale by a second bottom of shape (N, C), as in squeeze-and-excitation: one call per image."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.layout import CopyBox
from caffelite._kernels.pointwise import ChannelSums, Gradient, Transform
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue, Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES
from caffelite.simd.stages import activation_argument, output

if TYPE_CHECKING:
    from caffelite.layer_types.scale import ScaleLayer


def add_gate(
    step: Step, x: Blob, scale: Array, y: Blob, epilogue: Epilogue, kept: Blob | None = None
) -> Step:
    """y = the epilogue of scale[n, c] * x. `kept` gets a copy of x."""
    source, target = IMAGES(step.read, x), output(step, IMAGES, y, epilogue)
    copy = IMAGES.optional(step.overwrite, kept)
    residual = IMAGES.optional(step.read, epilogue.residual)
    activation = activation_argument(step, epilogue.activation)
    for n, factors in enumerate(scale):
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


def _is_gate(site: Site[ScaleLayer]) -> bool:
    return len(site.bottom) == 2 and site.layer.broadcast.per_plane and not site.layer.has_bias


def _scale(site: Site[ScaleLayer]) -> Step:
    step, (x, scale) = Step("channel gate"), site.bottom
    kept = site.layer.input_keeper(site.bottom, site.top)
    return add_gate(step, x, step.read(scale), site.top[0], site.epilogue, kept)


def _axpy(site: Site[Any]) -> Step:
    step, (a, x, b) = Step("channel gate"), site.bottom
    return add_gate(step, x, step.read(a), site.top[0], replace(site.epilogue, residual=b))


def _scale_backward(site: Site[ScaleLayer]) -> Step:
    step, (top,), scale = Step("channel gate"), site.top, site.bottom[1]
    if site.propagate_down[1]:
        _add_gate_gradient(step, top, site.layer.input_blob(site.bottom, site.top), scale)
    if site.below:
        _add_input_gradient(step, top, site.below, scale)
    return step


def _axpy_backward(site: Site[Any]) -> Step:
    step, (top,), (a, x, b) = Step("channel gate"), site.top, site.bottom
    if site.propagate_down[0]:
        _add_gate_gradient(step, top, x, a)
    if site.propagate_down[2]:
        step.add(CopyBox(IMAGES(step.read_diff, top), IMAGES(step.overwrite_diff, b)))
    if site.propagate_down[1]:
        _add_input_gradient(step, top, x, a)
    return step


def _add_gate_gradient(step: Step, top: Blob, x: Blob, gate: Blob) -> None:
    dy, source = IMAGES(step.read_diff, top), IMAGES(step.read, x)
    sums = np.empty((len(dy), 2, top.shape[1]))
    for n in range(len(dy)):
        step.add(ChannelSums(dy[n : n + 1], source[n : n + 1], sums[n]))
    step.add(functools.partial(_narrow, sums[:, 1], step.overwrite_diff(gate).reshape(len(dy), -1)))


def _add_input_gradient(step: Step, top: Blob, x: Blob, gate: Blob) -> None:
    dy, dx = IMAGES(step.read_diff, top), IMAGES(step.overwrite_diff, x)
    for n, factors in enumerate(step.read(gate)):
        step.add(Gradient(dy[n : n + 1], dx[n : n + 1], scale=factors))


@np.errstate(all="ignore")
def _narrow(sums: Array, diff: Array) -> None:
    diff[...] = sums


_AFTER_A_RESIDUAL = Stages.ACTIVATION | Stages.RANGE
SCALE = Kernel(
    Target.CPU, _scale, _scale_backward, Stages.RESIDUAL | _AFTER_A_RESIDUAL, _is_gate, windows=True
)
AXPY = Kernel(Target.CPU, _axpy, _axpy_backward, takes=_AFTER_A_RESIDUAL, windows=True)
