"""SSD's Normalize: one launch measures the norms, and the others apply them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Call, Step
from caffelite.gpu.launcher import DEVICE, WARP, Launcher, gpu, team_size

if TYPE_CHECKING:
    from caffelite.layer_types.forks.rescale import NormalizeLayer


class _Binding:
    """What both passes need."""

    def __init__(self, site: Site[NormalizeLayer]) -> None:
        self.layer, (bottom,), (scale,) = site.layer, site.bottom, site.layer.blobs
        self.step, self.launcher = Step("gpu normalize"), Launcher("normalize", bottom.dtype)
        self.num, channels, *rest = bottom.shape
        inner = math.prod(rest)
        norms = 1 if self.layer.across_spatial else inner
        self.layout = channels, inner, norms, scale.count
        self.x, self.scale = self.step.read(bottom, DEVICE), self.step.read(scale, DEVICE)
        self.factors = gpu().shared_scratch((self.num * norms, 2), bottom.dtype)

    def measure(self, dy: Any = None) -> Call:
        channels, inner, _, _ = self.layout
        arguments = self.layout, self.layer.eps, self.x, self.scale, dy, self.factors
        if self.layer.across_spatial:
            return self.launcher.reduction("measure_images", self.num, channels * inner, *arguments)
        # Neighbouring threads take neighbouring pixels, or channels if there are few pixels.
        team = 1 if inner >= WARP else team_size(channels)
        return self.launcher.for_each(
            "measure_pixels", self.num * inner, team, *arguments, team=team
        )


def _forward(site: Site[NormalizeLayer]) -> Step:
    it, (top,) = _Binding(site), site.top
    arguments = it.layout, it.x, it.scale, it.factors, it.step.overwrite(top, DEVICE)
    launch = it.launcher.for_each("normalize", top.count, *arguments)
    return it.step.add(gpu().exclusive(it.measure(), launch))


def _backward(site: Site[NormalizeLayer]) -> Step:
    it, (top,), (scale,) = _Binding(site), site.top, site.layer.blobs
    dy = it.step.read_diff(top, DEVICE)
    launches = [it.measure(dy)]
    if site.layer.learns(0):
        terms, diff = top.count // scale.count, it.step.modify_diff(scale, DEVICE)
        arguments = terms, it.layout, it.x, dy, it.factors, diff
        launches.append(it.launcher.reduction("scale_gradient", scale.count, terms, *arguments))
    if site.below:
        operands = it.x, it.scale, dy, it.factors, it.step.overwrite_diff(site.below, DEVICE)
        launches.append(it.launcher.for_each("normalize_gradient", top.count, it.layout, *operands))
    return it.step.add(gpu().exclusive(*launches))


KERNEL = Kernel(Target.GPU, _forward, _backward)
