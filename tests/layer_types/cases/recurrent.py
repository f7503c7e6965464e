import numpy as np

from tests.layer_types.cases.case import Case, fixed
from tests.layer_types.cases.elementwise import logistic

WIDTH = 2
X, STATIC, STATE = (3, 2, 2, 2), (2, 3), (1, 2, WIDTH)
CONT = fixed([[0, 1], [1, 0], [1, 0.5]])


def lstm_cell(z, cont, c):
    i, f, o, g = np.split(z, 4)
    c = cont * logistic(f) * c + logistic(i) * np.tanh(g)
    return logistic(o) * np.tanh(c), c


def lstm_unit(c, z, cont):
    hs, cs = zip(*map(lstm_cell, z[0], cont[0], c[0]), strict=True)
    return np.array([cs]), np.array([hs])


def recurrent(type_name, *, static=False, exposed=False):
    parts = 2 if type_name == "LSTM" else 1

    def reference(x, cont, *rest):
        rest = list(rest)
        static_input = rest.pop(0) if static else np.zeros((2, 0))
        state = [rest.pop(0) if exposed else np.zeros(STATE) for _ in range(parts)]
        w_x, b = rest.pop(0), rest.pop(0)
        w_static = rest.pop(0) if static else np.zeros((len(b), 0))
        w_h, *output_layer = rest
        y = np.zeros((*cont.shape, WIDTH))
        for t, n in np.ndindex(cont.shape):
            z = w_x @ x[t, n].ravel() + b + w_static @ static_input[n]
            z += cont[t, n] * w_h @ state[0][0, n]
            if type_name == "LSTM":
                state[0][0, n], state[1][0, n] = lstm_cell(z, cont[t, n], state[1][0, n])
                y[t, n] = state[0][0, n]
            else:
                state[0][0, n] = np.tanh(z)
                y[t, n] = np.tanh(output_layer[0] @ state[0][0, n] + output_layer[1])
        return (y, *state) if exposed else y

    settings = f"recurrent_param {{ num_output: {WIDTH} expose_hidden: {str(exposed).lower()} }}"
    bottoms = [X, CONT, *[STATIC] * static, *[STATE] * parts * exposed]
    return Case(type_name, settings, bottoms, reference, tops=1 + parts * exposed)


CASES = [
    recurrent("LSTM"),
    recurrent("LSTM", static=True),
    recurrent("LSTM", static=True, exposed=True),
    recurrent("RNN"),
    recurrent("RNN", static=True),
    recurrent("RNN", exposed=True),
    Case("LSTMUnit", "", [(1, 3, 2), (1, 3, 8), fixed([[0, 1, 0.5]])], lstm_unit, tops=2),
]
