"""The interpreter of formulas against numpy in float64."""

import numpy as np
import pytest

from caffelite._kernels.formula import ApplyFormula
from caffelite.errors import UsageError

X, OTHER = ("input", (0,), 0), ("input", (1,), 0)
UNARY = ["negative", "absolute", "sign", "sqrt", "exp", "expm1", "log", "log1p", "tanh"]
BINARY = ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
BINARY += ["greater", "greater_equal", "less", "less_equal"]
SPECIAL = np.array([0, -0.0, 1, -1, 0.5, -0.5, 88, -87, 200, -200, np.inf, -np.inf, np.nan])


def samples():
    sizes = np.geomspace(1e-20, 80, 5000)
    return np.concatenate([SPECIAL, sizes, -sizes, np.linspace(-3, 3, 7001)]).astype(np.float32)


def applied(formula, *inputs):
    y = np.empty_like(inputs[0])
    ApplyFormula(formula, y, *inputs)()
    return y


@np.errstate(all="ignore")
def assert_rounds_like(y, function, *inputs):
    expected = function(*(x.astype(np.float64) for x in inputs)).astype(np.float32)
    tiny = np.finfo(np.float32).tiny  # Less counts as zero.
    np.testing.assert_allclose(y, expected, rtol=4 * np.finfo(np.float32).eps, atol=tiny)


@pytest.mark.parametrize("name", UNARY)
def test_a_function_is_right_to_a_few_places_everywhere(isa, name):
    x = samples()
    assert_rounds_like(applied([X, (name, (0,), 0)], x), getattr(np, name), x)


@pytest.mark.parametrize("name", BINARY)
def test_an_operator_treats_infinity_and_nan_as_numpy_does(isa, name):
    a, b = (each.ravel().astype(np.float32) for each in np.meshgrid(SPECIAL, SPECIAL))
    assert_rounds_like(applied([X, OTHER, (name, (0, 1), 0)], a, b), getattr(np, name), a, b)


@pytest.mark.parametrize("count", [1, 15, 257, 20_001])
def test_a_formula_runs_in_place_and_stays_in_its_array(isa, count):
    whole = np.random.default_rng(0).standard_normal(count + 2, np.float32)
    expected, x = whole.copy(), whole[1:-1]
    expected[1:-1] = np.where((x > -1) & (x < 0.5), x, 0.5)
    bounds = [("constant", (), -1), ("constant", (), 0.5)]
    inside = [("greater", (0, 1), 0), ("less", (0, 2), 0), ("bitwise_and", (3, 4), 0)]
    ApplyFormula([X, *bounds, *inside, ("where", (5, 0, 2), 0)], x, x)()
    np.testing.assert_array_equal(whole, expected)


def test_a_formula_may_be_its_input_or_a_constant(isa):
    x = samples()
    np.testing.assert_array_equal(applied([X], x), x)
    assert (applied([X, ("constant", (), 3)], x) == 3).all()


@pytest.mark.parametrize(
    "formula", [[], [X] * 41, [OTHER], [X, ("add", (0, 1), 0)], [X, ("cosh", (0,), 0)]]
)
def test_a_formula_that_cannot_run_is_refused(formula):
    with pytest.raises(UsageError):
        applied(formula, samples())
