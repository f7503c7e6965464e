"""The element-wise functions that OpenCV accepts as layer types."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffelite.core.footprint import POINT, Footprint
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.layer_types.activations import sigmoid, softplus
from caffelite.layer_types.forks._common import require_positive
from caffelite.layer_types.forks._loose import LooseLayer


class _Function(NamedTuple):
    value: Callable[..., Any]
    slope: Callable[..., Any] = lambda x, **settings: 0  # That of a step function.
    defaults: Mapping[str, float] = {}


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _normal_cdf(x: Array) -> Array:
    share: Array = (1 + _erf(x / math.sqrt(2))) / 2
    return share


GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_gate(x: Array) -> Array:
    return sigmoid(2 * GELU_SCALE * (x + GELU_CUBIC * x**3))


def _gelu_approximation_slope(x: Array) -> Array:
    gate, inner_slope = _gelu_gate(x), 2 * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x)
    slope: Array = gate + x * gate * (1 - gate) * inner_slope
    return slope


FUNCTIONS = {
    "Acos": _Function(np.arccos, lambda x: -1 / np.sqrt(1 - x * x)),
    "Acosh": _Function(np.arccosh, lambda x: 1 / np.sqrt(x * x - 1)),
    "Asin": _Function(np.arcsin, lambda x: 1 / np.sqrt(1 - x * x)),
    "Asinh": _Function(np.arcsinh, lambda x: 1 / np.sqrt(x * x + 1)),
    "Atan": _Function(np.arctan, lambda x: 1 / (1 + x * x)),
    "Atanh": _Function(np.arctanh, lambda x: 1 / (1 - x * x)),
    "Ceil": _Function(np.ceil),
    "Celu": _Function(
        lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
        lambda x, alpha: np.exp(np.minimum(x, 0) / alpha),
        {"alpha": 1.0},
    ),
    "Cos": _Function(np.cos, lambda x: -np.sin(x)),
    "Cosh": _Function(np.cosh, np.sinh),
    "Erf": _Function(_erf, lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x)),
    "Floor": _Function(np.floor),
    "Gelu": _Function(
        lambda x: x * _normal_cdf(x),
        lambda x: _normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    "GeluApproximation": _Function(lambda x: x * _gelu_gate(x), _gelu_approximation_slope),
    "HardSigmoid": _Function(
        lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        lambda x, alpha, beta: alpha * (abs(alpha * x + beta - 0.5) < 0.5),
        {"alpha": 0.2, "beta": 0.5},
    ),
    "Not": _Function(lambda x: np.floor(1 - x)),
    "Reciprocal": _Function(np.reciprocal, lambda x: -1 / (x * x)),
    "Round": _Function(np.rint),
    "Selu": _Function(
        lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
        lambda x, alpha, gamma: gamma * np.where(x > 0, 1, alpha * np.exp(x)),
        {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    ),
    "Shrink": _Function(
        lambda x, bias, lambd: np.where(x > lambd, x - bias, np.where(x < -lambd, x + bias, 0)),
        lambda x, bias, lambd: abs(x) > lambd,
        {"bias": 0.0, "lambd": 0.5},
    ),
    "Sign": _Function(np.sign),
    "Sin": _Function(np.sin, np.cos),
    "Sinh": _Function(np.sinh, np.cosh),
    "Softplus": _Function(softplus, sigmoid),
    "Softsign": _Function(lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2),
    "Sqrt": _Function(np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "Tan": _Function(np.tan, lambda x: 1 / np.cos(x) ** 2),
    "ThresholdedRelu": _Function(
        lambda x, alpha: np.where(x > alpha, x, 0), lambda x, alpha: x > alpha, {"alpha": 1.0}
    ),
}


@register(*FUNCTIONS)
class FunctionLayer(LooseLayer):
    """y = f(x) for a function that OpenCV has. Any shape. Settings may stand in any block.

    `Acos`, `Acosh`, `Asin`, `Asinh`, `Atan`, `Atanh`, `Ceil`, `Cos`, `Cosh`, `Erf`, `Floor`,
    `Reciprocal`, `Round` (halves to even), `Sign`, `Sin`, `Sinh`, `Sqrt` and `Tan` are what they
    say. The others are these:

    | Type | y | Defaults |
    |---|---|---|
    | `Celu` | x if x > 0, else alpha * (exp(x / alpha) - 1) | alpha 1 |
    | `Gelu` | x * (1 + erf(x / sqrt(2))) / 2 | |
    | `GeluApproximation` | x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2 | |
    | `HardSigmoid` | alpha * x + beta, cut to [0, 1] | alpha 0.2, beta 0.5 |
    | `Not` | floor(1 - x) | |
    | `Selu` | gamma * (x if x > 0, else alpha * (exp(x) - 1)) | alpha 1.673, gamma 1.051 |
    | `Shrink` | x - bias above lambd, x + bias below -lambd, else 0 | bias 0, lambd 0.5 |
    | `Softplus` | log(1 + exp(x)) | |
    | `Softsign` | x / (1 + abs(x)) | |
    | `ThresholdedRelu` | x if x > alpha, else 0 | alpha 1 |
    """

    num_bottoms = num_tops = 1
    backward_reads_top = False
    is_pure = True

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self._function = FUNCTIONS[self.type]
        self.read_settings(self._function.defaults)
        if self.type == "Celu":
            require_positive(**self.numbers)

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        top[0].overwrite()[...] = self._function.value(bottom[0].read(), **self.numbers)

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            slope = self._function.slope(bottom[0].read(), **self.numbers)
            bottom[0].overwrite_diff()[...] = top[0].read_diff() * slope

    def footprint(self, bottom: Blobs, axis: int) -> Footprint | None:
        return POINT
