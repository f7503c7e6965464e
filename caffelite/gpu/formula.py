"""Element-wise layers: the numpy expressions that state their formulas are traced into a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from caffelite.core import formula as tracing
from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Call, Step
from caffelite.gpu.launcher import DEVICE, Launcher, pack_width

if TYPE_CHECKING:
    from caffelite.layer_types._elementwise import ElementwiseLayer

# Every expression is a `real`; truth is 1 or 0.
_C_FORMS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "negative": "(-{})",
    "power": "pow({}, {})",
    "absolute": "fabs({})",
    "sign": "sign_of({})",
    "maximum": "larger({}, {})",
    "minimum": "smaller({}, {})",
    "exp": "exp({})",
    "expm1": "expm1({})",
    "log": "log({})",
    "log1p": "log1p({})",
    "tanh": "tanh({})",
    "greater": "real({} > {})",
    "greater_equal": "real({} >= {})",
    "less": "real({} < {})",
    "less_equal": "real({} <= {})",
    "bitwise_and": "real({} && {})",
    "where": "({} ? {} : {})",
}


class Formula(Protocol):
    def function(self, x: Any, /) -> Any: ...
    def derivative(self, value: Any, /) -> Any: ...


def trace(formula: Formula) -> tuple[dict[str, str], list[float]]:
    """The macros that cuda/formula.cu needs, and the constants that they refer to."""
    constants = [0.0]  # C has no empty arrays.
    function, derivative = (_in_c(f, constants) for f in (formula.function, formula.derivative))
    macros = {"FUNCTION": function, "DERIVATIVE": derivative, "CONSTANT_COUNT": f"{len(constants)}"}
    return macros, constants


def _in_c(function: Callable[[Any], Any], constants: list[float]) -> str:
    """Numbers become arguments, so that layers with other settings share the compiled code."""
    texts = ["v"]
    for operation, operands, constant in tracing.trace(function)[1:]:
        if operation == "constant":
            texts.append(f"constants.at[{len(constants)}]")
            constants.append(constant)
        else:
            texts.append(_C_FORMS[operation].format(*(texts[index] for index in operands)))
    return texts[-1]


def _launch(formula: Formula, kernel: str, like: Blob, *arrays: Any) -> Call:
    macros, constants = trace(formula)
    with np.errstate(over="ignore"):
        values = np.void(np.array(constants, like.dtype).tobytes())
    width = pack_width(like.count)
    launcher = Launcher("formula", like.dtype, width, **macros)
    return launcher.for_each(kernel, like.count // width, values, *arrays)


def _forward(site: Site[ElementwiseLayer]) -> Step:
    step, (bottom,), (top,) = Step("gpu formula"), site.bottom, site.top
    x, y = step.read(bottom, DEVICE), step.overwrite(top, DEVICE)
    return step.add(_launch(site.layer, "formula_forward", top, x, y))


def bind_backward(site: Site[ElementwiseLayer]) -> Step:
    step, (bottom,), (top,) = Step("gpu formula"), site.bottom, site.top
    known = step.read(top if site.layer.backward_reads_top else bottom, DEVICE)
    dy, dx = step.read_diff(top, DEVICE), step.overwrite_diff(bottom, DEVICE)
    return step.add(_launch(site.layer, "formula_backward", top, known, dy, dx))


KERNEL = Kernel(Target.GPU, _forward, bind_backward)
