"""Element-wise activation functions. ReLU and PReLU are in `rectifiers`."""

from __future__ import annotations

import numpy as np

from caffelite.core.epilogue import Activation, Stage
from caffelite.core.layer import Blobs
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types._elementwise import ElementwiseLayer
from caffelite.proto.caffe_pb2 import LayerParameter


def sigmoid(x: Array) -> Array:
    """Far below zero the exponential overflows, which gives the right answer, 0."""
    y: Array = 1 / (1 + np.exp(-x))
    return y


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), with no overflow."""
    y: Array = np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))
    return y


@register("Sigmoid")
class SigmoidLayer(ElementwiseLayer):
    """y = 1 / (1 + exp(-x)). Any shape."""

    def function(self, x: Array, /) -> Array:
        return sigmoid(x)

    def derivative(self, y: Array, /) -> Array:
        slope: Array = y * (1 - y)
        return slope


@register("TanH")
class TanHLayer(ElementwiseLayer):
    """y = tanh(x). Any shape."""

    def function(self, x: Array, /) -> Array:
        return np.tanh(x)

    def derivative(self, y: Array, /) -> Array:
        slope: Array = 1 - y * y
        return slope


@register("BNLL")
class BNLLLayer(ElementwiseLayer):
    """y = log(1 + exp(x)), also known as softplus. Any shape."""

    def function(self, x: Array, /) -> Array:
        return softplus(x)

    def derivative(self, y: Array, /) -> Array:
        return -np.expm1(-y)


@register("ELU")
class ELULayer(ElementwiseLayer):
    """y = x where x > 0, otherwise alpha * (exp(x) - 1). Any shape."""

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.alpha = param.elu_param.alpha
        self.backward_reads_top = self.alpha >= 0  # Then y is positive exactly where x is.

    def function(self, x: Array, /) -> Array:
        return np.where(x > 0, x, self.alpha * np.expm1(x))

    def derivative(self, value: Array, /) -> Array:
        y = value if self.backward_reads_top else self.function(value)
        return np.where(value > 0, 1, y + self.alpha)


@register("Swish")
class SwishLayer(ElementwiseLayer):
    """y = x * sigmoid(beta * x). Any shape."""

    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        self.beta = self.param.swish_param.beta

    def function(self, x: Array, /) -> Array:
        return x * sigmoid(self.beta * x)

    def derivative(self, x: Array, /) -> Array:
        gate = sigmoid(self.beta * x)
        slope: Array = gate * (1 + self.beta * x * (1 - gate))
        return slope


@register("Clip")
class ClipLayer(ElementwiseLayer):
    """y = min(max(x, `min`), `max`). Any shape. The gradient passes at both bounds."""

    backward_reads_top = False

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings = self.param.clip_param
        self.low, self.high = settings.min, settings.max
        if not (settings.HasField("min") and settings.HasField("max")):
            raise DefinitionError("clip_param needs both a min and a max")
        if not self.low <= self.high:
            raise DefinitionError(f"min {self.low:g} is above max {self.high:g}")

    def function(self, x: Array, /) -> Array:
        return np.minimum(np.maximum(x, self.low), self.high)

    def derivative(self, x: Array, /) -> Array:
        return (x >= self.low) & (x <= self.high)

    def as_stage(self, bottom: Blobs, top: Blobs, index: int) -> Stage | None:
        if self.low == 0 and not self.needs_backward:  # A ReLU6, which more kernels take.
            return Activation(ceiling=self.high)
        return super().as_stage(bottom, top, index)


@register("Threshold")
class ThresholdLayer(ElementwiseLayer):
    """y = 1 where x > `threshold`, otherwise 0. Any shape. The gradient is 0."""

    def function(self, x: Array, /) -> Array:
        return x > self.param.threshold_param.threshold

    def derivative(self, y: Array, /) -> float:
        return 0.0

    def allows_force_backward(self, bottom_index: int) -> bool:
        return False
