"""The activations of YOLOv4 and MobileNetV3."""

from __future__ import annotations

import numpy as np

from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.layer_types._elementwise import ElementwiseLayer
from caffelite.layer_types.activations import sigmoid


@register("Mish")
class MishLayer(ElementwiseLayer):
    """y = x * tanh(log(1 + exp(x))). Any shape. From YOLOv4."""

    backward_reads_top = False

    def function(self, x: Array, /) -> Array:
        y: Array = x * _tanh_of_softplus(x)
        return y

    def derivative(self, x: Array, /) -> Array:
        gate = _tanh_of_softplus(x)
        slope: Array = gate + x * (1 - gate * gate) * sigmoid(x)
        return slope


def _tanh_of_softplus(x: Array) -> Array:
    """With one exponential. From 20 on the result is 1, even in float64."""
    e = np.exp(np.minimum(x, 20))
    n = e * (e + 2)
    gate: Array = n / (n + 2)
    return gate


@register("HardSwish")
class HardSwishLayer(ElementwiseLayer):
    """y = x * min(max(x / 6 + 0.5, 0), 1). Any shape. From MobileNetV3."""

    backward_reads_top = False

    def function(self, x: Array, /) -> Array:
        y: Array = x * np.minimum(np.maximum(x / 6 + 0.5, 0), 1)
        return y

    def derivative(self, x: Array, /) -> Array:
        return np.where(abs(x) < 3, x / 3 + 0.5, x > 0)
