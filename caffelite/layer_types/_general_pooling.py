"""The three kinds of pooling in Caffe's layout, for the Pooling and SPP layers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from caffelite._kernels import pooling
from caffelite.core.blob import Blob
from caffelite.core.layer import Layer, Phase
from caffelite.core.pooling_geometry import PoolingGeometry
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError
from caffelite.proto.caffe_pb2 import PoolingParameter

_Index = tuple[slice, ...]


class GeneralPooling:
    """Pools blobs of shape (N, C, H, W).

    `chosen` has the top's shape. It records h * W + w of the input that each output took, or -1,
    as the bits of an int32 in a float32, so that it can change layout like any other blob.
    """

    def __init__(self, layer: Layer, method: int, geometry: PoolingGeometry) -> None:
        if method == PoolingParameter.STOCHASTIC and any(geometry.pad):
            raise DefinitionError(f"STOCHASTIC pooling takes no pad, but has {geometry.pad}")
        self._method, self._geometry = method, geometry
        self._windows = geometry.kernel, geometry.stride, geometry.pad
        self._training, self._random_stream = layer.phase == Phase.TRAIN, layer.random_stream

    def forward(self, bottom: Blob, top: Blob, chosen: Blob) -> None:
        x, y = bottom.read(), top.overwrite()
        if self._method == PoolingParameter.AVE:
            pooling.average_forward(x, y, *self._windows)
        elif self._method == PoolingParameter.MAX:
            pooling.max_forward(x, y, chosen.overwrite().view(np.int32), *self._windows)
        elif self._training:
            self._sample(x, y, chosen.overwrite().view(np.int32))
        else:
            y[...] = self._expectation(x, y.shape)[0]

    def backward(self, top: Blob, chosen: Blob, bottom: Blob) -> None:
        dy, dx = top.read_diff(), bottom.overwrite_diff()
        if self._method == PoolingParameter.AVE:
            pooling.average_backward(dy, dx, *self._windows)
        elif self._method == PoolingParameter.MAX or self._training:
            pooling.max_backward(dy, chosen.read().view(np.int32), dx)
        else:
            self._expectation_backward(bottom.read(), dy, dx)

    def _sample(self, x: Array, y: Array, chosen: Array) -> None:
        """Take the first input at which the running sum reaches a random share of the whole."""
        shares = 1 - self._random_stream.next_generator().random(y.shape)  # Never 0.
        targets = shares * self._window_sums(x, y.shape)
        places = np.arange(x.shape[2] * x.shape[3], dtype=np.int32).reshape(1, 1, *x.shape[2:])
        running = np.zeros(y.shape, x.dtype)
        y[...], chosen[...] = 0, -1
        for inputs, outputs in self._taps(x.shape, y.shape):
            running[outputs] += x[inputs]
            reached = ~(running[outputs] < targets[outputs]) & (chosen[outputs] < 0)
            np.copyto(y[outputs], x[inputs], where=reached)
            np.copyto(chosen[outputs], places[inputs], where=reached)

    def _expectation(self, x: Array, shape: Shape) -> tuple[Array, Array]:
        """sum(x^2) / sum(x) and 1 / sum(x) for each window; both are 0 unless sum(x) > 0."""
        sums = self._window_sums(x, shape)
        inverse = np.where(sums > 0, 1 / sums, 0)
        return self._window_sums(x * x, shape) * inverse, inverse

    def _expectation_backward(self, x: Array, dy: Array, dx: Array) -> None:
        y, inverse = self._expectation(x, dy.shape)
        dx.fill(0)
        for inputs, outputs in self._taps(x.shape, dy.shape):
            dx[inputs] += dy[outputs] * inverse[outputs] * (2 * x[inputs] - y[outputs])

    def _window_sums(self, x: Array, shape: Shape) -> Array:
        sums = np.zeros(shape, x.dtype)
        for inputs, outputs in self._taps(x.shape, shape):
            sums[outputs] += x[inputs]
        return sums

    def _taps(self, bottom: Shape, top: Shape) -> Iterator[tuple[_Index, _Index]]:
        """For each offset in a window: the inputs there, and the outputs that they belong to."""
        kernel, stride = self._geometry.kernel, self._geometry.stride
        per_axis = map(_axis_taps, bottom[2:], top[2:], kernel, stride)
        planes = slice(None), slice(None)
        for rows, columns in itertools.product(*per_axis):
            yield (*planes, rows[0], columns[0]), (*planes, rows[1], columns[1])


def _axis_taps(size: int, windows: int, kernel: int, stride: int) -> Iterator[tuple[slice, slice]]:
    for offset in range(min(kernel, size)):
        inputs = range(offset, size, stride)[:windows]
        yield slice(inputs.start, inputs.stop, stride), slice(len(inputs))
