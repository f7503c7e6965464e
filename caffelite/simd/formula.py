"""Element-wise layers, whose traced formulas run in the interpreter of pyx/simd/formula."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from caffelite._kernels.formula import ApplyFormula
from caffelite.core.formula import Term, trace
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.simd.images import layout_at_hand

if TYPE_CHECKING:
    from caffelite.layer_types._elementwise import ElementwiseLayer

_MOST_FACTORS = 64  # Of a power that is multiplied out.


def native_terms(function: Callable[..., Any], inputs: int = 1) -> list[Term]:
    """The function's terms, with its powers written in the operations that the kernel has."""
    terms = trace(function, inputs)
    if all(term.operation != "power" for term in terms):
        return terms

    def without_powers(*values: Any) -> Any:
        known = list(values)
        for name, operands, constant in terms[inputs:]:
            apply = _power if name == "power" else getattr(np, name, None)
            known.append(apply(*(known[index] for index in operands)) if apply else constant)
        return known[-1]

    return trace(without_powers, inputs)


def _power(base: Any, exponent: float) -> Any:
    if exponent in (0, 1):
        return base if exponent else 1.0
    if exponent == 0.5:
        return np.sqrt(base)
    if not exponent.is_integer():
        return np.exp(exponent * np.log(base))
    if abs(exponent) > _MOST_FACTORS:
        size = np.exp(exponent * np.log(abs(base)))
        return np.where(base < 0, -size, size) if exponent % 2 else size
    if exponent < 0:
        return _power(1 / base, -exponent)
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _forward(site: Site[ElementwiseLayer]) -> Step:
    step, (bottom,), (top,) = Step("formula"), site.bottom, site.top
    layout = layout_at_hand(bottom)
    x, y = layout(step.read, bottom), layout(step.overwrite, top)
    return step.add(ApplyFormula(native_terms(site.layer.function), y, x))


def _backward(site: Site[ElementwiseLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("formula"), site.layer, site.bottom, site.top
    known = top if layer.backward_reads_top else bottom
    layout = layout_at_hand(known)
    terms = native_terms(lambda value, dy: dy * layer.derivative(value), inputs=2)
    value, dy = layout(step.read, known), layout(step.read_diff, top)
    return step.add(ApplyFormula(terms, layout(step.overwrite_diff, bottom), value, dy))


KERNEL = Kernel(Target.CPU, _forward, _backward)
