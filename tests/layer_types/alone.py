"""Runs one layer outside a net."""

import numpy as np

from caffelite import Blob, create_layer
from tests.layer_types.cases.case import blob_of


class Alone:
    def __init__(self, definition, *inputs, tops=1, dtype=np.float32):
        self.layer = create_layer(definition)
        self.bottom = [blob_of(values, dtype) for values in inputs]
        self.top = [Blob(dtype=dtype) for _ in range(tops)]
        self.layer.setup(self.bottom, self.top)

    def forward(self):
        """A copy of the first top."""
        self.layer.forward(self.bottom, self.top)
        return self.top[0].data.copy()

    def backward(self, diff=None):
        """A copy of the first bottom's diff."""
        if diff is not None:
            self.top[0].diff[...] = diff
        wanted = list(map(self.layer.allows_force_backward, range(len(self.bottom))))
        self.layer.backward(self.top, wanted, self.bottom)
        return self.bottom[0].diff.copy()
