"""Channels-last test images, and a check that kernels stay inside them."""

import numpy as np

# Channel counts below, at and past each vector width and bundle; one pixel; more than one task;
# one pixel that is longer than a task.
SHAPES = [(2, 3, 5, c) for c in (1, 3, 4, 7, 8, 15, 16, 19, 33, 64, 85)]
SHAPES += [(1, 1, 1, 10), (3, 17, 19, 37), (1, 1, 2, 20_003)]

EPS = float(np.finfo(np.float32).eps)
UNTOUCHED = -12345.0


def random_image(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def windowed(values):
    """The same values as a window of channels in a wider array."""
    wide = np.full((*values.shape[:-1], values.shape[-1] + 5), UNTOUCHED, values.dtype)
    wide[..., 2:-3] = values
    return wide[..., 2:-3]


def output_window(shape):
    """Full of NaN, so that an element that a kernel skips or adds to shows."""
    return windowed(np.full(shape, np.nan, np.float32))


def assert_window(window, expected, *, rtol=0.0, atol=0.0):
    """The window has the expected values, and its neighbours are as they were."""
    np.testing.assert_allclose(window, expected, rtol=rtol, atol=atol)
    assert (window.base[..., :2] == UNTOUCHED).all()
    assert (window.base[..., -3:] == UNTOUCHED).all()
