"""Spares the copies of a Concat or a Slice of channels, by leaving each part inside the whole.

Such a part is a window: its pixels lie as far apart as those of the whole.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from caffelite.compile.ops import LayerOp
from caffelite.compile.value import Value, value_of
from caffelite.core.blob import Blob
from caffelite.core.kernel import choose
from caffelite.core.storage import HOST, Copy, Form

FEWEST_CHANNELS = 16  # Narrower images are read faster from a dense copy, several pixels at once.


def make_windows(ops: Sequence[LayerOp], kept: Collection[Value]) -> None:
    """For ops that are fused. The `kept` values are needed afterwards, and so stay dense."""
    users: dict[Value, list[tuple[LayerOp, Blob]]] = defaultdict(list)
    for op in ops:
        for blob in _blobs_of(op):
            users[value_of(blob)].append((op, blob))
    made = {value_of(blob) for op in ops for blob in (op.site, *op.site.following)[-1].top}
    for op in ops:
        site = op.site
        for part, place in () if site.following else site.layer.parts(site.bottom, site.top):
            value = value_of(part)
            is_free = value in made and value not in kept and not value.is_window
            if is_free and _is_plain(place.blob) and all(_suits(*use) for use in users[value]):
                value.make_window(value_of(place.blob), place.offset)


def _blobs_of(op: LayerOp) -> Iterator[Blob]:
    for site in (op.site, *op.site.following):
        yield from (blob for i, blob in enumerate(site.bottom) if site.layer.reads_values_of(i))
        yield from site.top
        yield from filter(None, [site.epilogue.residual])


def _is_plain(blob: Blob) -> bool:
    """Whether it shows its value in that value's shape, and has a channels-last form of its own."""
    shape = blob.shape
    return shape == value_of(blob).shape and Copy.of(shape, Form.CHANNELS_LAST) is not HOST


def _suits(op: LayerOp, blob: Blob) -> bool:
    if not _is_plain(blob) or blob.shape[1] < FEWEST_CHANNELS:
        return False
    kernel = choose(op.site)
    return kernel is not None and kernel.windows
