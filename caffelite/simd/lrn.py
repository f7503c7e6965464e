"""Local response normalization."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite._kernels.lrn import Lrn, supports
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES

if TYPE_CHECKING:
    from caffelite.layer_types.lrn import LRNLayer

_FEWEST_CHANNELS = 3  # With fewer, so many lanes are idle that numpy is faster.


def _applies(site: Site[LRNLayer]) -> bool:
    if site.bottom[0].channels < _FEWEST_CHANNELS and not site.epilogue:
        return False
    return supports(site.layer.k, site.layer.alpha_over_n)


def _forward(site: Site[LRNLayer]) -> Step:
    step = Step("lrn")
    x, y = IMAGES(step.read, site.bottom[0]), site.epilogue.output(step, site.top[0])
    return step.add(_call(site.layer, x, y, None))


def _backward(site: Site[LRNLayer]) -> Step:
    step, (bottom,), (top,) = Step("lrn"), site.bottom, site.top
    x, dy = IMAGES(step.read, bottom), IMAGES(step.read_diff, top)
    return step.add(_call(site.layer, x, IMAGES(step.overwrite_diff, bottom), dy))


def _call(layer: LRNLayer, x: Array, output: Array, dy: Array | None) -> Lrn:
    return Lrn(
        x,
        output,
        radius=layer.radius,
        bias=layer.k,
        weight=layer.alpha_over_n,
        beta=layer.beta,
        within_channel=not layer.across_channels,
        dy=dy,
    )


KERNEL = Kernel(Target.CPU, _forward, _backward, Stages.RANGE, _applies)
