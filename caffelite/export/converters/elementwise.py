"""Layers that treat each element by itself."""

from __future__ import annotations

import functools
import math

from caffelite.core.layer import Layer
from caffelite.errors import DefinitionError
from caffelite.export.converters.conversion import Conversion, converts
from caffelite.export.graph import FLOAT, Tensor
from caffelite.layer_types import activations, arithmetic
from caffelite.layer_types.dropout import DropoutLayer
from caffelite.layer_types.eltwise import EltwiseLayer
from caffelite.layer_types.forks.activations import HardSwishLayer, MishLayer
from caffelite.layer_types.forks.functions import GELU_CUBIC, GELU_SCALE, FunctionLayer
from caffelite.layer_types.forks.rescale import AxpyLayer
from caffelite.layer_types.rectifiers import PReLULayer, ReLULayer
from caffelite.layer_types.scale import BiasLayer, ScaleLayer
from caffelite.proto.caffe_pb2 import EltwiseParameter

_OPERATORS: dict[type[Layer], str] = {
    activations.SigmoidLayer: "Sigmoid",
    activations.TanHLayer: "Tanh",
    activations.BNLLLayer: "Softplus",
    arithmetic.AbsValLayer: "Abs",
}


@converts(*_OPERATORS)
def one_operator(layer: Layer, conversion: Conversion) -> Tensor:
    return conversion.x.op(_OPERATORS[type(layer)])


@converts(ReLULayer)
def relu(layer: ReLULayer, conversion: Conversion) -> Tensor:
    if layer.slope:
        y = conversion.x.op("LeakyRelu", alpha=layer.slope)
        return y if layer.ceiling == math.inf else y.op("Min", layer.ceiling)
    return (
        conversion.x.op("Relu")
        if layer.ceiling == math.inf
        else conversion.x.op("Clip", 0.0, layer.ceiling)
    )


@converts(PReLULayer)
def prelu(layer: PReLULayer, conversion: Conversion) -> Tensor:
    return conversion.x.op("PRelu", conversion.per_channel(conversion.weights[0]))


@converts(activations.ELULayer)
def elu(layer: activations.ELULayer, conversion: Conversion) -> Tensor:
    return conversion.x.op("Elu", alpha=layer.alpha)


@converts(activations.SwishLayer)
def swish(layer: activations.SwishLayer, conversion: Conversion) -> Tensor:
    return conversion.x * (conversion.x * layer.beta).op("Sigmoid")


@converts(MishLayer)
def mish(layer: MishLayer, conversion: Conversion) -> Tensor:
    return conversion.x * conversion.x.op("Softplus").op("Tanh")


@converts(HardSwishLayer)
def hard_swish(layer: HardSwishLayer, conversion: Conversion) -> Tensor:
    return conversion.x * conversion.x.op("HardSigmoid", alpha=1 / 6, beta=0.5)


@converts(FunctionLayer)
def function(layer: FunctionLayer, conversion: Conversion) -> Tensor:
    """Most are ONNX's own operators, with its names for their settings."""
    x = conversion.x
    if layer.type == "Not":
        return (x * -1 + 1).op("Floor")
    if layer.type == "Gelu":
        return x * ((x / math.sqrt(2)).op("Erf") + 1) / 2
    if layer.type == "GeluApproximation":
        return x * (((x + x * x * x * GELU_CUBIC) * GELU_SCALE).op("Tanh") + 1) / 2
    return x.op(layer.type, **layer.numbers)


@converts(activations.ClipLayer)
def clip(layer: activations.ClipLayer, conversion: Conversion) -> Tensor:
    return conversion.x.op("Clip", layer.low, layer.high)


@converts(activations.ThresholdLayer)
def threshold(layer: activations.ThresholdLayer, conversion: Conversion) -> Tensor:
    return conversion.x.op("Greater", layer.param.threshold_param.threshold).cast(FLOAT)


@converts(arithmetic.PowerLayer)
def power(layer: arithmetic.PowerLayer, conversion: Conversion) -> Tensor:
    base = conversion.x * layer.scale + layer.shift
    return base if layer.power == 1 else base.op("Pow", layer.power)


@converts(arithmetic.ExpLayer)
def exp(layer: arithmetic.ExpLayer, conversion: Conversion) -> Tensor:
    return (conversion.x * layer.scale + layer.shift).op("Exp")


@converts(arithmetic.LogLayer)
def log(layer: arithmetic.LogLayer, conversion: Conversion) -> Tensor:
    return (conversion.x * layer.scale + layer.shift).op("Log") * layer.factor


@converts(DropoutLayer)
def dropout(layer: DropoutLayer, conversion: Conversion) -> Tensor:
    if layer.ratio:
        raise DefinitionError("it drops values at random even in TEST, so it cannot be exported")
    return conversion.x * layer.scale


@converts(EltwiseLayer)
def eltwise(layer: EltwiseLayer, conversion: Conversion) -> Tensor:
    if layer.operation == EltwiseParameter.MAX:
        return conversion.graph.op("Max", *conversion.inputs)
    if layer.operation == EltwiseParameter.PROD:
        return functools.reduce(Tensor.__mul__, conversion.inputs)
    return functools.reduce(
        Tensor.__add__, map(Tensor.__mul__, conversion.inputs, layer.coefficients)
    )


@converts(ScaleLayer)
def scale(layer: ScaleLayer, conversion: Conversion) -> Tensor:
    operands = _aligned_operands(conversion, layer.param.scale_param.axis)
    return conversion.x * operands[0] + (operands[1] if layer.has_bias else 0)


@converts(BiasLayer)
def bias(layer: BiasLayer, conversion: Conversion) -> Tensor:
    return conversion.x + _aligned_operands(conversion, layer.param.bias_param.axis)[0]


def _aligned_operands(conversion: Conversion, axis: int) -> list[Tensor]:
    """Any second bottom, then the parameters. ONNX lines shapes up at their ends."""
    span = len([*conversion.node.bottom[1:], *conversion.node.layer.blobs][0].shape)
    after = conversion.rank - conversion.axis(axis) - span if span else 0
    return [
        *(operand.unsqueeze(range(span, span + after)) for operand in conversion.inputs[1:]),
        *(
            conversion.graph.constant(array.reshape(array.shape + (1,) * after))
            for array in conversion.weights
        ),
    ]


@converts(AxpyLayer)
def axpy(layer: AxpyLayer, conversion: Conversion) -> Tensor:
    a, x, b = conversion.inputs
    return a.reshape(0, 0, 1, 1) * x + b
