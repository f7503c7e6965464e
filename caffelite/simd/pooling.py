"""Max and average pooling."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from caffelite._kernels.image_pooling import Backward, Forward, Scatter
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.pooling_geometry import Pair, PoolingGeometry
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.images import IMAGES, Layout, has_planes_at_hand

if TYPE_CHECKING:
    from caffelite.layer_types.pooling import PoolingLayer

# Each plane of Caffe's layout, as an image with one channel.
_PLANES = Layout(Form.HOST, lambda array: array.reshape(-1, *array.shape[2:], 1))
_FEWEST_TO_GATHER = 4  # Channels. With fewer, the general loops, which run along rows, are faster.
_MOST_TO_SCATTER = 32  # Channels.
_LARGEST_WINDOW_TO_GATHER = 20  # Gathering visits each of its places, a vector at a time.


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


def _backward(site: Site[PoolingLayer]) -> Step | None:
    layer, (bottom,), (top, *_) = site.layer, site.bottom, site.top
    if not layer.averages and _scattering_is_cheaper(site):
        return _scatter(site)
    if bottom.channels < _FEWEST_TO_GATHER:
        return None
    step = Step("pooling")
    dy, dx = IMAGES(step.read_diff, top), IMAGES(step.overwrite_diff, bottom)
    indices = IMAGES.optional(step.read, None if layer.averages else layer.argmax)
    return step.add(Backward(dy, dx, _window(layer.geometry), indices=indices))


def _scattering_is_cheaper(site: Site[PoolingLayer]) -> bool:
    """Both methods give the same bits."""
    (bottom,), places = site.bottom, math.prod(site.layer.geometry.kernel)
    is_narrow = bottom.channels <= _MOST_TO_SCATTER
    return is_narrow or places > _LARGEST_WINDOW_TO_GATHER or has_planes_at_hand(bottom)


def _scatter(site: Site[PoolingLayer]) -> Step:
    step, layer, (bottom,) = Step("pooling"), site.layer, site.bottom
    layout = _PLANES if has_planes_at_hand(bottom) else IMAGES
    dy, dx = layout(step.read_diff, site.top[0]), layout(step.overwrite_diff, bottom)
    return step.add(Scatter(dy, dx, _window(layer.geometry), layout(step.read, layer.argmax)))


def _window(geometry: PoolingGeometry) -> tuple[Pair, Pair, Pair]:
    return geometry.kernel, geometry.stride, geometry.pad


KERNEL = Kernel(
    Target.CPU, _forward, _backward, Stages.RANGE, lambda s: s.layer.has_kernels, windows=True
)
