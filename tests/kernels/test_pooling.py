"""The general loops and the channels-last kernels, against one naive twin."""

import itertools

import numpy as np
import pytest

from caffelite._kernels import image_pooling, pooling
from caffelite.errors import DataError, ShapeError
from tests.kernels.images import EPS, assert_window, output_window, random_image, windowed

# (N, H, W, C), then kernel, stride, pad and the number of windows.
CASES = [
    ((2, 6, 8, 20), (2, 2), (2, 2), (0, 0), (3, 4)),
    ((2, 6, 8, 85), (3, 3), (2, 2), (0, 0), (3, 4)),  # The last windows hang over.
    ((1, 5, 7, 64), (3, 3), (1, 1), (1, 1), (5, 7)),
    ((3, 7, 6, 3), (4, 2), (3, 1), (2, 1), (4, 7)),
    ((2, 7, 7, 1), (2, 2), (2, 2), (0, 0), (3, 3)),  # The last row and column are in no window.
    ((1, 6, 6, 9), (1, 1), (3, 3), (0, 0), (3, 3)),  # The last windows lie outside.
    ((2, 9, 11, 37), (9, 11), (1, 1), (0, 0), (1, 1)),
    ((1, 2, 1, 5), (5, 5), (1, 1), (2, 2), (2, 1)),
    ((3, 23, 29, 48), (3, 3), (2, 2), (1, 1), (12, 15)),
    ((2, 3, 13, 70), (2, 3), (1, 2), (0, 1), (2, 7)),  # Groups of windows, and bundles.
    ((1, 4, 12, 2), (1, 1), (4, 2), (0, 0), (2, 7)),  # The last row of windows lies outside.
    ((1, 16, 17, 150), (16, 17), (1, 1), (0, 0), (1, 1)),  # Cut along the channels.
    ((2, 50, 21, 40), (5, 2), (2, 3), (2, 0), (26, 7)),  # Bands that start within an image.
    ((2, 4, 70, 1), (3, 3), (1, 1), (1, 1), (4, 70)),  # Several windows in a vector.
    ((1, 5, 75, 1), (2, 2), (2, 2), (0, 0), (3, 38)),
    ((2, 5, 41, 2), (3, 3), (2, 2), (1, 1), (3, 21)),
    ((1, 3, 30, 3), (2, 5), (1, 3), (0, 2), (2, 11)),
    ((1, 3, 11, 8), (2, 2), (1, 1), (0, 0), (2, 10)),
]
ROUNDING = 16 * EPS  # Sums of up to a hundred terms near 1, divided by their number.


def naive(x, dy, kernel, stride, pad, average):
    """y, indices and dx, all channels-last."""
    y, indices, dx = np.zeros(dy.shape), np.full(dy.shape, -1), np.zeros(x.shape)
    for window in np.ndindex(dy.shape[1:3]):
        padded = [
            range(i * s - p, min(i * s - p + k, size + p))
            for i, k, s, p, size in zip(window, kernel, stride, pad, x.shape[1:3], strict=True)
        ]
        area, out = len(padded[0]) * len(padded[1]), np.s_[:, window[0], window[1]]
        inside = [
            (h, w)
            for h, w in itertools.product(*padded)
            if 0 <= h < x.shape[1] and 0 <= w < x.shape[2]
        ]
        values = np.array([x[:, h, w] for h, w in inside], float)
        for number, (h, w) in enumerate(inside):
            share = 1 / area if average else values.argmax(axis=0) == number
            y[out] += share * values[number]
            dx[:, h, w] += share * dy[out].astype(float)
            indices[out] = np.where(share, h * x.shape[2] + w, indices[out])
    return y, indices, dx


def example(shape, windows):
    x = np.round(2 * random_image(shape)) / 2  # Many ties.
    return x, random_image((shape[0], *windows, shape[3]), 1)


def planar(array, dtype):
    return np.ascontiguousarray(array.transpose(0, 3, 1, 2), dtype)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_general_loops(case, average, dtype):
    shape, *window, windows = case
    x, dy = example(shape, windows)
    expected_y, expected_indices, expected_dx = naive(x, dy, *window, average)
    x, dy = planar(x, dtype), planar(dy, dtype)
    y, dx, indices = np.full_like(dy, np.nan), np.full_like(x, np.nan), np.empty(dy.shape, np.int32)

    if average:
        pooling.average_forward(x, y, *window)
        pooling.average_backward(dy, dx, *window)
    else:
        pooling.max_forward(x, y, indices, *window)
        pooling.max_backward(dy, indices, dx)
        np.testing.assert_array_equal(indices, planar(expected_indices, int))

    rounding = 16 * np.finfo(dtype).eps
    np.testing.assert_allclose(y, planar(expected_y, float), rtol=0, atol=rounding)
    np.testing.assert_allclose(dx, planar(expected_dx, float), rtol=0, atol=rounding)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("average", [False, True])
def test_channels_last_kernels(isa, case, average):
    shape, *window, windows = case
    x, dy = example(shape, windows)
    expected_y, expected_indices, expected_dx = naive(x, dy, *window, average)
    y, inferred, dx = output_window(dy.shape), output_window(dy.shape), output_window(shape)
    indices = None if average else np.empty_like(dy)

    image_pooling.Forward(windowed(x), y, window, average=average, indices=indices)()
    image_pooling.Forward(x, inferred, window, average=average)()
    image_pooling.Backward(windowed(dy), dx, window, indices=indices)()

    assert_window(y, expected_y, atol=ROUNDING if average else 0)
    assert_window(inferred, y)
    for wanted in [None] if average else [None, indices]:  # Dense images have their own method.
        dense_y, dense_indices = np.full((2, *dy.shape), np.nan, np.float32)
        found = None if wanted is None else dense_indices
        image_pooling.Forward(x, dense_y, window, average=average, indices=found)()
        np.testing.assert_array_equal(dense_y, y)
        assert found is None or found.tobytes() == wanted.tobytes()
    assert_window(dx, expected_dx, atol=ROUNDING)
    if not average:
        np.testing.assert_array_equal(indices.view(np.int32), expected_indices)
        scattered, dense = output_window(shape), np.full_like(x, np.nan)
        image_pooling.Scatter(windowed(dy), scattered, window, indices)()
        image_pooling.Scatter(dy, dense, window, indices)()
        assert_window(scattered, dx)
        np.testing.assert_array_equal(dense, dx)


@pytest.mark.parametrize("place", range(4))
def test_a_maximum_keeps_nan_and_minus_infinity(isa, place):
    x = np.full((1, 2, 2, 2), -np.inf, np.float32)
    x[0, place // 2, place % 2, 0] = np.nan
    window = (2, 2), (1, 1), (0, 0)
    y, indices = np.empty((2, 1, 1, 1, 2), np.float32)
    general_y, general_indices = (
        np.empty((1, 2, 1, 1), np.float32),
        np.empty((1, 2, 1, 1), np.int32),
    )

    image_pooling.Forward(x, y, window, indices=indices)()
    pooling.max_forward(planar(x, np.float32), general_y, general_indices, *window)

    np.testing.assert_array_equal([y.ravel(), general_y.ravel()], [[np.nan, -np.inf]] * 2)
    assert general_indices.ravel().tolist() == [place, 0]
    assert indices.view(np.int32).ravel().tolist() in [[index, 0] for index in range(4)]


def test_a_global_average_of_a_large_image_keeps_its_precision(isa):
    x, y = np.full((1, 512, 512, 2), 0.1, np.float32), np.empty((1, 1, 1, 2), np.float32)
    image_pooling.Forward(x, y, ((512, 512), (1, 1), (0, 0)), average=True)()
    np.testing.assert_allclose(y, 0.1, rtol=2e-5)  # One running sum would be off by 2e-3.


def test_the_largest_settings_overflow_nothing(isa):
    most = 2**31 - 1
    x, y = random_image((1, 2, 2, 3)), np.empty((1, 2, 2, 3), np.float32)
    window, indices = ((most, most), (most, most), (most - 1, most - 1)), np.empty_like(y)
    image_pooling.Forward(x, y, window, indices=indices)()
    np.testing.assert_array_equal(y, x)
    image_pooling.Backward(x, y, window, indices=indices)()
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize(
    "window",
    [((0, 1), (1, 1), (0, 0)), ((1, 1), (1, 0), (0, 0)), ((2**31, 1), (1, 1), (0, 0))],
    ids=str,
)
def test_impossible_windows_are_refused(window):
    x = np.zeros((1, 2, 2, 2), np.float32)
    with pytest.raises(ShapeError, match="cannot pool"):
        image_pooling.Forward(x, x.copy(), window)
    with pytest.raises(ShapeError, match="cannot pool"):
        pooling.average_forward(x, x.copy(), *window)


def test_an_index_outside_the_plane_is_refused():
    dy, indices = np.ones((1, 1, 1, 1)), np.full((1, 1, 1, 1), 4, np.int32)
    with pytest.raises(DataError, match="index 4 is outside a plane of 4"):
        pooling.max_backward(dy, indices, np.empty((1, 1, 2, 2)))
