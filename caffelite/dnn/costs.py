"""A layer's shapes, operations and bytes, counted as OpenCV counts them.

Its figures are rough: it takes no account of a convolution's groups, for one. Scripts compare them
with those that they got before, so they are kept. `caffelite summary` has exact ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from caffelite.core.storage import Shape
from caffelite.dnn.outline import INPUT_LAYER, Entry
from caffelite.dnn.passes import tops_of
from caffelite.net.engine import Engine
from caffelite.proto.caffe_pb2 import LayerParameter, LRNParameter, PoolingParameter

_FLOAT_BYTES = 4


class Sizes(NamedTuple):
    param: LayerParameter
    type: str
    bottoms: list[Shape]
    tops: list[Shape]
    weights: list[Shape]

    @property
    def inputs(self) -> int:
        return math.prod(self.bottoms[0])

    @property
    def outputs(self) -> int:
        return math.prod(self.tops[0])

    @property
    def operations(self) -> int:
        if self.type in _PER_OUTPUT:
            return _PER_OUTPUT[self.type] * self.outputs
        return _FORMULAS[self.type](self) if self.type in _FORMULAS else 0

    @property
    def weight_bytes(self) -> int:
        return _FLOAT_BYTES * sum(map(math.prod, self.weights))

    @property
    def top_bytes(self) -> int:
        return _FLOAT_BYTES * sum(map(math.prod, self.tops))


def sizes_of(engine: Engine, entry: Entry) -> Sizes:
    if entry is INPUT_LAYER:
        shapes = [tuple(engine.blobs[name].shape) for name in engine.input_names]
        return Sizes(LayerParameter(), entry.type, shapes, shapes, [])
    node = engine.nodes[entry.node_index]
    bottom = [node.bottom[entry.top_index]] if entry.type == "Convolution" else node.bottom
    groups = bottom, tops_of(node, entry), node.layer.blobs
    return Sizes(node.param, entry.type, *([tuple(b.shape) for b in blobs] for blobs in groups))


def _convolution(sizes: Sizes) -> int:
    return sizes.outputs * (2 * math.prod(sizes.weights[0][2:]) * sizes.bottoms[0][1] + 1)


def _deconvolution(sizes: Sizes) -> int:
    return sizes.inputs * 2 * math.prod(sizes.weights[0][2:]) * sizes.bottoms[0][1]


def _inner_product(sizes: Sizes) -> int:
    return 3 * sizes.outputs * math.prod(sizes.weights[0]) // sizes.tops[0][-1]


def _pooling(sizes: Sizes) -> int:
    settings = sizes.param.pooling_param
    area = settings.kernel_h * settings.kernel_w or settings.kernel_size**2 or 1
    return sizes.outputs * (area + (settings.pool != PoolingParameter.MAX))


def _lrn(sizes: Sizes) -> int:
    size, (num, channels, *plane) = sizes.param.lrn_param.local_size, sizes.bottoms[0]
    if sizes.param.lrn_param.norm_region == LRNParameter.WITHIN_CHANNEL:
        return sizes.inputs * (2 * size**2 + 2)
    reach = size // 2
    sliding = size + 2 * (channels - size) if reach < channels else 0
    return math.prod(plane) * (num * (2 * min(reach, channels) + 4 * channels) + sliding)


def _mvn(sizes: Sizes) -> int:
    axes = 2 if sizes.param.mvn_param.normalize_variance else 1
    return 6 * sizes.inputs + 3 * math.prod(sizes.bottoms[0][:axes])


def _prior_box(sizes: Sizes) -> int:
    areas = [math.prod(shape[2:]) for shape in sizes.bottoms]
    return sum(areas) * sizes.tops[0][-1] // areas[0]


_PER_OUTPUT = {
    **dict.fromkeys(["AbsVal", "Log", "PReLU", "ReLU", "TanH"], 1),
    **dict.fromkeys(["ELU", "ReLU6", "Scale"], 2),
    **dict.fromkeys(["BatchNorm", "Exp", "Mish", "Sigmoid", "Swish"], 3),
    "Softmax": 4,
    "BNLL": 5,
}
_FORMULAS: dict[str, Callable[[Sizes], int]] = {
    "Convolution": _convolution,
    "ConvolutionDepthwise": _convolution,
    "DepthwiseConvolution": _convolution,
    "Deconvolution": _deconvolution,
    "Eltwise": lambda sizes: len(sizes.bottoms) * sizes.inputs,
    "InnerProduct": _inner_product,
    "LRN": _lrn,
    "MVN": _mvn,
    "Pooling": _pooling,
    "PriorBox": _prior_box,
    "Power": lambda sizes: sizes.outputs * (2 if sizes.param.power_param.power == 1 else 10),
}
