"""Layers that make, move, pick or reduce values, and InnerProduct."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from caffelite.core.layer import Layer
from caffelite.core.storage import Array
from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import BOOL, END, FLOAT, INT64, Tensor
from caffelite.layer_types.concat import ConcatLayer, SliceLayer
from caffelite.layer_types.crop import CropLayer
from caffelite.layer_types.forks.blocks import BlockLayer
from caffelite.layer_types.forks.permute import PermuteLayer, ShuffleChannelLayer
from caffelite.layer_types.forks.reverse import ReverseLayer
from caffelite.layer_types.forks.unit_weights import NormalizedInnerProductLayer
from caffelite.layer_types.gradient_scaler import GradientScalerLayer
from caffelite.layer_types.inner_product import InnerProductLayer
from caffelite.layer_types.inputs import DummyDataLayer, ParameterLayer
from caffelite.layer_types.reductions import ArgMaxLayer, ReductionLayer
from caffelite.layer_types.reshaping import ViewLayer
from caffelite.layer_types.selection import BatchReindexLayer, EmbedLayer, FilterLayer
from caffelite.layer_types.split import SplitLayer
from caffelite.layer_types.tile import TileLayer
from caffelite.proto.caffe_pb2 import ReductionParameter


@converts(SplitLayer, GradientScalerLayer)
def identity(layer: Layer, conversion: Conversion) -> list[Tensor]:
    return [conversion.x] * len(conversion.top_dims)


@converts(ParameterLayer)
def parameter(layer: ParameterLayer, conversion: Conversion) -> Tensor:
    return conversion.graph.constant(conversion.weights[0])


@converts(DummyDataLayer)
def dummy_data(layer: DummyDataLayer, conversion: Conversion) -> list[Tensor]:
    return [conversion.graph.constant(blob.read().copy()) for blob in conversion.node.top]


@converts(ViewLayer)
def view(layer: ViewLayer, conversion: Conversion) -> Tensor:
    return conversion.as_top(conversion.x)


@converts(InnerProductLayer)
def inner_product(layer: InnerProductLayer, conversion: Conversion) -> Tensor:
    return _product(layer, conversion, conversion.weights)


@converts(NormalizedInnerProductLayer)
def normalized_product(layer: NormalizedInnerProductLayer, conversion: Conversion) -> Tensor:
    weights, *bias = conversion.weights
    return _product(layer.product, conversion, [weights / layer.row_lengths(weights), *bias])


def _product(layer: InnerProductLayer, conversion: Conversion, weights: list[Array]) -> Tensor:
    axis = conversion.axis(layer.param.inner_product_param.axis)
    y = conversion.x.op("Flatten", axis=axis).op("Gemm", *weights, transB=int(not layer.transpose))
    return y if axis == 1 else conversion.as_top(y)


@converts(ConcatLayer)
def concat(layer: ConcatLayer, conversion: Conversion) -> Tensor:
    return conversion.graph.concat(conversion.inputs, layer.axis)


@converts(SliceLayer)
def slice_(layer: SliceLayer, conversion: Conversion) -> list[Tensor]:
    if points := layer.param.slice_param.slice_point:
        return [
            conversion.x.slice(layer.axis, *span) for span in itertools.pairwise([0, *points, END])
        ]
    return conversion.graph.ops("Split", len(conversion.top_dims), conversion.x, axis=layer.axis)


@converts(CropLayer)
def crop(layer: CropLayer, conversion: Conversion) -> Tensor:
    axes = range(conversion.axis(layer.param.crop_param.axis), conversion.rank)
    starts = layer.offsets[axes.start :]
    stops = [
        conversion.inputs[1].size(axis).op("Add", start)
        if isinstance(size, str)
        else [start + size]
        for axis, start, size in zip(
            axes, starts, conversion.top_dims[0][axes.start :], strict=True
        )
    ]
    return conversion.x.op("Slice", starts, conversion.graph.concat(stops), axes)


@converts(TileLayer)
def tile(layer: TileLayer, conversion: Conversion) -> Tensor:
    settings, repeats = layer.param.tile_param, [1] * conversion.rank
    repeats[settings.axis] = settings.tiles
    return conversion.x.op("Tile", repeats)


@converts(PermuteLayer)
def permute(layer: PermuteLayer, conversion: Conversion) -> Tensor:
    return conversion.x.transpose(*layer.order) if conversion.rank else conversion.x


@converts(ShuffleChannelLayer)
def shuffle_channel(layer: ShuffleChannelLayer, conversion: Conversion) -> Tensor:
    channels, *size = fixed(conversion.bottom_dims[0][1:])
    matrices = conversion.x.reshape(0, layer.group, channels // layer.group, *size)
    return conversion.as_top(matrices.transpose(0, 2, 1, *range(3, conversion.rank + 1)))


@converts(BlockLayer)
def blocks(layer: BlockLayer, conversion: Conversion) -> Tensor:
    fixed(conversion.bottom_dims[0][1:])
    shape, order, _ = layer.shuffle
    return conversion.as_top(
        conversion.x.reshape(0, *shape).transpose(0, *(axis + 1 for axis in order))
    )


@converts(ReverseLayer)
def reverse(layer: ReverseLayer, conversion: Conversion) -> Tensor:
    return _reversed(conversion.x, layer.axes) if layer.axes else conversion.x


def _reversed(x: Tensor, axes: Sequence[int]) -> Tensor:
    count = len(axes)
    return x.op("Slice", [-1] * count, [-END] * count, axes, [-1] * count)


@converts(EmbedLayer)
def embed(layer: EmbedLayer, conversion: Conversion) -> Tensor:
    table, *bias = conversion.weights
    return conversion.graph.constant(sum(bias, table)).take(conversion.x.cast(INT64))


@converts(BatchReindexLayer)
def batch_reindex(layer: BatchReindexLayer, conversion: Conversion) -> Tensor:
    return conversion.x.take(conversion.inputs[1].cast(INT64))


@converts(FilterLayer)
def filter_(layer: FilterLayer, conversion: Conversion) -> list[Tensor]:
    selected = conversion.inputs[-1].reshape(-1).cast(BOOL)
    return [x.op("Compress", selected, axis=0) for x in conversion.inputs[:-1]]


@converts(ReductionLayer)
def reduction(layer: ReductionLayer, conversion: Conversion) -> Tensor:
    settings = layer.param.reduction_param
    axes = list(range(conversion.axis(settings.axis), conversion.rank))
    if settings.operation == ReductionParameter.SUM:
        return conversion.x.op("ReduceSum", axes, keepdims=0) * settings.coeff
    operator = {
        ReductionParameter.ASUM: "ReduceL1",
        ReductionParameter.SUMSQ: "ReduceSumSquare",
        ReductionParameter.MEAN: "ReduceMean",
    }[settings.operation]
    return conversion.x.op(operator, axes=axes, keepdims=0) * settings.coeff


@converts(ArgMaxLayer)
def argmax(layer: ArgMaxLayer, conversion: Conversion) -> Tensor:
    settings = layer.param.argmax_param
    has_axis = settings.HasField("axis")
    x, axis = (
        (conversion.x, conversion.axis(settings.axis))
        if has_axis
        else (conversion.x.op("Flatten"), 1)
    )
    # Ties go to the lower index in ONNX and to the higher one in Caffe, so the axis is reversed.
    values, indices = conversion.graph.ops(
        "TopK", 2, _reversed(x, [axis]), [layer.top_k], axis=axis
    )
    indices = x.size(axis).op("Sub", 1).op("Sub", indices).cast(FLOAT)
    if has_axis:
        return values if layer.gives_values else indices
    return conversion.as_top(
        conversion.graph.concat([indices, values], 1) if layer.gives_values else indices
    )
