"""Permute to channels-last, which is a plain copy of that form."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite._kernels.layout import CopyBox
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Form

if TYPE_CHECKING:
    from caffelite.layer_types.forks.permute import PermuteLayer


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


PERMUTE = Kernel(Target.CPU, _permute, _permute_backward, applies=_moves_channels_last)
