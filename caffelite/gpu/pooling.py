"""MAX and AVE pooling. cuDNN's has other sizes and divisors, and keeps no indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from caffelite.core.blob import Blob
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.step import Step
from caffelite.gpu.program import DEVICE, Program, optional, team_size


def _axes(geometry: PoolingGeometry, bottom: Blob, top: Blob) -> list[tuple[int, ...]]:
    sizes = bottom.shape[2:], top.shape[2:], geometry.kernel, geometry.stride, geometry.pad
    return list(zip(*sizes, strict=True))


def bind_forward(
    geometry: PoolingGeometry,
    bottom: Blob,
    top: Sequence[Blob],
    *,
    average: bool,
    argmax: Blob | None,
) -> Step:
    step, team = Step("gpu pooling"), team_size(math.prod(geometry.kernel))
    arrays = [step.read(bottom, DEVICE), step.overwrite(top[0], DEVICE)]
    if not average:
        mask = top[1] if len(top) > 1 else None
        arrays += [optional(step.overwrite, argmax), optional(step.overwrite, mask)]
    launch = Program("pooling", bottom.dtype).for_each(
        "average_pool" if average else "max_pool",
        top[0].count,
        *(team, *_axes(geometry, bottom, top[0]), *arrays),
        team=team,
    )
    return step.add(launch)


def bind_backward(geometry: PoolingGeometry, top: Blob, bottom: Blob, argmax: Blob | None) -> Step:
    """Of MAX pooling if there is an `argmax`, otherwise of AVE."""
    step = Step("gpu pooling")
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    arguments = *_axes(geometry, bottom, top), dy, optional(step.read, argmax), dx
    program = Program("pooling", bottom.dtype)
    return step.add(program.for_each("pool_gradient", bottom.count, *arguments))
