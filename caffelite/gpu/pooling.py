"""MAX and AVE pooling. cuDNN's has other sizes and divisors, and keeps no indices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.step import Step
from caffelite.gpu.launcher import DEVICE, Launcher, optional, team_size

if TYPE_CHECKING:
    from caffelite.layer_types.pooling import PoolingLayer


def _axes(geometry: PoolingGeometry, bottom: Blob, top: Blob) -> list[tuple[int, ...]]:
    sizes = bottom.shape[2:], top.shape[2:], geometry.kernel, geometry.stride, geometry.pad
    return list(zip(*sizes, strict=True))


def _forward(site: Site[PoolingLayer]) -> Step:
    (bottom,), top, geometry = site.bottom, site.top, site.layer.geometry
    average, argmax = site.layer.averages, site.layer.wanted_argmax(top)
    step, team = Step("gpu pooling"), team_size(math.prod(geometry.kernel))
    arrays = [step.read(bottom, DEVICE), step.overwrite(top[0], DEVICE)]
    if not average:
        mask = top[1] if len(top) > 1 else None
        arrays += [optional(step.overwrite, argmax), optional(step.overwrite, mask)]
    launch = Launcher("pooling", bottom.dtype).for_each(
        "average_pool" if average else "max_pool",
        top[0].count,
        *(team, *_axes(geometry, bottom, top[0]), *arrays),
        team=team,
    )
    return step.add(launch)


def _backward(site: Site[PoolingLayer]) -> Step:
    (bottom,), top, geometry = site.bottom, site.top[0], site.layer.geometry
    argmax = None if site.layer.averages else site.layer.argmax
    step = Step("gpu pooling")
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    arguments = *_axes(geometry, bottom, top), dy, optional(step.read, argmax), dx
    launcher = Launcher("pooling", bottom.dtype)
    return step.add(launcher.for_each("pool_gradient", bottom.count, *arguments))


KERNEL = Kernel(Target.GPU, _forward, _backward, applies=lambda s: s.layer.has_kernels)
