"""Concat, Slice and Crop: copies between a whole blob and parts of it."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.gpu.program import DEVICE, Program, gpu, pack_width


def bind_partition(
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
            program = Program("parts", whole.dtype, width)
            step.add(program.for_each("copy_rows", *sizes, join, *arrays))
        start += length
    return step


def bind_crop(bottom: Blob, top: Blob, offsets: Sequence[int], *, backward: bool) -> Step:
    step, rank = Step("gpu copy"), len(top.shape)
    strides = [math.prod(bottom.shape[axis + 1 :]) for axis in range(rank)]
    start = sum(offset * stride for offset, stride in zip(offsets, strides, strict=True))
    axes = gpu().constant(np.array([*zip(top.shape, strides, strict=True)][::-1], np.uint32))
    if backward:
        arrays = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
        step.add(gpu().bind_clear(arrays[1]))
    else:
        arrays = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    program = Program("parts", top.dtype)
    return step.add(program.for_each("copy_box", top.count, rank, axes, start, backward, *arrays))
