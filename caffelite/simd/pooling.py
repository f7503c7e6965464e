"""Max and average pooling."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from caffelite._kernels.image_pooling import Backward, Forward
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.pooling_geometry import Pair, PoolingGeometry
from caffelite.core.step import Step
from caffelite.simd.images import IMAGES

if TYPE_CHECKING:
    from caffelite.layer_types.pooling import PoolingLayer


def _forward(site: Site[PoolingLayer]) -> Step:
    """`argmax` gets the indices of the maxima as int32 bits, and a second top as numbers."""
    step, layer, top = Step("pooling"), site.layer, site.top
    x, y = IMAGES(step.read, site.bottom[0]), site.epilogue.output(step, top[0])
    indices = IMAGES.optional(step.overwrite, layer.wanted_argmax(top))
    step.add(Forward(x, y, _window(layer.geometry), average=layer.averages, indices=indices))
    if indices is not None and len(top) > 1:
        mask = IMAGES(step.overwrite, top[1])
        step.add(functools.partial(np.copyto, mask, indices.view(np.int32), "unsafe"))
    return step


def _backward(site: Site[PoolingLayer]) -> Step:
    step, layer = Step("pooling"), site.layer
    dy, dx = IMAGES(step.read_diff, site.top[0]), IMAGES(step.overwrite_diff, site.bottom[0])
    indices = IMAGES.optional(step.read, None if layer.averages else layer.argmax)
    return step.add(Backward(dy, dx, _window(layer.geometry), indices=indices))


def _window(geometry: PoolingGeometry) -> tuple[Pair, Pair, Pair]:
    return geometry.kernel, geometry.stride, geometry.pad


KERNEL = Kernel(Target.CPU, _forward, _backward, Stages.RANGE, lambda s: s.layer.has_kernels)
