"""Element-wise layers: the numpy expressions that state their formulas are traced into a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from caffelite.core.blob import Blob
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Call, Step
from caffelite.gpu.launcher import DEVICE, Launcher, pack_width

if TYPE_CHECKING:
    from caffelite.layer_types._elementwise import ElementwiseLayer

# Every expression is a `real`; truth is 1 or 0.
_C_FORMS: dict[Callable[..., Any], str] = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.negative: "(-{})",
    np.power: "pow({}, {})",
    np.absolute: "fabs({})",
    np.sign: "sign_of({})",
    np.maximum: "larger({}, {})",
    np.minimum: "smaller({}, {})",
    np.exp: "exp({})",
    np.expm1: "expm1({})",
    np.log: "log({})",
    np.log1p: "log1p({})",
    np.tanh: "tanh({})",
    np.greater: "real({} > {})",
    np.greater_equal: "real({} >= {})",
    np.less: "real({} < {})",
    np.less_equal: "real({} <= {})",
    np.bitwise_and: "real({} && {})",
    np.where: "({} ? {} : {})",
}


class Formula(Protocol):
    def function(self, x: Any, /) -> Any: ...
    def derivative(self, value: Any, /) -> Any: ...


class _Term(NDArrayOperatorsMixin):
    """Stands in for an array, and writes down in C what is done to it."""

    def __init__(self, text: str, constants: list[float]) -> None:
        self._text, self._constants = text, constants

    def text_of(self, operand: Any) -> str:
        """Numbers become arguments, so that layers with other settings share the compiled code."""
        if isinstance(operand, _Term):
            return operand._text
        self._constants.append(float(operand))
        return f"constants.at[{len(self._constants) - 1}]"

    def _apply(self, function: Callable[..., Any], operands: Any, options: Any) -> Any:
        if function not in _C_FORMS or options:
            return NotImplemented
        return _Term(_C_FORMS[function].format(*map(self.text_of, operands)), self._constants)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return self._apply(ufunc, operands, options) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return self._apply(function, operands, options)


def trace(formula: Formula) -> tuple[dict[str, str], list[float]]:
    """The macros that cuda/formula.cu needs, and the constants that they refer to."""
    constants = [0.0]  # C has no empty arrays.
    v = _Term("v", constants)
    function, derivative = v.text_of(formula.function(v)), v.text_of(formula.derivative(v))
    macros = {"FUNCTION": function, "DERIVATIVE": derivative, "CONSTANT_COUNT": f"{len(constants)}"}
    return macros, constants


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
