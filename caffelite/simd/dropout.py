"""Dropout, whose backward is its forward again on the diffs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from caffelite._kernels.dropout import Dropout
from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.images import IMAGES, Layout, as_row

if TYPE_CHECKING:
    from caffelite.layer_types.dropout import DropoutLayer


def _forward(site: Site[DropoutLayer]) -> Step:
    return _bind(site.layer, site.bottom[0], site.top[0], site.layer.draw_key, diff=False)


def _backward(site: Site[DropoutLayer]) -> Step:
    return _bind(site.layer, site.top[0], site.bottom[0], lambda: site.layer.key, diff=True)


def _bind(
    layer: DropoutLayer, source: Blob, target: Blob, key: Callable[[], int], *, diff: bool
) -> Step:
    step = Step("dropout")
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    layout = IMAGES if source.form is Form.CHANNELS_LAST else Layout(Form.HOST, as_row)
    call = Dropout(layout(read, source), layout(write, target), layer.ratio, layer.scale)
    return step.add((lambda: call.with_key(key())) if layer.ratio else call)


KERNEL = Kernel(Target.CPU, _forward, _backward)
