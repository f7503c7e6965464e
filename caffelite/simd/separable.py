"""Binds a depthwise Convolution and the Convolutions on either side of it to one kernel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from caffelite._kernels import runtime
from caffelite._kernels.convolution import Separable
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target, kernels_of
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.convolution_method import Correlation

if TYPE_CHECKING:
    from caffelite.layer_types.convolution import ConvolutionLayer

_METHODS = ("direct", "depthwise", "direct")
_MOST_TAPS = 49  # Of the first window, for which a thread keeps a table of several rows.
_CACHED_WEIGHTS = 128 * 1024  # Every band reads them all, so they have to stay in or near L2.
_MOST_ROW_VALUES = 512 * 1024  # In a row of the wide blob, of which each thread keeps a few.
_SAVING = 12  # Per value that is not stored and fetched, in multiply-adds of the same duration.


def _applies(site: Site[ConvolutionLayer]) -> bool:
    """Whether the three layers fit separable.h, and gain by running as one."""
    sites = site, *site.following
    if not all(KERNEL in kernels_of(each.layer) and len(each.bottom) == 1 for each in sites):
        return False
    if sites[1].layer.geometry.group == 1:  # By far the most common reason, and the quickest.
        return False
    expand, depthwise, project = (each.layer.binder.correlation(each.top[0]) for each in sites)
    if not (expand and depthwise and project) or sites[1].epilogue.residual:
        return False
    fits = _is_small_depthwise(depthwise) and _is_pointwise(project) and _expands(expand)
    return fits and _gains(expand, depthwise, project)


def _forward(site: Site[ConvolutionLayer]) -> Step:
    step, last = Step("separable"), site.following[-1]
    stages = [
        each.layer.binder.separable_stage(step, each, method)
        for each, method in zip((site, *site.following), _METHODS, strict=True)
    ]
    source = step.read(site.bottom[0], Form.CHANNELS_LAST)
    return step.add(Separable(source, stages, last.epilogue.output(step, last.top[0])))


def _gains(expand: Correlation, depthwise: Correlation, project: Correlation) -> bool:
    """Threads part the rows, and where their shares meet, both expand the same ones."""
    num, rows, width, channels = expand.output
    threads, stride = runtime.num_threads(), depthwise.slides[0][0]
    repeated_rows = (threads - 1) * (depthwise.filters[3] - stride)
    return (
        math.prod(expand.filters) + math.prod(project.filters) <= _CACHED_WEIGHTS
        and width * max(channels, 64) <= _MOST_ROW_VALUES  # A pixel takes at least a panel.
        and num * rows >= threads
        and repeated_rows * math.prod(expand.filters[2:]) <= _SAVING * num * rows
    )


def _expands(sizes: Correlation) -> bool:
    groups, _, _, height, width = sizes.filters
    return groups == 1 and height * width <= _MOST_TAPS and sizes.best_method() == "direct"


def _is_small_depthwise(sizes: Correlation) -> bool:
    groups, outputs, inputs, *kernel = sizes.filters
    strides, pads, dilations, _ = zip(*sizes.slides, strict=True)
    return (
        groups > 1
        and outputs == inputs == 1
        and kernel in ([3, 3], [5, 5])
        and strides in ((1, 1), (2, 2))
        and dilations == (1, 1)
        and max(pads) < kernel[0]
    )


def _is_pointwise(sizes: Correlation) -> bool:
    groups, _, _, *kernel = sizes.filters
    return groups == 1 and kernel == [1, 1] and all(slide[:2] == (1, 0) for slide in sizes.slides)


KERNEL = Kernel(
    Target.CPU,
    _forward,
    takes=Stages.AFFINE | Stages.ACTIVATION | Stages.FORMULA,
    applies=_applies,
    layers=3,
    windows=True,
)
