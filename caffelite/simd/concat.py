"""Concat and Slice, forward and backward: copies between blobs and windows of a larger one."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator

from caffelite._kernels.pointwise import Transform
from caffelite.core.blob import Blob
from caffelite.core.layer import Blobs
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form

Access = Callable[[Blob, Form], Array]


def bind_join(
    parts: Blobs, whole: Blob, axis: int = 1, *, diff: bool = False, skip: Collection[int] = ()
) -> Step:
    """Copy the parts into the whole. The places of those in `skip` stay as they are."""
    step = Step("concat")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    for part, window in _pairs(parts, read, whole, write, axis, skip):
        step.add(Transform(part, window))
    return step


def bind_cut(
    whole: Blob, parts: Blobs, axis: int = 1, *, diff: bool = False, skip: Collection[int] = ()
) -> Step:
    """Copy the whole into the parts that are not in `skip`."""
    step = Step("slice")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    for part, window in _pairs(parts, write, whole, read, axis, skip):
        step.add(Transform(window, part))
    return step


def _pairs(
    parts: Blobs,
    access_part: Access,
    whole: Blob,
    access_whole: Access,
    axis: int,
    skip: Collection[int],
) -> Iterator[tuple[Array, Array]]:
    """Each part and its window, as images whose "channels" run from the axis to the end."""
    shape = whole.shape
    before = shape[:1] + shape[2:] if axis == 1 else shape[:1] + shape[2:axis] if axis else ()
    image = 1, 1, math.prod(before), -1
    rows, start = access_whole(whole, Form.CHANNELS_LAST).reshape(image), 0
    for index, part in enumerate(parts):
        stop = start + part.count // rows.shape[2]
        if part.count and index not in skip:
            yield access_part(part, Form.CHANNELS_LAST).reshape(image), rows[..., start:stop]
        start = stop
