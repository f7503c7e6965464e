"""Layers for sequences.

LSTM and RNN are unrolled: ONNX's own operators cannot restart a stream where `cont` is 0.
"""

from __future__ import annotations

import numpy as np

from caffelite.export.converters.conversion import Conversion, converts, fixed
from caffelite.export.graph import FLOAT, INT64, Tensor
from caffelite.layer_types.forks.sequences import ContinuationIndicatorLayer, CTCGreedyDecoderLayer
from caffelite.layer_types.recurrent import LSTMLayer, LSTMUnitLayer, RNNLayer


@converts(LSTMLayer, RNNLayer)
def recurrent(layer: LSTMLayer | RNNLayer, conversion: Conversion) -> list[Tensor]:
    graph, weights = conversion.graph, conversion.weights
    (steps,) = fixed(conversion.bottom_dims[0][:1])
    x, *rest = conversion.inputs
    first_axes = x.op("Shape").slice(0, 0, 2)
    cont = rest.pop(0).op("Reshape", first_axes) if rest else graph.filled(first_axes, 1)
    driven = x.reshape(0, 0, -1).op("MatMul", weights[0].T) + weights[layer.bias_index]
    if layer.hidden_index == 3:
        driven += rest.pop(0).op("Flatten").op("MatMul", weights[2].T)
    zeros = graph.filled(graph.concat([[1], cont.size(1), [layer.width]]), 0)
    state = rest or [zeros] * len(layer.state_names)
    feedback, cont = graph.constant(weights[layer.hidden_index].T), cont.unsqueeze([2])
    history = []
    for t in range(steps):
        goes_on = cont.slice(0, t, t + 1)
        z = driven.slice(0, t, t + 1) + (state[0] * goes_on).op("MatMul", feedback)
        state = _cell(z, goes_on, state[1])[::-1] if len(state) == 2 else [z.op("Tanh")]
        history.append(state[0])
    y = graph.concat(history)
    if isinstance(layer, RNNLayer):
        y = (y.op("MatMul", weights[-2].T) + weights[-1]).op("Tanh")
    return [y, *state]


@converts(LSTMUnitLayer)
def lstm_unit(layer: LSTMUnitLayer, conversion: Conversion) -> list[Tensor]:
    previous, z, cont = conversion.inputs
    return _cell(z, cont.unsqueeze([2]), previous)


def _cell(z: Tensor, cont: Tensor, previous: Tensor) -> list[Tensor]:
    """c and h."""
    *gates, candidate = z.graph.ops("Split", 4, z, axis=2)
    admit, keep, emit = (gate.op("Sigmoid") for gate in gates)
    c = cont * keep * previous + admit * candidate.op("Tanh")
    return [c, emit * c.op("Tanh")]


@converts(ContinuationIndicatorLayer)
def continuation_indicator(layer: ContinuationIndicatorLayer, conversion: Conversion) -> Tensor:
    steps, streams = fixed(conversion.top_dims[0])
    return conversion.graph.constant(np.outer(np.arange(steps) > 0, np.ones(streams)))


@converts(CTCGreedyDecoderLayer)
def ctc_greedy_decoder(layer: CTCGreedyDecoderLayer, conversion: Conversion) -> Tensor:
    (steps,) = fixed(conversion.bottom_dims[0][:1])
    best = (
        conversion.x.reshape(0, 0, -1).op("ArgMax", axis=2, keepdims=0).cast(FLOAT).transpose(1, 0)
    )
    dropped = best.op("Equal", float(layer.blank))
    if layer.param.ctc_decoder_param.ctc_merge_repeated:
        previous = best.op("Pad", [0, 1, 0, 0], -1.0).slice(1, 0, steps)
        dropped = dropped.op("Or", best.op("Equal", previous))
    for marks in conversion.inputs[1:]:
        ends = marks.reshape(steps, -1).transpose(1, 0).op("Equal", 0.0).cast(FLOAT)
        ends *= np.arange(steps) > 0
        dropped = dropped.op("Or", ends.op("CumSum", 1).op("Greater", 0.0))
    # Kept labels move to the front, and the dropped ones into a last column that is cut off.
    places = dropped.op("Where", float(steps), dropped.op("Not").cast(FLOAT).op("CumSum", 1) - 1)
    blanks = conversion.graph.filled(conversion.graph.concat([best.size(0), [steps + 1]]), -1)
    labels = blanks.op("ScatterElements", places.cast(INT64), best, axis=1)
    return labels.slice(1, 0, steps).unsqueeze([2, 3])
