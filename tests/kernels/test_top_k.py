"""The largest values along an axis, against a sort in plain Python."""

import math

import numpy as np
import pytest

from caffelite._kernels.top_k import TopK
from caffelite.errors import ShapeError

SPECIAL = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-44, -1e-44], np.float32)
# (outer, candidates, inner) and k, for each method: lines side by side, short rows, and the heap.
CASES = [((2, 5, 37), 1), ((1, 21, 1700), 3), ((3, 8, 16), 8), ((2, 1, 2), 1)]
CASES += [((70, 2, 1), 1), ((1, 3, 1), 3), ((45, 21, 1), 5), ((150, 256, 1), 8)]
CASES += [
    ((3, 2000, 1), 1),
    ((20, 1001, 1), 5),
    ((2, 37, 1), 37),
    ((2, 40, 3), 5),
    ((1, 30, 20), 9),
]


def naive_best(line, k):
    def order(index):
        return (1, 0, index) if math.isnan(line[index]) else (0, line[index], index)

    return sorted(range(len(line)), key=order, reverse=True)[:k]


@pytest.mark.parametrize("values", ["distinct", "ties", "special"])
@pytest.mark.parametrize(("shape", "k"), CASES, ids=str)
def test_top_k(isa, shape, k, values):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    x = {"distinct": x, "ties": x.round(), "special": rng.choice(SPECIAL, shape)}[values]
    best = np.array([[naive_best(line, k) for line in item] for item in x.swapaxes(1, 2).tolist()])
    expected = np.stack([best.swapaxes(1, 2), np.take_along_axis(x, best.swapaxes(1, 2), 1)], 1)

    for parts in ([0], [1], [0, 1]):
        found = np.full(expected[:, parts].shape, -7, np.float32)
        TopK(x, found, indices=0 in parts, values=1 in parts)()
        np.testing.assert_array_equal(found, expected[:, parts])


@pytest.mark.parametrize("shape", [(2, 1, 4, 5), (2, 1, 0, 5), (2, 2, 1, 5), (2, 1, 5)], ids=str)
def test_arrays_that_do_not_fit_are_refused(shape):
    with pytest.raises(ShapeError):
        TopK(np.zeros((2, 3, 5), "f"), np.zeros(shape, "f"), indices=True, values=False)
