import math

import numpy as np
import pytest

from caffelite._kernels import runtime
from caffelite._kernels.update import SumSquares, Update
from caffelite.errors import ShapeError, UsageError
from tests.kernels.naive_update import HISTORIES, naive_step

SIZES = [1, 0, 7, 16, 33, 16384, 16385, 40_003]
DTYPES = [np.float32, np.float64]


def parameter(rng, rule, size, dtype):
    weights, diff = rng.normal(size=(2, size)).astype(dtype)
    weights[::5] = 0  # Where L1 decay has no sign.
    histories = [rng.uniform(0.1, 1, size).astype(dtype) for _ in range(HISTORIES[rule])]
    return weights.copy(), diff.copy(), histories, rng.uniform(0.5, 2), rng.uniform(0, 2)


@pytest.mark.parametrize("l1", [False, True], ids=["L2", "L1"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rule", HISTORIES)
def test_update_agrees_with_its_naive_twin(isa, rule, dtype, l1):
    rng = np.random.default_rng(0)
    parameters = [parameter(rng, rule, size, dtype) for size in SIZES]
    rate, scale, decay, *rest = values = 0.1, 0.5, 0.25, 0.875, 0.75, 0.01
    expected = []
    for weights, diff, histories, lr_mult, decay_mult in parameters:
        w, old = weights.astype(float), [h.astype(float) for h in histories]
        g = scale * diff.astype(float) + decay * decay_mult * (np.sign(w) if l1 else w)
        step, new = naive_step(rule, g, old, rate * lr_mult, *rest)
        expected.append([w - step, step, *new])
    factors = np.zeros(6)
    call = Update(rule, parameters, factors, l1)
    factors[:] = values  # After binding, as a solver does.

    call()

    tolerance = 16 * np.finfo(dtype).eps  # About a dozen roundings, of terms near 1.
    for (weights, diff, histories, *_), wanted in zip(parameters, expected, strict=True):
        np.testing.assert_allclose([weights, diff, *histories], wanted, tolerance, tolerance)


@pytest.mark.parametrize("rule", HISTORIES)
def test_a_nan_gradient_reaches_its_own_weight_only(isa, rule):
    weights, diff, *rest = parameter(np.random.default_rng(1), rule, 21, np.float32)
    diff[19] = np.nan
    Update(rule, [(weights, diff, *rest)], np.full(6, 0.5), False)()
    assert np.flatnonzero(np.isnan(weights)).tolist() == [19]


def test_nothing_past_an_array_is_written(isa):
    memory = np.ones((4, 32), np.float32)
    weights, diff, *histories = memory[:, :13]
    Update("Adam", [(weights, diff, histories, 1, 1)], np.full(6, 0.25), False)()
    assert (memory[:, :13] != 1).all()
    assert (memory[:, 13:] == 1).all()


@pytest.mark.parametrize(
    ("diff", "histories", "factors", "error"),
    [
        (np.ones(4, np.float32), [np.ones(5, np.float32)], np.ones(6), ShapeError),
        (np.ones(5, np.float32), [np.ones(4, np.float32)], np.ones(6), ShapeError),
        (np.ones(5, np.float32), [np.ones(5, np.float32)], np.ones(5), ShapeError),
        (np.ones(5), [np.ones(5, np.float32)], np.ones(6), UsageError),
        (None, [np.ones(5, np.float32)], np.ones(6), UsageError),
        (np.ones(5, np.float32), [], np.ones(6), UsageError),
    ],
)
def test_arrays_that_do_not_fit_are_refused(diff, histories, factors, error):
    with pytest.raises(error):
        Update("SGD", [(np.ones(5, np.float32), diff, histories, 1, 1)], factors, False)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sum_of_squares_is_exact_and_the_same_for_any_thread_count(isa, dtype):
    rng = np.random.default_rng(2)
    arrays = [rng.normal(0, 1e25, size).astype(dtype) for size in SIZES]  # Squares past float32.
    total = np.ones(1)
    call = SumSquares(arrays, total)
    call()
    threaded = total[0]
    runtime.set_num_threads(1)
    call()
    assert total[0] == threaded
    exact = math.fsum(np.concatenate(arrays).astype(float) ** 2)
    assert threaded == pytest.approx(exact, rel=sum(SIZES) * np.finfo(float).eps)


def test_no_parameters_are_no_work():
    total = np.ones(1)
    Update("SGD", [], np.ones(6), False)()
    SumSquares([], total)()
    assert total[0] == 0
