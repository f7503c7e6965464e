"""Dropout, whose backward is its forward again on the diffs."""

from __future__ import annotations

from collections.abc import Callable

from caffelite._kernels.dropout import Dropout
from caffelite.core.blob import Blob
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.images import IMAGES, Layout, as_row


def bind(
    source: Blob, target: Blob, ratio: float, scale: float, key: Callable[[], int], *, diff: bool
) -> Step:
    step = Step("dropout")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    layout = IMAGES if source.form is Form.CHANNELS_LAST else Layout(Form.HOST, as_row)
    call = Dropout(layout(read, source), layout(write, target), ratio, scale)
    return step.add(lambda: call.with_key(key()))
