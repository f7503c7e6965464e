"""Concat, Slice and Crop: copies between a whole blob and parts of it."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu.launcher import DEVICE, Launcher, gpu, pack_width

if TYPE_CHECKING:
    from caffelite.layer_types.concat import PartitionLayer
    from caffelite.layer_types.crop import CropLayer


def _partition(
    whole: Blob,
    parts: Sequence[Blob],
    axis: int,
    *,
    join: bool,
    diff: bool = False,
    skip: Container[int] = (),
) -> Step:
    """Join parts along an axis, or cut the whole into them. Those in `skip` are left out."""
    step = Step("gpu copy")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    whole_length, start = math.prod(whole.shape[axis:]), 0
    joined = (write if join else read)(whole, DEVICE)
    for index, part in enumerate(parts):
        length = math.prod(part.shape[axis:])
        if length and index not in skip:
            width = pack_width(length, whole_length, start)
            sizes = (size // width for size in (part.count, length, whole_length, start))
            arrays = (read(part, DEVICE), joined) if join else (joined, write(part, DEVICE))
            launcher = Launcher("parts", whole.dtype, width)
            step.add(launcher.for_each("copy_rows", *sizes, join, *arrays))
        start += length
    return step


def _crop(site: Site[CropLayer], *, backward: bool = False) -> Step:
    bottom, (top,), offsets = site.bottom[0], site.top, site.layer.offsets
    step, rank = Step("gpu copy"), len(top.shape)
    strides = [math.prod(bottom.shape[axis + 1 :]) for axis in range(rank)]
    start = sum(offset * stride for offset, stride in zip(offsets, strides, strict=True))
    axes = gpu().constant(np.array([*zip(top.shape, strides, strict=True)][::-1], np.uint32))
    if backward:
        arrays = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
        step.add(gpu().bind_clear(arrays[1]))
    else:
        arrays = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    launcher = Launcher("parts", top.dtype)
    return step.add(launcher.for_each("copy_box", top.count, rank, axes, start, backward, *arrays))


def _concat(site: Site[PartitionLayer]) -> Step:
    return _partition(site.top[0], site.bottom, site.layer.axis, join=True, skip=site.written)


def _concat_backward(site: Site[PartitionLayer]) -> Step:
    skip = site.without_gradient
    return _partition(site.top[0], site.bottom, site.layer.axis, join=False, diff=True, skip=skip)


def _slice(site: Site[PartitionLayer]) -> Step:
    return _partition(site.bottom[0], site.top, site.layer.axis, join=False)


def _slice_backward(site: Site[PartitionLayer]) -> Step:
    return _partition(site.bottom[0], site.top, site.layer.axis, join=True, diff=True)


CONCAT = Kernel(Target.GPU, _concat, _concat_backward)
SLICE = Kernel(Target.GPU, _slice, _slice_backward)
CROP = Kernel(Target.GPU, _crop, lambda site: _crop(site, backward=True) if site.below else None)
