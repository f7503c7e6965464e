"""Layers whose blobs all have one shape: Eltwise, Split, Dropout and GradientScaler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue
from caffelite.core.step import Call, Step
from caffelite.gpu import channels
from caffelite.gpu.program import DEVICE, Program, optional, pack_width, refreshing


def _launch(kernel: str, like: Blob, *arguments: Any) -> Call:
    width = pack_width(like.count)
    program = Program("elementwise", like.dtype, width)
    return program.for_each(kernel, like.count // width, *arguments)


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


def is_plain_sum(operation: str, coefficients: Sequence[float]) -> bool:
    return operation == "SUM" and tuple(coefficients) == (1, 1)


def bind_eltwise(
    operation: str,
    coefficients: Sequence[float],
    bottom: Sequence[Blob],
    top: Blob,
    epilogue: Epilogue,
    winners: Blob | None,
) -> Step:
    """Only a plain sum takes an epilogue, and only one that can follow a residual."""
    if is_plain_sum(operation, coefficients):
        epilogue = replace(epilogue, residual=bottom[1])
        return channels.bind_affine(channels.extent_for(epilogue, top), bottom[0], top, epilogue)
    step = Step("gpu pointwise")
    operands, y = [step.read(blob, DEVICE) for blob in bottom], step.overwrite(top, DEVICE)
    if operation == "SUM":
        _add_weighted_sum(step, top, coefficients, operands, y)
    elif operation == "PROD":
        _add_product(step, top, operands, y)
    else:
        chosen = optional(step.overwrite, winners)
        for index, x in enumerate(operands[1:], 1):
            step.add(_launch("maximum", top, y if index > 1 else operands[0], x, index, y, chosen))
    return step


def bind_eltwise_backward(
    operation: str,
    coefficients: Sequence[float],
    top: Blob,
    propagate_down: Sequence[bool],
    bottom: Sequence[Blob],
    winners: Blob,
) -> Step:
    step = Step("gpu pointwise")
    dy = step.read_diff(top, DEVICE)
    for index in reversed(range(len(bottom))):  # In place, bottom 0's diff is dy.
        if not propagate_down[index]:
            continue
        dx = step.overwrite_diff(bottom[index], DEVICE)
        if operation == "SUM":
            _add_weighted_sum(step, top, [coefficients[index]], [dy], dx)
        elif operation == "PROD":
            others = [step.read(b, DEVICE) for other, b in enumerate(bottom) if other != index]
            _add_product(step, top, [dy, *others], dx)
        else:
            step.add(_launch("winners_share", top, dy, step.read(winners, DEVICE), index, dx))
    return step


def bind_split_backward(top: Sequence[Blob], bottom: Blob) -> Step:
    step = Step("gpu pointwise")
    terms = [step.read_diff(blob, DEVICE) for blob in top]
    _add_weighted_sum(step, bottom, [1.0] * len(top), terms, step.overwrite_diff(bottom, DEVICE))
    return step


def bind_scaled_gradient(top: Blob, bottom: Blob, factor: Callable[[], float]) -> Step:
    """dx = factor() * dy, with one call of `factor` per pass."""
    step, argument = Step("gpu pointwise"), np.zeros((), top.dtype)
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    return step.add(refreshing(argument, factor, _launch("multiple", top, argument, dy, dx)))


def bind_dropout(
    source: Blob, target: Blob, ratio: float, scale: float, key: Callable[[], int], *, diff: bool
) -> Step:
    """The mask is a function of `key()`, so it is neither stored nor moved."""
    step, argument = Step("gpu dropout"), np.zeros((), np.uint64)
    read, write = (step.read_diff, step.overwrite_diff) if diff else (step.read, step.overwrite)
    x, y, threshold = read(source, DEVICE), write(target, DEVICE), int(ratio * 2**32)
    launch = _launch("dropout", source, argument, threshold, scale, x, y)
    return step.add(refreshing(argument, key, launch))
