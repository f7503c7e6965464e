"""Softmax, through cuDNN."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.gpu.launcher import DEVICE, gpu

if TYPE_CHECKING:
    from caffelite.layer_types.softmax import SoftmaxLayer


def _forward(site: Site[SoftmaxLayer]) -> Step:
    step, (bottom,), (top,), axis = Step("cudnn softmax"), site.bottom, site.top, site.layer.axis
    x, y = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    return step.add(gpu().bind_softmax(axis, x, y))


def _backward(site: Site[SoftmaxLayer]) -> Step:
    step, (bottom,), (top,), axis = Step("cudnn softmax"), site.bottom, site.top, site.layer.axis
    y, dy = step.read(top, DEVICE), step.read_diff(top, DEVICE)
    return step.add(gpu().bind_softmax_gradient(axis, y, dy, step.overwrite_diff(bottom, DEVICE)))


KERNEL = Kernel(Target.GPU, _forward, _backward)
