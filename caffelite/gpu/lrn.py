"""Local response normalization. cuDNN's is across channels only, and limits every setting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu.launcher import DEVICE, Launcher, gpu

if TYPE_CHECKING:
    from caffelite.layer_types.lrn import LRNLayer


def _window(layer: LRNLayer, blob: Blob) -> tuple[tuple[int, int, int], ...]:
    """Size, stride and radius on two axes."""
    _, channels, height, width = blob.shape
    if layer.across_channels:
        return (1, 1, 0), (channels, height * width, layer.radius)
    return (height, width, layer.radius), (width, 1, layer.radius)


def _forward(site: Site[LRNLayer]) -> Step:
    layer, (bottom,), (top,) = site.layer, site.bottom, site.top
    step, launcher = Step("gpu lrn"), Launcher("lrn", top.dtype)
    x, y = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    settings = *_window(layer, top), layer.k, layer.alpha_over_n, layer.beta
    return step.add(launcher.for_each("lrn_forward", top.count, *settings, x, y))


def _backward(site: Site[LRNLayer]) -> Step:
    layer, (bottom,), (top,) = site.layer, site.bottom, site.top
    step, launcher, window = Step("gpu lrn"), Launcher("lrn", top.dtype), _window(layer, top)
    x, dy = step.read(bottom, DEVICE), step.read_diff(top, DEVICE)
    dx, ratios = step.overwrite_diff(bottom, DEVICE), gpu().shared_scratch(top.shape, top.dtype)
    settings, factor = (
        (layer.k, layer.alpha_over_n, layer.beta),
        2 * layer.alpha_over_n * layer.beta,
    )
    launches = (
        launcher.for_each("lrn_direct_gradient", top.count, *window, *settings, x, dy, dx, ratios),
        launcher.for_each("lrn_neighbour_gradient", top.count, *window, factor, x, ratios, dx),
    )
    return step.add(gpu().exclusive(*launches))


KERNEL = Kernel(Target.GPU, _forward, _backward)
