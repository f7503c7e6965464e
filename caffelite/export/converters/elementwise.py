"""Layers that treat each element by itself."""

from __future__ import annotations

import functools
import math

from caffelite.core.layer import Layer
from caffelite.errors import DefinitionError
from caffelite.export.converters.site import Site, converts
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
def one_operator(layer: Layer, site: Site) -> Tensor:
    return site.x.op(_OPERATORS[type(layer)])


@converts(ReLULayer)
def relu(layer: ReLULayer, site: Site) -> Tensor:
    if layer.slope:
        y = site.x.op("LeakyRelu", alpha=layer.slope)
        return y if layer.ceiling == math.inf else y.op("Min", layer.ceiling)
    return site.x.op("Relu") if layer.ceiling == math.inf else site.x.op("Clip", 0.0, layer.ceiling)


@converts(PReLULayer)
def prelu(layer: PReLULayer, site: Site) -> Tensor:
    return site.x.op("PRelu", site.per_channel(site.weights[0]))


@converts(activations.ELULayer)
def elu(layer: activations.ELULayer, site: Site) -> Tensor:
    return site.x.op("Elu", alpha=layer.alpha)


@converts(activations.SwishLayer)
def swish(layer: activations.SwishLayer, site: Site) -> Tensor:
    return site.x * (site.x * layer.beta).op("Sigmoid")


@converts(MishLayer)
def mish(layer: MishLayer, site: Site) -> Tensor:
    return site.x * site.x.op("Softplus").op("Tanh")


@converts(HardSwishLayer)
def hard_swish(layer: HardSwishLayer, site: Site) -> Tensor:
    return site.x * site.x.op("HardSigmoid", alpha=1 / 6, beta=0.5)


@converts(FunctionLayer)
def function(layer: FunctionLayer, site: Site) -> Tensor:
    """Most are ONNX's own operators, with its names for their settings."""
    x = site.x
    if layer.type == "Not":
        return (x * -1 + 1).op("Floor")
    if layer.type == "Gelu":
        return x * ((x / math.sqrt(2)).op("Erf") + 1) / 2
    if layer.type == "GeluApproximation":
        return x * (((x + x * x * x * GELU_CUBIC) * GELU_SCALE).op("Tanh") + 1) / 2
    return x.op(layer.type, **layer.numbers)


@converts(activations.ClipLayer)
def clip(layer: activations.ClipLayer, site: Site) -> Tensor:
    return site.x.op("Clip", layer.low, layer.high)


@converts(activations.ThresholdLayer)
def threshold(layer: activations.ThresholdLayer, site: Site) -> Tensor:
    return site.x.op("Greater", layer.param.threshold_param.threshold).cast(FLOAT)


@converts(arithmetic.PowerLayer)
def power(layer: arithmetic.PowerLayer, site: Site) -> Tensor:
    base = site.x * layer.scale + layer.shift
    return base if layer.power == 1 else base.op("Pow", layer.power)


@converts(arithmetic.ExpLayer)
def exp(layer: arithmetic.ExpLayer, site: Site) -> Tensor:
    return (site.x * layer.scale + layer.shift).op("Exp")


@converts(arithmetic.LogLayer)
def log(layer: arithmetic.LogLayer, site: Site) -> Tensor:
    return (site.x * layer.scale + layer.shift).op("Log") * layer.factor


@converts(DropoutLayer)
def dropout(layer: DropoutLayer, site: Site) -> Tensor:
    if layer.ratio:
        raise DefinitionError("it drops values at random even in TEST, so it cannot be exported")
    return site.x * layer.scale


@converts(EltwiseLayer)
def eltwise(layer: EltwiseLayer, site: Site) -> Tensor:
    if layer.operation == EltwiseParameter.MAX:
        return site.graph.op("Max", *site.inputs)
    if layer.operation == EltwiseParameter.PROD:
        return functools.reduce(Tensor.__mul__, site.inputs)
    return functools.reduce(Tensor.__add__, map(Tensor.__mul__, site.inputs, layer.coefficients))


@converts(ScaleLayer)
def scale(layer: ScaleLayer, site: Site) -> Tensor:
    operands = _aligned_operands(site, layer.param.scale_param.axis)
    return site.x * operands[0] + (operands[1] if layer.has_bias else 0)


@converts(BiasLayer)
def bias(layer: BiasLayer, site: Site) -> Tensor:
    return site.x + _aligned_operands(site, layer.param.bias_param.axis)[0]


def _aligned_operands(site: Site, axis: int) -> list[Tensor]:
    """Any second bottom, then the parameters. ONNX lines shapes up at their ends."""
    span = len([*site.node.bottom[1:], *site.node.layer.blobs][0].shape)
    after = site.rank - site.axis(axis) - span if span else 0
    return [
        *(operand.unsqueeze(range(span, span + after)) for operand in site.inputs[1:]),
        *(site.graph.constant(array.reshape(array.shape + (1,) * after)) for array in site.weights),
    ]


@converts(AxpyLayer)
def axpy(layer: AxpyLayer, site: Site) -> Tensor:
    a, x, b = site.inputs
    return a.reshape(0, 0, 1, 1) * x + b
