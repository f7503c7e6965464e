"""LSTM and RNN, unrolled: ONNX's own operators cannot restart a stream where `cont` is 0."""

from __future__ import annotations

from caffelite.export.converters.site import Site, converts, fixed
from caffelite.export.graph import Tensor
from caffelite.layer_types.recurrent import LSTMLayer, LSTMUnitLayer, RNNLayer


@converts(LSTMLayer, RNNLayer)
def recurrent(layer: LSTMLayer | RNNLayer, site: Site) -> list[Tensor]:
    graph, weights = site.graph, site.weights
    (steps,) = fixed(site.bottom_dims[0][:1])
    x, cont, *rest = site.inputs
    driven = x.reshape(0, 0, -1).op("MatMul", weights[0].T) + weights[1]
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
def lstm_unit(layer: LSTMUnitLayer, site: Site) -> list[Tensor]:
    previous, z, cont = site.inputs
    return _cell(z, cont.unsqueeze([2]), previous)


def _cell(z: Tensor, cont: Tensor, previous: Tensor) -> list[Tensor]:
    """c and h."""
    *gates, candidate = z.graph.ops("Split", 4, z, axis=2)
    admit, keep, emit = (gate.op("Sigmoid") for gate in gates)
    c = cont * keep * previous + admit * candidate.op("Tanh")
    return [c, emit * c.op("Tanh")]
