"""Concat and Slice along the channels, forward and backward: copies between windows and blobs."""

from __future__ import annotations

from collections.abc import Collection

from caffelite._kernels.pointwise import Transform
from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.images import IMAGES


def bind_join(parts: Blobs, whole: Blob, *, diff: bool = False, skip: Collection[int] = ()) -> Step:
    """Copy the parts into the whole. The channels of those in `skip` stay as they are."""
    step = Step("concat")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    for index, window in _windows(IMAGES(write, whole), parts, skip).items():
        step.add(Transform(IMAGES(read, parts[index]), window))
    return step


def bind_cut(whole: Blob, parts: Blobs, *, diff: bool = False, skip: Collection[int] = ()) -> Step:
    """Copy the whole into the parts that are not in `skip`."""
    step = Step("slice")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    for index, window in _windows(IMAGES(read, whole), parts, skip).items():
        step.add(Transform(window, IMAGES(write, parts[index])))
    return step


def _windows(whole: Array, parts: Blobs, skip: Collection[int]) -> dict[int, Array]:
    windows, start = {}, 0
    for index, part in enumerate(parts):
        stop = start + part.shape[1]
        if part.count and index not in skip:
            windows[index] = whole[..., start:stop]
        start = stop
    return windows
