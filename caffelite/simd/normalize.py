"""The forward pass of SSD's Normalize."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from caffelite._kernels.normalize import NormalizePixels
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Form
from caffelite.simd.channel_gate import add_gate

if TYPE_CHECKING:
    from caffelite.layer_types.forks.rescale import NormalizeLayer


def _forward(site: Site[NormalizeLayer]) -> Step:
    return _by_image(site) if site.layer.across_spatial else _by_pixel(site)


def _by_pixel(site: Site[NormalizeLayer]) -> Step:
    step, scale, (bottom,) = Step("normalize"), site.layer.blobs[0], site.bottom
    per_channel = np.empty(bottom.channels, np.float32)
    x, y = step.read(bottom, Form.CHANNELS_LAST), site.epilogue.output(step, site.top[0])
    step.add(WhenChanged([scale], lambda: np.copyto(per_channel, scale.read())))
    return step.add(NormalizePixels(x, per_channel, y, site.layer.eps))


def _by_image(site: Site[NormalizeLayer]) -> Step:
    step, eps, (bottom,) = Step("normalize"), site.layer.eps, site.bottom
    images = step.read(bottom, Form.CHANNELS_LAST).reshape(bottom.num, -1)
    scale, factors = step.read(site.layer.blobs[0]), np.empty(bottom.shape[:2], np.float32)

    @np.errstate(all="ignore")
    def measure() -> None:
        squares = np.einsum("ni,ni->n", images, images, dtype=np.float64)
        factors[...] = scale / np.sqrt(squares + eps)[:, None]

    return add_gate(step.add(measure), bottom, factors, site.top[0], site.epilogue)


KERNEL = Kernel(
    Target.CPU, _forward, takes=Stages.RANGE, applies=lambda s: len(s.top[0].shape) == 4
)
