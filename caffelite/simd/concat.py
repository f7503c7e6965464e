"""Concat and Slice, forward and backward: copies between blobs and parts of a larger one."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from caffelite._kernels.layout import CopyBox
from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.layer import Blobs
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form

if TYPE_CHECKING:
    from caffelite.layer_types.concat import PartitionLayer

Access = Callable[[Blob, Form], Array]


def _concat(site: Site[PartitionLayer]) -> Step:
    step = Step("concat")
    form = Form.CHANNELS_LAST if site.written else _form_at_hand(site.bottom)
    whole = step.overwrite(site.top[0], form)
    for part, place in _pairs(site, site.bottom, whole, form, step.read, site.written):
        step.add(CopyBox(part, place))
    return step


def _concat_backward(site: Site[PartitionLayer]) -> Step:
    step, form = Step("slice"), _form_at_hand(site.top)
    whole, skip = step.read_diff(site.top[0], form), site.without_gradient
    for part, place in _pairs(site, site.bottom, whole, form, step.overwrite_diff, skip):
        step.add(CopyBox(place, part))
    return step


def _slice(site: Site[PartitionLayer]) -> Step:
    step, form = Step("slice"), _form_at_hand(site.bottom)
    whole = step.read(site.bottom[0], form)
    for part, place in _pairs(site, site.top, whole, form, step.overwrite):
        step.add(CopyBox(place, part))
    return step


def _slice_backward(site: Site[PartitionLayer]) -> Step:
    step, form = Step("concat"), _form_at_hand(site.bottom)
    whole = step.overwrite_diff(site.bottom[0], form)
    for part, place in _pairs(site, site.top, whole, form, step.read_diff):
        step.add(CopyBox(part, place))
    return step


def _form_at_hand(blobs: Blobs) -> Form:
    return max(blob.form for blob in blobs)


def _pairs(
    site: Site[PartitionLayer],
    parts: Blobs,
    whole: Array,
    form: Form,
    access: Access,
    skip: Collection[int] = (),
) -> Iterator[tuple[Array, Array]]:
    """Each part and its place in the whole, as matrices whose rows start at the axis."""
    axis = site.layer.axis
    if form is Form.CHANNELS_LAST and axis:
        axis = axis - 1 or whole.ndim - 1
    matrix = math.prod(whole.shape[:axis]), -1
    rows, start = whole.reshape(matrix), 0
    for index, part in enumerate(parts):
        stop = start + part.count // len(rows)
        if index not in skip:
            yield access(part, form).reshape(matrix), rows[:, start:stop]
        start = stop


CONCAT = Kernel(Target.CPU, _concat, _concat_backward)
SLICE = Kernel(Target.CPU, _slice, _slice_backward)
