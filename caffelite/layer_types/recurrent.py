"""LSTM, RNN and LSTMUnit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from caffelite.core.fillers import make_param
from caffelite.core.layer import Blobs, Layer
from caffelite.core.registry import register
from caffelite.core.storage import Array
from caffelite.errors import ShapeError
from caffelite.layer_types._axes import require_axes
from caffelite.layer_types._recurrence import RecurrentLayer
from caffelite.layer_types.activations import sigmoid
from caffelite.simd import lstm as simd


class _Cell:
    """One step of an LSTM, from z (N, 4H), cont (N, 1) and the previous c (N, H)."""

    def __init__(self, z: Array, cont: Array, previous: Array) -> None:
        gates = z.reshape(len(z), 4, previous.shape[1]).swapaxes(0, 1)
        self._i, self._f, self._o = sigmoid(gates[:3])
        self._g = np.tanh(gates[3])
        self._cont, self._previous = cont, previous
        self.c = cont * self._f * previous + self._i * self._g
        self._tanh_c = np.tanh(self.c)
        self.h = self._o * self._tanh_c

    def backward(self, dh: Array, dc: Array) -> tuple[Array, Array]:
        """The diffs of z and of the previous c."""
        i, f, o, g = self._i, self._f, self._o, self._g
        dc = dc + dh * o * (1 - self._tanh_c**2)
        d_previous = dc * self._cont * f
        dz = (
            dc * g * i * (1 - i),
            d_previous * self._previous * (1 - f),
            dh * self.h * (1 - o),
            dc * i * (1 - g * g),
        )
        return np.concatenate(dz, axis=1), d_previous


@register("LSTM")
class LSTMLayer(RecurrentLayer):
    """A long short-term memory of H = `num_output` units, over T steps of N streams.

    With (i, f, o, g) = W_x x[t] + b + W_static static + W_h (cont[t] * h[t-1]):
    c[t] = cont[t] * sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g), and h[t] = sigmoid(o) * tanh(c[t]).

    The bottoms are x (T, N, ...), cont (T, N), which is 0 where a sequence starts and 1 elsewhere,
    and optionally static (N, ...). The top is h (T, N, H). The parameters are W_x, b, W_static if
    there is a static input, and W_h.

    The state carries over from one forward to the next, and gradients do not. With `expose_hidden`
    it comes instead from two last bottoms and goes to two more tops: h and c, each (1, N, H).
    """

    gates = 4
    state_names = ("h", "c")
    kernels = (simd.KERNEL,)
    reads_settings: ClassVar[tuple[str, ...]] = ("recurrent_param",)

    def advance(self, z: Array, cont: Array, state: Array) -> Sequence[Array]:
        cell = _Cell(z, cont, state[1])
        return cell.h, cell.c

    def advance_backward(self, z: Array, cont: Array, state: Array, diff: Array) -> Array:
        dz, diff[1] = _Cell(z, cont, state[1]).backward(diff[0], diff[1])
        return dz


@register("RNN")
class RNNLayer(RecurrentLayer):
    """A plain recurrent net of H = `num_output` units, over T steps of N streams.

    h[t] = tanh(W_x x[t] + b + W_static static + W_h (cont[t] * h[t-1])), and the top (T, N, H) is
    y[t] = tanh(W_o h[t] + b_o). The parameters are W_x, b, W_static if there is a static input,
    W_h, W_o and b_o. The bottoms and the state are as in LSTM, without c.
    """

    gates = 1
    state_names = ("h",)
    reads_settings = ("recurrent_param",)

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        super().configure(bottom, top)
        self._output_weights, self._output_bias = len(self.blobs), len(self.blobs) + 1
        make_param(self, (self.width, self.width), self.param.recurrent_param.weight_filler)
        make_param(self, (self.width,), self.param.recurrent_param.bias_filler)

    def advance(self, z: Array, cont: Array, state: Array) -> Sequence[Array]:
        return (np.tanh(z),)

    def advance_backward(self, z: Array, cont: Array, state: Array, diff: Array) -> Array:
        dz: Array = diff[0] * (1 - np.tanh(z) ** 2)
        return dz

    def output(self, h: Array) -> Array:
        bias = self.blobs[self._output_bias].read()
        y: Array = np.tanh(self.linear(h, self._output_weights, h.shape[:2]) + bias)
        return y

    def output_backward(self, h: Array, dy: Array) -> Array:
        dz = dy * (1 - self.output(h) ** 2)
        self.learn_weights(self._output_weights, dz, h)
        self.learn_bias(self._output_bias, dz)
        dh: Array = dz @ self.blobs[self._output_weights].read()
        return dh


@register("LSTMUnit")
class LSTMUnitLayer(Layer):
    """One step of an LSTM, with no parameters.

    The bottoms are the previous c (1, N, H), the gates' inputs (i, f, o, g) (1, N, 4H) and cont
    (1, N). The tops, each (1, N, H), are c = cont * sigmoid(f) * previous + sigmoid(i) * tanh(g)
    and h = sigmoid(o) * tanh(c).
    """

    num_bottoms = 3
    num_tops = 2
    backward_reads_top = False
    is_pure = True

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 3, 3, "the previous c")
        _, streams, width = bottom[0].shape
        wanted = [(1, streams, width), (1, streams, 4 * width), (1, streams)]
        shapes = [blob.shape for blob in bottom]
        if shapes != wanted:
            raise ShapeError(f"the bottoms have shapes {shapes}, but must have {wanted}")
        for blob in top:
            blob.reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        cell = self._cell(bottom)
        top[0].overwrite()[0], top[1].overwrite()[0] = cell.c, cell.h

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dz, d_previous = self._cell(bottom).backward(top[1].read_diff()[0], top[0].read_diff()[0])
        for blob, wanted, diff in zip(bottom, propagate_down, (d_previous, dz), strict=False):
            if wanted:
                blob.overwrite_diff()[0] = diff

    def _cell(self, bottom: Blobs) -> _Cell:
        previous, z, cont = (blob.read()[0] for blob in bottom)
        return _Cell(z, cont[:, None], previous)

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index != 2
