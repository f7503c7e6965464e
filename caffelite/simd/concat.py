"""Concat and Slice, forward and backward: copies between blobs and parts of a larger one."""

from __future__ import annotations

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
    form = Form.CHANNELS_LAST if site.written else _form(site, site.bottom)
    whole = step.overwrite(site.top[0], form)
    for part, place in _pairs(site, site.bottom, whole, form, step.read, site.written):
        step.add(CopyBox(part, place))
    return step


def _concat_backward(site: Site[PartitionLayer]) -> Step:
    step, form = Step("slice"), _form(site, site.top)
    whole, skip = step.read_diff(site.top[0], form), site.without_gradient
    for part, place in _pairs(site, site.bottom, whole, form, step.overwrite_diff, skip):
        step.add(CopyBox(place, part))
    return step


def _slice(site: Site[PartitionLayer]) -> Step:
    step, form = Step("slice"), _form(site, site.bottom)
    whole = step.read(site.bottom[0], form)
    for part, place in _pairs(site, site.top, whole, form, step.overwrite):
        step.add(CopyBox(place, part))
    return step


def _slice_backward(site: Site[PartitionLayer]) -> Step:
    step, form = Step("concat"), _form(site, site.bottom)
    whole = step.overwrite_diff(site.bottom[0], form)
    for part, place in _pairs(site, site.top, whole, form, step.read_diff):
        step.add(CopyBox(part, place))
    return step


def _form(site: Site[PartitionLayer], blobs: Blobs) -> Form:
    """That which these blobs are in, unless a window leaves no choice."""
    if any(blob.data_storage.is_window for blob in site.top):
        return Form.CHANNELS_LAST
    return max(blob.form for blob in blobs)


def _pairs(
    site: Site[PartitionLayer],
    parts: Blobs,
    whole: Array,
    form: Form,
    access: Access,
    skip: Collection[int] = (),
) -> Iterator[tuple[Array, Array]]:
    """Each part and its place in the whole."""
    axis = site.layer.axis
    if form is Form.CHANNELS_LAST and axis:
        axis = axis - 1 or whole.ndim - 1
    before, bounds = (slice(None),) * axis, site.layer.bounds
    for index, part in enumerate(parts):
        if index not in skip:
            yield access(part, form), whole[(*before, slice(bounds[index], bounds[index + 1]))]


CONCAT = Kernel(Target.CPU, _concat, _concat_backward, windows=True)
SLICE = Kernel(Target.CPU, _slice, _slice_backward, windows=True)
