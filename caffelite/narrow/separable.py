"""A depthwise Convolution, with the Convolution before it and perhaps the one after it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from caffelite._kernels import runtime
from caffelite._kernels.narrow import Separable
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.narrow import weighted
from caffelite.narrow.encoding import Tensor
from caffelite.narrow.precision import narrowing_of
from caffelite.narrow.weighted import Product

_CACHED_BYTES = 128 * 1024  # Of weights, which every row reads again.
_MOST_ROW_BYTES = 32 * 1024  # Of the wide blob. With more, a band would be mostly overlap.
_ROWS_PER_OVERLAP = 6  # A thread's own rows, for each that it shares with its neighbours.


def _applies(site: Site[Any]) -> bool:
    """Whether the layers fit the kernel, and gain by running as one."""
    sites = site, *site.following
    if not all(
        s.narrowing and weighted.is_weighted(s.layer) and len(s.top[0].shape) == 4 for s in sites
    ):
        return False
    first, depthwise, *last = (weighted.product_of(each) for each in sites)
    if not (first and depthwise and depthwise.is_depthwise) or first.is_depthwise:
        return False
    if any(each.epilogue.residual for each in sites[:2]) or not all(map(_projects, last)):
        return False
    (stride, pad, dilation), height = depthwise.slides[0], depthwise.shape[2]
    num, channels, rows, width = site.top[0].shape
    element_bytes = narrowing_of(site).dtype.itemsize
    return (
        pad < height
        and dilation == 1
        and sum(each.layer.blobs[0].count for each in sites) * element_bytes <= _CACHED_BYTES
        and width * channels * element_bytes <= _MOST_ROW_BYTES
        and num * rows >= runtime.num_threads() * _ROWS_PER_OVERLAP * max(height - stride, 2)
    )


def _projects(last: Product | None) -> bool:
    """One that widens does more good as the first layer of the next block."""
    if last is None:
        return False
    groups, outputs, *window, inputs = last.shape
    is_pointwise = math.prod(window) == 1 and all(slide[:2] == (1, 0) for slide in last.slides)
    return is_pointwise and groups == 1 and outputs < inputs and inputs % 4 == 0


def _forward(site: Site[Any]) -> Step:
    narrowing, sites = narrowing_of(site), (site, *site.following)
    step = Step(f"{narrowing.name} separable")
    tensors = [narrowing.read(step, site.bottom[0])]
    for (blob,) in (each.bottom for each in site.following):
        num, channels, height, width = blob.shape
        untouched = np.empty((num, height, width, channels), narrowing.dtype)
        tensors.append(Tensor(untouched, narrowing.encoding(blob)))
    tensors.append(narrowing.write(step, sites[-1]))
    calls = [weighted.convolve(step, each, *tensors[i : i + 2]) for i, each in enumerate(sites)]
    return step.add(Separable(*calls))


KERNELS = tuple(
    Kernel(Target.NARROW, _forward, None, Stages.AFFINE | Stages.ACTIVATION, _applies, layers)
    for layers in (3, 2)
)
