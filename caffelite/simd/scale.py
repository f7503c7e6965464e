"""Scale and Bias with a parameter per channel, where no kernel takes them as its epilogue."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.pointwise import ChannelSums, Gradient
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.simd.images import IMAGES
from caffelite.simd.stages import accumulate, bind_stage

if TYPE_CHECKING:
    from caffelite.layer_types.scale import BiasLayer, ScaleLayer


def _is_per_channel(site: Site[ScaleLayer | BiasLayer]) -> bool:
    return len(site.bottom) == 1 and site.layer.broadcast.per_channel


def _scale(site: Site[ScaleLayer]) -> Step:
    return bind_stage(site.layer.stage, site, site.layer.input_keeper(site.bottom, site.top))


def _scale_backward(site: Site[ScaleLayer]) -> Step:
    layer = site.layer
    x = layer.input_blob(site.bottom, site.top) if layer.learns(0) else None
    return _backward(site, layer.blobs[0], x, layer.bias if layer.learns(1) else None)


def _bias(site: Site[BiasLayer]) -> Step:
    return bind_stage(site.layer.stage, site)


def _bias_backward(site: Site[BiasLayer]) -> Step:
    return _backward(site, None, None, site.layer.blobs[0] if site.layer.learns(0) else None)


def _backward(site: Site[Any], scale: Blob | None, x: Blob | None, bias: Blob | None) -> Step:
    """Of y = scale[c] * x + bias[c]. `scale` learns if `x` is given, and `bias` if it is given."""
    step, (top,), below = Step("pointwise"), site.top, site.below
    dy = IMAGES(step.read_diff, top)
    if x or bias:
        sums = np.empty((2, top.shape[1]))
        step.add(ChannelSums(dy, IMAGES(step.read, x) if x else dy, sums))
        accumulate(step, bias, sums[0])
        accumulate(step, scale if x else None, sums[1])
    if below and (scale or below is not top):
        factors = step.read(scale) if scale else None
        step.add(Gradient(dy, IMAGES(step.overwrite_diff, below), scale=factors))
    return step


SCALE = Kernel(Target.CPU, _scale, _scale_backward, Stages.FIXED, _is_per_channel, windows=True)
BIAS = Kernel(Target.CPU, _bias, _bias_backward, Stages.FIXED, _is_per_channel, windows=True)
