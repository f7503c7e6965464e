"""Softmax, through cuDNN."""

from __future__ import annotations

from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.gpu.program import DEVICE, gpu


def bind_forward(bottom: Blob, top: Blob, axis: int) -> Step:
    step = Step("cudnn softmax")
    x, y = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    return step.add(gpu().bind_softmax(axis, x, y))


def bind_backward(top: Blob, bottom: Blob, axis: int) -> Step:
    step = Step("cudnn softmax")
    y, dy = step.read(top, DEVICE), step.read_diff(top, DEVICE)
    return step.add(gpu().bind_softmax_gradient(axis, y, dy, step.overwrite_diff(bottom, DEVICE)))
