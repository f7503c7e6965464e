"""Region pooling against slices of the maps."""

import numpy as np
import pytest

from caffelite._kernels.roi_pooling import ChannelsLastMax, Regions
from caffelite.errors import CaffeliteError
from tests.kernels.images import assert_window, output_window, random_image, windowed


def random_bins(shape, count=12):
    """About half of the spans are empty."""
    generator = np.random.default_rng(0)
    rows, columns = (generator.integers(0, size + 1, (count, 2, 2)) for size in shape[2:])
    rows[0], columns[0] = (0, shape[2]), (0, shape[3])
    return generator.integers(0, shape[0], count), rows, columns


def naive_max(x, images, rows, columns):
    y = np.zeros((len(images), x.shape[1], 2, 2), x.dtype)
    for r, i, j in np.ndindex(len(images), 2, 2):
        values = x[images[r], :, slice(*rows[r, i]), slice(*columns[r, j])]
        if values.size:
            y[r, :, i, j] = values.max((1, 2))
    return y


@pytest.mark.parametrize("channels", [1, 3, 8, 19, 32, 64, 85])
def test_max_in_both_layouts(isa, channels):
    x = random_image((2, channels, 5, 7))
    bins = random_bins(x.shape)
    regions, expected = Regions(x.shape, *bins), naive_max(x, *bins)

    y = np.full_like(expected, np.nan)
    regions.max(x, y)
    np.testing.assert_array_equal(y, expected)

    window = output_window((len(y), 2, 2, channels))
    ChannelsLastMax(regions, windowed(np.moveaxis(x, 1, 3)), window)()
    assert_window(window, np.moveaxis(expected, 1, 3))


def test_backward_is_the_transpose_of_forward():
    """Both are linear where the maxima stay put, so <y, dy> = <x, dx>."""
    x = random_image((2, 8, 5, 7)).astype(float)
    regions, dx = Regions(x.shape, *random_bins(x.shape)), np.full_like(x, np.nan)

    y, dy = np.empty((12, 8, 2, 2)), random_image((12, 8, 2, 2), 1).astype(float)
    regions.max(x, y)
    regions.max_backward(x, dy, dx)
    assert np.vdot(y, dy) == pytest.approx(np.vdot(x, dx), rel=1e-12)

    y, dy = np.empty((12, 2, 2, 2)), dy[:, :2].copy()
    regions.mean_by_position(x, y)
    regions.mean_by_position_backward(dy, dx)
    assert np.vdot(y, dy) == pytest.approx(np.vdot(x, dx), rel=1e-12)
    assert y[0, 1, 0, 1] == pytest.approx(x[random_bins(x.shape)[0][0], 5].mean())


@pytest.mark.parametrize(("part", "value"), [(0, 2), (0, -1), (1, 6), (2, 8), (2, np.nan)])
def test_bins_outside_the_maps_are_refused(part, value):
    bins = [values.astype(float) for values in random_bins((2, 4, 5, 7))]
    bins[part].flat[-1] = value
    with pytest.raises(CaffeliteError, match="must be from 0 to"):
        Regions((2, 4, 5, 7), *bins)


def test_arrays_that_do_not_fit_are_refused():
    x, y = np.zeros((2, 4, 5, 7), np.float32), np.zeros((12, 4, 2, 2), np.float32)
    images, rows, columns = random_bins(x.shape)
    regions = Regions(x.shape, images, rows, columns)
    for call in (
        lambda: Regions(x.shape, images, rows[1:], columns),
        lambda: regions.max(x[1:], y),
        lambda: regions.max_backward(x, y, x[1:]),
        lambda: regions.mean_by_position(x, y),
        lambda: ChannelsLastMax(regions, x, y),
    ):
        with pytest.raises(CaffeliteError):
            call()
