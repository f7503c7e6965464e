"""Binds a depthwise Convolution and the Convolutions on either side of it to one kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence

from caffelite._kernels import runtime
from caffelite._kernels.convolution import Separable
from caffelite.core.blob import Blob
from caffelite.core.layer import Link
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.convolution import ConvolutionBinder
from caffelite.simd.convolution_method import Correlation

_METHODS = ("direct", "depthwise", "direct")
_MOST_TAPS = 49  # Of the first window, for which a thread keeps a table of several rows.
_CACHED_WEIGHTS = 128 * 1024  # Every band reads them all, so they have to stay in or near L2.
_MOST_ROW_VALUES = 512 * 1024  # In a row of the wide blob, of which each thread keeps a few.
_SAVING = 12  # Per value that is not stored and fetched, in multiply-adds of the same duration.


def separable_length(links: Sequence[Link], binders: Sequence[ConvolutionBinder]) -> int:
    """3 if these Convolutions fit separable.h and gain by running as one, or else 1."""
    if len(binders) != len(_METHODS):
        return 1
    expand, depthwise, project = (
        binder.correlation(link.top) for link, binder in zip(links, binders, strict=True)
    )
    if not (expand and depthwise and project) or any(link.epilogue.residual for link in links[:2]):
        return 1
    fits = _is_small_depthwise(depthwise) and _is_pointwise(project) and _expands(expand)
    return 3 if fits and _gains(expand, depthwise, project) else 1


def bind_separable(
    bottom: Blob, links: Sequence[Link], binders: Sequence[ConvolutionBinder]
) -> Step:
    step, last = Step("separable"), links[-1]
    stages = [
        binder.separable_stage(step, link, method)
        for link, binder, method in zip(links, binders, _METHODS, strict=True)
    ]
    source = step.read(bottom, Form.CHANNELS_LAST)
    return step.add(Separable(source, stages, last.epilogue.output(step, last.top)))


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
