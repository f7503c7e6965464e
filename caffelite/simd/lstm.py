"""LSTM. The products with the input are those of an InnerProduct over all steps at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from caffelite._kernels.convolution import ChannelSum, Convolve, MatrixProduct, WeightGradient
from caffelite._kernels.layout import CopyBox
from caffelite._kernels.lstm import Backward, Forward
from caffelite.core.blob import Blob
from caffelite.core.buffers import aligned_zeros
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.layer import Blobs
from caffelite.core.step import Step, WhenChanged
from caffelite.core.storage import Array, Shape
from caffelite.simd.filters import Packing, packed_filters
from caffelite.simd.inner_product import gains_by_packing

if TYPE_CHECKING:
    from caffelite.layer_types.recurrent import LSTMLayer

_POINTWISE = [(1, 0, 1, 1)] * 2


def _forward(site: Site[LSTMLayer]) -> Step:
    step, layer, bottom = Step("lstm"), site.layer, site.bottom
    z, states = step.overwrite(layer.z), step.overwrite(layer.states)
    input_weights, bias = layer.blobs[layer.input_index], layer.blobs[layer.bias_index]
    _project(step, bottom[0], input_weights, _rows(z), bias, layer.needs_backward)
    constant = _scratch(z.shape[1:]) if layer.has_static else None
    if constant is not None:
        static_weights = layer.blobs[layer.static_index]
        _project(step, bottom[2], static_weights, constant, None, layer.needs_backward)
    for blob, part in _parts(layer.initial_state(bottom), states[0]):
        step.add(CopyBox(step.read(blob), part))
    weights = layer.blobs[layer.hidden_index]
    loop = Forward(step.read(weights), step.read(layer.cont(bottom)), z, states, constant)
    step.add(WhenChanged([weights], loop.pack)).add(loop)
    step.add(CopyBox(states[1:, 0], step.overwrite(site.top[0])))
    for blob, part in _parts(site.top[1:] or [layer.state], states[-1]):
        step.add(CopyBox(part, step.overwrite(blob)))
    return step.add(layer.note_forward)


def _project(
    step: Step, x: Blob, weights: Blob, z: Array, bias: Blob | None, training: bool
) -> None:
    rows = step.read(x).reshape(len(z), -1)
    if not gains_by_packing(len(rows), rows.shape[1], z.shape[1], training):
        shift = step.read(bias) if bias else None
        step.add(MatrixProduct(rows, step.read(weights), z, transposed=True, bias=shift))
        return
    filters = packed_filters(step, weights, Packing((1, *weights.shape, 1, 1)), only_copy=False)
    affine = np.repeat(np.array([[1], [0]], np.float32), z.shape[1], axis=1)
    if bias:
        step.add(CopyBox(step.read(bias), affine[1]))
    step.add(Convolve(_pixels(rows), filters, _pixels(z), _POINTWISE, affine=affine))


def _backward(site: Site[LSTMLayer]) -> Step:
    step, layer, bottom = Step("lstm").add(site.layer.require_forward), site.layer, site.bottom
    dz, diff, fed_back = _back_through_time(step, site)
    if layer.learns(layer.hidden_index):
        _learn(step, layer.blobs[layer.hidden_index], fed_back, _rows(dz))
    if layer.learns(layer.bias_index):
        step.add(ChannelSum(_pixels(_rows(dz)), step.modify_diff(layer.blobs[layer.bias_index])))
    _project_backward(step, site, 0, layer.input_index, _rows(dz))
    if layer.has_static:
        total = _scratch(dz.shape[1:])
        step.add(partial(total.fill, 0)).add(ChannelSum(_pixels(dz), total))
        _project_backward(step, site, 2, layer.static_index, total)
    for index in range(1 - len(site.top), 0):  # The exposed h and c.
        if site.propagate_down[index]:
            step.add(CopyBox(diff[index], step.overwrite_diff(bottom[index])[0]))
    return step


def _back_through_time(step: Step, site: Site[LSTMLayer]) -> tuple[Array, Array, Array]:
    """dz, the diff of the first state, and what the hidden weights multiplied."""
    layer, top = site.layer, site.top
    dz, diff, fed_back = (_scratch(blob.shape) for blob in (layer.z, layer.state, top[0]))
    step.add(partial(diff.fill, 0))
    for blob, part in _parts(top[1:], diff):
        step.add(CopyBox(step.read_diff(blob), part))
    weights = layer.blobs[layer.hidden_index]
    read = map(step.read, (weights, layer.cont(site.bottom), layer.z, layer.states))
    dy = step.read_diff(top[0])
    loop = Backward(*read, dy=dy, diff=diff, dz=dz, fed_back=fed_back, limit=layer.dz_limit)
    step.add(WhenChanged([weights], loop.pack)).add(loop)
    return dz, diff, fed_back


def _project_backward(step: Step, site: Site[LSTMLayer], index: int, param: int, dz: Array) -> None:
    x, weights = site.bottom[index], site.layer.blobs[param]
    if site.layer.learns(param):
        _learn(step, weights, step.read(x), dz)
    if site.propagate_down[index]:
        dx = step.overwrite_diff(x).reshape(len(dz), -1)
        step.add(MatrixProduct(dz, step.read(weights), dx, transposed=False))


def _learn(step: Step, weights: Blob, x: Array, dz: Array) -> None:
    gradient, image = step.modify_diff(weights)[None, :, :, None, None], x.reshape(len(dz), -1)
    step.add(WeightGradient(_pixels(image), _pixels(dz), gradient, _POINTWISE, "direct"))


def _parts(blobs: Blobs, state: Array) -> Iterator[tuple[Blob, Array]]:
    """The blobs that make up a state, each with its part of it."""
    for index, blob in enumerate(blobs):
        yield blob, state.reshape(len(blobs), *blob.shape)[index]


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _pixels(array: Array) -> Array:
    """A batch of one-pixel images."""
    return array.reshape(len(array), 1, 1, -1)


def _scratch(shape: Shape) -> Array:
    return aligned_zeros(math.prod(shape)).reshape(shape)


KERNEL = Kernel(Target.CPU, _forward, _backward)
