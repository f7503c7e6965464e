"""ShuffleChannel: alone, or in one pass with the Concat before it and the Slice after it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from caffelite._kernels.layout import Transpose, Zip
from caffelite.core.kernel import Kernel, Site, Target, kernels_of
from caffelite.core.step import Step
from caffelite.core.storage import Array
from caffelite.simd.concat import SLICE
from caffelite.simd.images import IMAGES

if TYPE_CHECKING:
    from caffelite.layer_types.concat import PartitionLayer
    from caffelite.layer_types.forks.permute import ShuffleChannelLayer


def _forward(site: Site[ShuffleChannelLayer]) -> Step:
    step = Step("shuffle")
    x, y = IMAGES(step.read, site.bottom[0]), IMAGES(step.overwrite, site.top[0])
    return step.add(_transpose_pixels(x, y, site.layer.group))


def _backward(site: Site[ShuffleChannelLayer]) -> Step:
    step = Step("shuffle")
    dy, dx = IMAGES(step.read_diff, site.top[0]), IMAGES(step.overwrite_diff, site.bottom[0])
    return step.add(_transpose_pixels(dy, dx, site.top[0].shape[1] // site.layer.group))


def _transpose_pixels(source: Array, target: Array, rows: int) -> Transpose | Zip:
    columns = source.shape[-1] // rows
    if rows == 2:
        return Zip(source[..., :columns], source[..., columns:], target)
    return Transpose(source.reshape(-1, rows, columns), target.reshape(-1, columns, rows))


def _zips_halves(site: Site[PartitionLayer]) -> bool:
    """As in ShuffleNet v2, where two groups are the two bottoms, and a Slice cuts between pairs."""
    shuffle, *rest = site.following
    has_halves = site.layer.axis == 1 and len(site.bottom) == 2
    if not (has_halves and KERNEL in kernels_of(shuffle.layer) and shuffle.layer.group == 2):
        return False
    return site.bottom[0].shape == site.bottom[1].shape and all(map(_cuts_between_pairs, rest))


def _cuts_between_pairs(site: Site[Any]) -> bool:
    is_slice = SLICE in kernels_of(site.layer) and site.layer.axis == 1
    return is_slice and all(blob.shape[1] and blob.shape[1] % 2 == 0 for blob in site.top)


def _zip(site: Site[PartitionLayer]) -> Step:
    step, start = Step("shuffle"), 0
    even, odd = (_half(step, site, index) for index in range(2))
    for blob in site.following[-1].top:
        pairs = slice(start, start := start + blob.shape[1] // 2)
        step.add(Zip(even[..., pairs], odd[..., pairs], IMAGES(step.overwrite, blob)))
    return step


def _half(step: Step, site: Site[PartitionLayer], index: int) -> Array:
    if index not in site.written:
        return IMAGES(step.read, site.bottom[index])
    start, stop = site.layer.bounds[index : index + 2]
    return IMAGES(step.read, site.top[0])[..., start:stop]


KERNEL = Kernel(Target.CPU, _forward, _backward)
AFTER_CONCAT = tuple(
    Kernel(Target.CPU, _zip, applies=_zips_halves, layers=count, windows=True) for count in (2, 3)
)
