"""Concat, Slice, Crop and Permute: copies between a whole blob and parts of it."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu.launcher import DEVICE, Launcher, gpu, pack_width

if TYPE_CHECKING:
    from caffelite.layer_types.concat import PartitionLayer
    from caffelite.layer_types.crop import CropLayer
    from caffelite.layer_types.forks.permute import PermuteLayer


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


def _strides(blob: Blob) -> list[int]:
    return [math.prod(blob.shape[axis + 1 :]) for axis in range(len(blob.shape))]


def _strided(site: Site[Any], strides: Sequence[int], start: int, *, backward: bool) -> Step:
    """The top is the bottom's values from `start` on, with a stride for each of the top's axes."""
    step, bottom, (top,) = Step("gpu copy"), site.bottom[0], site.top
    axes = gpu().constant(np.array([*zip(top.shape, strides, strict=True)][::-1], np.uint32))
    if backward:
        arrays = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
        if top.count < bottom.count:
            step.add(gpu().bind_clear(arrays[1]))
    else:
        arrays = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    sizes = top.count, len(strides), axes, start
    return step.add(Launcher("parts", top.dtype).for_each("copy_box", *sizes, backward, *arrays))


def _crop(site: Site[CropLayer], *, backward: bool = False) -> Step:
    strides = _strides(site.bottom[0])
    start = sum(offset * stride for offset, stride in zip(site.layer.offsets, strides, strict=True))
    return _strided(site, strides, start, backward=backward)


def _permute(site: Site[PermuteLayer], *, backward: bool = False) -> Step:
    strides = _strides(site.bottom[0])
    return _strided(site, [strides[axis] for axis in site.layer.order], 0, backward=backward)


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
PERMUTE = Kernel(
    Target.GPU,
    _permute,
    lambda site: _permute(site, backward=True),
    applies=lambda site: bool(site.layer.order),
)
