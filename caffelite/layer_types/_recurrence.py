"""What LSTM and RNN share: the loop over time, in both directions, and the state between passes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from caffelite.core.blob import Blob
from caffelite.core.fillers import make_param
from caffelite.core.layer import Blobs, Layer
from caffelite.core.storage import Array, Shape
from caffelite.errors import DefinitionError, ShapeError, UsageError
from caffelite.layer_types._axes import require_axes
from caffelite.proto.caffe_pb2 import LayerParameter, LSTMParameter, RecurrentParameter


class RecurrentLayer(Layer):
    """At each step z = W_x x[t] + b + W_static static + W_h (cont[t] * h), and a cell makes the
    next state from z. A state is an array of shape (parts, N, H), whose first part is h.
    """

    gates: ClassVar[int]
    state_names: ClassVar[tuple[str, ...]]
    parameter_order: ClassVar[tuple[str, ...]] = ("input", "bias", "static", "hidden")
    backward_reads_top = False
    input_index, static_index = 0, 2  # Among the parameters.
    dz_limit = math.inf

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

    def cont(self, bottom: Blobs) -> Blob:
        """T * N values."""
        return bottom[1]

    def initial_state(self, bottom: Blobs) -> Blobs:
        """One blob for each part, or one for all."""
        return self._initial_blobs(bottom) or [self.state]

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
        self.has_static = len(bottom) == 3 + self._exposed
        columns = {"input": (math.prod(bottom[0].shape[2:]),), "bias": (), "hidden": (self.width,)}
        if self.has_static:
            columns["static"] = (math.prod(bottom[2].shape[1:]),)
        names = [name for name in self.parameter_order if name in columns]
        for name in names:
            filler = settings.bias_filler if name == "bias" else settings.weight_filler
            make_param(self, (self.gates * self.width, *columns[name]), filler)
        self.bias_index, self.hidden_index = names.index("bias"), names.index("hidden")
        self.state = Blob(dtype=self.dtype)
        # What forward leaves for backward. The states begin with that before the first step.
        self.z, self.states = Blob(dtype=self.dtype), Blob(dtype=self.dtype)
        self._has_run = False

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        require_axes(bottom[0], 2, name="the input, (steps, streams, ...),")
        steps, streams = bottom[0].shape[:2]
        self._require_features(bottom[0], (steps, streams), self.input_index, "the input")
        if self.has_static:
            self._require_features(bottom[2], (streams,), self.static_index, "the static input")
        self.check_cont(bottom, (steps, streams))
        for name, blob in zip(self.state_names, self._initial_blobs(bottom), strict=False):
            _require_shape(blob, (1, streams, self.width), f"the first {name}")
        top[0].reshape(steps, streams, self.width)
        for blob in top[1:]:
            blob.reshape(1, streams, self.width)
        if self.state.shape[1:] != (streams, self.width):  # Other streams start afresh.
            self.state = Blob((len(self.state_names), streams, self.width), self.dtype)
        self._has_run &= self.z.shape[:2] == (steps, streams)
        self.z.reshape(steps, streams, self.gates * self.width)
        self.states.reshape(steps + 1, *self.state.shape)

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

    def note_forward(self) -> None:
        self._has_run = True

    def require_forward(self) -> None:
        if not self._has_run:
            raise UsageError("backward needs a forward with the present shapes first")

    def _cont_column(self, bottom: Blobs) -> Array:
        return self.cont(bottom).read().reshape(*self.z.shape[:2], 1)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        steps, streams = bottom[0].shape[:2]
        z, states = self.z.overwrite(), self.states.overwrite()
        driven = self.linear(bottom[0].read(), self.input_index, (steps, streams))
        np.add(driven, self.blobs[self.bias_index].read(), out=z)
        if self.has_static:
            z += self.linear(bottom[2].read(), self.static_index, (streams,))
        cont, hidden_weights = self._cont_column(bottom), self.blobs[self.hidden_index].read()
        np.concatenate([blob.read() for blob in self.initial_state(bottom)], out=states[0])
        for t in range(steps):
            z[t] += (cont[t] * states[t, 0]) @ hidden_weights.T
            states[t + 1] = self.advance(z[t], cont[t], states[t])
        top[0].overwrite()[...] = self.output(states[1:, 0])
        self.state.overwrite()[...] = states[-1]
        for blob, part in zip(top[1:], states[-1], strict=False):
            blob.overwrite()[0] = part
        self.note_forward()

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        self.require_forward()
        cont, states = self._cont_column(bottom), self.states.read()
        dz, initial_diff = self._back_through_time(top, cont)
        self.learn_weights(self.hidden_index, dz, cont * states[:-1, 0])
        self.learn_bias(self.bias_index, dz)
        self._input_backward(bottom[0], propagate_down[0], self.input_index, dz)
        if self.has_static:
            self._input_backward(bottom[2], propagate_down[2], self.static_index, dz.sum(axis=0))
        for index in range(-self._exposed, 0):
            if propagate_down[index]:
                bottom[index].overwrite_diff()[0] = initial_diff[index]

    def _back_through_time(self, top: Blobs, cont: Array) -> tuple[Array, Array]:
        """dz for all steps, and the diff of the state before the first."""
        z, states = self.z.read(), self.states.read()
        dh = self.output_backward(states[1:, 0], top[0].read_diff())
        hidden_weights = self.blobs[self.hidden_index].read()
        dz, diff = np.empty_like(z), np.zeros_like(states[0])
        for part, blob in zip(diff, top[1:], strict=False):
            part[...] = blob.read_diff()[0]
        for t in reversed(range(len(z))):
            diff[0] += dh[t]
            dz[t] = self.advance_backward(z[t], cont[t], states[t], diff)
            dz[t].clip(-self.dz_limit, self.dz_limit, out=dz[t])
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
        return {} if self._exposed else {"state": self.state.read().copy()}

    def restore_state(self, state: dict[str, Array]) -> None:
        if "state" not in state:
            return
        if state["state"].shape != self.state.shape:
            raise ShapeError(
                f"the saved recurrent state has shape {state['state'].shape}, "
                f"but the layer's has {self.state.shape}"
            )
        self.state.overwrite()[...] = state["state"]


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _require_shape(blob: Blob, shape: Shape, name: str) -> None:
    if blob.shape != shape:
        raise ShapeError(f"{name} has shape {blob.shape}, but must have {shape}")
