"""Layers that make, move, pick or reduce values, and InnerProduct."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from caffelite.core.layer import Layer
from caffelite.export.converters.site import Site, converts, fixed
from caffelite.export.graph import BOOL, END, FLOAT, INT64, Tensor
from caffelite.layer_types.concat import ConcatLayer, SliceLayer
from caffelite.layer_types.crop import CropLayer
from caffelite.layer_types.forks.blocks import BlockLayer
from caffelite.layer_types.forks.permute import PermuteLayer, ShuffleChannelLayer
from caffelite.layer_types.forks.reverse import ReverseLayer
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
def identity(layer: Layer, site: Site) -> list[Tensor]:
    return [site.x] * len(site.top_dims)


@converts(ParameterLayer)
def parameter(layer: ParameterLayer, site: Site) -> Tensor:
    return site.graph.constant(site.weights[0])


@converts(DummyDataLayer)
def dummy_data(layer: DummyDataLayer, site: Site) -> list[Tensor]:
    return [site.graph.constant(blob.read().copy()) for blob in site.node.top]


@converts(ViewLayer)
def view(layer: ViewLayer, site: Site) -> Tensor:
    return site.as_top(site.x)


@converts(InnerProductLayer)
def inner_product(layer: InnerProductLayer, site: Site) -> Tensor:
    axis = site.axis(layer.param.inner_product_param.axis)
    y = site.x.op("Flatten", axis=axis).op("Gemm", *site.weights, transB=int(not layer.transpose))
    return y if axis == 1 else site.as_top(y)


@converts(ConcatLayer)
def concat(layer: ConcatLayer, site: Site) -> Tensor:
    return site.graph.concat(site.inputs, layer.axis)


@converts(SliceLayer)
def slice_(layer: SliceLayer, site: Site) -> list[Tensor]:
    if points := layer.param.slice_param.slice_point:
        return [site.x.slice(layer.axis, *span) for span in itertools.pairwise([0, *points, END])]
    return site.graph.ops("Split", len(site.top_dims), site.x, axis=layer.axis)


@converts(CropLayer)
def crop(layer: CropLayer, site: Site) -> Tensor:
    axes = range(site.axis(layer.param.crop_param.axis), site.rank)
    starts = layer.offsets[axes.start :]
    stops = [
        site.inputs[1].size(axis).op("Add", start) if isinstance(size, str) else [start + size]
        for axis, start, size in zip(axes, starts, site.top_dims[0][axes.start :], strict=True)
    ]
    return site.x.op("Slice", starts, site.graph.concat(stops), axes)


@converts(TileLayer)
def tile(layer: TileLayer, site: Site) -> Tensor:
    settings, repeats = layer.param.tile_param, [1] * site.rank
    repeats[settings.axis] = settings.tiles
    return site.x.op("Tile", repeats)


@converts(PermuteLayer)
def permute(layer: PermuteLayer, site: Site) -> Tensor:
    return site.x.transpose(*layer.order) if site.rank else site.x


@converts(ShuffleChannelLayer)
def shuffle_channel(layer: ShuffleChannelLayer, site: Site) -> Tensor:
    channels, *size = fixed(site.bottom_dims[0][1:])
    matrices = site.x.reshape(0, layer.group, channels // layer.group, *size)
    return site.as_top(matrices.transpose(0, 2, 1, *range(3, site.rank + 1)))


@converts(BlockLayer)
def blocks(layer: BlockLayer, site: Site) -> Tensor:
    fixed(site.bottom_dims[0][1:])
    shape, order, _ = layer.shuffle
    return site.as_top(site.x.reshape(0, *shape).transpose(0, *(axis + 1 for axis in order)))


@converts(ReverseLayer)
def reverse(layer: ReverseLayer, site: Site) -> Tensor:
    return _reversed(site.x, layer.axes) if layer.axes else site.x


def _reversed(x: Tensor, axes: Sequence[int]) -> Tensor:
    count = len(axes)
    return x.op("Slice", [-1] * count, [-END] * count, axes, [-1] * count)


@converts(EmbedLayer)
def embed(layer: EmbedLayer, site: Site) -> Tensor:
    table, *bias = site.weights
    return site.graph.constant(sum(bias, table)).take(site.x.cast(INT64))


@converts(BatchReindexLayer)
def batch_reindex(layer: BatchReindexLayer, site: Site) -> Tensor:
    return site.x.take(site.inputs[1].cast(INT64))


@converts(FilterLayer)
def filter_(layer: FilterLayer, site: Site) -> list[Tensor]:
    selected = site.inputs[-1].reshape(-1).cast(BOOL)
    return [x.op("Compress", selected, axis=0) for x in site.inputs[:-1]]


@converts(ReductionLayer)
def reduction(layer: ReductionLayer, site: Site) -> Tensor:
    settings = layer.param.reduction_param
    axes = list(range(site.axis(settings.axis), site.rank))
    if settings.operation == ReductionParameter.SUM:
        return site.x.op("ReduceSum", axes, keepdims=0) * settings.coeff
    operator = {
        ReductionParameter.ASUM: "ReduceL1",
        ReductionParameter.SUMSQ: "ReduceSumSquare",
        ReductionParameter.MEAN: "ReduceMean",
    }[settings.operation]
    return site.x.op(operator, axes=axes, keepdims=0) * settings.coeff


@converts(ArgMaxLayer)
def argmax(layer: ArgMaxLayer, site: Site) -> Tensor:
    settings = layer.param.argmax_param
    has_axis = settings.HasField("axis")
    x, axis = (site.x, site.axis(settings.axis)) if has_axis else (site.x.op("Flatten"), 1)
    # Ties go to the lower index in ONNX and to the higher one in Caffe, so the axis is reversed.
    values, indices = site.graph.ops("TopK", 2, _reversed(x, [axis]), [layer.top_k], axis=axis)
    indices = x.size(axis).op("Sub", 1).op("Sub", indices).cast(FLOAT)
    if has_axis:
        return values if layer.gives_values else indices
    return site.as_top(site.graph.concat([indices, values], 1) if layer.gives_values else indices)
