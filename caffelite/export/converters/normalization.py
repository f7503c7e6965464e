"""Layers that divide by a statistic."""

from __future__ import annotations

from collections.abc import Iterable

from caffelite.core.storage import Array
from caffelite.export.converters.conversion import Conversion, converts
from caffelite.export.graph import Tensor
from caffelite.layer_types.batch_norm import BatchNormLayer
from caffelite.layer_types.forks.bn import BNLayer
from caffelite.layer_types.forks.norms import ChannelNormLayer, UnitNormLayer
from caffelite.layer_types.forks.rescale import NormalizeLayer
from caffelite.layer_types.lrn import LRNLayer
from caffelite.layer_types.mvn import MVNLayer
from caffelite.layer_types.softmax import SoftmaxLayer


@converts(SoftmaxLayer)
def softmax(layer: SoftmaxLayer, conversion: Conversion) -> Tensor:
    return conversion.x.op("Softmax", axis=layer.axis)


@converts(BatchNormLayer)
def batch_norm(layer: BatchNormLayer, conversion: Conversion) -> Tensor:
    if layer.use_global_stats:
        return _affine(conversion, conversion.x, *layer.coefficients())
    return _by_batch(conversion, layer.eps)[0]


@converts(BNLayer)
def bn(layer: BNLayer, conversion: Conversion) -> list[Tensor]:
    if not layer.uses_batch:
        return [_affine(conversion, conversion.x, *layer.coefficients())]
    normalized, *statistics = _by_batch(conversion, layer.eps)
    y = _affine(conversion, normalized, *layer.scale_and_shift())
    return [y, *(values.reshape(1, -1, 1, 1) for values in statistics)]


def _affine(conversion: Conversion, x: Tensor, scale: Array, shift: Array) -> Tensor:
    return x * conversion.per_channel(scale) + conversion.per_channel(shift)


def _by_batch(conversion: Conversion, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """The normalized values, the mean and the variance."""
    centred, mean, variance = _moments(conversion.x, (0, *range(2, conversion.rank)))
    return centred / (variance + eps).op("Sqrt"), mean, variance


def _moments(x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor, Tensor]:
    """x without its mean; the mean; the variance."""
    axes = list(axes)
    mean = x.op("ReduceMean", axes=axes)
    centred = x - mean
    return centred, mean, (centred * centred).op("ReduceMean", axes=axes)


@converts(MVNLayer)
def mvn(layer: MVNLayer, conversion: Conversion) -> Tensor:
    first = 1 if layer.param.mvn_param.across_channels else 2
    centred, _, variance = _moments(
        conversion.x.unsqueeze(range(conversion.rank, 4)), range(first, 4)
    )
    return centred / (variance.op("Sqrt") + layer.eps) if layer.normalize_variance else centred


@converts(LRNLayer)
def lrn(layer: LRNLayer, conversion: Conversion) -> Tensor:
    x, size, alpha = conversion.x, 2 * layer.radius + 1, layer.param.lrn_param.alpha
    if layer.across_channels and min(alpha, layer.beta) > 0:  # ONNX Runtime takes no others.
        return x.op("LRN", size=size, alpha=alpha, beta=layer.beta, bias=layer.k)
    kernel = [size if axis in layer.window_axes else 1 for axis in (1, 2, 3)]
    pads = [side // 2 for side in kernel] * 2
    volume = (x * x).unsqueeze([1])
    means = volume.op("AveragePool", kernel_shape=kernel, pads=pads, count_include_pad=1)
    return x * (means.op("Squeeze", [1]) * alpha + layer.k).op("Pow", -layer.beta)


@converts(NormalizeLayer)
def normalize(layer: NormalizeLayer, conversion: Conversion) -> Tensor:
    axes = list(range(1, conversion.rank if layer.across_spatial else 2))
    norm = (conversion.x.op("ReduceSumSquare", axes=axes) + layer.eps).op("Sqrt")
    return conversion.x / norm * conversion.per_channel(conversion.weights[0])


@converts(UnitNormLayer)
def unit_norm(layer: UnitNormLayer, conversion: Conversion) -> list[Tensor]:
    x = conversion.x.unsqueeze(range(conversion.rank, 4))
    if layer.is_euclidean:
        norm = (x.op("ReduceSumSquare", axes=[1]) + layer.eps).op("Sqrt")
    else:
        norm = x.op("ReduceL1", axes=[1]) + layer.eps
    return [x / norm, norm]


@converts(ChannelNormLayer)
def channel_norm(layer: ChannelNormLayer, conversion: Conversion) -> Tensor:
    return conversion.x.op("ReduceL2", axes=[1])
