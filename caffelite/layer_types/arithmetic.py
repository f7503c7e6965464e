"""Element-wise absolute values, powers, exponentials and logarithms."""

from __future__ import annotations

import math

import numpy as np

from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._elementwise import ElementwiseLayer
from caffelite.proto.caffe_pb2 import LayerParameter


@register("AbsVal")
class AbsValLayer(ElementwiseLayer):
    """y = |x|. Any shape. The gradient at 0 is 0."""

    backward_reads_top = False

    def function(self, x: Array, /) -> Array:
        return abs(x)

    def derivative(self, x: Array, /) -> Array:
        return np.sign(x)


@register("Power")
class PowerLayer(ElementwiseLayer):
    """y = (shift + scale * x) ^ power. Any shape."""

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        settings = param.power_param
        self.power, self.scale, self.shift = settings.power, settings.scale, settings.shift
        self.is_linear = self.power in (0, 1) or self.scale == 0
        self.backward_reads_top = self.is_linear  # It needs no x then, so it can run in place.

    def function(self, x: Array, /) -> Array:
        base = self.shift + self.scale * x
        return base if self.power == 1 else base**self.power

    def derivative(self, x: Array, /) -> Array | float:
        factor = self.power * self.scale
        if self.is_linear:
            return factor
        return factor * (self.shift + self.scale * x) ** (self.power - 1)


@register("Exp")
class ExpLayer(ElementwiseLayer):
    """y = base ^ (shift + scale * x), where a `base` of -1 means e. Any shape."""

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.exp_param
        log_base = _log_of_base(settings.base)
        self.scale, self.shift = settings.scale * log_base, settings.shift * log_base

    def function(self, x: Array, /) -> Array:
        return np.exp(self.shift + self.scale * x)

    def derivative(self, y: Array, /) -> Array:
        return self.scale * y


@register("Log")
class LogLayer(ElementwiseLayer):
    """y = the logarithm of shift + scale * x, where a `base` of -1 means e. Any shape."""

    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.log_param
        if settings.base == 1:
            raise DefinitionError("there is no logarithm to base 1")
        self.scale, self.shift = settings.scale, settings.shift
        self.factor = 1 / _log_of_base(settings.base)

    def function(self, x: Array, /) -> Array:
        return self.factor * np.log(self.shift + self.scale * x)

    def derivative(self, x: Array, /) -> Array:
        return self.factor * self.scale / (self.shift + self.scale * x)


def _log_of_base(base: float) -> float:
    if base == -1:
        return 1.0
    if not 0 < base < math.inf:
        raise DefinitionError(f"base must be positive, or -1 for e, not {base:g}")
    return math.log(base)
