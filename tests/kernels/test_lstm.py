"""An LSTM's loop over time, against its formulas step by step in float64."""

import math

import numpy as np
import pytest

from caffelite._kernels.lstm import Backward, Forward
from caffelite.errors import ShapeError

# Steps, streams and units: partial vectors and panels, every height of tile, and several tasks.
SIZES = [(1, 1, 1), (4, 1, 16), (3, 2, 5), (5, 7, 19), (2, 27, 67), (3, 3, 130)]
TOLERANCE = 2e-5  # Values are near 1, and come from float32 sums of up to 520 terms, step on step.


def gates_of(z):
    i, f, o, g = np.split(z, 4, axis=-1)
    return (*(1 / (1 + np.exp(-each)) for each in (i, f, o)), np.tanh(g))


def naive_forward(weights, cont, driven, first):
    z, states = driven.astype(float), [first.astype(float)]
    for t, goes_on in enumerate(cont[..., None]):
        h, c = goes_on * states[-1]
        z[t] += h @ weights.T
        i, f, o, g = gates_of(z[t])
        c = f * c + i * g
        states.append(np.stack([o * np.tanh(c), c]))
    return z, np.stack(states)


def naive_backward(weights, cont, z, states, dy, last_diff, limit):
    dz, (dh, dc) = np.empty(z.shape), last_diff.astype(float)
    for t in reversed(range(len(z))):
        i, f, o, g = gates_of(z[t].astype(float))
        goes_on, squashed, dh = cont[t, :, None], np.tanh(states[t + 1, 1]), dh + dy[t]
        dc = dc + dh * o * (1 - squashed**2)
        slopes = i * (1 - i), f * (1 - f), o * (1 - o), 1 - g**2
        diffs = dc * g, dc * goes_on * states[t, 1], dh * squashed, dc * i
        dz[t] = (np.hstack(diffs) * np.hstack(slopes)).clip(-limit, limit)
        dh, dc = goes_on * (dz[t] @ weights), goes_on * dc * f
    return dz, np.stack([dh, dc])


def random(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def problem(steps, streams, width):
    """The weights, cont, the products with the input, and the first state."""
    cont = np.random.default_rng(0).choice(np.float32([0, 1, 1, 0.5]), (steps, streams))
    weights = random(1, 4 * width, width) / np.float32(math.sqrt(width))
    return weights, cont, random(2, steps, streams, 4 * width), random(3, 2, streams, width)


def run(call):
    call.pack()
    call()


@pytest.mark.parametrize("has_constant", [False, True])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_forward(isa, size, has_constant):
    weights, cont, z, first = problem(*size)
    constant = random(4, *z.shape[1:]) if has_constant else None
    expected = naive_forward(weights, cont, z + constant if has_constant else z, first)
    states = np.full(expected[1].shape, np.nan, np.float32)
    states[0] = first

    run(Forward(weights, cont, z, states, constant))

    for got, want in zip((z, states), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE)


def test_small_states_keep_their_digits_and_large_inputs_saturate(isa):
    weights, cont, z, first = problem(2, 3, 20)
    z[:, 0] *= 1e-6
    z[:, 1] *= 1e3
    states = np.zeros((3, *first.shape), np.float32)
    with np.errstate(over="ignore"):
        expected = naive_forward(weights, 0 * cont, z, states[0])[1]
    run(Forward(weights, 0 * cont, z, states))
    np.testing.assert_allclose(states, expected, rtol=TOLERANCE, atol=1e-30)


@pytest.mark.parametrize("limit", [math.inf, 0.1])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_backward(isa, size, limit):
    weights, cont, driven, first = problem(*size)
    z, states = (each.astype(np.float32) for each in naive_forward(weights, cont, driven, first))
    dy, diff = random(5, *size), random(6, *first.shape)
    expected = naive_backward(weights, cont, z, states, dy, diff, limit)
    dz, fed_back = np.full_like(z, np.nan), np.full_like(dy, np.nan)

    run(Backward(weights, cont, z, states, dy=dy, diff=diff, dz=dz, fed_back=fed_back, limit=limit))

    for got, want in zip((dz, diff), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE)
    np.testing.assert_array_equal(fed_back, cont[..., None] * states[:-1, 0])


@pytest.mark.parametrize("short", range(4))
def test_arrays_that_do_not_fit_are_refused(short):
    arrays = [*problem(2, 3, 4)[:3], np.zeros((3, 2, 3, 4), np.float32)]
    arrays[short] = arrays[short][1:]
    with pytest.raises(ShapeError):
        Forward(*arrays)
