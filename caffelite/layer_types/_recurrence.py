"""What LSTM and RNN share: the loop over time, in both directions, and the state between passes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.fillers import make_param
from caffelite.core.layer import Blobs, Layer
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, ShapeError, UsageError
from caffelite.layer_types._axes import require_axes
from caffelite.proto.caffe_pb2 import LayerParameter, LSTMParameter, RecurrentParameter

_INPUT_WEIGHTS, _STATIC_WEIGHTS = 0, 2


class _History(NamedTuple):
    """What forward leaves for backward."""

    z: Array  # (T, N, gates * H)
    states: Array  # (T + 1, parts, N, H), beginning with the state before the first step.


class RecurrentLayer(Layer):
    """At each step z = W_x x[t] + b + W_static static + W_h (cont[t] * h), and a cell makes the
    next state from z. A state is an array of shape (parts, N, H), whose first part is h.
    """

    gates: ClassVar[int]
    state_names: ClassVar[tuple[str, ...]]
    parameter_order: ClassVar[tuple[str, ...]] = ("input", "bias", "static", "hidden")
    backward_reads_top = False

    # For subclasses

    def advance(self, z: Array, cont: Array, state: Array) -> Sequence[Array]:
        """The parts of the next state."""
        raise NotImplementedError

    def advance_backward(self, z: Array, cont: Array, state: Array, diff: Array) -> Array:
        """Return dz. `diff` is the next state's; turn its parts after h into this state's."""
        raise NotImplementedError

    def output(self, h: Array) -> Array:
        return h

    def output_backward(self, h: Array, dy: Array) -> Array:
        return dy

    def check_cont(self, bottom: Blobs, shape: Shape) -> None:
        _require_shape(bottom[1], shape, "cont")

    def cont(self, bottom: Blobs) -> Array:
        """Of shape (T, N, 1)."""
        return bottom[1].read()[..., None]

    def initial_state(self, bottom: Blobs) -> Array | Sequence[Array]:
        return [blob.read()[0] for blob in self._initial_blobs(bottom)] or self._state.read()

    # Set-up

    def __init__(self, param: LayerParameter) -> None:
        super().__init__(param)
        self.settings: RecurrentParameter | LSTMParameter = param.recurrent_param
        self._exposed = len(self.state_names) if param.recurrent_param.expose_hidden else 0
        self.num_bottoms = (2 + self._exposed, 3 + self._exposed)
        self.num_tops = 1 + self._exposed

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        settings, self.width = self.settings, self.settings.num_output
        if not self.width:
            raise DefinitionError("needs a num_output of at least 1")
        self._has_static = len(bottom) == 3 + self._exposed
        columns = {"input": (math.prod(bottom[0].shape[2:]),), "bias": (), "hidden": (self.width,)}
        if self._has_static:
            columns["static"] = (math.prod(bottom[2].shape[1:]),)
        names = [name for name in self.parameter_order if name in columns]
        for name in names:
            filler = settings.bias_filler if name == "bias" else settings.weight_filler
            make_param(self, (self.gates * self.width, *columns[name]), filler)
        self.bias_index, self.hidden_index = names.index("bias"), names.index("hidden")
        self._state = Blob(dtype=self.dtype)
        self._history: _History | None = None

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2, name="the input, (steps, streams, ...),")
        steps, streams = bottom[0].shape[:2]
        self._require_features(bottom[0], (steps, streams), _INPUT_WEIGHTS, "the input")
        if self._has_static:
            self._require_features(bottom[2], (streams,), _STATIC_WEIGHTS, "the static input")
        self.check_cont(bottom, (steps, streams))
        for name, blob in zip(self.state_names, self._initial_blobs(bottom), strict=False):
            _require_shape(blob, (1, streams, self.width), f"the first {name}")
        top[0].reshape(steps, streams, self.width)
        for blob in top[1:]:
            blob.reshape(1, streams, self.width)
        if self._state.shape[1:] != (streams, self.width):  # Other streams start afresh.
            self._state = Blob((len(self.state_names), streams, self.width), self.dtype)

    def _require_features(self, blob: Blob, leading: Shape, weights: int, name: str) -> None:
        shape, features = blob.shape, self.blobs[weights].shape[1]
        if shape[: len(leading)] != leading or math.prod(shape[len(leading) :]) != features:
            raise ShapeError(
                f"{name} has shape {shape}, but must begin with {leading} and have {features} "
                "values after that"
            )

    def _initial_blobs(self, bottom: Blobs) -> Blobs:
        return bottom[len(bottom) - self._exposed :]

    def allows_force_backward(self, bottom_index: int) -> bool:
        return bottom_index != 1

    # Passes

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        steps, streams = bottom[0].shape[:2]
        z = self.linear(bottom[0].read(), _INPUT_WEIGHTS, (steps, streams))
        z += self.blobs[self.bias_index].read()
        if self._has_static:
            z += self.linear(bottom[2].read(), _STATIC_WEIGHTS, (streams,))
        cont, hidden_weights = self.cont(bottom), self.blobs[self.hidden_index].read()
        states = np.empty((steps + 1, *self._state.shape), self.dtype)
        states[0] = self.initial_state(bottom)
        for t in range(steps):
            z[t] += (cont[t] * states[t, 0]) @ hidden_weights.T
            states[t + 1] = self.advance(z[t], cont[t], states[t])
        top[0].overwrite()[...] = self.output(states[1:, 0])
        self._state.overwrite()[...] = states[-1]
        for blob, part in zip(top[1:], states[-1], strict=False):
            blob.overwrite()[0] = part
        self._history = _History(z, states) if self.needs_backward else None

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if self._history is None or self._history.z.shape[:2] != bottom[0].shape[:2]:
            raise UsageError("backward needs a forward with the present shapes first")
        cont, states = self.cont(bottom), self._history.states
        dz, initial_diff = self._back_through_time(top, cont, self._history)
        self.learn_weights(self.hidden_index, dz, cont * states[:-1, 0])
        self.learn_bias(self.bias_index, dz)
        self._input_backward(bottom[0], propagate_down[0], _INPUT_WEIGHTS, dz)
        if self._has_static:
            self._input_backward(bottom[2], propagate_down[2], _STATIC_WEIGHTS, dz.sum(axis=0))
        for index in range(-self._exposed, 0):
            if propagate_down[index]:
                bottom[index].overwrite_diff()[0] = initial_diff[index]

    def _back_through_time(self, top: Blobs, cont: Array, history: _History) -> tuple[Array, Array]:
        """dz for all steps, and the diff of the state before the first."""
        z, states = history
        dh = self.output_backward(states[1:, 0], top[0].read_diff())
        hidden_weights = self.blobs[self.hidden_index].read()
        dz, diff = np.empty_like(z), np.zeros_like(states[0])
        for part, blob in zip(diff, top[1:], strict=False):
            part[...] = blob.read_diff()[0]
        for t in reversed(range(len(z))):
            diff[0] += dh[t]
            dz[t] = self.advance_backward(z[t], cont[t], states[t], diff)
            diff[0] = cont[t] * (dz[t] @ hidden_weights)
        return dz, diff

    def _input_backward(self, blob: Blob, wanted: bool, weights: int, dz: Array) -> None:
        self.learn_weights(weights, dz, blob.read())
        if wanted:
            blob.overwrite_diff()[...] = (_rows(dz) @ self.blobs[weights].read()).reshape(
                blob.shape
            )

    def linear(self, x: Array, index: int, leading: Shape) -> Array:
        """Parameter `index` times x, flattened after its leading axes, as one matrix product."""
        weights = self.blobs[index].read()
        y: Array = x.reshape(math.prod(leading), weights.shape[1]) @ weights.T
        return y.reshape(*leading, len(weights))

    def learn_weights(self, index: int, dy: Array, x: Array) -> None:
        if self.learns(index):
            diff, dy = self.blobs[index].modify_diff(), _rows(dy)
            diff += dy.T @ x.reshape(len(dy), diff.shape[1])

    def learn_bias(self, index: int, dy: Array) -> None:
        if self.learns(index):
            self.blobs[index].modify_diff()[...] += _rows(dy).sum(axis=0, dtype=np.float64)

    # Snapshots

    def snapshot_state(self) -> dict[str, Array]:
        return {} if self._exposed else {"state": self._state.read().copy()}

    def restore_state(self, state: dict[str, Array]) -> None:
        if "state" not in state:
            return
        if state["state"].shape != self._state.shape:
            raise ShapeError(
                f"the saved recurrent state has shape {state['state'].shape}, "
                f"but the layer's has {self._state.shape}"
            )
        self._state.overwrite()[...] = state["state"]


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _require_shape(blob: Blob, shape: Shape, name: str) -> None:
    if blob.shape != shape:
        raise ShapeError(f"{name} has shape {blob.shape}, but must have {shape}")
