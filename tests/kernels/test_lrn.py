import numpy as np
import pytest

from caffelite._kernels.lrn import Lrn
from caffelite.errors import UsageError
from tests.kernels.images import EPS, SHAPES, assert_window, output_window, random_image, windowed


def sum_around(values, radius, axes):
    for axis in axes:
        padding = [(radius, radius) if a == axis else (0, 0) for a in range(4)]
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(values, padding), 2 * radius + 1, axis
        )
        values = windows.sum(axis=-1)
    return values


def naive(x, dy, *, radius, bias, weight, beta, within_channel):
    x, axes = x.astype(float), (1, 2) if within_channel else (3,)
    base = bias + weight * sum_around(x * x, radius, axes)
    through_base = sum_around(dy * x * -beta * base ** (-beta - 1), radius, axes)
    return x * base**-beta, dy * base**-beta + through_base * 2 * weight * x


@pytest.mark.parametrize("within_channel", [False, True])
@pytest.mark.parametrize(("radius", "beta"), [(2, 0.75), (0, 0.5), (1, -0.25), (9, 1.25)])
def test_lrn_and_its_gradient(isa, within_channel, radius, beta):
    settings = {"radius": radius, "bias": 1.5, "weight": 0.125, "beta": beta}
    settings["within_channel"] = within_channel
    for shape in SHAPES:
        x, dy = windowed(random_image(shape)), windowed(random_image(shape, 1))
        y, dx = output_window(shape), output_window(shape)

        Lrn(x, y, **settings)()
        Lrn(x, dx, dy=dy, **settings)()

        expected_y, expected_dx = naive(x, dy, **settings)
        assert_window(y, expected_y, rtol=16 * EPS)  # The sum has up to 323 positive terms.
        assert_window(dx, expected_dx, atol=32 * EPS)


def test_the_power_is_accurate_over_the_whole_range(isa):
    x = np.geomspace(1e-15, 1e18, 4001, dtype=np.float32).reshape(1, 1, 1, -1)
    y = np.empty_like(x)
    settings = {"radius": 0, "bias": 2.0**-120, "weight": 1, "beta": 0.625, "within_channel": False}
    Lrn(x, y, **settings)()
    # The exponent reaches 52, where half its last place is 16 EPS of the result.
    np.testing.assert_allclose(y, naive(x, x, **settings)[0], rtol=64 * EPS)


@pytest.mark.parametrize("beta", [0.75, 0.5])
def test_nan_reaches_its_neighbours_and_no_further(isa, beta):
    x, y = np.ones((2, 1, 1, 2, 8), np.float32)
    x[0, 0, 0, 7] = np.nan
    Lrn(x, y, radius=2, bias=1, weight=1, beta=beta, within_channel=False)()
    assert np.flatnonzero(np.isnan(y)).tolist() == [5, 6, 7]


@pytest.mark.parametrize("within_channel", [False, True])
def test_a_huge_radius_takes_in_everything(isa, within_channel):
    x, y = np.ones((2, 1, 2, 2, 4), np.float32)
    Lrn(x, y, radius=2**31 - 1, bias=12, weight=1, beta=0.75, within_channel=within_channel)()
    np.testing.assert_array_equal(y, 1 / 8)


@pytest.mark.parametrize(("radius", "bias", "weight"), [(-1, 1, 1), (1, 0, 1), (1, 1, -1)])
def test_settings_outside_the_contract_are_refused(radius, bias, weight):
    x, y = np.ones((2, 1, 1, 1, 1), np.float32)
    with pytest.raises(UsageError, match="no LRN kernel"):
        Lrn(x, y, radius=radius, bias=bias, weight=weight, beta=1, within_channel=False)
