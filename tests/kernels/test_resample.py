"""Interpolation and unpooling against their definitions."""

import numpy as np
import pytest

from caffelite._kernels.resample import Resample, unpool, unpool_backward
from caffelite.errors import CaffeliteError, DataError
from tests.kernels.images import EPS, SHAPES, assert_window, output_window, random_image, windowed


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_bilinear(isa, shape):
    x = random_image(shape)
    rows, columns = np.linspace(0, shape[1] - 1, 7), np.linspace(0, shape[2] - 1, 4)
    down = np.maximum(1 - abs(rows[:, None] - np.arange(shape[1])), 0)
    across = np.maximum(1 - abs(columns[:, None] - np.arange(shape[2])), 0)
    y = output_window((shape[0], 7, 4, shape[3]))

    Resample(windowed(x), y, rows, columns)()

    # Each of the two blends rounds three times, and so does each weight.
    expected = np.einsum("ih,nhwc,jw->nijc", down, x, across, optimize=True)
    assert_window(y, expected, atol=8 * EPS * np.abs(x).max())


def test_whole_positions_are_copied_even_if_infinite(isa):
    x, y = random_image((2, 2, 3, 5)), output_window((2, 4, 6, 5))
    x[0, 0, 0, :2] = np.inf, np.nan
    Resample(x, y, np.arange(4) // 2, np.arange(6) // 2)()
    assert_window(y, x.repeat(2, 1).repeat(2, 2))


@pytest.mark.parametrize("rows", [[0, 1.5], [-0.5, 0], [0, np.nan], [0, 0, 0]])
def test_positions_outside_the_image_are_refused(rows):
    x = random_image((1, 2, 2, 3))
    with pytest.raises(CaffeliteError):
        Resample(x, np.empty_like(x), np.array(rows), np.arange(2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unpooling_lets_the_last_of_equal_positions_win(dtype):
    x, dy = random_image((2, 9, 3)).astype(dtype), random_image((2, 6, 3), 1).astype(dtype)
    mask = np.random.default_rng(0).integers(0, 6, x.shape)
    expected, y, dx = np.zeros_like(dy), np.full_like(dy, np.nan), np.full_like(x, np.nan)
    for a, i, b in np.ndindex(x.shape):
        expected[a, mask[a, i, b], b] = x[a, i, b]

    unpool(x, mask.astype(dtype), y)
    unpool_backward(dy, mask.astype(dtype), dx)

    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(dx, np.take_along_axis(dy, mask, 1))


@pytest.mark.parametrize("position", [-1, 4, 0.5, 1e30, np.inf, np.nan])
def test_a_mask_outside_the_map_is_refused(position):
    small, mask, large = np.zeros((1, 2, 1)), np.array([[[0.0], [position]]]), np.zeros((1, 4, 1))
    with pytest.raises(DataError, match="4 pixels"):
        unpool(small, mask, large)
    with pytest.raises(DataError, match="4 pixels"):
        unpool_backward(large, mask, small)
    with pytest.raises(CaffeliteError, match="cannot unpool"):
        unpool(small, mask[:, :1], large)
