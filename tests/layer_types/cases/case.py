"""A layer definition with its inputs and the outputs that they must give."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from caffelite import Blob, create_layer


def normal(*shape):
    return lambda rng: rng.normal(size=shape)


def uniform(low, high, *shape):
    return lambda rng: rng.uniform(low, high, shape)


def spaced(*shape, offset=0.0):
    """Shuffled values 0.1 apart and 0.05 from any multiple of 0.1, so no step crosses a kink."""
    count = math.prod(shape)
    return lambda rng: (rng.permutation(count).reshape(shape) - count // 2 + 0.5) / 10 + offset


def labels(limit, *shape):
    """Whole numbers below `limit`, each of which occurs if there is room."""
    return lambda rng: rng.permutation(math.prod(shape)).reshape(shape) % limit


def fixed(values):
    return lambda rng: np.array(values, float)


@dataclass(frozen=True)
class Case:
    type: str
    settings: str  # The rest of the definition.
    bottoms: list  # For each, a shape to fill with normal values, or a function of a generator.
    reference: Callable  # From the bottoms and then the parameters to a top, or a tuple of tops.
    tops: int = 1
    phase: str = "TRAIN"
    param_range: tuple = (-0.7, 0.7)

    def __str__(self):
        settings = self.settings.partition("{")[2].replace(": ", "=").replace("}", "").split()
        return "-".join([self.type, *settings, *[self.phase] * (self.phase != "TRAIN")])

    @property
    def definition(self):
        return f'type: "{self.type}" phase: {self.phase} {self.settings}'

    def inputs(self, dtype):
        rng = np.random.default_rng(0)
        draws = (draw if callable(draw) else normal(*draw) for draw in self.bottoms)
        return [blob_of(draw(rng), dtype) for draw in draws]

    def build(self, dtype, *, in_place=False, top_overwritten=False):
        """The layer, set up and with random parameters, and its bottoms and tops."""
        layer, bottom = create_layer(self.definition), self.inputs(dtype)
        top = [Blob(dtype=dtype) for _ in range(self.tops)]
        if in_place:
            top[0] = bottom[0]
        layer.copied_tops = frozenset({0} if top_overwritten else ())
        layer.setup(bottom, top)
        layer.random_stream.position = (0, 0, 0)
        rng = np.random.default_rng(1)
        for blob in layer.blobs:
            blob.data[...] = rng.uniform(*self.param_range, blob.shape)
        return layer, bottom, top

    def expected(self, layer, bottom):
        """The tops that a first forward must give. Ask before running it."""
        tops = self.reference(*(blob.data.astype(float) for blob in (*bottom, *layer.blobs)))
        return [np.array(top, float) for top in (tops if isinstance(tops, tuple) else (tops,))]


def blob_of(values, dtype=np.float32):
    blob = Blob(np.shape(values), dtype)
    blob.data[...] = values
    return blob


def tabulate(shape, element):
    """The array whose entry at each index is `element(*index)`."""
    return np.array([element(*index) for index in np.ndindex(*shape)], float).reshape(shape)
