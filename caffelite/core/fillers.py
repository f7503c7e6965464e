"""Fillers: the first values of parameters, and the values of DummyData's tops."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.layer import Layer
from caffelite.core.randomness import RandomStream
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, suggestion
from caffelite.proto.caffe_pb2 import FillerParameter

if TYPE_CHECKING:  # numpy.random loads OpenSSL, which a net with trained weights can do without.
    from numpy.random import Generator


def make_param(
    layer: Layer, shape: Iterable[int], filler: FillerParameter | None, default: float = 0.0
) -> Blob:
    """Append a parameter to the layer. With no filler, all its values are `default`."""
    blob = Blob(shape, layer.dtype)
    # Weights are usually loaded next, so they are drawn only if something comes to need them.
    if draw := _drawing(
        blob, FillerParameter(value=default) if filler is None else filler, layer.random_stream
    ):
        blob.data_storage.fill_when_needed(draw)
    layer.blobs.append(blob)
    return blob


def fill(blob: Blob, filler: FillerParameter, stream: RandomStream) -> None:
    """Overwrite the blob's data."""
    if draw := _drawing(blob, filler, stream):
        draw(blob.overwrite())
    else:
        blob.data_storage.fill_zero()


def _drawing(
    blob: Blob, filler: FillerParameter, stream: RandomStream
) -> Callable[[Array], None] | None:
    """A function that fills an array with the blob's values, the same each time. None for zeros."""
    check_filler(filler, shape := blob.shape)
    if not blob.count or (filler.type == "constant" and filler.value == 0):
        return None
    key, settings = stream.next_key(), copy.copy(filler)

    @np.errstate(all="ignore")
    def draw(values: Array) -> None:
        generator = np.random.Generator(np.random.SFC64(key))  # numpy's fastest.
        _FILLERS[settings.type](values.reshape(shape), settings, generator)

    return draw


def check_filler(filler: FillerParameter, shape: Shape) -> None:
    """Refuse a filler that is malformed, or that cannot fill this shape."""
    kind = filler.type
    if kind not in _FILLERS:
        raise DefinitionError(
            f'unknown filler type "{kind}".{suggestion(kind, _FILLERS)} '
            f"The types are {', '.join(_FILLERS)}."
        )
    if filler.sparse != -1 and kind != "gaussian":
        raise DefinitionError(f"sparse is for the gaussian filler, not for {kind}")
    if not -1 <= filler.sparse <= _dimension(shape, 0):
        raise DefinitionError(
            f"the filler's sparse must be from 0 to {_dimension(shape, 0)}, the first dimension "
            f"of {shape}, not {filler.sparse}"
        )
    if kind == "gaussian" and not filler.std >= 0:
        raise DefinitionError(f"the gaussian filler's std must not be negative: {filler.std:g}")
    if kind == "uniform" and not filler.min <= filler.max:
        raise DefinitionError(f"the filler's min {filler.min:g} is above its max {filler.max:g}")
    if kind == "bilinear" and (len(shape) != 4 or shape[2] != shape[3]):
        raise DefinitionError(f"the bilinear filler needs a square 2-D kernel, not shape {shape}")


def _dimension(shape: Shape, axis: int) -> int:
    return shape[axis] if axis < len(shape) else 1


def _fan(values: Array, filler: FillerParameter) -> float:
    """As in Caffe, axis 0 counts as the outputs and axis 1 as the inputs, whatever the layer."""
    fan_in, fan_out = (values.size / _dimension(values.shape, axis) for axis in (0, 1))
    if filler.variance_norm == FillerParameter.AVERAGE:
        return (fan_in + fan_out) / 2
    return fan_in if filler.variance_norm == FillerParameter.FAN_IN else fan_out


def _draw_uniform(values: Array, low: float, high: float, generator: Generator) -> None:
    generator.random(out=values, dtype=values.dtype)
    values *= high - low
    values += low


def _draw_normal(values: Array, mean: float, std: float, generator: Generator) -> None:
    generator.standard_normal(out=values, dtype=values.dtype)
    values *= std
    if mean:
        values += mean


def _constant(values: Array, filler: FillerParameter, generator: Generator) -> None:
    values.fill(filler.value)


def _uniform(values: Array, filler: FillerParameter, generator: Generator) -> None:
    _draw_uniform(values, filler.min, filler.max, generator)


def _gaussian(values: Array, filler: FillerParameter, generator: Generator) -> None:
    _draw_normal(values, filler.mean, filler.std, generator)
    if filler.sparse >= 0:
        kept_fraction = filler.sparse / _dimension(values.shape, 0)
        values *= generator.random(values.shape, np.float32) < kept_fraction


def _positive_unitball(values: Array, filler: FillerParameter, generator: Generator) -> None:
    rows = values.reshape(_dimension(values.shape, 0), -1)
    _draw_uniform(rows, 1, 0, generator)  # From (0, 1], so that no row sums to zero.
    rows /= rows.sum(axis=1, keepdims=True)


def _xavier(values: Array, filler: FillerParameter, generator: Generator) -> None:
    bound = math.sqrt(3 / _fan(values, filler))
    _draw_uniform(values, -bound, bound, generator)


def _msra(values: Array, filler: FillerParameter, generator: Generator) -> None:
    _draw_normal(values, 0, math.sqrt(2 / _fan(values, filler)), generator)


def _bilinear(values: Array, filler: FillerParameter, generator: Generator) -> None:
    size = values.shape[-1]
    tent = 1 - np.abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2)
    values[...] = np.outer(tent, tent)


_FILLERS: dict[str, Callable[[Array, FillerParameter, Generator], None]] = {
    "bilinear": _bilinear,
    "constant": _constant,
    "gaussian": _gaussian,
    "msra": _msra,
    "positive_unitball": _positive_unitball,
    "uniform": _uniform,
    "xavier": _xavier,
}
