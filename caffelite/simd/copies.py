"""Layers that compute nothing: the top is a view of the bottom, or follows from shapes alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from caffelite._kernels.layout import MAX_STRIDED_AXES, CopyBox
from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Array, Form

_Forms = Callable[[Blob], tuple[Form, Form]]  # Of the bottom and of the top, given the bottom.


def view_kernel(forms: _Forms) -> Kernel:
    """For a layer whose method `view(x)` gives a view of x that holds the top's values in order.

    It may split the top's axes, and must not copy x in the bottom's form.
    """
    return Kernel(Target.CPU, partial(_forward, forms), partial(_backward, forms), applies=_fits)


def _fits(site: Site[Any]) -> bool:
    view = site.layer.view(np.broadcast_to(np.float32(0), site.bottom[0].shape))
    return sum(size > 1 for size in view.shape) <= MAX_STRIDED_AXES


def _forward(forms: _Forms, site: Site[Any]) -> Step:
    step, (source, target) = Step("copy"), forms(site.bottom[0])
    x = site.layer.view(_in_caffes_order(step.read(site.bottom[0], source), source))
    y = _in_caffes_order(step.overwrite(site.top[0], target), target)
    return step.add(_copy(x, y.reshape(x.shape)))


def _backward(forms: _Forms, site: Site[Any]) -> Step | None:
    bottom, (top,) = site.below, site.top
    if bottom is None or top.count > bottom.count:  # A view that repeats values needs sums.
        return None
    step, (target, source) = Step("copy"), forms(bottom)
    whole = step.overwrite_diff(bottom, target)
    if top.count < bottom.count:
        step.add(partial(whole.fill, 0))
    dx = site.layer.view(_in_caffes_order(whole, target))
    dy = _in_caffes_order(step.read_diff(top, source), source)
    return step.add(_copy(dy.reshape(dx.shape), dx))


def _in_caffes_order(array: Array, form: Form) -> Array:
    return np.moveaxis(array, -1, 1) if form is Form.CHANNELS_LAST and array.ndim > 2 else array


def _copy(source: Array, target: Array) -> CopyBox:
    """In the order of the target's memory."""
    order = sorted(range(target.ndim), key=lambda axis: -abs(target.strides[axis]))
    return CopyBox(source.transpose(order), target.transpose(order))


def _constant(site: Site[Any]) -> Step:
    step = Step("constant")
    return step.add(CopyBox(site.layer.constant(site.bottom), step.overwrite(site.top[0])))


VIEW = view_kernel(lambda bottom: (bottom.form, bottom.form))
PLANAR_VIEW = view_kernel(lambda _: (Form.HOST, Form.HOST))
VIEW_TO_PLANAR = view_kernel(lambda bottom: (bottom.form, Form.HOST))
CONSTANT = Kernel(
    Target.CPU, _constant
)  # For a layer whose method `constant(bottom)` gives its top.
