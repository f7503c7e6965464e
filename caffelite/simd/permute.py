"""Permute to channels-last, which is a plain copy of that form, and ShuffleChannel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite._kernels.layout import CopyBox, Transpose
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form

if TYPE_CHECKING:
    from caffelite.layer_types.forks.permute import PermuteLayer, ShuffleChannelLayer


def _moves_channels_last(site: Site[PermuteLayer]) -> bool:
    return site.layer.order == (0, *range(2, len(site.bottom[0].shape)), 1)


def _permute(site: Site[PermuteLayer]) -> Step:
    step = Step("copy")
    x = step.read(site.bottom[0], Form.CHANNELS_LAST)
    return step.add(CopyBox(x, step.overwrite(site.top[0])))


def _permute_backward(site: Site[PermuteLayer]) -> Step:
    step = Step("copy")
    dx = step.overwrite_diff(site.bottom[0], Form.CHANNELS_LAST)
    return step.add(CopyBox(step.read_diff(site.top[0]), dx))


def _shuffle(site: Site[ShuffleChannelLayer]) -> Step:
    step = Step("shuffle")
    x = step.read(site.bottom[0], Form.CHANNELS_LAST)
    y = step.overwrite(site.top[0], Form.CHANNELS_LAST)
    return step.add(_transpose_pixels(x, y, site.layer.group))


def _shuffle_backward(site: Site[ShuffleChannelLayer]) -> Step:
    step = Step("shuffle")
    dy = step.read_diff(site.top[0], Form.CHANNELS_LAST)
    dx = step.overwrite_diff(site.bottom[0], Form.CHANNELS_LAST)
    return step.add(_transpose_pixels(dy, dx, dy.shape[-1] // site.layer.group))


def _transpose_pixels(source: Array, target: Array, rows: int) -> Transpose:
    columns = source.shape[-1] // rows
    return Transpose(source.reshape(-1, rows, columns), target.reshape(-1, columns, rows))


PERMUTE = Kernel(Target.CPU, _permute, _permute_backward, applies=_moves_channels_last)
SHUFFLE = Kernel(Target.CPU, _shuffle, _shuffle_backward)
