"""Layers whose blobs all have one shape: Eltwise, Split, Dropout and GradientScaler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target, general_forward
from caffelite.core.step import Call, Step
from caffelite.gpu import channels
from caffelite.gpu.launcher import DEVICE, Launcher, optional, pack_width, refreshing

if TYPE_CHECKING:
    from caffelite.layer_types.dropout import DropoutLayer
    from caffelite.layer_types.eltwise import EltwiseLayer
    from caffelite.layer_types.gradient_scaler import GradientScalerLayer


def _launch(kernel: str, like: Blob, *arguments: Any) -> Call:
    width = pack_width(like.count)
    launcher = Launcher("elementwise", like.dtype, width)
    return launcher.for_each(kernel, like.count // width, *arguments)


def _add_weighted_sum(
    step: Step, like: Blob, factors: Sequence[float], terms: Sequence[Any], y: Any
) -> None:
    """y may be the first term."""
    factor, total = factors[0], terms[0]
    if len(terms) == 1:
        step.add(_launch("multiple", like, factor, total, y))
    for other_factor, term in zip(factors[1:], terms[1:], strict=True):
        step.add(_launch("weighted_sum", like, factor, total, other_factor, term, y))
        factor, total = 1.0, y


def _add_product(step: Step, like: Blob, factors: Sequence[Any], y: Any) -> None:
    for index, factor in enumerate(factors[1:]):
        step.add(_launch("product", like, y if index else factors[0], factor, y))


def _eltwise(site: Site[EltwiseLayer]) -> Step:
    layer, bottom, (top,), epilogue = site.layer, site.bottom, site.top, site.epilogue
    if layer.is_plain_sum:
        epilogue = replace(epilogue, residual=bottom[1])
        return channels.bind_affine(channels.extent_for(epilogue, top), bottom[0], top, epilogue)
    step = Step("gpu pointwise")
    operands, y = [step.read(blob, DEVICE) for blob in bottom], step.overwrite(top, DEVICE)
    if layer.operation_name == "SUM":
        _add_weighted_sum(step, top, layer.coefficients, operands, y)
    elif layer.operation_name == "PROD":
        _add_product(step, top, operands, y)
    else:
        chosen = optional(step.overwrite, layer.wanted_winners)
        for index, x in enumerate(operands[1:], 1):
            step.add(_launch("maximum", top, y if index > 1 else operands[0], x, index, y, chosen))
    return step


def _eltwise_backward(site: Site[EltwiseLayer]) -> Step:
    layer, bottom, (top,) = site.layer, site.bottom, site.top
    step = Step("gpu pointwise")
    dy = step.read_diff(top, DEVICE)
    for index in reversed(range(len(bottom))):  # In place, bottom 0's diff is dy.
        if not site.propagate_down[index]:
            continue
        dx = step.overwrite_diff(bottom[index], DEVICE)
        if layer.operation_name == "SUM":
            _add_weighted_sum(step, top, [layer.coefficients[index]], [dy], dx)
        elif layer.operation_name == "PROD":
            others = [step.read(b, DEVICE) for other, b in enumerate(bottom) if other != index]
            _add_product(step, top, [dy, *others], dx)
        else:
            step.add(_launch("winners_share", top, dy, step.read(layer.winners, DEVICE), index, dx))
    return step


def _split_backward(site: Site[Any]) -> Step:
    step, (bottom,), top = Step("gpu pointwise"), site.bottom, site.top
    terms = [step.read_diff(blob, DEVICE) for blob in top]
    _add_weighted_sum(step, bottom, [1.0] * len(top), terms, step.overwrite_diff(bottom, DEVICE))
    return step


def _scaled_gradient(site: Site[GradientScalerLayer]) -> Step:
    (bottom,), (top,), factor = site.bottom, site.top, site.layer.backward_factor
    step, argument = Step("gpu pointwise"), np.zeros((), top.dtype)
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    return step.add(refreshing(argument, factor, _launch("multiple", top, argument, dy, dx)))


def _dropout(site: Site[DropoutLayer]) -> Step:
    return _mask(site.layer, site.bottom[0], site.top[0], site.layer.draw_key, diff=False)


def _dropout_backward(site: Site[DropoutLayer]) -> Step:
    return _mask(site.layer, site.top[0], site.bottom[0], lambda: site.layer.key, diff=True)


def _mask(
    layer: DropoutLayer, source: Blob, target: Blob, key: Callable[[], int], *, diff: bool
) -> Step:
    """The mask is a function of `key()`, so it is neither stored nor moved."""
    step, argument = Step("gpu dropout"), np.zeros((), np.uint64)
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    x, y, threshold = read(source, DEVICE), write(target, DEVICE), int(layer.ratio * 2**32)
    launch = _launch("dropout", source, argument, threshold, layer.scale, x, y)
    return step.add(refreshing(argument, key, launch))


ELTWISE = Kernel(
    Target.GPU,
    _eltwise,
    _eltwise_backward,
    takes=Stages.ACTIVATION | Stages.RANGE,
    applies=lambda site: site.layer.is_plain_sum or not site.epilogue,
)
SPLIT = Kernel(Target.GPU, general_forward, _split_backward)
GRADIENT_SCALER = Kernel(Target.GPU, general_forward, _scaled_gradient)
DROPOUT = Kernel(Target.GPU, _dropout, _dropout_backward)
