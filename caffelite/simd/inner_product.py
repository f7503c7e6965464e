"""Binds InnerProduct to the SIMD kernels.

One reads the weights where they lie. The other is the direct convolution, with a window as large as
its input: it needs packed weights, but is faster, skips inputs that are zero, and has an epilogue.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from caffelite._kernels.convolution import (
    MAX_REACH,
    ChannelSum,
    Convolve,
    MatrixProduct,
    WeightGradient,
)
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Form
from caffelite.simd.convolution import stage_arguments
from caffelite.simd.filters import Packing, packed_filters

if TYPE_CHECKING:
    from caffelite.layer_types.inner_product import InnerProductLayer

_POINTWISE = [(1, 0, 1, 1)] * 2
_LANES = 16
_DOT_COST = 1.5  # Of a multiply-add in a dot product, against one with packed weights.
_LANE_SUM_COST = 150  # Per result of a dot product, in such multiply-adds.
_PACKING_COST = 40  # Per weight, in every pass of training.


def gains_by_packing(rows: int, depth: int, columns: int, training: bool) -> bool:
    dots = rows * columns * (_DOT_COST * depth + _LANE_SUM_COST)
    packed = depth * math.ceil(columns / _LANES) * _LANES * (rows + training * _PACKING_COST)
    return packed < dots


def _is_packed(site: Site[InnerProductLayer]) -> bool:
    layer, (top,) = site.layer, site.top
    if site.epilogue and len(top.shape) != 2:  # Axis 1 would not be that of the outputs.
        return False
    if layer.transpose and layer.needs_backward:  # They lie in the order of a panel already.
        return False
    rows = top.count // layer.num_output
    return gains_by_packing(rows, layer.num_input, layer.num_output, layer.needs_backward)


def _packed_forward(site: Site[InnerProductLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("direct"), site.layer, site.bottom, site.top
    outputs, shape = layer.num_output, bottom.shape
    is_image = len(shape) == 4 and len(top.shape) == 2 and max(shape[2:]) <= MAX_REACH
    if is_image and not (layer.transpose or layer.needs_backward):
        x, packing = step.read(bottom, Form.CHANNELS_LAST), Packing((1, outputs, *shape[1:]))
    else:
        x, packing = step.read(bottom).reshape(-1, 1, 1, layer.num_input), _as_filters(layer)
    y = site.epilogue.output(step, top) if site.epilogue else step.overwrite(top)
    filters = packed_filters(step, layer.blobs[0], packing, only_copy=not layer.needs_backward)
    stages = stage_arguments(step, layer, site.epilogue, outputs)
    return step.add(Convolve(x, filters, y.reshape(-1, 1, 1, outputs), _POINTWISE, **stages))


def _as_filters(layer: InnerProductLayer, *, backward: bool = False) -> Packing:
    return Packing((1, *layer.blobs[0].shape, 1, 1), flipped=layer.transpose != backward)


def _forward(site: Site[InnerProductLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("matrix"), site.layer, site.bottom, site.top
    weights = step.read(layer.blobs[0])
    bias = step.read(layer.blobs[1]) if len(layer.blobs) > 1 else None
    outputs = top.shape[-1]
    x = step.read(bottom).reshape(top.count // outputs, -1)
    y = step.overwrite(top).reshape(-1, outputs)
    return step.add(MatrixProduct(x, weights, y, transposed=not layer.transpose, bias=bias))


def _backward(site: Site[InnerProductLayer]) -> Step:
    step, layer, (bottom,), (top,) = Step("matrix"), site.layer, site.bottom, site.top
    dy = step.read_diff(top).reshape(-1, 1, 1, top.shape[-1])  # A batch of one-pixel images.
    rows = len(dy)
    if len(layer.blobs) > 1 and layer.learns(1):
        step.add(ChannelSum(dy, step.modify_diff(layer.blobs[1])))
    if layer.learns(0):
        x = step.read(bottom).reshape(rows, 1, 1, -1)
        gradient = step.modify_diff(layer.blobs[0])[None, :, :, None, None]
        image, grid = (dy, x) if layer.transpose else (x, dy)
        step.add(WeightGradient(image, grid, gradient, _POINTWISE, "direct"))
    if not site.below:
        return step
    dx = step.overwrite_diff(bottom).reshape(rows, 1, 1, -1)
    if layer.transpose and gains_by_packing(rows, layer.num_output, layer.num_input, True):
        packing = _as_filters(layer, backward=True)
        filters = packed_filters(step, layer.blobs[0], packing, only_copy=False)
        return step.add(Convolve(dy, filters, dx, _POINTWISE))
    weights = step.read(layer.blobs[0])
    return step.add(MatrixProduct(dy[:, 0, 0], weights, dx[:, 0, 0], transposed=layer.transpose))


KERNELS = (
    Kernel(Target.CPU, _packed_forward, takes=Stages.FIXED | Stages.FORMULA, applies=_is_packed),
    Kernel(Target.CPU, _forward, _backward),
)
