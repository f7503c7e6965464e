"""Pooling over regions of interest."""

from __future__ import annotations

import numpy as np

from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import FLOAT, INT64, Tensor
from caffelite.layer_types.forks.roi_align import ROIAlignLayer
from caffelite.layer_types.forks.roi_pooling import PSROIPoolingLayer, ROIPoolingLayer


@converts(ROIPoolingLayer)
def roi_pooling(layer: ROIPoolingLayer, conversion: Conversion) -> Tensor:
    rois = conversion.inputs[1].reshape(-1, 5)
    return conversion.x.op(
        "MaxRoiPool", rois, pooled_shape=layer.bins, spatial_scale=layer.spatial_scale
    )


@converts(ROIAlignLayer)
def roi_align(layer: ROIAlignLayer, conversion: Conversion) -> Tensor:
    rois = conversion.inputs[1].reshape(-1, 5)
    return conversion.x.op(
        "RoiAlign",
        rois.slice(1, 1),
        rois.take(0, axis=1).cast(INT64),
        output_height=layer.bins[0],
        output_width=layer.bins[1],
        sampling_ratio=layer.sampling_ratio,
        spatial_scale=layer.spatial_scale,
    )


@converts(PSROIPoolingLayer)
def psroi_pooling(layer: PSROIPoolingLayer, conversion: Conversion) -> Tensor:
    """The mean over a bin is a product with a mask of its image, its rows and its columns."""
    graph, (height, width) = conversion.graph, fixed(conversion.bottom_dims[0][2:])
    image, x1, y1, x2, y2 = graph.ops("Split", 5, conversion.inputs[1].reshape(-1, 5), axis=1)
    all_images = graph.op("Range", 0, conversion.x.op("Shape").take(0), 1)
    images = image.cast(INT64).op("Equal", all_images).cast(FLOAT)
    rows, columns = _shares(layer, y1, y2, height), _shares(layer, x1, x2, width)
    maps = conversion.x.reshape(0, layer.output_dim, *layer.bins, height, width)
    return graph.op("Einsum", images, rows, maps, columns, equation="rn,rih,ncijhw,rjw->rcij")


def _shares(layer: PSROIPoolingLayer, low: Tensor, high: Tensor, size: int) -> Tensor:
    """Of shape (regions, bins, size): 1 / the bin's length at its pixels, and 0 elsewhere."""
    bins, scale = layer.bins[0], layer.spatial_scale
    low, high = _rounded(low) * scale, (_rounded(high) + 1) * scale
    edges = ((high - low).op("Max", 0.1) / bins * np.arange(bins + 1) + low).unsqueeze([2])
    starts, stops = edges.slice(1, 0, -1).op("Floor"), edges.slice(1, 1).op("Ceil")
    pixels = np.arange(size, dtype=np.float32)
    inside = starts.op("LessOrEqual", pixels).op("And", stops.op("Greater", pixels)).cast(FLOAT)
    return inside / inside.op("ReduceSum", [2]).op("Max", 1.0)


def _rounded(values: Tensor) -> Tensor:
    """Halves go away from zero; ONNX's Round takes them to the even number."""
    return (values.op("Abs") + 0.5).op("Floor") * values.op("Sign")
